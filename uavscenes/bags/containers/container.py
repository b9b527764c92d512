"""What every kind of bag file offers: its channels, where their messages lie, and their bytes."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from ...arrays import Array, Bytes

# When a message was recorded, and two numbers by which its container finds it.
LOCATION = np.dtype([("time", "i8"), ("block", "i8"), ("offset", "i8")])
_MOST_OPEN = 128
ROS_ENCODINGS = ("ros1", "cdr")


@dataclass(frozen=True)
class Channel:
    """`type` is `package/Name`, and `encoding` one of `ROS_ENCODINGS` for ROS messages."""

    topic: str
    type: str
    encoding: str
    definition: str = ""

    @classmethod
    def of(cls, topic: str, kind: str, encoding: str, definition: str = "") -> Self:
        return cls(topic, kind.replace("/msg/", "/"), encoding, definition)


class Container(ABC):
    """One file, read at `path` and called `name` in messages. `read` may be called from several threads."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self.channels: dict[int, Channel] = {}
        self.losses: list[str] = []
        """What could not be recovered from a damaged file."""
        self.cut = ""
        """What it means that the file ends early, if it does."""

    @abstractmethod
    def count(self, channel: int) -> int: ...

    @abstractmethod
    def locations(self, channel: int) -> Array:
        """A `LOCATION` for each message."""

    @abstractmethod
    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        """A message's bytes. With a `limit`, at least that many of its first, and no checksum is tested."""

    @abstractmethod
    def close(self) -> None: ...


class _Handle(Protocol):
    def close(self) -> None: ...


class Handles[H: _Handle]:
    """Open files or connections, lent out so that no two threads or forked processes share one.

    Only the files opened last stay open, since a recording can have more parts than a process may hold.
    """

    _recent: ClassVar[deque[Handles[Any]]] = deque()

    def __init__(self, opener: Callable[[], H]) -> None:
        self._open, self._process = opener, os.getpid()
        self._idle: list[H] = []

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self._open,)

    def take(self) -> H:
        if self._process != os.getpid():
            self._idle, self._process = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            self._recent.append(self)
            with suppress(IndexError):
                while len(self._recent) > _MOST_OPEN:
                    self._recent.popleft().close()
            return self._open()

    def give_back(self, handle: H) -> None:
        self._idle.append(handle)

    def close(self) -> None:
        with suppress(IndexError):
            while self._process == os.getpid():
                self._idle.pop().close()
