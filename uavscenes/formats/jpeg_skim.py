"""One quick pass over the release's kind of JPEG: baseline, 4:2:0, with no restart markers.

Only the mean of each block of luma is read. Its other coefficients are stepped over, several to a table look-up,
where libjpeg decodes each. Any other kind of file, and any damage, is declined and left to libjpeg.
"""

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Bytes, Int64, UInt8
from ..jit import kernel

BASELINE, _HUFFMAN, _QUANTISATION, SCAN, _ADOBE, _COMMENT = 0xC0, 0xC4, 0xDB, 0xDA, 0xEE, 0xFE
MCU = 16
_YCC_420 = struct.Struct(">BHH10s")
_SHORT = 12  # bits in a look-up; the tables must fit the first-level cache
_ENDED, _LONG = 128, 64  # steps that no run of coefficients can take
_MOST_MCU_BYTES = 6 * 64 * 4 + 16


class _Tables(NamedTuple):
    """`codes` and `steps` have rows for luma DC, luma AC, chroma DC and chroma AC."""

    codes: Array
    short_codes: Array
    steps: Array
    slots: Int64
    weights: Int64
    odd_weights: Int64
    luma_step: int


class Skim(NamedTuple):
    eighth: UInt8
    """The image at an eighth of its size, bit for bit as libjpeg-turbo gives it."""
    marks: Int64
    """Before each MCU, and after the last: the bit of `stream`, and the three planes' last means."""
    stream: UInt8
    segments: list[tuple[int, bytes]]
    codes: Array
    height: int
    width: int


