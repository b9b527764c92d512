"""Sizes past which a file is refused before any memory is set aside for it."""

from ..errors import FormatError

MAX_PIXELS = 150_000_000
MAX_POINTS = 10_000_000
MAX_BYTES = 1 << 30


def check_image_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise FormatError(f"the image claims {width} x {height} pixels; from 1 to {MAX_PIXELS:,} are accepted")


def check_point_count(count: int) -> None:
    if count > MAX_POINTS:
        raise FormatError(f"it has {count:,} points; at most {MAX_POINTS:,} are accepted in a scan")


def check_byte_count(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"{what} claims {size:,} bytes; at most {MAX_BYTES:,} are accepted")
