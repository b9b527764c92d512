"""Whether two topics are stamped by the same clock."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..errors import FormatError
from ..geometry.timeline import SECOND
from .stream import Stream

_SAMPLES = 7
# Sensors' delays differ by less than this.
_TOLERANCE = 2 * SECOND


class Clock(NamedTuple):
    """A topic's first and last stamp, and how long after its stamp a message was usually recorded."""

    first: int
    last: int
    lag: int

    def is_apart_from(self, other: Clock) -> bool:
        """Whether more than a second lies between the two ranges of stamps."""
        return self.first > other.last + SECOND or self.last < other.first - SECOND

    def offset_to(self, other: Clock) -> int | None:
        """About what must be added to these stamps to put them on the other's clock; None if they are on it.

        Record times may have been rewritten, so the stamps' own ranges must tell the same story.
        """
        offset, starts, ends = self.lag - other.lag, other.first - self.first, other.last - self.last
        if abs(offset) < _TOLERANCE or abs(starts - offset) + abs(ends - offset) > abs(starts) + abs(ends):
            return None
        # Lining up the first messages keeps sensors that fire together in step.
        return starts if abs(starts - offset) < SECOND // 5 else offset


def clock_of(stream: Stream[Any]) -> Clock | None:
    """From a few messages; None if none of them can be read."""
    samples = []
    for position in np.unique(np.linspace(0, len(stream) - 1, _SAMPLES).astype(int)).tolist():
        with suppress(FormatError):
            samples.append((stamp := stream.stamp(position), int(stream.record_times[position]) - stamp))
    if not samples:
        return None
    return Clock(samples[0][0], samples[-1][0], sorted(lag for _, lag in samples)[len(samples) // 2])
