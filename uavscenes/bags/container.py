"""What every kind of bag file offers: its channels, where their messages lie, and their bytes."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np

from ..arrays import Array, Bytes

# When a message was recorded, and two numbers by which its container finds it.
LOCATION = np.dtype([("time", "i8"), ("block", "i8"), ("offset", "i8")])
_CACHE_BYTES = 64 << 20


@dataclass(frozen=True)
class Channel:
    """`type` is `package/Name`, and `encoding` is `ros1` or `cdr` for ROS messages."""

    topic: str
    type: str
    encoding: str
    definition: str = ""


class Container(ABC):
    """One file. `read` may be called from several threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.losses: list[str] = []
        """What could not be recovered from a damaged file."""

    @abstractmethod
    def count(self, channel: int) -> int: ...

    @abstractmethod
    def locations(self, channel: int) -> Array:
        """A `LOCATION` for each message."""

    @abstractmethod
    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        """A message's bytes. With a `limit`, at least that many of its first."""

    @abstractmethod
    def close(self) -> None: ...


class RandomAccessFile:
    """Reads by position from any thread or forked process. Not mmap, whose pages count as the process's memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        self._idle: list[FileIO] = []
        self._process = os.getpid()

    def read(self, position: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end of the file."""
        if not 0 <= position < self.size or size <= 0:
            return b""
        if self._process != os.getpid():  # inherited handles share their position with the parent
            self._idle, self._process = [], os.getpid()
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = FileIO(self.path)
        try:
            handle.seek(position)
            return handle.read(min(size, self.size - position))
        finally:
            self._idle.append(handle)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class BlockCache:
    """The most recently unpacked blocks. Threads that want the same block unpack it once."""

    def __init__(self, unpack: Callable[[int], Bytes]) -> None:
        self._unpack = unpack
        self._blocks: dict[int, memoryview] = {}
        self._unpacking: dict[int, threading.Lock] = {}
        self._lock = threading.Lock()

    def __getitem__(self, block: int) -> memoryview:
        if (data := self._blocks.get(block)) is not None:
            return data
        with self._unpacking.setdefault(block, threading.Lock()):
            if (data := self._blocks.get(block)) is None:
                data = memoryview(self._unpack(block))
                with self._lock:
                    while self._blocks and len(data) + sum(map(len, self._blocks.values())) > _CACHE_BYTES:
                        del self._blocks[next(iter(self._blocks))]
                    self._blocks[block] = data
        self._unpacking.pop(block, None)
        return data
