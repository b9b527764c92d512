"""Scans and point labels as text: one point a line.

Compiled loops read and write the release's own form. What they decline goes to the table reader.
"""

import io
from typing import Any

import numpy as np

from ..arrays import Array, Bytes, Float32, Int64, UInt8
from ..errors import FormatError
from ..jit import kernel
from .limits import MAX_POINTS, check_point_count
from .table import COMMENT, parse_number, read_table

MAX_ID = 65535
# A scan without points is one blank line, so that a file of no bytes always means damage.
_NO_POINTS = b"\n"
_AXES = ("x", "y", "z")
_MOST_DIGITS = 9
_FAST_LIMIT = 10.0**_MOST_DIGITS
_LONGEST_LINE = 3 * len("-123456789.123456 ")
_BLOCK, _PIECE = 384, 1 << 20
_NO_FRACTION = int.from_bytes(b".000000", "little")
_SPACE, _NEWLINE, _RETURN, _MINUS, _POINT, _ZERO = b" \n\r-.0"
_TRIPLES = np.frombuffer("".join(f"{number:03d}" for number in range(1000)).encode(), np.uint8)


def decode_scan(data: Bytes) -> Float32:
    """N x 3 points from lines of `x y z`."""
    if (points := _release_scan(_terminated(data))) is not None:
        return points
    lines, _, tail = bytes(data).replace(b"\r\n", b"\n").rpartition(b"\n")
    if (points := _release_scan(_terminated(lines + b"\n"))) is not None:
        if not tail.strip() or COMMENT.match(shown := tail[:60].decode("latin-1")):
            return points
        if (last := _release_scan(_terminated(tail.strip()))) is None:
            raise FormatError(f"the file is cut short in line {len(points) + 1}: {shown!r}")
        return np.concatenate([points, last])
    table = read_table(data, _AXES)
    values = table.numbers(_AXES)
    if np.abs(values).max(initial=0) > np.finfo(np.float32).max:
        raise FormatError(f"line {table.lines[np.abs(values).max(axis=1).argmax()]}: too large for a position")
    return np.ascontiguousarray(values, np.float32)


def encode_scan(points: Float32) -> Bytes:
    """The bytes of `np.savetxt(file, points, fmt="%.6f")`."""
    if not len(points):
        return _NO_POINTS
    points = np.require(points, np.float32, ["C", "A", "W"]).reshape(len(points), 3)
    if not max(points.max(), -points.min()) < _FAST_LIMIT:
        stream = io.BytesIO()
        np.savetxt(stream, points, fmt="%.6f")
        return stream.getvalue()
    text = np.empty(points.size * 18, np.uint8)  # a sign, 9 digits, the point, 6 digits, a separator
    return text[: _format_scan(points.ravel(), text)].data


