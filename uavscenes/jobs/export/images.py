"""A frame's image as a file: its own where nothing changes."""

import simplejpeg

from ...arrays import Bytes, UInt8
from ...formats import png
from ...release.frame import Frame
from ...release.layout import Modality
from ...release.sequence import Sequence
from ...release.storage import File

_QUALITY = 95


def suffix_of(*runs: Sequence) -> str:
    """Lossless images stay lossless."""
    return "png" if all(_suffix(run[0].file(Modality.IMAGE)) == "png" for run in runs) else "jpg"


def unchanged(frame: Frame, size: tuple[int, int], path: str) -> File | None:
    """The image's file, if it has this width and height and is of the kind that `path` names."""
    file = frame.file(Modality.IMAGE)
    return file if frame.image_size == size and path.endswith(_suffix(file)) else None


def as_it_is(frame: Frame, path: str) -> File | Bytes:
    return unchanged(frame, frame.image_size, path) or encoded(frame.image(), path)


def encoded(pixels: UInt8, path: str) -> Bytes:
    if path.endswith("png"):
        return png.encode_pixels(pixels)
    return simplejpeg.encode_jpeg(pixels, _QUALITY, colorsubsampling="444")


def _suffix(file: File) -> str:
    return "png" if file.path.lower().endswith(".png") else "jpg"
