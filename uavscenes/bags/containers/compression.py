"""The codecs of bag chunks, messages and files."""

import bz2
from compression import zstd
from pathlib import Path
from typing import Any

import lz4.frame

from ...arrays import Bytes
from ...errors import FormatError
from ...formats.limits import MAX_BYTES, check_byte_count

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS: dict[str, Any] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}
# lz4 sets aside all the room it is allowed, so an unknown size is unpacked a piece at a time.
_PIECE = 1 << 22


def decompress(codec: str, data: Bytes, size: int) -> bytes:
    """Exactly `size` bytes."""
    check_byte_count(size, "a chunk")
    content, finished = decompress_start(codec, data, size + 1, piece=size + 1)
    if len(content) != size or not finished:
        raise FormatError(f"a {codec} chunk is damaged: it does not unpack to its {size} bytes")
    return content


def decompress_start(codec: str, data: Bytes, limit: int = MAX_BYTES, piece: int = _PIECE) -> tuple[bytes, bool]:
    """As much as can be had of data that may be cut short, up to `limit` bytes, and whether that was all."""
    if codec not in _DECOMPRESSORS:
        raise FormatError(f"the compression {codec!r} is unknown")
    decompressor, pieces = _DECOMPRESSORS[codec](), []
    try:
        while limit > 0 and not decompressor.eof and (content := decompressor.decompress(data, min(limit, piece))):
            pieces.append(content)
            data, limit = b"", limit - len(content)
    except (OSError, RuntimeError, EOFError, zstd.ZstdError) as error:
        raise FormatError(f"{codec} data is damaged: {error}") from error
    return b"".join(pieces), decompressor.eof


def unpack_zstd_file(source: Path, target: Path) -> bool:
    """Returns whether all of it could be unpacked."""
    with zstd.open(source) as packed, target.open("wb") as unpacked:
        try:
            while content := packed.read1(_PIECE):
                unpacked.write(content)
        except EOFError, zstd.ZstdError:
            return False
    return True
