"""A zlib stream for bytes that are nearly all zero, as a mask's rows are after PNG's filter.

Searching for matches takes libdeflate twice as long as all the rest of writing a mask.
"""

import deflate
import numpy as np

from ..arrays import Array, UInt8
from ..jit import kernel

_LONGEST = 258


def compress(data: UInt8) -> bytes:
    flat = data.reshape(-1)
    out = np.empty(len(flat) + len(flat) // 8 + 16, np.uint8)
    size = _deflate(flat, flat[: len(flat) // 8 * 8].view(np.uint64), out)
    return b"".join([b"\x78\x01", out[:size].data, deflate.adler32(flat).to_bytes(4)])


@kernel
def _deflate(data: UInt8, words: Array, out: UInt8) -> int:
    """One block with RFC 1951's fixed codes, whose only matches repeat a zero. Returns its size."""
    codes, lengths = np.zeros(288, np.int64), np.zeros(288, np.int64)
    for symbol in range(288):
        length = 8 if symbol < 144 or symbol >= 280 else 9 if symbol < 256 else 7
        code = symbol + (48 if symbol < 144 else 256 if symbol < 256 else -256 if symbol < 280 else -88)
        lengths[symbol] = length
        for bit in range(length):
            codes[symbol] |= (code >> bit & 1) << (length - 1 - bit)
    size, held, pending, at = 0, 0b011, 3, 0
    while at <= len(data):
        end, limit = at, min(at + _LONGEST, len(data)) if at and not data[at - 1] else at
        while end < limit and not data[end]:
            end += 8 if not end & 7 and end + 8 <= limit and not words[end >> 3] else 1
        if end - at < 3:
            symbol = int(data[at]) if at < len(data) else 256
            held, pending, at = held | codes[symbol] << pending, pending + lengths[symbol], at + 1
        else:
            beyond, extra = end - at - 3, 0
            while beyond >> extra > 7 and end - at < _LONGEST:
                extra += 1
            symbol = 257 + 4 * extra + (beyond >> extra) if end - at < _LONGEST else 285
            held |= (codes[symbol] | (beyond & (1 << extra) - 1) << lengths[symbol]) << pending
            pending, at = pending + lengths[symbol] + extra + 5, end  # five zero bits are the distance 1
        while pending >= (8 if at <= len(data) else 1):
            out[size], size, held, pending = held & 255, size + 1, held >> 8, pending - 8
    return size
