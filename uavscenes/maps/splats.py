"""A point cloud as an opaque surface.

Each point reaches a few times its neighbours' distance. It hides what lies behind a pixel only where points
reach that pixel from all four sides, so that a roof closes its gaps but grows no wider, and stray points hide
nothing. The pixel then takes the nearest point that is not hidden.
"""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array, Float32, Float64, Int64
from ..geometry.camera import Camera
from ..geometry.pose import Pose
from ..jit import kernel
from .surface import Surface

_CHUNK, _CHUNKS_AT_ONCE = 512, 1024
_NEIGHBOURS, _SAMPLES = 32, 5
# In spacings. At 3, randomly strewn points leave a gap at one pixel in 2,000.
_REACH, _THICKNESS, _FRINGE = 3.0, 1.5, 0.75
_BITS = 21


class Splatter:
    """The points are sorted along a space-filling curve, and cut into chunks that each have a bound and a spacing."""

    def __init__(self, surfaces: list[Surface]) -> None:
        self._centre = surfaces[0].centre
        parts = [surface.vertices + (surface.centre - self._centre).astype(np.float32) for surface in surfaces[1:]]
        points = np.concatenate([surfaces[0].vertices, *parts]) if parts else surfaces[0].vertices
        low, high = float(points.min()), float(points.max())
        keys = np.empty(len(points), np.int64)
        _curve(points, low, ((1 << _BITS) - 1) / max(high - low, 1e-6), keys)
        self._order = keys.argsort().astype(np.uint32)
        del keys
        self._points, self._chunks = points.take(self._order, axis=0), np.empty((-(-len(points) // _CHUNK), 5))
        _survey(self._points, self._chunks)

    def render(self, camera: Camera, world_from_camera: Pose, labels: list[tuple[Array, bool]], out: Array) -> Float32:
        """As `MeshCaster.render`."""
        shape, camera_from_world = (camera.height, camera.width), world_from_camera.inverse()
        camera_from_map = camera_from_world @ Pose.from_rotation(np.eye(3), self._centre)
        chunks, sides = self._in_view(camera, camera_from_map), np.full((4, *shape), np.inf, np.float32)
        for _, projected, spacings in self._projected(chunks, camera, camera_from_map):
            _cover(projected, spacings, camera.fx, sides)
        front, gaps, depths = sides.max(axis=0), sides[0], np.zeros(shape, np.float32)
        gaps[:], owners = np.inf, np.zeros(shape, np.uint32)
        for rows, projected, spacings in self._projected(chunks, camera, camera_from_map):
            _claim(projected, spacings, camera.fx, self._order[rows], front, gaps, depths, owners)
        if labels:
            values = labels[0][0] if len(labels) == 1 else np.concatenate([each for each, _ in labels])
            out[:] = values.take(owners.ravel())
        return depths.ravel()

    def _in_view(self, camera: Camera, camera_from_map: Pose) -> Int64:
        corners = camera.rays([(x, y) for x in (0, camera.width) for y in (0, camera.height)])
        widest = np.arctan(np.nan_to_num(np.hypot(*corners[:, :2].T), nan=camera.fold_radius).max())
        centres = camera_from_map @ self._chunks[:, :3]
        radii, distances = self._chunks[:, 3] + _REACH * self._chunks[:, 4], np.linalg.norm(centres, axis=1).clip(1e-9)
        off_axis = np.arccos(centres[:, 2] / distances) - np.arcsin((radii / distances).clip(0, 1))
        return np.flatnonzero((off_axis < widest) | (distances < radii))

    def _projected(self, chunks: Int64, camera: Camera, pose: Pose) -> Iterator[tuple[Int64, Float64, Float64]]:
        for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
            some = chunks[start : start + _CHUNKS_AT_ONCE]
            rows = (some[:, None] * _CHUNK + np.arange(_CHUNK)).ravel()
            rows = rows[: rows.searchsorted(len(self._points))]
            yield rows, camera.project_with_depth(self._points.take(rows, axis=0), pose), self._chunks[some, 4]


@kernel
def _curve(points: Float32, low: float, scale: float, keys: Int64) -> None:
    """Morton's: the three coordinates' bits, interleaved."""
    for i in range(len(points)):
        keys[i] = 0
        for axis in range(3):
            bits = int((points[i, axis] - low) * scale) & 0x1FFFFF
            bits = (bits | bits << 32) & 0x1F00000000FFFF
            bits = (bits | bits << 16) & 0x1F0000FF0000FF
            bits = (bits | bits << 8) & 0x100F00F00F00F00F
            bits = (bits | bits << 4) & 0x10C30C30C30C30C3
            keys[i] |= ((bits | bits << 2) & 0x1249249249249249) << axis


@kernel
def _survey(points: Float32, chunks: Float64) -> None:
    """Each chunk's centre and radius, and the side of the square that one of its points has to itself."""
    nearest, spacings = np.empty(_NEIGHBOURS + 1), np.empty(_SAMPLES)

    def squared(part: Float32, i: int, j: int) -> float:
        return float((part[i, 0] - part[j, 0]) ** 2 + (part[i, 1] - part[j, 1]) ** 2 + (part[i, 2] - part[j, 2]) ** 2)

    for chunk in range(len(chunks)):
        part = points[max(min(chunk * _CHUNK, len(points) - _CHUNK), 0) :][:_CHUNK]
        middle, radius, rank = len(part) // 2, 0.0, min(_NEIGHBOURS, len(part) - 1)
        for i in range(len(part)):
            radius = max(radius, squared(part, i, middle))
        for sample in range(_SAMPLES):
            nearest[:], own = np.inf, (2 * sample + 1) * len(part) // (2 * _SAMPLES)
            for step in range(len(part)):
                # Outwards along the curve, so that few of the later ones need a place in the list.
                gap, at = squared(part, (own + (step + 1) // 2 * (1 if step & 1 else -1)) % len(part), own), rank
                if gap < nearest[rank]:
                    while at and nearest[at - 1] > gap:
                        nearest[at], at = nearest[at - 1], at - 1
                    nearest[at] = gap
            spacings[sample] = np.sqrt(np.pi * nearest[rank] / max(rank, 1))
        for axis in range(3):
            chunks[chunk, axis] = part[middle, axis]
        chunks[chunk, 3], chunks[chunk, 4] = np.sqrt(radius), np.median(spacings)


@kernel
def _cover(projected: Float64, spacings: Float64, focal: float, sides: Float32) -> None:
    """For each pixel and each of its four sides, the least depth among the points that reach it from there."""
    _, height, width = sides.shape
    for i in range(len(projected)):
        x, y, z = projected[i, 0], projected[i, 1], np.float32(projected[i, 2])
        reach = min(max(_REACH * spacings[i // _CHUNK] * focal / z, 1.5), width / 8)
        if not (-reach < x < width + reach and -reach < y < height + reach):  # also for NaN
            continue
        left, middle, right = max(int(np.ceil(x - reach)), 0), max(int(np.ceil(x)), 0), max(int(x + reach + 1), 0)
        for row in range(max(int(np.ceil(y - reach)), 0), min(int(y + reach + 1), height)):
            for side in range(2):
                line = sides[2 * (row > y) + side, row, (middle if side else left) : (right if side else middle)]
                for column in range(len(line)):
                    line[column] = min(line[column], z)


@kernel
def _claim(
    projected: Float64,
    spacings: Float64,
    focal: float,
    numbers: Array,
    front: Float32,
    gaps: Float32,
    depths: Float32,
    owners: Array,
) -> None:
    """Give each pixel the nearest point that is not behind its `front`. Where it has none, only a close point."""
    height, width = front.shape
    for i in range(len(projected)):
        x, y, z = np.float32(projected[i, 0]), np.float32(projected[i, 1]), np.float32(projected[i, 2])
        spacing = spacings[i // _CHUNK]
        reach = min(max(_REACH * spacing * focal / z, 1.5), width / 8)
        if not (-reach < x < width + reach and -reach < y < height + reach):
            continue
        shallowest = np.float32(z - _THICKNESS * max(spacing, z / focal))
        fringe, number = np.float32((reach * _FRINGE / _REACH) ** 2), numbers[i]
        left, right = max(int(np.ceil(x - reach)), 0), max(int(x + reach + 1), 0)
        for row in range(max(int(np.ceil(y - reach)), 0), min(int(y + reach + 1), height)):
            fronts, best = front[row, left:right], gaps[row, left:right]
            depth, owner = depths[row, left:right], owners[row, left:right]
            down, across = np.float32((row - y) ** 2), np.float32(left - x)
            for column in range(len(best)):
                gap = down + (across + np.float32(column)) ** 2
                wins = (gap < best[column]) & (shallowest <= fronts[column])
                if wins & ((fronts[column] < np.inf) | (gap < fringe)):
                    best[column], depth[column], owner[column] = gap, z, number
