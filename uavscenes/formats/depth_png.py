"""Dense depth as 16-bit PNG: centimetres along the optical axis, and 0 where there is none."""

import re

import numpy as np

from ..arrays import Array, Bytes, Float32
from ..errors import FormatError
from . import png

VERSION = 1
FARTHEST = 655.35
_KEYWORD = b"uavscenes depth\0"


def encode_depth(metres: Float32) -> bytes:
    """What is beyond `FARTHEST` becomes 0."""
    centimetres = np.where(metres <= FARTHEST, metres * np.float32(100) + np.float32(0.5), 0).astype(np.uint16)
    return png.encode_pixels(centimetres, b"%b%d;" % (_KEYWORD, VERSION))


def decode_centimetres(data: Bytes) -> Array:
    if (found := re.search(_KEYWORD + rb"(\d+);", data[:100])) and int(found[1]) > VERSION:
        raise FormatError(f"format version {int(found[1])}, and {VERSION} is known. Upgrade uavscenes.")
    if (pixels := png.decode_pixels(data)).dtype != np.uint16 or pixels.ndim != 2:
        raise FormatError("expected centimetres as a PNG with one channel of 16 bits")
    return pixels


def in_metres(centimetres: Array) -> Float32:
    return np.divide(centimetres, np.float32(100), dtype=np.float32)
