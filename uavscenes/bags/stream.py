"""One topic's messages, by position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from ..arrays import Int64
from ..errors import FormatError
from ..formats.stamps import format_stamp
from .container import Container
from .kinds import Kind
from .wire import STAMP_END, Message, header_stamp

T = TypeVar("T")


@dataclass(slots=True)
class _Origin:
    """Formatted only if something goes wrong."""

    container: Container
    topic: str
    time: int

    def __str__(self) -> str:
        return f"{self.container.path}: {self.topic}, recorded at {format_stamp(self.time)}"


class Stream(Generic[T]):
    """Decoded messages in the order of their recording. Any thread may fetch any of them."""

    def __init__(self, kind: Kind[T], topic: str, channels: Sequence[tuple[Container, int]]) -> None:
        self.kind, self.topic = kind, topic
        self._channels = [(container, container.channels[number]) for container, number in channels]
        parts = [container.locations(number) for container, number in channels]
        locations = np.concatenate(parts)
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        rows = np.column_stack([locations["time"], owners, locations["block"], locations["offset"]])
        self._rows = rows[np.argsort(locations["time"], kind="stable")]

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> T:
        time, owner, block, offset = self._rows[position].tolist()
        container, channel = self._channels[owner]
        origin = _Origin(container, self.topic, time)
        try:
            data = container.read(block, offset)
            return self.kind.decoders[channel.type](Message(channel, data, header_stamp(data) or time, origin))
        except FormatError as error:
            raise FormatError(f"{origin}: {error}") from error.__cause__

    def origin(self, position: int) -> str:
        """The message's file, topic and time."""
        time, owner, _, _ = self._rows[position].tolist()
        return str(_Origin(self._channels[owner][0], self.topic, time))

    def stamp(self, position: int) -> int:
        """The header's stamp, or the record time where that is zero. The message is not decoded."""
        time, owner, block, offset = self._rows[position].tolist()
        try:
            return header_stamp(self._channels[owner][0].read(block, offset, STAMP_END)) or time
        except FormatError as error:
            raise FormatError(f"{self.origin(position)}: {error}") from error.__cause__

    @property
    def record_times(self) -> Int64:
        return self._rows[:, 0]
