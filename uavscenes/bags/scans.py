"""LiDAR scans from arrays of slots."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array, Float32, Int64


@dataclass(frozen=True, eq=False)
class Scan:
    """`points` is N x 3 float32, without the sensor's empty and NaN slots."""

    stamp: int
    points: Float32
    _slots: Array = field(repr=False)
    _kept: Int64 = field(repr=False)

    def field(self, name: str) -> Array:
        """One of the message's per-point fields, for the same N points."""
        return self._slots[name][self._kept]


def scan_from_slots(stamp: int, slots: Array) -> Scan:
    """From a structured array whose `x`, `y` and `z` are adjacent float32."""
    x_offset = slots.dtype.fields["x"][1]  # type: ignore[index]
    # Twelve opaque bytes copy several times faster than three strided floats.
    xyz = np.ascontiguousarray(slots.getfield("V12", x_offset)).view(np.float32).reshape(-1, 3)
    bits = xyz.view(np.uint32)
    kept = np.flatnonzero((bits[:, 0] | bits[:, 1] | bits[:, 2]) << 1 != 0)  # the shift drops the sign of -0.0
    points = xyz.take(kept, axis=0)
    if not np.isfinite(points).all():
        finite = np.isfinite(points).all(axis=1)
        kept, points = kept[finite], points[finite]
    return Scan(stamp, points, slots, kept)
