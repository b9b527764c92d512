"""A window of a JPEG as a JPEG of its own, made by copying bits: without loss, and without decoding the rest."""

import struct

import numpy as np

from ..arrays import Array, Bytes, Int64, UInt8
from ..jit import kernel
from .jpeg_skim import BASELINE, MCU, skim

_MOST_DIGITS = 11
_MARGIN = 5  # libjpeg interpolates chroma from the neighbours, but not in an image of up to four pixels


def around(data: Bytes, rows: range, columns: range) -> tuple[bytes, int, int] | None:
    """A file in which the window decodes to the same pixels, and the row and column where that file starts."""
    top, left = (max(span.start - _MARGIN, 0) // MCU * MCU for span in (rows, columns))
    part = cropped(data, slice(top, rows.stop + _MARGIN), slice(left, columns.stop + _MARGIN))
    return None if part is None else (part, top, left)


def cropped(data: Bytes, rows: slice, columns: slice) -> bytes | None:
    """None unless the window starts on a multiple of `MCU`, and the file is of the kind that can be cut."""
    if (rows.start or 0) % MCU or (columns.start or 0) % MCU or (found := skim(data)) is None:
        return None
    down, across = range(found.height)[rows], range(found.width)[columns]
    row_starts = np.arange(down.start, down.stop, MCU) // MCU * -(-found.width // MCU) + across.start // MCU
    starts, ends = found.marks[row_starts], found.marks[row_starts - (-len(across) // MCU)]
    # Each byte may need stuffing, and each row's three new means up to four bytes.
    scan = np.empty((ends[:, 0] - starts[:, 0]).sum() // 4 + 32 * len(starts), np.uint8)
    if (size := _copy_rows(found.stream, found.codes, starts, ends, scan)) < 0:
        return None
    parts: list[Bytes] = [b"\xff\xd8"]
    for marker, body in found.segments:
        body = body[:1] + struct.pack(">HH", len(down), len(across)) + body[5:] if marker == BASELINE else body
        parts += [struct.pack(">BBH", 0xFF, marker, len(body) + 2), body]
    return b"".join([*parts, scan[:size].data, b"\xff\xd9"])


@kernel
def _copy_rows(stream: UInt8, codes: Array, starts: Int64, ends: Int64, scan: UInt8) -> int:
    """The bits between each pair of marks. Means are coded as differences, so each row's first ones are coded anew.

    Returns the size, or -1 if tables made for this image alone lack a code. `skim` has checked the stream.
    """
    book = np.zeros((2, _MOST_DIGITS + 1, 2), np.int64)  # for luma and chroma: each number of digits' code and length
    for plane in range(2):
        bits = 0
        while bits < codes.shape[1] and codes[2 * plane, bits]:
            digits, length = codes[2 * plane, bits] >> 8, int(codes[2 * plane, bits] & 255)
            book[plane, digits, 0], book[plane, digits, 1] = bits >> (16 - length), length
            bits += codes.shape[1] >> length

    def peek(at: int, count: int) -> int:
        word = 0
        for byte in range(5):
            word = word << 8 | int(stream[np.uint64((at >> 3) + byte)])
        return word >> (40 - (at & 7) - count) & ((1 << count) - 1)

    def put(state: tuple[int, int, int], bits: int, count: int) -> tuple[int, int, int]:
        size, held, pending = state[0], state[1] << count | bits, state[2] + count
        while pending >= 8:
            pending -= 8
            byte = held >> pending & 255
            scan[np.uint64(size)], scan[np.uint64(size + 1)] = byte, 0
            size += 1 + (byte == 255)
        return size, held & 255, pending

    def copy(state: tuple[int, int, int], start: int, end: int) -> tuple[int, int, int]:
        for at in range(start, end, 32):
            state = put(state, peek(at, min(end - at, 32)), min(end - at, 32))
        return state

    state = 0, 0, 0
    for row in range(len(starts)):
        at = copied = starts[row, 0]
        for block in range(6):
            plane, table = max(block - 3, 0), 2 * (block > 3)
            entry = int(codes[table, peek(at, 16)])
            digits, before = entry >> 8, at
            difference, at = peek(at + (entry & 255), digits), at + (entry & 255) + digits
            if block == 0 or plane:
                difference -= ((1 << digits) - 1) * (2 * difference < 1 << digits)
                difference += starts[row, 1 + plane] - (ends[row - 1, 1 + plane] if row else 0)
                digits = 0
                while abs(difference) >> digits:
                    digits += 1
                if digits > _MOST_DIGITS or not book[table // 2, digits, 1]:
                    return -1
                state = put(copy(state, copied, before), book[table // 2, digits, 0], book[table // 2, digits, 1])
                state, copied = put(state, (difference - (difference < 0)) & ((1 << digits) - 1), digits), at
            coefficient = 1
            while coefficient < 64:
                entry = int(codes[table + 1, peek(at, 16)])
                at, skipped = at + (entry & 255) + (entry >> 8 & 15), entry >> 12
                coefficient += skipped + 1 if entry >> 8 & 15 or skipped == 15 else 64
        state = copy(state, copied, ends[row, 0])
    return put(state, 127, 7)[0]  # the last byte is filled up with ones
