"""Thinning a cloud to one point a voxel."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, Float32, Int64
from ..errors import UsageError
from ..jit import kernel

_MOST_CELLS = 2**31 - 1


class Voxels(NamedTuple):
    """`points[kept]` has one point in each voxel, and `values[inverse]` spreads their values to all points."""

    kept: Int64
    inverse: Int64
    coordinates: Array
    """int32, `floor(points[kept] / size)`."""


def sample_voxels(points: Array, size: float, priority: Float32 | None = None) -> Voxels:
    """Keep the point nearest to each voxel's centre, or the one whose `priority` is lowest."""
    count = len(points)
    if count and not max(points.max(), -points.min()) / checked_voxel_size(size) < _MOST_CELLS:
        raise UsageError(f"voxels of {size} m are too small for points {np.abs(points).max():.3g} m from the origin")
    kept, inverse, coordinates = np.empty(count, np.int64), np.empty(count, np.int64), np.empty((count, 3), np.int32)
    slots = np.full(2 << count.bit_length(), -1, np.int32)
    ranks = np.empty(0, np.float32) if priority is None else priority
    found = _sample(np.ascontiguousarray(points), float(size), ranks, slots, kept, inverse, coordinates)
    return Voxels(kept[:found], inverse, coordinates[:found])


def checked_voxel_size(size: float) -> float:
    if not isinstance(size, int | float | np.number) or not 0 < size < np.inf:
        raise UsageError(f"voxel_size must be a positive number of metres; got {size!r}")
    return size


@kernel
def _sample(
    points: Array, size: float, priority: Float32, slots: Array, kept: Int64, inverse: Int64, coordinates: Array
) -> int:
    """`slots` is a hash table of voxel numbers, at most half full."""
    found, last_slot, best = 0, len(slots) - 1, np.empty(len(points), np.float32)
    for i in range(len(points)):
        u, v, w = points[i, 0] / size, points[i, 1] / size, points[i, 2] / size
        x, y, z = int(np.floor(u)), int(np.floor(v)), int(np.floor(w))
        off_centre = (u - x - 0.5) ** 2 + (v - y - 0.5) ** 2 + (w - z - 0.5) ** 2
        rank = np.float32(priority[i] if len(priority) else off_centre)
        slot = (x * 0x1E3779B97F4A7C15 + y * 0x42B2AE3D27D4EB4F + z * 0x165667B19E3779F9) >> 32 & last_slot
        while True:
            voxel = int(slots[slot])
            if voxel < 0 or (coordinates[voxel, 0] == x and coordinates[voxel, 1] == y and coordinates[voxel, 2] == z):
                break
            slot = (slot + 1) & last_slot
        if voxel < 0:
            coordinates[found, 0], coordinates[found, 1], coordinates[found, 2] = x, y, z
            slots[slot], kept[found], best[found] = found, i, rank
            found += 1
        elif rank < best[voxel]:
            kept[voxel], best[voxel] = i, rank
        inverse[i] = slots[slot]
    return found
