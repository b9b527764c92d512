"""A window of a JPEG as a JPEG of its own, made by copying bits, so that libjpeg decodes only the window."""

import struct

from ..arrays import Array, Bytes
from .jpeg_skim import BASELINE, MCU, SCAN, Skim, skim

_RESTART_INTERVAL, _RESTART = 0xDD, 0xD0
_LUMA_DC, _CHROMA_DC, _END_OF_BLOCK = 0, 2, 0


def cropped(data: Bytes, rows: range, columns: range) -> tuple[bytes, int, int] | None:
    """The file, and the row and column of the original where it starts. None if this one cannot be cut.

    Chroma is interpolated, so a pixel more is kept on each side. Means are coded as differences, so each row of
    MCUs restarts, and begins with a flat MCU that brings them to where they stood.
    """
    top, left = max(rows.start - 1, 0) // MCU, (columns.start - 1) // MCU
    if left < 0 or (found := skim(data)) is None:
        return None
    height, width = min(rows.stop + 2, found.height) - MCU * top, min(columns.stop + 2, found.width) - MCU * (left - 1)
    across, row_length = -(-width // MCU), -(-found.width // MCU)
    codes = [_code_book(table) for table in found.codes]
    parts = [b"\xff\xd8"]
    for marker, body in found.segments:
        if marker == SCAN:
            parts.append(struct.pack(">BBHH", 0xFF, _RESTART_INTERVAL, 4, across))
        body = body[:1] + struct.pack(">HH", height, width) + body[5:] if marker == BASELINE else body
        parts += [struct.pack(">BBH", 0xFF, marker, len(body) + 2), body]
    try:
        for row in range(-(-height // MCU)):
            first = (top + row) * row_length + left
            parts += [_row(found, codes, first, first + across - 1), bytes([0xFF, _RESTART + row % 8])]
    except KeyError:  # tables made for this image alone may lack a code that the flat MCU needs
        return None
    return b"".join([*parts[:-1], b"\xff\xd9"]), MCU * top, MCU * (left - 1)


def _code_book(table: Array) -> dict[int, str]:
    book, bits = {}, 0
    while bits < len(table) and table[bits]:
        symbol, length = divmod(int(table[bits]), 256)
        book[symbol], bits = f"{bits:016b}"[:length], bits + (len(table) >> length)
    return book


def _row(found: Skim, codes: list[dict[int, str]], first: int, last: int) -> bytes:
    (start, luma, *chroma), end = found.marks[first].tolist(), int(found.marks[last, 0])
    flat = ""
    for table, mean in [(_LUMA_DC, luma), *[(_LUMA_DC, 0)] * 3, *((_CHROMA_DC, mean) for mean in chroma)]:
        digits = abs(mean).bit_length()
        value = f"{(mean - (mean < 0)) % (1 << digits):0{digits}b}"[:digits]
        flat += codes[table][digits] + value + codes[table + 1][_END_OF_BLOCK]
    length, spare = end - start, -(len(flat) + end - start) % 8
    copied = int.from_bytes(found.stream[start // 8 : -(-end // 8)].data) >> (-end % 8) & ((1 << length) - 1)
    row = ((int(flat, 2) << length | copied) + 1 << spare) - 1  # filled up with ones
    return row.to_bytes((len(flat) + length + spare) // 8).replace(b"\xff", b"\xff\0")
