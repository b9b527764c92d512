"""A LiDAR sweep with what its sensor says of each point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ..arrays import Array, Float32, Int64
from ..errors import MissingDataError, UsageError

NoiseLevel = Literal["likely", "any"]


@dataclass(frozen=True, eq=False)
class Scan:
    """`points` is N x 3 float32, and `fields` has the other columns under the sensor's own names.

    `reflectivity`, `times`, `tag` and `line` are the same for every sensor, and None where it has none.
    """

    stamp: int
    points: Float32 = field(repr=False)
    fields: Mapping[str, Array] = field(default_factory=dict, repr=False)
    read_times: Callable[[], Int64 | None] | None = field(default=None, repr=False)

    @cached_property
    def times(self) -> Int64 | None:
        """Nanoseconds after `stamp`."""
        return self.read_times() if self.read_times else None

    @property
    def reflectivity(self) -> Array | None:
        return self._first("reflectivity", "intensity")

    @property
    def tag(self) -> Array | None:
        return self._first("tag")

    @property
    def line(self) -> Array | None:
        return self._first("line", "ring", "channel")

    def without_noise(self, level: NoiseLevel = "likely") -> Scan:
        """Without the points that a Livox Avia tags as most `likely` noise, or with `any` sign of it."""
        if level not in ("likely", "any"):
            raise UsageError(f"the noise level is 'likely' or 'any'; got {level!r}")
        if (tag := self.tag) is None:
            raise MissingDataError("the scan has no Livox tags to tell noise by")
        by_position, by_intensity = tag.astype(np.uint8) & 3, tag.astype(np.uint8) >> 2 & 3
        keep = (by_position != 1) & (by_intensity != 1) if level == "likely" else (by_position | by_intensity) == 0
        fields = {name: values[keep] for name, values in self.fields.items()}
        return Scan(self.stamp, self.points[keep], fields, None if self.times is None else self.times[keep].copy)

    def _first(self, *names: str) -> Array | None:
        return next((self.fields[name] for name in names if name in self.fields), None)
