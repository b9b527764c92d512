"""ROS 1 bag files, format 2.0.

Read here and not with rosbags, which refuses a bag without its index, cannot fetch a single message,
and holds an object for each of a flight's million messages.
"""

import re
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Bytes, Int64
from ...errors import FormatError
from ...formats.limits import MAX_BYTES
from ...geometry.timeline import SECOND
from .chunked import PEEK, Chunk, ChunkedFile
from .container import Channel

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
_LENGTH = struct.Struct("<I").unpack_from


class _Record(NamedTuple):
    fields: dict[bytes, bytes]
    start: int  # of the data
    end: int

    @property
    def op(self) -> bytes | None:
        return self.fields.get(b"op")

    def number(self, name: bytes) -> int:
        return int.from_bytes(self.fields.get(name, b""), "little")


class Ros1File(ChunkedFile):
    ENTRY = np.dtype([("seconds", "<u4"), ("nanoseconds", "<u4"), ("offset", "<u4")])
    CHUNK_MARK = re.compile(b"\4\0\0\0op=" + _CHUNK)

    def _chunk_near(self, mark: int) -> int | None:
        # The header's three fields can come in any order.
        records = ((start, self._record_at(start)) for start in range(mark - 4, mark - 48, -1))
        return next((start for start, r in records if r and r.fields.keys() == {b"op", b"compression", b"size"}), None)

    def _times(self, entries: Array) -> Int64:
        return entries["seconds"].astype(np.int64) * SECOND + entries["nanoseconds"]

    def _message_span(self, head: Bytes) -> tuple[int, int] | None:
        start = 8 + _LENGTH(head)[0] if len(head) >= 4 else PEEK + 1
        if start > min(len(head), PEEK) or b"op=" + _MESSAGE not in bytes(head[:start]):
            return None
        return start, _LENGTH(head, start - 4)[0]

    def _load(self) -> None:
        header = self._record_at(len(MAGIC))
        if header is None or header.op != _BAG_HEADER:
            raise FormatError("the bag's header is damaged or cut short")
        if header.fields.get(b"encryptor", b"").removesuffix(b"rosbag/NoEncryptor"):
            raise FormatError("the bag is encrypted. Run `rosbag decrypt` on it.")
        positions = self._read_summary(header)
        if positions is None:
            self._recover(header)
            return
        for position, messages in positions:
            try:
                self._add_chunk(position, messages)
            except FormatError as error:
                self.losses.append(f"{messages} messages at byte {position} are lost: {error}")

    def _read_summary(self, header: _Record) -> list[tuple[int, int]] | None:
        """Each chunk's position and message count, from the end of the file; None unless that is whole."""
        start, positions = header.number(b"index_pos"), []
        if not header.end <= start <= self._file.size:
            return None
        # In pieces, because the position may be wrong and the rest of the file gigabytes.
        position, connections = start, 0
        while (record := self._record_at(position)) and record.end <= self._file.size:
            if record.op not in (_CONNECTION, _CHUNK_INFO) or record.end - record.start > MAX_BYTES:
                break
            data = self._file.read(record.start, record.end - record.start)
            if record.op == _CONNECTION:
                connections += self._add_connection(record, data)
            else:
                positions.append((record.number(b"chunk_pos"), sum(array("I", data[: len(data) // 8 * 8])[1::2])))
            position = record.end
        whole = (connections, len(positions)) == (header.number(b"conn_count"), header.number(b"chunk_count"))
        return sorted(positions) if whole else None

    def _recover(self, header: _Record) -> None:
        """Walk from chunk to chunk, as far as they go."""
        position, unreadable = header.end, 0
        while True:
            record = self._record_at(position)
            if record and record.op == _CHUNK:
                try:
                    position, unreadable = self._add_chunk(position)
                except FormatError as error:
                    self.losses.append(f"the chunk at byte {position} is lost: {error}")
                    position, unreadable = min(record.end, self._file.size), 0
            elif (resumed := self._resume_after(position - unreadable)) is not None:
                position, unreadable = resumed, 0
            else:
                break
        if position == header.number(b"index_pos"):
            self._note_lost_summary()
            return
        unreadable += max(self._file.size - position, 0)
        self._note_cut(unreadable)

    def _add_chunk(self, position: int, messages: int | None = None) -> tuple[int, int]:
        """Note a chunk's messages. Returns where the next chunk starts, and this one's useless bytes."""
        record = self._record_at(position)
        if record is None or record.op != _CHUNK:
            raise FormatError("the chunk's header is damaged")
        codec = record.fields.get(b"compression", b"").decode("latin-1")
        # A recorder writes a chunk's sizes last.
        if record.end > self._file.size or (record.end == record.start and messages is None):
            self._chunks.append(Chunk(record.start, self._file.size, codec, None))
            return self._file.size, self._scan_last_chunk()
        self._chunks.append(Chunk(record.start, record.end, codec, record.number(b"size")))
        index, end = self._read_index(record.end)
        if messages is None:
            following = self._record_at(end)
            whole = bool(index) and following is not None and following.op in (_CHUNK, _CONNECTION)
        else:
            whole = sum(map(len, index.values())) == messages * self.ENTRY.itemsize
        if not whole or not index.keys() <= self.channels.keys():
            return end, self._scan_last_chunk()
        self._add_entries(len(self._chunks) - 1, index)
        return end, 0

    def _read_index(self, position: int) -> tuple[dict[int, bytes], int]:
        """The entries by connection in the index records at `position`, and where these end."""
        index: dict[int, bytes] = {}
        size = 8 * PEEK
        while True:
            data, used = self._file.read(position, size), 0
            for record in _records(data):
                if record.op != _INDEX or (record.end - record.start) % self.ENTRY.itemsize:
                    return index, position + used
                if record.end > len(data):
                    break
                index[record.number(b"conn")], used = data[record.start : record.end], record.end
            if len(data) < size or size > MAX_BYTES // 16:
                return index, position + used
            position, size = position + used, size * 4

    def _scan_last_chunk(self) -> int:
        """Index a chunk from its own records. Returns the bytes left over after the last whole one."""
        data = self._unpacked[len(self._chunks) - 1]
        index: dict[int, bytearray] = defaultdict(bytearray)
        position = 0
        for record in _records(data):
            if record.end > len(data):
                break
            if record.op == _CONNECTION:
                self._add_connection(record, data[record.start : record.end])
            elif record.op == _MESSAGE and len(record.fields.get(b"time", b"")) == 8:
                index[record.number(b"conn")] += record.fields[b"time"] + position.to_bytes(4, "little")
            else:
                break
            position = record.end
        return self._add_scanned(index, len(data) - position)

    def _add_connection(self, record: _Record, data: Bytes) -> bool:
        fields = _fields(bytes(data))
        if fields is None or b"topic" not in record.fields:
            return False
        values = record.fields[b"topic"], fields.get(b"type", b""), fields.get(b"message_definition", b"")
        topic, kind, definition = (value.decode(errors="replace") for value in values)
        self.channels[record.number(b"conn")] = Channel.of(topic, kind, "ros1", definition)
        return True

    def _record_at(self, position: int) -> _Record | None:
        record = next(_records(self._file.read(position, PEEK)), None)
        return record and _Record(record.fields, position + record.start, position + record.end)


def _records(data: Bytes) -> Iterator[_Record]:
    """Records up to the first whose header is damaged or not all there. The last one's data may run past the end."""
    position = 0
    while position + 8 <= len(data):
        start = position + 8 + _LENGTH(data, position)[0]
        if start > len(data) or not (fields := _fields(bytes(data[position + 4 : start - 4]))):
            return
        position = start + _LENGTH(data, start - 4)[0]
        yield _Record(fields, start, position)


def _fields(header: bytes) -> dict[bytes, bytes] | None:
    fields, position, size = {}, 0, len(header)
    while position + 4 <= size:
        end = position + 4 + _LENGTH(header, position)[0]
        name, equals, fields[name] = header[position + 4 : end].partition(b"=")
        if not equals:
            return None
        position = end
    return fields if position == size else None
