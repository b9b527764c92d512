"""A topic's messages by header stamp."""

from typing import Generic, TypeVar

import numpy as np

from ...arrays import Int64
from ...bags.stream import Stream
from ...errors import UAVScenesError, warn
from .. import runner

T = TypeVar("T")


class Sensor(Generic[T]):
    """`stamps` are sorted and distinct. Messages too damaged to have one are in `errors`."""

    def __init__(self, stream: Stream[T], *, workers: int | None, progress: bool) -> None:
        self.stream = stream
        self.errors: list[UAVScenesError]
        found, self.errors = runner.run(
            lambda position: (stream.stamp(position), position),
            range(len(stream)),
            label=f"index {stream.topic}",
            workers=workers,
            progress=progress,
            delay=1,
        )
        if self.errors and not found:
            raise self.errors[0]
        stamps, positions = np.array(found, np.int64).reshape(-1, 2).T
        self.stamps: Int64
        self.stamps, first = np.unique(stamps, return_index=True)
        self._positions = positions[first]
        if repeats := len(stamps) - len(self.stamps):
            warn(f"{stream.topic}: {repeats} message(s) repeat an earlier one's stamp and are left out")

    def __getitem__(self, stamp: int) -> T:
        return self.stream[self._position(stamp)]

    def origin(self, stamp: int) -> str:
        return self.stream.origin(self._position(stamp))

    def _position(self, stamp: int) -> int:
        return int(self._positions[self.stamps.searchsorted(stamp)])
