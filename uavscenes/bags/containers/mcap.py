"""MCAP files, with or without chunks, message indexes and a summary."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ...arrays import Array, Bytes, Int64
from ...errors import FormatError
from ...formats.limits import MAX_BYTES
from .chunked import PEEK, PLAIN, Chunk, ChunkedFile
from .container import Channel

MAGIC = b"\x89MCAP0\r\n"
_HEADER, _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX = range(1, 8)
_DATA_END = 15
_RECORD = struct.Struct("<BQ")  # the operation, and the size of what follows
_MESSAGE_HEAD = struct.Struct("<H4x8s8x")  # the channel and the time of recording
_CHUNK_HEAD = struct.Struct("<16xQII")  # the unpacked size, its CRC, and the length of the codec's name
_FOOTER_RECORD = struct.Struct("<BQQ12x8s")
_END_OF_DATA = _RECORD.size + 4
_UNCHUNKED = 0  # the block of messages that lie in the file itself


class McapFile(ChunkedFile):
    ENTRY = np.dtype([("time", "<u8"), ("offset", "<u8")])
    # The operation, three sizes that fit in 40 bits, two times and a checksum, and the codec's name.
    CHUNK_MARK = re.compile(rb"\x06(?=.{5}\0{3}.{21}\0{3}.{4}(\0{4}|\x03\0{3}lz4|\x04\0{3}zstd).{5}\0{3})", re.DOTALL)

    def _chunk_near(self, mark: int) -> int | None:
        return mark if self._chunk(mark, *self._record_at(mark)[1:]) else None

    def _times(self, entries: Array) -> Int64:
        return entries["time"].astype(np.int64)

    def _message_span(self, head: Bytes) -> tuple[int, int] | None:
        operation, size = _RECORD.unpack_from(head) if len(head) >= _RECORD.size else (0, 0)
        if operation != _MESSAGE or size < _MESSAGE_HEAD.size:
            return None
        return _RECORD.size + _MESSAGE_HEAD.size, size - _MESSAGE_HEAD.size

    def _load(self) -> None:
        self._schemas: dict[int, tuple[str, str]] = {}
        self._chunks.append(Chunk(0, self._file.size, PLAIN, self._file.size))
        if self._record_at(len(MAGIC))[0] != _HEADER:
            raise FormatError("the MCAP file's header is damaged or cut short")
        summary = self._read_summary()
        position, unreadable, finished = self._walk(len(MAGIC))
        # The end of the data comes just before the summary or the footer, unless damage imitates it.
        while not (finished and position + _END_OF_DATA >= (summary or position)):
            if (resumed := self._resume_after(position - unreadable)) is None:
                break
            position, unreadable, finished = self._walk(resumed)
        if finished and not summary:
            self._note_lost_summary()
        elif summary and not finished:
            self.losses.append(f"the data from byte {position} on is damaged, and its messages are lost")
        elif not finished:
            self._note_cut(unreadable + self._file.size - position)

    def _read_summary(self) -> int:
        """Take the channels that the end of the file lists. Returns where that part starts; 0 if it is not there."""
        end = self._file.size - _FOOTER_RECORD.size
        footer = self._file.read(end, _FOOTER_RECORD.size)
        if not footer.endswith(MAGIC) or footer[0] != _FOOTER:
            return 0
        start = _FOOTER_RECORD.unpack(footer)[2] or end
        for operation, _, body in _records(self._file.read(start, min(end - start, MAX_BYTES // 4))):
            self._define(operation, body)
        return start

    def _walk(self, position: int) -> tuple[int, int, bool]:
        """Follow records as far as they go. Returns where, a cut chunk's useless bytes, and whether the data ends."""
        while True:
            operation, end, head = self._record_at(position)
            if operation in (_DATA_END, _FOOTER):
                return position, 0, True
            if operation == _CHUNK and (chunk := self._chunk(position, end, head)):
                position, unreadable = self._add_chunk(chunk)
                if chunk.size is None:
                    return position, unreadable, False
                continue
            if operation in (0, _CHUNK) or _DATA_END < operation < 0x80 or end > self._file.size:
                return position, 0, False
            if operation == _MESSAGE and len(head) >= _MESSAGE_HEAD.size:
                channel, time = _MESSAGE_HEAD.unpack_from(head)
                self._add_entries(_UNCHUNKED, {channel: time + position.to_bytes(8, "little")})
            elif operation in (_SCHEMA, _CHANNEL):
                self._define(operation, self._file.read(position + _RECORD.size, min(end - position, MAX_BYTES)))
            position = end

    def _chunk(self, position: int, end: int, head: bytes) -> Chunk | None:
        """None if the chunk's header is damaged or not all there."""
        if len(head) < _CHUNK_HEAD.size:
            return None
        size, crc, length = _CHUNK_HEAD.unpack_from(head)
        codec, packed = head[_CHUNK_HEAD.size :][:length], head[_CHUNK_HEAD.size + length :][:8]
        start = position + _RECORD.size + _CHUNK_HEAD.size + length + 8
        if len(packed) < 8 or start + int.from_bytes(packed, "little") != end:
            return None
        cut = end > self._file.size
        return Chunk(start, min(end, self._file.size), codec.decode("latin-1") or PLAIN, None if cut else size, crc)

    def _add_chunk(self, chunk: Chunk) -> tuple[int, int]:
        """Note a chunk's messages. Returns where the records after its index start, and its useless bytes."""
        self._chunks.append(chunk)
        index, position, whole = {}, chunk.end, True
        while (record := self._record_at(position))[0] == _MESSAGE_INDEX and record[1] <= self._file.size:
            _, end, body = record
            size = end - position - _RECORD.size
            body = body if len(body) == size else self._file.read(end - size, min(size, MAX_BYTES))
            whole &= int.from_bytes(body[2:6], "little") == size - 6 and (size - 6) % self.ENTRY.itemsize == 0
            index[int.from_bytes(body[:2], "little")], position = body[6:], end
        if index and whole and record[0] not in (0, _MESSAGE_INDEX) and index.keys() <= self.channels.keys():
            self._add_entries(len(self._chunks) - 1, index)
            return position, 0
        try:
            return position, self._scan_last_chunk()
        except FormatError as error:
            self.losses.append(f"the chunk at byte {chunk.start} is lost: {error}")
            return position, 0

    def _scan_last_chunk(self) -> int:
        data, used = self._unpacked[len(self._chunks) - 1], 0
        index: dict[int, bytearray] = defaultdict(bytearray)
        for operation, position, body in _records(data):
            if operation == _MESSAGE and len(body) >= _MESSAGE_HEAD.size:
                channel, time = _MESSAGE_HEAD.unpack_from(body)
                index[channel] += time + position.to_bytes(8, "little")
            else:
                self._define(operation, body)
            used = position + _RECORD.size + len(body)
        return self._add_scanned(index, len(data) - used)

    def _define(self, operation: int, body: Bytes) -> None:
        """Take a schema or a channel."""
        with suppress(struct.error):
            if operation == _SCHEMA:
                name, after = _string(body, 2)
                self._schemas[struct.unpack_from("<H", body)[0]] = name, _string(body, _string(body, after)[1])[0]
            elif operation == _CHANNEL:
                number, schema = struct.unpack_from("<HH", body)
                topic, after = _string(body, 4)
                kind, definition = self._schemas.get(schema, ("", ""))
                self.channels[number] = Channel.of(topic, kind, _string(body, after)[0], definition)

    def _record_at(self, position: int) -> tuple[int, int, bytes]:
        """The operation, or 0 past the file's end; where the record ends; and the start of its content."""
        head = self._file.read(position, PEEK)
        operation, size = _RECORD.unpack_from(head) if len(head) >= _RECORD.size else (0, 0)
        return operation, position + _RECORD.size + size, head[_RECORD.size : _RECORD.size + size]


def _records(data: Bytes) -> Iterator[tuple[int, int, memoryview]]:
    """The operation, position and content of each whole record."""
    view, position = memoryview(data), 0
    while (start := position + _RECORD.size) <= len(view):
        operation, size = _RECORD.unpack_from(view, position)
        if not operation or start + size > len(view):
            return
        yield operation, position, view[start : start + size]
        position = start + size


def _string(body: Bytes, position: int) -> tuple[str, int]:
    end = position + 4 + struct.unpack_from("<I", body, position)[0]
    return str(body[position + 4 : end], "utf-8", "replace"), end
