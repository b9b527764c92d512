"""The first pass over a bag: which message has which stamp."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Int64
from ...bags.stream import Origin, Stream
from ...errors import UAVScenesError, warn
from .. import runner


class Sensor[T]:
    """A topic's messages by stamp, once `index` has run. `stamps` are sorted and distinct."""

    stamps: Int64

    def __init__(self, stream: Stream[T]) -> None:
        self.stream = stream
        self._all_stamps = np.full(len(stream), -1)

    def __getitem__(self, stamp: int) -> T:
        return self.stream[self._position(stamp)]

    def origin(self, stamp: int) -> Origin:
        return self.stream.origin(self._position(stamp))

    def _position(self, stamp: int) -> int:
        return int(self._positions[self.stamps.searchsorted(stamp)])

    def _look(self, position: int) -> None:
        self._all_stamps[position] = self.stream.stamp(position)

    def _sort(self) -> None:
        readable = np.flatnonzero(self._all_stamps >= 0)
        self.stamps, first = np.unique(self._all_stamps[readable], return_index=True)
        self._positions = readable[first]
        if repeats := len(readable) - len(self.stamps):
            warn(
                f"{self.stream.origin(0).file}: {repeats} message(s) of {self.stream.topic} repeat an earlier one's "
                "stamp and are left out. If its clock is stuck, pass --record-time."
            )


def index(sensors: Sequence[Sensor[Any]], *, workers: int | None, progress: bool) -> list[UAVScenesError]:
    """Returns the errors of messages too damaged to have a stamp."""
    messages = [(sensor, position) for sensor in sensors for position in range(len(sensor.stream))]
    # All in the file's order, so that a compressed chunk is unpacked once.
    messages.sort(key=lambda message: message[0].stream.record_times[message[1]])
    _, errors = runner.run(
        lambda message: message[0]._look(message[1]),
        messages,
        label="index",
        unit="message",
        workers=workers,
        progress=progress,
        delay=1,
    )
    for sensor in sensors:
        sensor._sort()
        if not len(sensor.stamps):
            sensor.stream[0]  # raises what is wrong with them all
    return errors
