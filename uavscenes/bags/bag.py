"""A recording, and which of its topics to read."""

from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from ..errors import FormatError, MissingDataError, UsageError, listed, naming, warn
from . import kinds, ros1
from .container import Container
from .images import Image
from .kinds import Kind
from .navigation import Fix
from .scans import Scan
from .stream import Stream

T = TypeVar("T")


class Topic(NamedTuple):
    name: str
    type: str
    messages: int


class Bag:
    """A ROS 1 bag. It is only ever read.

    With `topic=None`, a method takes MARS-LVIG's topic if it is there, or else the only one of its kind.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._containers = [_open(self.path)]
        self._channels: dict[str, list[tuple[Container, int]]] = defaultdict(list)
        for container in self._containers:
            for number, channel in container.channels.items():
                self._channels[channel.topic].append((container, number))
        self.topics = {
            name: Topic(name, found[0][0].channels[found[0][1]].type, sum(c.count(n) for c, n in found))
            for name, found in sorted(self._channels.items())
        }
        self.losses = [f"{part.path}: {loss}" for part in self._containers for loss in part.losses]
        for loss in self.losses:
            warn(loss)

    def images(self, topic: str | None = None) -> Iterator[Image]:
        return iter(self.stream(kinds.IMAGES, topic))

    def scans(self, topic: str | None = None) -> Iterator[Scan]:
        return iter(self.stream(kinds.SCANS, topic))

    def fixes(self, topic: str | None = None) -> Iterator[Fix]:
        return iter(self.stream(kinds.FIXES, topic))

    def candidates(self, kind: Kind[Any]) -> list[str]:
        """The topics that `topic=None` could mean."""
        found = [topic.name for topic in self.topics.values() if topic.type in kind.decoders and topic.messages]
        return [kind.usual_topic] if kind.usual_topic in found else found

    def stream(self, kind: Kind[T], topic: str | None = None) -> Stream[T]:
        """A topic's messages, for fetching by position."""
        if topic is None:
            found = self.candidates(kind)
            if len(found) > 1:
                raise UsageError(
                    f"{self.path}: several {kind.noun} topics: {listed(found)}. Choose with topic= or {kind.option}."
                )
            if not found:
                raise MissingDataError(f"{self.path}: no {kind.noun} topic; its topics are {listed(self.topics)}")
            topic = found[0]
        if topic not in self.topics:
            raise MissingDataError(f"{self.path}: no topic {topic}; its topics are {listed(self.topics)}")
        if self.topics[topic].type not in kind.decoders:
            raise UsageError(f"{self.path}: {topic} holds {self.topics[topic].type}, not {listed(kind.decoders)}")
        return Stream(kind, topic, self._channels[topic])

    def close(self) -> None:
        for container in self._containers:
            container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open(path: Path) -> Container:
    try:
        with path.open("rb") as stream:
            start = stream.read(512)
    except OSError as error:
        raise MissingDataError(f"{path}: cannot be read: {error.strerror}") from error
    with naming(path):
        if start.startswith(ros1.MAGIC):
            return ros1.Ros1File(path)
        if not start:
            raise FormatError("the file is empty")
        if b"<html" in start.lower() or b"<!doctype html" in start.lower():
            raise FormatError("this is a web page, not a bag; a failed download leaves one. Download it again.")
        raise FormatError(f"not a ROS bag: it starts with {start[:16]!r}")
