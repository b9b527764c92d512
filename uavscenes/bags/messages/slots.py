"""From a LiDAR message's slots, many of them empty, to a scan."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Array, Float32, Int64
from ...formats.limits import check_point_count
from ...geometry.scan import Scan
from ...geometry.timeline import SECOND

# Point times that spread further than this are not times.
LONGEST_SWEEP = 2 * SECOND
_AXES = ("x", "y", "z")


@dataclass(frozen=True, eq=False)
class SlotFields(Mapping[str, Array]):
    """The kept slots' fields, each gathered only if it is asked for."""

    slots: Array
    kept: Int64

    def __getitem__(self, name: str) -> Array:
        if name not in self:
            raise KeyError(name)
        values = self.slots[name][self.kept]
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.slots.dtype.names or () if name not in _AXES)

    def __len__(self) -> int:
        return len(tuple(iter(self)))


def scan_from_slots(stamp: int, slots: Array, times: Callable[[SlotFields], Int64 | None]) -> Scan:
    """From a structured array with `x`, `y` and `z`. Slots at the origin or not finite are dropped."""
    check_point_count(len(slots))
    xyz = _positions(slots)
    bits = xyz.view(np.uint32)
    kept = np.flatnonzero((bits[:, 0] | bits[:, 1] | bits[:, 2]) << 1 != 0)  # the shift drops the sign of -0.0
    points = xyz if len(kept) == len(xyz) else xyz.take(kept, axis=0)
    if not (finite := np.isfinite(points)).all():
        rows = np.flatnonzero(finite[:, 0] & finite[:, 1] & finite[:, 2])
        kept, points = kept[rows], points.take(rows, axis=0)
    fields = SlotFields(slots, kept)
    return Scan(stamp, points, fields, partial(times, fields))


def _positions(slots: Array) -> Float32:
    layout: Any = slots.dtype.fields
    start = layout["x"][1]
    if [layout[axis][:2] for axis in _AXES] == [(np.dtype(np.float32), start + 4 * i) for i in range(3)]:
        # Twelve opaque bytes copy several times faster than three strided floats.
        return slots.getfield("V12", start).copy().view(np.float32).reshape(-1, 3)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.stack([slots[axis] for axis in _AXES], axis=1, dtype=np.float32, casting="unsafe")
