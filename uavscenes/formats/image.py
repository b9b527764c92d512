"""Camera images: JPEG, or PNG from lossless rigs. The bytes decide which, not the name."""

import math
import re

import numpy as np
import simplejpeg

from ..arrays import Array, Bytes, UInt8
from ..errors import FormatError
from ..geometry.view import WHOLE, Region, View
from . import png
from .jpeg_crop import around
from .jpeg_skim import skim
from .limits import check_image_size

_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_APP1, _COMMENT = 0xE1, 0xFE
_WORTH_CROPPING = 0.4  # of the image's area


def is_jpeg(data: Bytes) -> bool:
    return data[:2] == _JPEG_START


def image_size(data: Bytes) -> tuple[int, int]:
    """Width and height. The start of the file is enough."""
    if data[:8] == png.SIGNATURE:
        return png.image_size(data)
    if not is_jpeg(data):
        raise FormatError(f"expected a JPEG or PNG file, found one that starts with {bytes(data[:8])!r}")
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError) as error:
        raise FormatError(f"the JPEG's header is damaged or cut short: {error}") from error
    check_image_size(width, height)
    return width, height


def check_complete(data: Bytes) -> None:
    """Refuse an image with a bad header, or a JPEG with no end marker, without decoding it."""
    image_size(data)
    # Some cameras pad their JPEG files; only those need the slower search.
    if is_jpeg(data) and data[-2:] != _JPEG_END:
        content = bytes(data)
        if content.rfind(_JPEG_END) < content.rfind(_JPEG_SCAN):
            raise FormatError("the JPEG is cut short: it has no end marker")


def without_exif(jpeg: Bytes) -> bytearray:
    """A copy whose EXIF segments have become comments."""
    data, at = bytearray(jpeg), len(_JPEG_START)
    while at + 4 <= len(data) and data[at] == 0xFF and data[at : at + 2] != _JPEG_SCAN:
        if data[at + 1] == _APP1:
            data[at + 1] = _COMMENT
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    return data


def decode_rgb(data: Bytes, reduction: int = 1) -> UInt8:
    """H x W x 3, with EXIF rotation ignored, as the calibration ignores it.

    A JPEG can be shrunk by a `reduction` of 2, 4 or 8 while it is decoded.
    """
    width, height = image_size(data)
    if not is_jpeg(data):
        return png.decode_rgb(data)
    if reduction == 1:
        return _decode_jpeg(data)
    if reduction == 8 and (skimmed := skim(data)):
        return skimmed.eighth
    return _decode_jpeg(data, min_width=-(-width // reduction), min_height=-(-height // reduction))


def decode_pixels(data: Bytes) -> Array:
    """H x W grey or H x W x 3 RGB, in the file's own depth."""
    image_size(data)
    if not is_jpeg(data):
        return png.decode_pixels(data)
    if simplejpeg.decode_jpeg_header(data, strict=False)[2] == "Gray":
        return _decode_jpeg(data, colorspace="GRAY")[..., 0]
    return _decode_jpeg(data)


def load_kernels() -> None:
    """Load the compiled loops now, so that forked workers inherit them instead of each loading them."""
    blank = np.zeros((16, 16, 3), np.uint8)
    png.decode_ids(png.encode_pixels(blank[..., 0]))
    around(simplejpeg.encode_jpeg(blank, colorsubsampling="420"), range(1), range(1))


def _decode_jpeg(data: Bytes, **options: int | str) -> UInt8:
    try:
        return simplejpeg.decode_jpeg(data, strict=True, **options)
    except ValueError as error:
        # Some cameras put a few zeros before the end marker. Any other bytes there mean damage.
        spare = re.search(r"\b(\d{1,3}) extraneous bytes before marker 0xd9", str(error))
        if spare and bytes(data).rpartition(_JPEG_END)[0].endswith(bytes(int(spare[1]))):
            return simplejpeg.decode_jpeg(data, strict=False, **options)
        raise FormatError(f"the JPEG is damaged or cut short: {error}") from error


def decode_view(data: Bytes, view: View, region: Region = WHOLE) -> UInt8:
    """A region of the view's pixels, averaged by area."""
    x, y = view.x, view.y
    if (x.length, y.length) != (x.output, y.output):
        return _decode_resized(data, view)[region]
    rows, columns = (
        range(span.start, span.start + span.length)[part] for span, part in zip((y, x), region, strict=True)
    )
    top = left = 0
    is_small = 0 < len(rows) * len(columns) < _WORTH_CROPPING * math.prod(image_size(data))
    if is_small and is_jpeg(data) and (part := around(data, rows, columns)):
        data, top, left = part
    return decode_rgb(data)[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]


def _decode_resized(data: Bytes, view: View) -> UInt8:
    """As much as possible of the shrinking is done by the decoder."""
    import cv2

    x, y = view.x, view.y
    shrink = min(x.length / x.output, y.length / y.output)
    # The window must fall on whole pixels of the reduced image, or it would shift against the mask.
    grid = math.gcd(8 if is_jpeg(data) else 1, x.start, x.length, y.start, y.length)
    step = max(step for step in (1, 2, 4, 8) if step == 1 or (step <= shrink and grid % step == 0))
    window = decode_rgb(data, step)[y.start // step :, x.start // step :][: y.length // step, : x.length // step]
    if window.shape[:2] == (y.output, x.output):
        return window
    remaining = max(x.length / x.output, y.length / y.output) / step
    if remaining <= 1:
        interpolation = cv2.INTER_LINEAR
    elif step > 1 and remaining < 1.25:  # already averaged; averaging again would blur, and cost about 1 dB
        interpolation = cv2.INTER_CUBIC
    else:
        interpolation = cv2.INTER_AREA
    return np.asarray(cv2.resize(window, (x.output, y.output), interpolation=interpolation), np.uint8)
