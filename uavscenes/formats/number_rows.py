"""Many files of plain rows of numbers, parsed at once. What this declines is for `table.read_table`.

It is whole-array NumPy and not a kernel, because loading numba takes longer than parsing a whole benchmark.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..arrays import Array, Bool, Float64, Int64, UInt8

_EACH_BYTE = 0x0101010101010101
_POINT = ord(".") ^ ord("0")
_POWERS = 10.0 ** np.arange(8)
_JSON = msgspec.json.Decoder(list[float | None])


def parse_rows(texts: Sequence[bytes], columns: int) -> list[Float64 | None]:
    """Each text's rows x columns, or None unless it is only numbers or NaN, with one comma, tab or space between."""
    lines = [text.replace(b"\r\n", b"\n") if b"\r" in text else text for text in texts]
    lines = [text.rstrip(b"\n") + b"\n" for text in lines]
    size = sum(map(len, lines))
    text = np.frombuffer(b"".join([*lines, b"0" * (16 - size % 8)]), np.uint8)  # whole words, and one to spare
    ends = np.flatnonzero((text < ord("-")) & (text != ord("+")))
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    values, others = _short_decimals(text, starts, ends - starts)
    if len(rest := np.flatnonzero(others)):
        if (parsed := _any_numbers(text, starts[rest], ends[rest])) is None:
            return [None] if len(texts) == 1 else [parse_rows([one], columns)[0] for one in texts]
        values[rest] = parsed
    separators, stops = text.take(ends).tobytes(), ends.searchsorted(np.cumsum([len(text) for text in lines])).tolist()
    forms = {separator * (columns - 1) + b"\n" for separator in (b",", b"\t", b" ")}

    def rows(start: int, stop: int) -> Float64 | None:
        form = separators[start : start + columns]
        regular = form in forms and separators[start:stop] == form * ((stop - start) // columns)
        return values[start:stop].reshape(-1, columns) if regular else None

    return list(map(rows, [0, *stops], stops, strict=False))


def _short_decimals(text: UInt8, starts: Int64, lengths: Int64) -> tuple[Float64, Bool]:
    """Cells of up to eight digits and a point, each worked on as one 64-bit word; and which cells are not such."""
    words, at, skipped = text.view("<u8"), starts >> 3, (starts.view(np.uint64) & 7) << 3
    digits: Array = words.take(at) >> skipped
    digits |= words[1:].take(at) << (64 - skipped)
    digits ^= ord("0") * _EACH_BYTE
    unused = 64 - (lengths.view(np.uint64) << 3)
    digits <<= unused  # what follows the cell falls out, and leading zeros come in
    point = (digits.view(np.uint8) == _POINT).view(np.uint64)
    digits -= point * _POINT
    before_point = point - (point != 0)
    others = ((digits.view(np.uint8) > 9).view(np.uint64) | (point & before_point) | (point >> 56)) != 0
    others |= unused > 56
    digits += (digits & before_point) * 255  # up by a byte, over the point
    for bits, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):  # join neighbours
        digits *= (10 ** (bits // 8) << bits) + 1
        digits >>= bits
        digits &= mask
    decimals = (point * 0x0706050403020100 >> 56).view(np.int64)
    # One division of two exact numbers rounds as strtod does.
    return digits.view(np.int64) / _POWERS.take(decimals, mode="clip"), others


def _any_numbers(text: UInt8, starts: Int64, ends: Int64) -> Float64 | None:
    """Signs, exponents, long fractions and NaN, read as one JSON list."""
    sizes = ends - starts + 1
    stops = sizes.cumsum()
    cells = text.take(np.repeat(ends + 1 - stops, sizes) + np.arange(stops[-1]))
    cells[stops - 1] = ord(",")
    listed = cells.tobytes()
    if b"u" in listed:  # null is not a number in these files
        return None
    try:
        return np.array(_JSON.decode(b"[%s0]" % listed.replace(b"nan", b"null").replace(b"NaN", b"null"))[:-1], float)
    except msgspec.DecodeError:
        return None
