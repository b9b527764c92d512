"""One field of one run in the cache: a file of arrays that only grows, and an index that is replaced whole.

The index says which source file each array was made from, and has a checksum of each array and of itself.
Readers take no lock: whatever does not check out is a miss.
"""

import functools
import math
import mmap
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import numpy as np

from ...arrays import Array
from ...errors import warn
from ...files import naming_disk_errors, prepare_folder, write_atomic
from ..index import FileIndex
from ..storage import File

_READS_MAPPED = 32
_COMMIT_SECONDS = 1.0


class Entry(NamedTuple):
    """`signature` and `content` are the source file's. `context` stands for whatever else the array depends on."""

    stamp: int
    signature: int
    content: int
    context: int
    offset: int = 0
    checksum: int = 0
    rows: int = 0
    columns: int = 0

    def is_from(self, source: File) -> bool:
        # A file that was only touched, moved or made read-only has another signature, and the same content.
        return bool(self.signature and self.signature == source.signature()) or self.content == source.content_id()


class Shelf:
    """`conditions` says how the arrays were made; a shelf made otherwise is empty and `outdated`."""

    def __init__(self, folder: Path, conditions: str, dtype: Any, dimensions: int) -> None:
        self.folder, self.header = folder, f"{conditions}\n".encode()
        self.data_path, self.index_path = folder / "data", folder / "index"
        self._dtype, self._dimensions = np.dtype(dtype), dimensions
        self._opened, self._warned = (str(self.data_path), time.time_ns()), False
        try:
            index = self.index_path.read_bytes()
        except OSError:
            index = None
        intact = index and index.startswith(self.header) and deflate.crc32(index[:-4]).to_bytes(4) == index[-4:]
        self.outdated = index is not None and not intact
        rows = index[len(self.header) : -4] if index and intact else b""
        self._entries = np.frombuffer(rows, "<i8").reshape(-1, len(Entry._fields)).copy()
        self._stamps = self._entries[:, 0].copy()

    def __len__(self) -> int:
        return len(self._stamps)

    def check_sources(self, index: FileIndex) -> None:
        """Find the arrays whose files have not changed, which `get` then need not look at."""
        self._index, signatures = index, self._entries[:, Entry._fields.index("signature")]
        self._unchanged = (signatures != 0) & (signatures == index.signatures(self._stamps))

    def entry(self, stamp: int) -> Entry | None:
        return self._find(stamp)[1]

    def get(self, stamp: int, context: int) -> Array | None:
        """A copy of the array, if it is whole and was made from what the frame's file holds."""
        at, entry = self._find(stamp)
        if entry is None or entry.context != context:
            return None
        if not self._unchanged[at]:
            if (source := self._index.file(stamp)) is None or not entry.is_from(source):
                return None
            self._unchanged[at] = True
        if (array := self.read(entry)) is None and not self._warned and self.data_path.exists():
            self._warned = True
            warn(f"{self.data_path} is damaged, so the source files are read. `uavscenes pack` mends it.")
        return array

    def read(self, entry: Entry) -> Array | None:
        shape = self._shape(entry)
        try:
            array = (
                _mapping(*self._opened).copy(entry.offset, shape, self._dtype)
                if entry.rows
                else np.empty(shape, self._dtype)
            )
        except OSError, ValueError, TypeError:
            return None
        return array if not entry.rows or deflate.crc32(array) == entry.checksum else None

    def read_ahead(self, stamp: int) -> None:
        """Have the system fetch the array, without waiting for it."""
        if (entry := self.entry(stamp)) is not None:
            with suppress(OSError, ValueError):
                _mapping(*self._opened).read_ahead(entry.offset, self.size(entry))

    def size(self, entry: Entry) -> int:
        return math.prod(self._shape(entry)) * self._dtype.itemsize

    @property
    def end(self) -> int:
        """Where the last array ends."""
        return max((entry.offset + self.size(entry) for entry in map(Entry._make, self._entries.tolist())), default=0)

    def _find(self, stamp: int) -> tuple[int, Entry | None]:
        at = int(self._stamps.searchsorted(stamp))
        values = self._entries[at].tolist() if at < len(self._stamps) else [None]
        return at, Entry._make(values) if values[0] == stamp else None

    def _shape(self, entry: Entry) -> tuple[int, ...]:
        return (entry.rows, entry.columns, 3)[: self._dimensions]


class _Mapping:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as stream:  # noqa: PTH123
            self._map = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def copy(self, offset: int, shape: tuple[int, ...], dtype: Any) -> Array:
        mapped = np.ndarray(shape, dtype, self._map, offset)
        if self._map.size() < offset + mapped.nbytes:  # touching a page past a cut would kill the process
            raise ValueError("the file is cut short")
        data = mapped.copy()
        _recently_read.append(self)
        if len(_recently_read) >= _READS_MAPPED:
            for mapping in set(_recently_read):
                mapping._advise("MADV_DONTNEED")
            _recently_read.clear()
        return data

    def read_ahead(self, offset: int, size: int) -> None:
        self._advise("MADV_WILLNEED", offset - offset % mmap.PAGESIZE, size + offset % mmap.PAGESIZE)

    def _advise(self, advice: str, *span: int) -> None:
        if hasattr(mmap, advice):
            self._map.madvise(getattr(mmap, advice), *span)


# Mapped pages count as the process's memory, so they are handed back every few reads.
_recently_read: list[_Mapping] = []


@functools.lru_cache(128)  # each holds a file descriptor
def _mapping(path: str, opened: int) -> _Mapping:
    return _Mapping(path)


class ShelfWriter:
    """Adds to the `kept` entries, or starts anew without any. The caller holds the pack's lock."""

    def __init__(self, shelf: Shelf, kept: list[Entry]) -> None:
        self._shelf, self._entries = shelf, list(kept)
        prepare_folder(shelf.folder)
        if not kept:  # not truncated, since a reader may have it mapped
            shelf.index_path.unlink(missing_ok=True)
            shelf.data_path.unlink(missing_ok=True)
        elif shelf.data_path.exists() and shelf.data_path.stat().st_size > (
            end := shelf.end
        ):  # left by a kill or a full disk
            os.truncate(shelf.data_path, end)
        self._stream, self._committed = shelf.data_path.open("ab", buffering=0), time.monotonic()

    def add(self, entry: Entry, array: Array) -> None:
        data, (rows, columns) = np.ascontiguousarray(array).reshape(-1).view(np.uint8), (*array.shape, 0)[:2]
        checksum = deflate.crc32(data)
        offset, written = self._stream.tell(), 0
        with naming_disk_errors(self._shelf.data_path):
            while written < len(data):
                written += self._stream.write(data[written:].data)
        self._entries.append(entry._replace(offset=offset, checksum=checksum, rows=rows, columns=columns))
        if time.monotonic() > self._committed + _COMMIT_SECONDS:
            self._commit()

    def close(self) -> None:
        self._stream.close()
        self._commit()

    def _commit(self) -> None:
        index = self._shelf.header + np.array(sorted(self._entries), "<i8").tobytes()
        write_atomic(self._shelf.index_path, index + deflate.crc32(index).to_bytes(4))
        self._committed = time.monotonic()
