"""PNG. Label masks take a fast path; Pillow decodes the rarer kinds of mask, and OpenCV pictures."""

import io
import struct
from typing import NamedTuple

import deflate
import numpy as np

from ..arrays import Array, Bytes, UInt8
from ..errors import FormatError
from ..jit import kernel
from . import zero_runs
from .limits import check_image_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">IIBBBBB")
_GREY, _RGB, _PALETTE = 0, 2, 3
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_MOSTLY_FLAT = 0.02  # the share of samples that differ from the one above


class _Header(NamedTuple):
    width: int
    height: int
    bit_depth: int
    colour_type: int
    compression: int
    filter_method: int
    interlace: int


def image_size(data: Bytes) -> tuple[int, int]:
    """Width and height, from the start of the file."""
    return _header(data)[:2]


def decode_ids(data: Bytes) -> Array:
    """H x W ids, uint8 or uint16: grey values, or a palette's indices. The rows may be strided."""
    header = _header(data)
    stream = _checked_stream(data)
    if header.bit_depth == 8 and header.colour_type in (_GREY, _PALETTE) and not any(header[4:]):
        return _decode_one_byte_pixels(stream, header.width, header.height)
    pixels = _decode_with_pillow(data)
    if pixels.ndim == 3:
        colour = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
        if (colour != colour[..., :1]).any():
            raise FormatError("expected a mask of ids, found colours. Use the _id folder, not the _color one.")
        if header.bit_depth == 16:  # Pillow would keep only the high bytes
            raise FormatError("a 16-bit mask must have one channel")
        pixels = pixels[..., 0]
    return pixels.astype(np.uint16 if header.bit_depth == 16 else np.uint8)


def has_colours(data: Bytes) -> bool:
    """False for whatever `decode_ids` takes."""
    if _header(data).colour_type in (_GREY, _PALETTE):
        return False
    pixels = decode_pixels(data)
    return pixels.ndim == 3 and bool((pixels != pixels[..., :1]).any())


def decode_rgb(data: Bytes) -> UInt8:
    return as_rgb8(decode_pixels(data))


def decode_pixels(data: Bytes) -> Array:
    """H x W grey or H x W x 3 RGB, in 8 or 16 bits as stored."""
    import cv2

    _header(data)
    _checked_stream(data)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise FormatError("the PNG is damaged: its pixels do not decode")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def encode_pixels(pixels: Array, text: bytes = b"") -> bytes:
    """A PNG of grey or RGB pixels in 8 or 16 bits. With libdeflate it takes half the time of OpenCV's.

    `text` is a keyword, a zero byte and a value. It follows the header.
    """
    height, width = pixels.shape[:2]
    samples = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    rows = np.empty((height, samples.shape[1] + 1), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP, samples[0]
    np.subtract(samples[1:], samples[:-1], out=rows[1:, 1:])
    header = _HEADER.pack(width, height, 8 * pixels.itemsize, _GREY if pixels.ndim == 2 else _RGB, 0, 0, 0)
    is_flat = np.count_nonzero(rows) < rows.size * _MOSTLY_FLAT
    stream = zero_runs.compress(rows) if is_flat else deflate.zlib_compress(rows, 1)
    parts: list[Bytes] = [SIGNATURE]
    for kind, content in ((b"IHDR", header), *[(b"tEXt", text)] * bool(text), (b"IDAT", stream), (b"IEND", b"")):
        parts += [len(content).to_bytes(4), kind, content, deflate.crc32(content, deflate.crc32(kind)).to_bytes(4)]
    return b"".join(parts)


def as_rgb8(pixels: Array) -> UInt8:
    """H x W x 3 from grey or RGB pixels; 16-bit samples keep their high byte."""
    import cv2

    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), np.uint8)


def _header(data: Bytes) -> _Header:
    if data[:8] != SIGNATURE:
        raise FormatError(f"expected a PNG file, found one that starts with {bytes(data[:8])!r}")
    if len(data) < 33 or data[8:16] != b"\0\0\0\rIHDR":
        raise FormatError("the PNG's header is damaged or cut short")
    if deflate.crc32(data[12:29]) != int.from_bytes(data[29:33]):
        raise FormatError("the PNG's header fails its checksum")
    header = _Header(*_HEADER.unpack_from(data, 16))
    check_image_size(header.width, header.height)
    return header