def decode_ids(data: Bytes) -> Array:
    """N uint16 ids from one integer a line."""
    text = _terminated(data)
    # Neighbouring points mostly share their id, so "13, 1" with no last newline is a cut far more often than not.
    before, _, last = bytes(data[-14:]).rpartition(b"\n")
    if last and (previous := before.rpartition(b"\n")[2].strip()) != last and previous.startswith(last):
        raise FormatError("the last id seems cut short. If it is whole, end the file with a newline.")
    ids = np.empty(len(text) // 2 + 1, np.uint16)
    count = _parse_ids(text, ids)
    if count >= 0:
        return ids[:count]
    return np.array(read_table(data, ["label"]).convert("label", _parse_id), np.uint16)


def decode_colours(data: Bytes) -> UInt8:
    """N x 3 from lines of `R G B`."""
    text, names = _terminated(data), ("red", "green", "blue")
    ids = np.empty(len(text) // 2 + 1, np.uint16)
    count = _parse_ids(np.frombuffer(text.tobytes().replace(b" ", b"\n"), np.uint8), ids)
    is_plain = count == 3 * np.count_nonzero(text == _NEWLINE)
    values = ids[:count].reshape(-1, 3) if is_plain else read_table(data, names).numbers(names)
    if (values > 255).any() or (values < 0).any():
        raise FormatError(f"expected colours from 0 to 255; found {values.min():g} to {values.max():g}")
    return values.astype(np.uint8)


def encode_rows(keys: Array, rows: Array | None = None) -> Bytes:
    """A line for each of the non-negative integer `keys`: the key, or the integers `rows[key]`."""
    if not len(keys):
        return _NO_POINTS
    used = np.flatnonzero(np.bincount(keys))
    lines = [f"{key}\n" if rows is None else " ".join(map(str, rows[key])) + "\n" for key in used]
    lengths = np.zeros(used[-1] + 1, np.int64)
    lengths[used] = [len(line) for line in lines]
    table = np.zeros((len(lengths), lengths.max()), np.uint8)
    table[used] = np.array(lines, np.bytes_).view(np.uint8).reshape(len(used), -1)
    text = np.empty(len(keys) * table.shape[1], np.uint8)
    return text[: _join_lines(keys.astype(np.int64), table, lengths, text)].data


def _terminated(data: Bytes) -> UInt8:
    """The bytes, ending in a newline. The parsers rely on it to stop every run of digits."""
    if not len(data):
        raise FormatError("the file is empty; expected a line for each point")
    if len(data) > MAX_POINTS:
        pieces = (bytes(data[at : at + _PIECE]) for at in range(0, len(data), _PIECE))
        check_point_count(sum(piece.count(b"\n") or piece.count(b"\r") for piece in pieces))
    return np.frombuffer(memoryview(data).toreadonly() if data[-1] == _NEWLINE else bytes(data) + b"\n", np.uint8)


def _release_scan(text: UInt8) -> Float32 | None:
    values = np.empty(len(text) // 9 + 3, np.float32)  # the loop takes at least "0.000000 " for a value
    count, parsed = _parse_scan(text, values)
    if parsed + _LONGEST_LINE < len(text):
        return None
    padded = np.frombuffer(text[parsed:].tobytes() + bytes(_LONGEST_LINE), np.uint8)
    more, last = _parse_scan(padded, values[count:])
    return values[: count + more].reshape(-1, 3) if parsed + last == len(text) else None


def _parse_id(text: str) -> int:
    value = parse_number(text)
    if not value.is_integer() or not 0 <= value <= MAX_ID:
        raise FormatError(f"expected a whole id from 0 to {MAX_ID}, found {text!r}")
    return int(value)


@kernel
def _parse_scan(text: UInt8, values: Float32) -> tuple[int, int]:
    """The values and bytes read. It stops at a block of lines not in the release's form, or a line before the end.

    The first loop only finds the numbers, so that the second, which checks and converts them, has no branch.
    """
    u = np.uint64  # unsigned indices spare numba's handling of negative ones
    wholes, fractions = np.empty(_BLOCK, u), np.empty(_BLOCK, u)

    def split(at: Any, slot: Any, ending: int) -> Any:
        negative = u(text[at] == _MINUS)
        whole = u(0) if negative else u(text[at]) - u(_ZERO)  # so that where to read next does not wait for the sign
        at, bad, word = at + u(1), whole > 9, u(0)
        for _ in range(_MOST_DIGITS - 1):
            if text[at] == _POINT:
                break
            digit = u(text[at]) - u(_ZERO)
            at, bad, whole = at + u(1), bad | (digit > 9), whole * u(10) + digit
        for byte in range(8):  # compiles to one load
            word |= u(text[at + u(byte)]) << u(8 * byte)
        wholes[slot], fractions[slot] = whole + whole + negative, word ^ u(ending << 56 | _NO_FRACTION) | u(bad)
        return at + u(8)

    at = done = count = u(0)
    stop = u(max(len(text) - _LONGEST_LINE, 0))
    while at < stop:
        found = wrong = u(0)
        while found < _BLOCK and at < stop:
            at = split(split(split(at, found, _SPACE), found + u(1), _SPACE), found + u(2), _NEWLINE)
            found += u(3)
        for i in range(found):
            word = fractions[i]  # six digits between two zeros
            wrong |= (word | word + u(0x0076767676767600)) & u(0xFF808080808080FF)
            pairs = (word * u(10) + (word >> u(8))) >> u(8)
            high, middle, low = np.int32(pairs & u(255)), np.int32(pairs >> u(16) & u(255)), pairs >> u(32) & u(255)
            number = np.int32(wholes[i] >> u(1)) * 1e6 + high * 1e4 + middle * 1e2 + np.int32(low)
            # One division of two exact numbers rounds as strtod does.
            values[count + u(i)] = number / (-1e6 if wholes[i] & u(1) else 1e6)
        if wrong or not found:
            break
        count, done = count + found, at
    return int(count), int(done)


@kernel
def _format_scan(values: Float32, text: UInt8) -> int:
    one, ten, thousand = np.uint64(1), np.uint64(10), np.uint64(1000)

    def put_three_digits(position: Any, number: Any, skipped: Any) -> None:
        for place in range(3):
            text[position + np.uint64(place)] = _TRIPLES[number * np.uint64(3) + skipped + np.uint64(place)]

    at = none = np.uint64(0)
    axis = 0
    for value in values:
        text[at] = _MINUS
        at += np.uint64(np.signbit(value))
        # A float32 times 1e6 is exact in float64, so this rounds as printf does.
        rest, low = divmod(np.uint64(np.int64(np.rint(abs(np.float64(value)) * 1e6))), thousand)
        whole, high = divmod(rest, thousand)
        if whole < thousand:  # no loop, whose length the processor could not predict
            zeros = np.uint64(whole < ten) + np.uint64(whole < ten * ten)
            put_three_digits(at, whole, zeros)
            at += np.uint64(3) - zeros
        else:
            digits, bound = one, ten
            while whole >= bound:
                digits, bound = digits + one, bound * ten
            at += digits
            for place in range(digits):
                text[at - one - np.uint64(place)] = whole % ten + np.uint64(_ZERO)
                whole //= ten
        text[at] = _POINT
        put_three_digits(at + one, high, none)
        put_three_digits(at + np.uint64(4), low, none)
        text[at + np.uint64(7)] = _NEWLINE if axis == 2 else _SPACE
        at += np.uint64(8)
        axis = 0 if axis == 2 else axis + 1
    return int(at)


@kernel
def _parse_ids(text: UInt8, ids: Array) -> int:
    """The number of ids, or -1 if a line is anything but one id."""
    count = number = digits = 0
    for i in range(len(text)):
        byte = text[i]
        if _ZERO <= byte <= _ZERO + 9 and digits < 5:
            number, digits = number * 10 + (int(byte) - _ZERO), digits + 1
        elif byte == _NEWLINE and digits and number <= MAX_ID:
            ids[count] = number
            count, number, digits = count + 1, 0, 0
        elif not (byte == _RETURN and text[i + 1] == _NEWLINE):
            return -1
    return count


@kernel
def _join_lines(keys: Int64, table: UInt8, lengths: Int64, text: UInt8) -> int:
    at = 0
    for key in keys:
        for i in range(lengths[key]):
            text[at + i] = table[key, i]
        at += lengths[key]
    return at
