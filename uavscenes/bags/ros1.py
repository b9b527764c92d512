"""ROS 1 bag files, format 2.0.

Read here and not with rosbags, which refuses a bag without its index, cannot fetch a single message,
and holds an object for each of a flight's million messages.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Bytes
from ..errors import FormatError
from ..formats.limits import MAX_BYTES, check_byte_count
from ..geometry.timeline import SECOND
from .compression import decompress
from .container import LOCATION, BlockCache, Channel, Container, RandomAccessFile

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
_INDEX_ENTRY = np.dtype([("seconds", "<u4"), ("nanoseconds", "<u4"), ("offset", "<u4")])
_LENGTH = struct.Struct("<I").unpack_from
_PEEK = 1024  # holds the header of any record, and most small messages


class _Record(NamedTuple):
    fields: dict[bytes, bytes]
    start: int  # of the data
    end: int

    @property
    def op(self) -> bytes | None:
        return self.fields.get(b"op")

    def number(self, name: bytes) -> int:
        return int.from_bytes(self.fields.get(name, b""), "little")


class _Chunk(NamedTuple):
    start: int
    end: int
    codec: str
    size: int | None  # unpacked; None if the chunk was never finished


class Ros1File(Container):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = RandomAccessFile(path)
        self._chunks: list[_Chunk] = []
        self._unpacked = BlockCache(self._unpack)
        # For each connection: its index entries, and pairs of a chunk and how many of them lie in it.
        self._entries: dict[int, bytearray] = defaultdict(bytearray)
        self._runs: dict[int, array[int]] = defaultdict(lambda: array("q"))
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def count(self, channel: int) -> int:
        return len(self._entries[channel]) // _INDEX_ENTRY.itemsize

    def locations(self, channel: int) -> Array:
        entries = np.frombuffer(self._entries[channel], _INDEX_ENTRY)
        runs = np.array(self._runs[channel], np.int64)
        locations = np.empty(len(entries), LOCATION)
        locations["time"] = entries["seconds"].astype(np.int64) * SECOND + entries["nanoseconds"]
        locations["block"], locations["offset"] = np.repeat(runs[::2], runs[1::2]), entries["offset"]
        return locations

    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        chunk = self._chunks[block]
        plain = chunk.codec == "none"
        head = self._file.read(chunk.start + offset, _PEEK) if plain else self._unpacked[block][offset:]
        start = 8 + _LENGTH(head)[0] if len(head) >= 4 else _PEEK
        if start > min(len(head), _PEEK) or b"op=" + _MESSAGE not in bytes(head[:start]):
            raise FormatError(f"the chunk at byte {chunk.start} is damaged: a message is not where it should be")
        size = _LENGTH(head, start - 4)[0]
        if start + size > (chunk.end - chunk.start - offset if plain else len(head)):
            raise FormatError(f"the chunk at byte {chunk.start} is damaged: a message runs past its end")
        size = size if limit is None else min(size, limit)
        if start + size <= len(head):
            return head[start : start + size]
        check_byte_count(size, "a message")
        return self._file.read(chunk.start + offset + start, size)

    def close(self) -> None:
        self._file.close()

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
        while (record := self._record_at(position)) and record.op == _CHUNK:
            try:
                position, unreadable = self._add_chunk(position)
            except FormatError as error:
                self.losses.append(f"the chunk at byte {position} is lost: {error}")
                position = record.end
        if position == header.number(b"index_pos"):
            self.losses.append("the index at its end is damaged or cut short, but every message was found")
            return
        unreadable += max(self._file.size - position, 0)
        found = sum(map(self.count, self.channels))
        self.losses.append(
            f"the recording is cut short and has no index. {found} whole messages were found; "
            f"the last {unreadable} bytes hold none, and whatever followed is lost"
        )

    def _add_chunk(self, position: int, messages: int | None = None) -> tuple[int, int]:
        """Note a chunk's messages. Returns where the next chunk starts, and this one's useless bytes."""
        record = self._record_at(position)
        if record is None or record.op != _CHUNK:
            raise FormatError("the chunk's header is damaged")
        codec = record.fields.get(b"compression", b"").decode("latin-1")
        # A recorder writes a chunk's sizes last.
        if record.end > self._file.size or (record.end == record.start and messages is None):
            self._chunks.append(_Chunk(record.start, self._file.size, codec, None))
            return self._file.size, self._scan_last_chunk()
        self._chunks.append(_Chunk(record.start, record.end, codec, record.number(b"size")))
        index, end = self._read_index(record.end)
        if messages is None:
            following = self._record_at(end)
            whole = bool(index) and following is not None and following.op in (_CHUNK, _CONNECTION)
        else:
            whole = sum(map(len, index.values())) == messages * _INDEX_ENTRY.itemsize
        if not whole or not index.keys() <= self.channels.keys():
            return end, self._scan_last_chunk()
        self._add_entries(index)
        return end, 0

    def _read_index(self, position: int) -> tuple[dict[int, bytes], int]:
        """The entries by connection in the index records at `position`, and where these end."""
        index: dict[int, bytes] = {}
        size = 8 * _PEEK
        while True:
            data, used = self._file.read(position, size), 0
            for record in _records(data):
                if record.op != _INDEX or (record.end - record.start) % _INDEX_ENTRY.itemsize:
                    return index, position + used
                if record.end > len(data):
                    break
                index[record.number(b"conn")], used = data[record.start : record.end], record.end
            if len(data) < size or size > MAX_BYTES // 16:
                return index, position + used
            position, size = position + used, size * 4

    def _scan_last_chunk(self) -> int:
        """Index a chunk from its own records. Returns the bytes left over after the last whole one."""
        data = memoryview(self._unpack(len(self._chunks) - 1))
        index: dict[int, bytes] = defaultdict(bytearray)  # type: ignore[arg-type]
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
        self._add_entries(index)
        if position < len(data) and self._chunks[-1].size is not None:
            self.losses.append(
                f"{len(data) - position} bytes of the chunk at byte {self._chunks[-1].start} are damaged"
            )
            return 0
        return len(data) - position

    def _add_entries(self, index: dict[int, bytes]) -> None:
        for connection, entries in index.items():
            self._entries[connection] += entries
            self._runs[connection].extend((len(self._chunks) - 1, len(entries) // _INDEX_ENTRY.itemsize))

    def _add_connection(self, record: _Record, data: Bytes) -> bool:
        fields = _fields(bytes(data))
        if fields is None or b"topic" not in record.fields:
            return False
        values = record.fields[b"topic"], fields.get(b"type", b""), fields.get(b"message_definition", b"")
        topic, kind, definition = (value.decode(errors="replace") for value in values)
        self.channels[record.number(b"conn")] = Channel(topic, kind, "ros1", definition)
        return True

    def _unpack(self, block: int) -> bytes:
        chunk = self._chunks[block]
        data = self._file.read(chunk.start, min(chunk.end - chunk.start, MAX_BYTES))
        return data if chunk.codec == "none" else decompress(chunk.codec, data, chunk.size)

    def _record_at(self, position: int) -> _Record | None:
        record = next(_records(self._file.read(position, _PEEK)), None)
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
