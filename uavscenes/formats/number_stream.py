"""Gigabytes of numbers between white space, as in an ASCII PLY."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from ..arrays import Float64, UInt8
from ..errors import FormatError
from ..jit import kernel

_NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n +-.0e"
_NAN, _INF = (int.from_bytes(word) for word in (b"nan", b"inf"))
_POWERS = 10.0 ** np.arange(309)
LONGEST_LINE = 1 << 20


def number_blocks(stream: IO[bytes], lines_read: int, size: int) -> Iterator[Float64]:
    """The numbers in about `size` bytes at a time. They equal `float`'s up to 15 digits, and within 1e-15 beyond."""
    while block := stream.read(size):
        numbers, lines_read = parse_numbers(block + stream.readline(LONGEST_LINE), lines_read)
        yield numbers


def parse_numbers(lines: bytes, lines_read: int, columns: int = 0) -> tuple[Float64, int]:
    """The numbers, and the lines read after them. With `columns`, a line that is not blank must have that many."""
    text = np.frombuffer(lines + b"  \n", np.uint8)
    numbers = np.empty(len(text) // 2)
    count, stop = _parse(text, columns, numbers)
    lines_read += int(np.count_nonzero(text[: min(stop, len(lines))] == _NEWLINE))
    if stop < len(text) and text[stop] == _NEWLINE:
        raise FormatError(f"line {lines_read + 1}: expected {columns} numbers, as on the first line; found {count}")
    if stop < len(text):
        found = text[stop : stop + 40].tobytes().split()[0].decode("latin-1")
        raise FormatError(f"line {lines_read + 1}: expected a number, found {found!r}")
    return numbers[:count], lines_read


@kernel
def _parse(text: UInt8, columns: int, numbers: Float64) -> tuple[int, int]:
    """The count, in all or on a wrong line, and where it stopped. Three blanks end `text`, so no loop leaves it."""
    at = count = before_line = 0
    while at < len(text):
        if columns and text[at] == _NEWLINE:
            if count != before_line and count != before_line + columns:
                return count - before_line, at
            before_line = count
        if text[at] == _SPACE or 9 <= text[at] <= 13:
            at += 1
            continue
        start, sign = at, -1.0 if text[at] == _MINUS else 1.0
        at += text[at] == _MINUS or text[at] == _PLUS
        digits = mantissa = exponent = fraction = 0
        while _ZERO <= text[at] <= _ZERO + 9 or (text[at] == _POINT and not fraction):
            if text[at] == _POINT:
                fraction = 1
            elif mantissa < 10**17:
                mantissa, exponent, digits = mantissa * 10 + (int(text[at]) - _ZERO), exponent - fraction, 1
            else:
                exponent += 1 - fraction
            at += 1
        if digits and text[at] | 32 == _E:
            direction, power, digits = -1 if text[at + 1] == _MINUS else 1, 0, 0
            at += 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
            while _ZERO <= text[at] <= _ZERO + 9:
                power, digits, at = min(power * 10 + (int(text[at]) - _ZERO), 9999), 1, at + 1
            exponent += direction * power
        scale = _POWERS[abs(exponent)] if abs(exponent) < len(_POWERS) else np.inf
        value = mantissa / scale if exponent < 0 or not mantissa else mantissa * scale
        if not digits and at <= start + 1 and not fraction:
            word = (int(text[at]) << 16 | int(text[at + 1]) << 8 | int(text[at + 2])) | 0x202020
            if word in (_NAN, _INF):
                value, digits, at = np.nan if word == _NAN else np.inf, 1, at + 3
        if not digits or not (text[at] == _SPACE or 9 <= text[at] <= 13):
            return count, start
        numbers[count] = sign * value
        count += 1
    return count, at
