"""Files and folders, on disk or inside a zip. No file stays open, so forks, spawns and threads are safe."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import deflate
import numpy as np

from ..arrays import Array, Bytes
from ..errors import MissingDataError, naming
from ..formats.limits import check_byte_count


def content_id(size: Any, crc: Any) -> Any:
    return (size & 0x7FFFFFFF) << 32 | crc


class File(ABC):
    """`path` names it in messages; for a zip's member it is the zip's path followed by the member's."""

    path: str

    @abstractmethod
    def _read(self, limit: int | None) -> Bytes: ...

    @abstractmethod
    def _open(self) -> AbstractContextManager[IO[bytes]]: ...

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def signature(self) -> int:
        """Quick to get, and changes whenever the content does. 0 if that cannot be promised."""

    def content_id(self) -> int:
        data = self.read()
        return content_id(len(data), deflate.crc32(data))

    def read(self, limit: int | None = None) -> Bytes:
        """The content, or about its first `limit` bytes."""
        try:
            with naming(self.path):
                return self._read(limit)
        except OSError as error:
            raise self._unreadable(error) from error

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """For a file too large to read at once. Errors inside the block get its name."""
        try:
            with naming(self.path), self._open() as stream:
                yield stream
        except OSError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: OSError) -> MissingDataError:
        return MissingDataError(f"{self.path}: cannot be read: {error.strerror}")

    def decode[T](self, decoder: Callable[[Bytes], T], limit: int | None = None) -> T:
        """`decoder(content)`, with this file's name on its errors."""
        data = self.read(limit)
        with naming(self.path):
            return decoder(data)


class Folder(ABC):
    path: Path
    zipped: bool

    @property
    @abstractmethod
    def names(self) -> Array:
        """The entries' names as one bytes array: Python strings would be copied into every worker."""

    @abstractmethod
    def file(self, position: int) -> File: ...

    @abstractmethod
    def signatures(self, positions: Array) -> Any:
        """`file(position).signature()` for many at once."""


@dataclass
class DiskFile(File):
    """A tree's files are `limited` in size, as zip members are."""

    path: str
    limited: bool = False

    def _read(self, limit: int | None) -> Bytes:
        with open(self.path, "rb", buffering=0) as stream:  # noqa: PTH123
            if self.limited and not limit:
                check_byte_count(os.fstat(stream.fileno()).st_size, "the file")
            return stream.read(limit or -1)

    def _open(self) -> IO[bytes]:
        return Path(self.path).open("rb")

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size  # noqa: PTH116
        except OSError:
            return 0

    def signature(self) -> int:
        return _signature(self.path)


def _signature(path: str | bytes) -> int:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0
    # A file written again within one tick of the file system's clock would keep its times.
    changed = status.st_ctime_ns
    if time.time_ns() - changed < (20_000_000 if changed % 1_000_000_000 else 2_000_000_000):
        return 0
    return hash((status.st_size, status.st_mtime_ns, changed, status.st_ino))


@dataclass
class DiskFolder(Folder):
    path: Path
    zipped = False

    @cached_property
    def names(self) -> Array:
        try:
            return np.array(os.listdir(os.fsencode(self.path)), np.bytes_)  # noqa: PTH208
        except OSError as error:
            raise MissingDataError(f"{self.path}: cannot be listed: {error.strerror}") from error

    def file(self, position: int) -> File:
        return DiskFile(f"{self.path}{os.sep}{os.fsdecode(self.names[position])}", limited=True)

    def signatures(self, positions: Array) -> list[int]:
        prefix = os.fsencode(f"{self.path}{os.sep}")
        return [_signature(prefix + name) for name in self.names[positions].tolist()]
