"""Videos, and folders of pictures, as a viewer shows them."""

import errno
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..arrays import Array, Bytes, UInt8
from ..errors import UsageError
from ..files import atomic_path
from . import png
from .image import decode_pixels, decode_rgb, is_jpeg

PICTURES = (".jpg", ".jpeg", ".png")
VIDEOS = (".mp4", ".avi", ".mov", ".mkv")


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """With 2.jpg before 10.jpg."""
    paths = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), path.name))


def open_video(path: Path) -> cv2.VideoCapture:
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return video


@contextmanager
def writing_video(path: Path, fps: float) -> Iterator[Callable[[UInt8], None]]:
    """Gives a function that adds a BGR frame to an MPEG-4 file. The first sets the size."""
    video, count = cv2.VideoWriter(), 0

    def write(pixels: UInt8) -> None:
        nonlocal count
        even = cv2.copyMakeBorder(pixels, 0, len(pixels) % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE)
        if not count:
            partial.touch()
            if not video.open(str(partial.absolute()), cv2.CAP_FFMPEG, video.fourcc(*"mp4v"), fps, even.shape[1::-1]):
                raise UsageError(f"{path}: MPEG-4 cannot hold {even.shape[1]} x {len(even)} pixels at {fps:g} fps")
        video.write(even)
        count += 1

    with atomic_path(path, path.suffix) as partial:
        try:
            yield write
        finally:
            video.release()
        # OpenCV reports no failed write, but the index comes last.
        if open_video(partial).get(cv2.CAP_PROP_FRAME_COUNT) != count:
            raise OSError(errno.EIO, "the video could not be written whole. Is the disk full?")


def grabs(video: cv2.VideoCapture) -> Iterator[cv2.VideoCapture]:
    """The video at each frame in turn. Only those given to `retrieved` are converted."""
    while video.grab():
        yield video


def retrieved(video: cv2.VideoCapture) -> UInt8:
    pixels = video.retrieve()[1]
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels), np.uint8)


def decode_upright(data: Bytes) -> tuple[UInt8, bool]:
    """RGB pixels, and whether they were turned as the file's EXIF asks."""
    pixels = decode_rgb(data) if is_jpeg(data) else png.as_rgb8(_stretched(decode_pixels(data)))
    if not (b"Exif\0\0" in bytes(data[:65536]) if is_jpeg(data) else b"eXIf" in bytes(data)):
        return pixels, False
    orientation = Image.open(io.BytesIO(data)).getexif().get(ExifTags.Base.Orientation, 1)
    if orientation not in range(2, 9):
        return pixels, False
    picture = Image.fromarray(pixels)
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(picture)), True


def _stretched(pixels: Array) -> Array:
    """Thermal cameras use a sliver of their 16 bits. Its ends are found without single dead pixels."""
    if pixels.dtype != np.uint16:
        return pixels
    smooth = cv2.medianBlur(pixels, 3)
    return np.rint(np.interp(np.arange(65536), (smooth.min(), smooth.max() + 0.1), (0, 255))).astype(np.uint8)[pixels]
