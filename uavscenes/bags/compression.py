"""The codecs of bag chunks."""

import bz2
from typing import Any

import lz4.frame

from ..arrays import Bytes
from ..errors import FormatError
from ..formats.limits import MAX_BYTES, check_byte_count

_DECOMPRESSORS: dict[str, Any] = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}


def decompress(codec: str, data: Bytes, size: int | None) -> bytes:
    """Exactly `size` bytes; or, for a chunk that was cut short and so has no `size`, all that can be had."""
    if codec not in _DECOMPRESSORS:
        raise FormatError(f"the compression {codec!r} is unknown")
    check_byte_count(size or 0, "a chunk")
    decompressor = _DECOMPRESSORS[codec]()
    try:
        content = decompressor.decompress(data, max_length=MAX_BYTES if size is None else size + 1)
    except (OSError, RuntimeError, EOFError) as error:
        raise FormatError(f"a {codec} chunk is damaged: {error}") from error
    if size is not None and (len(content) != size or not decompressor.eof):
        raise FormatError(f"a {codec} chunk is damaged: it does not unpack to its {size} bytes")
    return content