def _checked_stream(data: Bytes) -> bytes:
    """The compressed pixels, once every chunk up to the end marker has passed its checksum."""
    view, at = memoryview(data), len(SIGNATURE)
    parts: list[memoryview] = []
    while True:
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end + 4 > len(view):
            raise FormatError(f"the PNG is cut short: it ends at byte {len(view)} with no end marker")
        kind = bytes(view[at + 4 : at + 8])
        if deflate.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise FormatError(f"the PNG is damaged: the chunk at byte {at} fails its checksum")
        if kind == b"IEND":
            return b"".join(parts)
        if kind == b"IDAT":
            parts.append(view[at + 8 : end])
        at = end + 4


def _decode_one_byte_pixels(stream: Bytes, width: int, height: int) -> UInt8:
    size = height * (width + 1)
    try:
        inflated = deflate.zlib_decompress(stream, size)
    except deflate.DeflateError:
        inflated = bytearray()
    if len(inflated) != size:
        raise FormatError(f"the PNG is damaged: its data does not unpack to {width} x {height} pixels")
    scanlines = np.frombuffer(inflated, np.uint8)
    rows = scanlines.reshape(height, width + 1)
    if rows[:, 0].max() > _PAETH:
        raise FormatError(f"the PNG is damaged: row {rows[:, 0].argmax()} has an unknown filter")
    _unfilter(scanlines, np.frombuffer(inflated, np.uint64, size // 8), width, height)
    return rows[:, 1:]


def _decode_with_pillow(data: Bytes) -> Array:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            return np.array(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FormatError(f"the PNG is damaged: {error}") from error


@kernel
def _unfilter(data: UInt8, words: Array, width: int, height: int) -> None:
    """Undo the row filters in place. `words` is the same memory, eight bytes at a time.

    A mask is mostly flat, so most residuals are zero, and a run of zeros either repeats the pixel to
    its left or copies the row above. No index leaves its row, whatever the bytes are.
    """
    u = np.uint64  # unsigned indices spare numba's handling of negative ones
    stride = width + 1

    def fill_zeros(at: int, limit: int, value: int) -> int:
        word, eight = at >> 3, u(value) * u(0x0101010101010101)
        while word < limit >> 3 and words[u(word)] == 0:
            words[u(word)] = eight
            word += 1
        return word << 3

    for y in range(height):
        kind, at, limit = data[y * stride], y * stride + 1, (y + 1) * stride
        if y == 0:  # nothing is above
            kind = _SUB if kind == _PAETH else _NONE if kind == _UP else kind
        if kind == _UP:
            row, above = data[at:limit], data[at - stride : limit - stride]
            for x in range(width):
                row[x] += above[x]
        left = corner = 0
        while at < limit and kind != _NONE and kind != _UP:
            end = at
            if at & 7 == 0 and (kind == _SUB or (y and left == corner)):
                end = fill_zeros(at, limit, left if kind == _SUB else 0)
            if kind == _PAETH and end > at:
                run, source = data[at:end], data[at - stride : end - stride]
                for i in range(len(run)):
                    run[i] = source[i]
                left = corner = int(data[u(end - 1)])
            elif kind == _AVERAGE:  # an average holds its value only under a flat row
                flat = at
                while flat < end and data[u(flat - stride)] == left:
                    data[u(flat)] = left
                    flat += 1
                end = flat
            # The rest of a word that is not all zeros.
            at = min((end | 7) + 1, limit)
            for i in range(end, at):
                predicted = left
                if kind != _SUB:
                    up = int(np.int64(data[u(i - stride)])) if y else 0
                    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
                    if kind == _AVERAGE:
                        predicted = (left + up) >> 1
                    elif to_left > min(to_up, to_corner):
                        predicted = up if to_up <= to_corner else corner
                    corner = up
                left = (int(data[u(i)]) + predicted) & 255
                data[u(i)] = left
