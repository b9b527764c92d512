"""Pieces of a large file, from any thread."""

import threading
from collections.abc import Callable
from functools import partial
from io import FileIO
from pathlib import Path
from typing import ClassVar

from ...arrays import Bytes
from .container import Handles

_FEW_BYTES, _MOST_BYTES, _MOST_BLOCKS = 8 << 20, 256 << 20, 128


class RandomAccessFile:
    """Reads by position. Not mmap, whose pages would count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self._handles = Handles(partial(FileIO, path))

    def read(self, position: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end of the file."""
        if not 0 <= position < self.size or size <= 0:
            return b""
        handle = self._handles.take()
        try:
            handle.seek(position)
            return handle.read(min(size, self.size - position))
        finally:
            self._handles.give_back(handle)

    def close(self) -> None:
        self._handles.close()


class BlockCache:
    """A file's unpacked blocks. Threads that want the same block unpack it once.

    All files share one budget, since a recording can have hundreds of parts.
    """

    _blocks: ClassVar[dict[tuple[object, int], memoryview]] = {}
    _unpacking: ClassVar[dict[tuple[object, int], threading.Lock]] = {}
    _lock = threading.Lock()

    def __init__(self, unpack: Callable[[int], Bytes]) -> None:
        self._unpack = unpack

    def __contains__(self, block: int) -> bool:
        return (self, block) in self._blocks

    def __getitem__(self, block: int) -> memoryview:
        key = self, block
        if (data := self._blocks.get(key)) is not None:
            return data
        try:
            with self._unpacking.setdefault(key, threading.Lock()):
                if (data := self._blocks.get(key)) is None:
                    self._keep(key, data := memoryview(self._unpack(block)))
        finally:
            self._unpacking.pop(key, None)
        return data

    def clear(self) -> None:
        with self._lock:
            for key in [key for key in self._blocks if key[0] is self]:
                del self._blocks[key]

    def _keep(self, key: tuple[object, int], data: memoryview) -> None:
        with self._lock:
            self._blocks[key] = data
            # A frame's image and scan may lie in two blocks. Keeping few more lets their memory be reused while warm.
            wanted = 2 * threading.active_count()
            while len(self._blocks) > 2:
                size = sum(map(len, self._blocks.values()))
                if len(self._blocks) <= _MOST_BLOCKS and size <= (
                    _MOST_BYTES if len(self._blocks) <= wanted else _FEW_BYTES
                ):
                    return
                del self._blocks[next(iter(self._blocks))]
