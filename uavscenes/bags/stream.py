"""One topic's messages, by position."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Bytes, Int64
from ..errors import FormatError, naming
from ..formats.stamps import format_stamp
from .containers.compression import ZSTD_MAGIC, decompress_start
from .containers.container import Container
from .kinds import Kind
from .messages.wire import STAMP_END, Message


class Origin(NamedTuple):
    """Which message it is; formatted only if something goes wrong."""

    file: str
    topic: str
    time: int

    def __str__(self) -> str:
        return f"{self.file}: {self.topic}, recorded at {format_stamp(self.time)}"


class Records:
    """A topic's serialised messages from all parts, in the order of their recording. Any thread may fetch any."""

    def __init__(self, topic: str, channels: Sequence[tuple[Container, int]]) -> None:
        self.topic = topic
        self._channels = [(container, container.channels[number]) for container, number in channels]
        parts = [container.locations(number) for container, number in channels]
        locations = np.concatenate(parts)
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        rows = np.column_stack([locations["time"], owners, locations["block"], locations["offset"]])
        self._rows = rows[np.argsort(locations["time"], kind="stable")]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def record_times(self) -> Int64:
        return self._rows[:, 0]

    def origin(self, position: int) -> Origin:
        time, owner, _, _ = self._rows[position].tolist()
        return Origin(self._channels[owner][0].name, self.topic, time)

    def data(self, position: int) -> Bytes:
        with naming(self.origin(position)):
            return self._read(*self._rows[position, 1:].tolist())

    def _read(self, owner: int, block: int, offset: int, limit: int | None = None) -> Bytes:
        container, channel = self._channels[owner]
        data = container.read(block, offset, limit)
        if channel.encoding == "cdr" and data[:4] == ZSTD_MAGIC:  # ROS 2 can compress each message by itself
            if limit is not None:
                return decompress_start("zstd", container.read(block, offset), limit)[0]
            data, whole = decompress_start("zstd", data)
            if not whole:
                raise FormatError("the compressed message is cut short")
        return data


class Stream[T](Records):
    """Decoded messages. With `record_time` they are stamped with the time of their recording."""

    def __init__(
        self, kind: Kind[T], topic: str, channels: Sequence[tuple[Container, int]], *, record_time: bool
    ) -> None:
        super().__init__(topic, channels)
        self.kind, self._record_time = kind, record_time

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, position: int) -> T:
        time, owner, block, offset = self._rows[position].tolist()
        container, channel = self._channels[owner]
        origin = Origin(container.name, self.topic, time)
        try:  # not `naming`, which would slow the millions of small messages that pass here
            message = Message(self._read(owner, block, offset), channel, time, origin)
            if self.kind.has_header:
                message.header(keep_record_time=self._record_time)
            return self.kind.decoders[channel.type](message)
        except FormatError as error:
            raise FormatError(f"{origin}: {error}") from error.__cause__

    def stamp(self, position: int) -> int:
        """The message's stamp, without decoding it."""
        time, owner, block, offset = self._rows[position].tolist()
        if self._record_time or not self.kind.has_header:
            return time
        with naming(self.origin(position)):
            data = self._read(owner, block, offset, STAMP_END)
            return Message(data, self._channels[owner][1], time).header_stamp()