def skim(data: Bytes) -> Skim | None:
    """The caller has checked the header and the size."""
    view, at = memoryview(data).toreadonly(), 2
    segments: list[tuple[int, bytes]] = []
    while not segments or segments[-1][0] != SCAN:
        if at + 4 > len(view) or view[at] != 0xFF:
            return None
        marker, end = view[at + 1], at + 2 + int.from_bytes(view[at + 2 : at + 4])
        if marker == _ADOBE or not (0xE0 <= marker <= 0xEF or marker == _COMMENT):
            segments.append((marker, bytes(view[at + 4 : end])))
        at = end
    if bytes(view[-2:]) != b"\xff\xd9" or not (prepared := _prepared(tuple(segments))):
        return None
    (height, width), tables = prepared
    stuffed = np.frombuffer(view[at:-2], np.uint8)
    stream = np.empty(len(stuffed) + _MOST_MCU_BYTES, np.uint8)
    down, across = -(-height // MCU), -(-width // MCU)
    pixels, marks = np.empty((2 * down, 2 * across, 3), np.uint8), np.zeros((down * across + 1, 4), np.int64)
    if (size := _unstuff(stuffed, stream)) < 0 or not _decode(stream, size, pixels, marks, *tables):
        return None
    eighth = np.ascontiguousarray(pixels[: -(-height // 8), : -(-width // 8)])
    return Skim(eighth, marks, stream, segments, tables.codes, height, width)


@functools.lru_cache(16)
def _prepared(segments: tuple[tuple[int, bytes], ...]) -> tuple[tuple[int, int], _Tables] | None:
    """A camera writes the same tables into every file."""
    joined = {marker: b"".join(body for kind, body in segments if kind == marker) for marker, _ in segments}
    if set(joined) != {BASELINE, _HUFFMAN, _QUANTISATION, SCAN} or len(joined[BASELINE]) != _YCC_420.size:
        return None
    depth, height, width, components = _YCC_420.unpack(joined[BASELINE])
    quantisation, rest, codes = joined[_QUANTISATION], joined[_HUFFMAN], {}
    while rest:
        end = 17 + sum(rest[1:17])
        codes[rest[0]], rest = _codes(rest[1:17], rest[17:end]), rest[end:]
    if (
        min(height, width) < MCU
        or (depth, components) != (8, b"\3\1\x22\0\2\x11\1\3\x11\1")
        or joined[SCAN] != b"\3\1\0\2\x11\3\x11\0\x3f\0"
        or (len(quantisation), quantisation[::65]) != (130, b"\0\1")
        or set(codes) != {0x00, 0x10, 0x01, 0x11}
        or any(table is None for table in codes.values())
    ):
        return None
    long = np.array([codes[name] for name in (0x00, 0x10, 0x01, 0x11)])
    if long[::2].max() >> 8 > 11:  # more digits than a DC difference has
        return None
    short = long[:, :: 1 << (16 - _SHORT)]
    short = short * (short & 255 <= _SHORT)
    # The mean of a cosine over half a block, in libjpeg's fixed point. The even ones but the first have none.
    halves = np.rint(8192 * 2**0.5 * np.cos(np.outer(range(8), [1, 3, 5, 7]) * np.pi / 16).sum(axis=1)).astype(int)
    halves[0] = 4 * 8192
    zigzag = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    rows, columns = np.array(zigzag).T
    weights = halves[rows] * np.frombuffer(quantisation[66:], np.uint8)
    tables = _Tables(long, short, _steps(short[1]), columns + 8 * (rows > 0), weights, halves, quantisation[1])
    return (height, width), tables


def _codes(counts: bytes, symbols: bytes) -> Array | None:
    """For any 16 bits, the symbol that they start with x 256 + its code's length; 0 if none."""
    lengths = np.repeat(np.arange(1, len(counts) + 1), list(counts))
    if len(lengths) != len(symbols) or (65536 >> lengths).sum() >= 65536:
        return None
    entries = np.repeat(256 * np.array(list(symbols), int) + lengths, 65536 >> lengths)
    return np.pad(entries, (0, 65536 - len(entries))).astype(np.uint16)


def _steps(short: Array) -> Array:
    """For any `_SHORT` bits, the coefficients x 256 + the bits that their whole codes stand for."""
    window = np.arange(len(short))
    bits, coefficients, going = np.zeros_like(window), np.zeros_like(window), np.ones(len(window), bool)
    while going.any():
        symbol, length = np.divmod(short[(window << bits) % len(short)].astype(int), 256)
        run, size = np.divmod(symbol, 16)
        ends = (size == 0) & (run < 15)
        going &= (length > 0) & (bits + length <= _SHORT) & (coefficients + run < _LONG - 1)
        bits += going * (length + size)
        coefficients += going * np.where(ends, _ENDED, run + 1)
        going &= ~ends
    return (256 * np.where(bits, coefficients, _LONG) + bits).astype(np.uint16)


@kernel
def _unstuff(stuffed: UInt8, stream: UInt8) -> int:
    """Drops the zero after each 0xFF, and returns the length; -1 if a marker is there."""
    u = np.uint64
    at = size = 0
    while at < len(stuffed):
        if at + 32 <= len(stuffed):
            found = False
            for i in range(32):
                byte = stuffed[u(at + i)]
                stream[u(size + i)] = byte
                found |= byte == 0xFF
            if not found:
                at, size = at + 32, size + 32
                continue
        byte = 0
        while at < len(stuffed) and byte != 0xFF:
            byte = stream[u(size)] = stuffed[u(at)]
            at, size = at + 1, size + 1
        if byte == 0xFF:
            if at == len(stuffed) or stuffed[at]:
                return -1
            at += 1
    stream[size:] = 0
    return size


@kernel
def _decode(
    stream: UInt8,
    size: int,
    pixels: UInt8,
    marks: Int64,
    codes: Array,
    short_codes: Array,
    steps: Array,
    slots: Int64,
    weights: Int64,
    odd_weights: Int64,
    luma_step: int,
) -> bool:
    """Whether the stream held exactly these pixels. It is padded, so one check an MCU keeps the reads inside it."""
    u, i64 = np.uint64, np.int64

    def refilled(bits: Any, count: Any, at: Any) -> Any:
        word = u(0)
        for byte in range(8):  # compiles to one load
            word |= u(stream[at + u(byte)]) << u(56 - 8 * byte)
        return bits | word >> count, count | u(56), at + ((u(63) - count) >> u(3))

    def symbol(table: int, bits: Any, count: Any) -> Any:
        """Its run of zeros or -1, its value, and the bits that are left."""
        code = u(short_codes[table, bits >> u(64 - _SHORT)])
        if code == 0:
            code = u(codes[table, bits >> u(48)])
        length, digits = code & u(63), code >> u(8) & u(15)
        rest = bits << length
        value = i64(rest >> u(1) >> (u(63) - digits))
        value -= ((1 << i64(digits)) - 1) & ~(i64(rest) >> 63)
        return i64(code >> u(12)) - (code == 0), value, rest << digits, count - length - digits

    def level(value: int, shift: int) -> int:
        return min(max((value + (1 << shift >> 1)) >> shift, -128), 127)

    bits = count = at = mcu = u(0)
    means, sums, levels = np.zeros(3, i64), np.zeros(16, i64), np.zeros(12, i64)
    for top in range(0, pixels.shape[0], 2):
        for left in range(0, pixels.shape[1], 2):
            if at > size + 8:
                return False
            for block in range(6):
                plane, table = max(block - 3, 0), 2 * (block > 3)
                bits, count, at = refilled(bits, count, at)
                run, value, bits, count = symbol(table, bits, count)
                means[plane] += value
                if run < 0 or abs(means[plane] * (weights[0] >> 15 if plane else luma_step)) > 2047:
                    return False
                k = 1
                while k < 64:
                    bits, count, at = refilled(bits, count, at)
                    if plane == 0:
                        step = u(steps[bits >> u(64 - _SHORT)])
                        reached = k + i64(step >> u(8))
                        if reached & _LONG == 0:  # else the block may end inside the step
                            bits, count, k = bits << (step & u(63)), count - (step & u(63)), int(reached)
                            continue
                    run, value, bits, count = symbol(table + 1, bits, count)
                    k += run + 1
                    if value == 0 and 0 <= run < 15:
                        break
                    if run < 0 or k > 64:
                        return False
                    if plane:
                        sums[u(slots[u(k - 1)])] += value * weights[u(k - 1)]
                if plane == 0:
                    levels[block] = level(means[0] * luma_step, 3)
                    continue
                sums[0] = means[plane] * weights[0]
                for row in range(2):
                    sign, odd = 1 - 2 * row, 0
                    for column in range(1, 8, 2):
                        odd += odd_weights[column] * ((sums[column] + sign * sums[column + 8] + 4096) >> 13)
                    even = odd_weights[0] * ((sums[0] + sign * sums[8] + 4096) >> 13)
                    levels[4 * plane + 2 * row] = level(even + odd, 20)
                    levels[4 * plane + 2 * row + 1] = level(even - odd, 20)
                for slot in range(16):
                    sums[slot] = 0
            mcu += u(1)
            marks[mcu, 0] = u(8) * at - count
            marks[mcu, 1], marks[mcu, 2], marks[mcu, 3] = means[0], means[1], means[2]
            for corner in range(4):
                luma, blue, red = levels[corner] << 16, levels[corner + 4], levels[corner + 8]
                y, x = u(top + (corner >> 1)), u(left + (corner & 1))
                pixels[y, x, 0] = 128 + level(luma + 91881 * red, 16)
                pixels[y, x, 1] = 128 + level(luma - 22554 * blue - 46802 * red, 16)
                pixels[y, x, 2] = 128 + level(luma + 116130 * blue, 16)
    return bool(i64(at) - i64(count >> u(3)) == size)
