"""Each voxel's most frequent label, among more points than fit in memory."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Float64, Int64, UInt8
from ..errors import UsageError
from ..files import write_atomic
from ..formats.npy import encode_array
from ..jit import kernel

HELD = 1 << 21
"""About how many votes are in memory at once."""
_SAMPLES = 256  # of each `HELD` votes, to divide them evenly by
_LEVEL, _UPWARD, _LABEL = 19, 17, 8  # bits for x and for y, for z, and for the class


class Winners(NamedTuple):
    centres: Float64
    classes: UInt8
    votes: Int64
    """For the winning class."""


class Grid(NamedTuple):
    """Voxels of `size` metres whose corners are multiples of it. `middle` is a voxel in the region that they cover."""

    size: float
    middle: Int64

    def ballots(self, points: Array, world_from_points: Float64, classes: UInt8) -> Int64:
        """Each point's voxel and class as one number, which sorts by voxel."""
        keys = np.empty(len(points), np.int64)
        if not _ballots(points, world_from_points[:3] / self.size, self._corner, classes, keys):
            reach = (f"{self.size * 2 ** (bits - 1):,.0f} m" for bits in (_LEVEL, _UPWARD))
            raise UsageError("voxels of this size reach {} around the flight and {} up and down".format(*reach))
        return keys

    def centres(self, ballots: Int64) -> Float64:
        _centres(ballots, self._corner, float(self.size), centres := np.empty((len(ballots), 3)))
        return centres

    @property
    def _corner(self) -> Int64:
        return self.middle - (1 << np.array([_LEVEL, _LEVEL, _UPWARD]) - 1)


class Election:
    """Ballots are counted a batch at a time into sorted files, which are then merged a range of voxels at a time."""

    def __init__(self, grid: Grid, scratch: Path) -> None:
        self._grid, self._scratch = grid, scratch
        self._waiting: list[Int64] = []
        self._held = 0
        self._files: list[Path] = []
        self._samples: list[Int64] = [np.empty(0, np.int64)]

    def add(self, ballots: Int64) -> None:
        self._waiting.append(ballots)
        self._held += len(ballots)
        if self._held >= HELD:
            self._count()

    def winners(self, fewest_votes: int = 1) -> Iterator[Winners]:
        """In the voxels' order. A tie goes to the later class, so never to background."""
        self._count()
        borders = np.unique(np.sort(np.concatenate(self._samples))[_SAMPLES // 4 :: _SAMPLES // 4] >> _LABEL << _LABEL)
        for low, high in pairwise([0, *borders.tolist(), np.iinfo(np.int64).max]):
            parts = [np.empty((2, 0), np.int64)]
            for path in self._files:
                stored = np.load(path, "r")
                parts.append(np.array(stored[:, slice(*stored[0].searchsorted([low, high]))]))
            keys, counts = np.concatenate(parts, axis=1)
            order = keys.argsort(kind="stable")
            keys, counts = keys.take(order), counts.take(order)
            found = _elect(keys, counts, fewest_votes)
            yield Winners(self._grid.centres(keys[:found]), keys[:found].astype(np.uint8), counts[:found])

    def _count(self) -> None:
        if self._held:
            keys, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
            self._files.append(self._scratch / f"{len(self._files)}.npy")
            write_atomic(self._files[-1], encode_array(np.stack([keys, counts])))  # np.save hides why a write failed
            self._samples.append(keys[:: max(HELD // _SAMPLES, 1)].copy())
        self._waiting, self._held = [], 0


@kernel
def _ballots(points: Array, m: Float64, corner: Int64, classes: UInt8, keys: Int64) -> bool:
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            place = m[axis, 0] * points[i, 0] + m[axis, 1] * points[i, 1] + m[axis, 2] * points[i, 2] + m[axis, 3]
            bits = _UPWARD if axis == 2 else _LEVEL
            if not 0 <= place - corner[axis] < 1 << bits:
                return False
            key = key << bits | int(np.floor(place)) - corner[axis]
        keys[i] = key << _LABEL | classes[i]
    return True


@kernel
def _centres(keys: Int64, corner: Int64, size: float, centres: Float64) -> None:
    for i in range(len(keys)):
        key = keys[i] >> _LABEL
        for axis in (2, 1, 0):
            bits = _UPWARD if axis == 2 else _LEVEL
            centres[i, axis], key = ((key & (1 << bits) - 1) + corner[axis] + 0.5) * size, key >> bits


@kernel
def _elect(keys: Int64, counts: Int64, fewest: int) -> int:
    """Moves each voxel's winner and its votes to the front of the sorted arrays. Returns their number."""
    found = at = 0
    while at < len(keys):
        key, votes = keys[at], 0
        while at < len(keys) and keys[at] == key:
            votes, at = votes + counts[at], at + 1
        if votes < fewest:
            continue
        if not found or keys[found - 1] >> _LABEL != key >> _LABEL:
            keys[found], counts[found], found = key, votes, found + 1
        elif votes >= counts[found - 1]:
            keys[found - 1], counts[found - 1] = key, votes
    return found
