"""What ROS 1 and MCAP files share: messages in chunks, each followed by its index."""

import re
from abc import abstractmethod
from array import array
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import deflate
import numpy as np

from ...arrays import Array, Bytes, Int64
from ...errors import FormatError
from ...formats.limits import MAX_BYTES, check_byte_count
from .blocks import BlockCache, RandomAccessFile
from .compression import decompress, decompress_start
from .container import LOCATION, Container

PEEK = 1024  # holds the header of any record, and most small messages
_PEEKS = 2  # into one compressed chunk, before it pays to unpack all of it
_WINDOW, _ZERO_TAIL = 1 << 16, 512
_ZSTD_SLACK = 160 << 10  # zstd unpacks whole blocks, of at most 128 KiB and a few bytes of header each
PLAIN = "none"


class Chunk(NamedTuple):
    start: int
    end: int
    codec: str
    size: int | None  # unpacked; None if the chunk was never finished
    crc: int = 0


class ChunkedFile(Container):
    ENTRY: ClassVar[np.dtype[Any]]
    """An index entry as the file stores it: a time, and the message's `offset` in its unpacked chunk."""
    CHUNK_MARK: ClassVar[re.Pattern[bytes]]
    """Bytes by which to find a chunk's header in damaged data."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = RandomAccessFile(path)
        self._chunks: list[Chunk] = []
        self._unpacked = BlockCache(self._unpack)
        self._peeked: deque[int] = deque(maxlen=16)
        # For each channel: its index entries, and pairs of a chunk and how many of them lie in it.
        self._entries: dict[int, bytearray] = defaultdict(bytearray)
        self._runs: dict[int, array[int]] = defaultdict(partial(array, "q"))
        try:
            self._drop_zero_tail()
            self._load()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _load(self) -> None:
        """Find the channels, chunks and entries."""

    @abstractmethod
    def _times(self, entries: Array) -> Int64: ...

    @abstractmethod
    def _message_span(self, head: Bytes) -> tuple[int, int] | None:
        """The start and size of the data in the record that `head` begins; None if it is no message."""

    @abstractmethod
    def _chunk_near(self, mark: int) -> int | None:
        """The position of the chunk that has `CHUNK_MARK` here, if there really is one."""

    def count(self, channel: int) -> int:
        return len(self._entries[channel]) // self.ENTRY.itemsize

    def locations(self, channel: int) -> Array:
        entries, runs = np.frombuffer(self._entries[channel], self.ENTRY), np.array(self._runs[channel], np.int64)
        locations = np.empty(len(entries), LOCATION)
        locations["time"], locations["offset"] = self._times(entries), entries["offset"]
        locations["block"] = np.repeat(runs[::2], runs[1::2])
        return locations

    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        chunk = self._chunks[block]
        head: Bytes
        if chunk.codec == PLAIN and (limit is not None or not chunk.crc):
            head, room = self._file.read(chunk.start + offset, PEEK), chunk.end - chunk.start - offset
        elif limit is not None and chunk.size and block not in self._unpacked and self._peeked.count(block) < _PEEKS:
            # A large message usually ends its chunk, so its header is near the start and cheap to reach.
            self._peeked.append(block)
            wanted = min(offset + 2 * PEEK, MAX_BYTES)
            packed = self._packed(chunk, wanted + _ZSTD_SLACK if chunk.codec == "zstd" else MAX_BYTES)
            content, _ = decompress_start(chunk.codec, packed, wanted)
            head, room = content[offset:], chunk.size - offset
        else:
            head = self._unpacked[block][offset:]
            room = len(head)
        span = self._message_span(head) if offset >= 0 else None
        if span is None or span[0] + span[1] > room:
            raise FormatError(f"the chunk at byte {chunk.start} is damaged: a message is not where it should be")
        start, size = span[0], span[1] if limit is None else min(span[1], limit)
        if start + size <= len(head) or chunk.codec != PLAIN:
            return head[start : start + size]
        check_byte_count(size, "a message")
        return self._file.read(chunk.start + offset + start, size)

    def close(self) -> None:
        self._file.close()
        self._unpacked.clear()

    def _add_entries(self, block: int, index: Mapping[int, Bytes]) -> None:
        for channel, entries in index.items():
            self._entries[channel] += entries
            runs, count = self._runs[channel], len(entries) // self.ENTRY.itemsize
            if runs and runs[-2] == block:
                runs[-1] += count
            else:
                runs.extend((block, count))

    def _add_scanned(self, index: Mapping[int, Bytes], left_over: int) -> int:
        """Take what was found in the last chunk's own records. Returns the bytes left over by a cut."""
        chunk = self._chunks[-1]
        self._add_entries(len(self._chunks) - 1, index)
        if chunk.size is None:
            return left_over if index else chunk.end - chunk.start
        if left_over:
            self.losses.append(f"the last {left_over} bytes of the chunk at byte {chunk.start} are damaged")
        return 0

    def _drop_zero_tail(self) -> None:
        """After a power loss a file can end in zeros, which would pass for the rest of a message."""
        end = self._file.size
        while (tail := self._file.read(max(end - _WINDOW, 0), min(end, _WINDOW))).endswith(b"\0"):
            end -= len(tail) - len(tail.rstrip(b"\0"))
        if self._file.size - end >= _ZERO_TAIL:
            self._file.size = end

    def _resume_after(self, position: int) -> int | None:
        """The next chunk after damage at `position`, which is then noted as a loss; None if there is none."""
        for window in range(position, self._file.size, _WINDOW):
            for match in self.CHUNK_MARK.finditer(self._file.read(window, _WINDOW + PEEK)):
                start = self._chunk_near(window + match.start())
                if start is not None and start > position:
                    self.losses.append(f"bytes {position} to {start} are damaged, and their messages are lost")
                    return start
        return None

    def _note_cut(self, unreadable: int) -> None:
        found = sum(map(self.count, self.channels))
        self.cut = (
            f"the recording is cut short and has no index. {found} whole messages were recovered; "
            f"the last {unreadable} bytes give none, and whatever followed is lost"
        )

    def _note_lost_summary(self) -> None:
        self.cut = "the index at its end is damaged or cut short, but every message was found"

    def _packed(self, chunk: Chunk, limit: int = MAX_BYTES) -> bytes:
        return self._file.read(chunk.start, min(chunk.end - chunk.start, limit))

    def _unpack(self, block: int) -> bytes:
        chunk = self._chunks[block]
        data = self._packed(chunk)
        if chunk.size is None:
            return data if chunk.codec == PLAIN else decompress_start(chunk.codec, data)[0]
        if chunk.codec != PLAIN:
            data = decompress(chunk.codec, data, chunk.size)
        if chunk.crc and deflate.crc32(data) != chunk.crc:
            raise FormatError(f"the chunk at byte {chunk.start} fails its checksum")
        return data
