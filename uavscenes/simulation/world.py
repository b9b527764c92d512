"""A synthetic landscape that rays can be cast into."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float32, Float64, UInt8
from ..errors import UsageError
from ..jit import kernel
from .scenery import CELL, EXTENT, RAW_ID, SUN, Scenery, noise
from .solids import PLANES

_TERRAIN_STEP = 4.0
_BUCKET = 4.0
_STEEPEST_RAY = 1.8  # the tangent of the largest angle from straight down
_GRAIN_CELLS, _GRAIN_STEP = 509, 0.07


class Hits(NamedTuple):
    """For each ray: the multiple of its direction at which it ends, the raw id there, and the colour."""

    distance: Float64
    ids: UInt8
    colours: UInt8


class World:
    """Rolling fields with roads, a river, buildings and vehicles, in east-north-up metres around the origin.

    `relief` is the height of the hills, and `slope` the ground's rise for each metre east.
    """

    def __init__(self, seed: int = 0, *, relief: float = 4.0, slope: float = 0.03) -> None:
        random = np.random.default_rng(seed)
        axis = np.arange(-EXTENT / 2, EXTENT / 2 + _TERRAIN_STEP, _TERRAIN_STEP)
        x, y = np.meshgrid(axis, axis)
        phase = random.uniform(0, 2 * np.pi, 3)
        hills = np.sin(x / 61 + phase[0]) * np.cos(y / 47 + phase[1]) + 0.4 * np.sin((x + y) / 37 + phase[2])
        self._terrain = slope * x + relief * hills
        if np.hypot(*np.gradient(self._terrain, _TERRAIN_STEP)).max() > 0.4:
            raise UsageError("the ground is too steep to simulate; lower the relief or the slope")
        scenery = Scenery(random, self.ground_height)
        self.solids = scenery.solids
        self._ids, self._colours = scenery.ids, scenery.colours
        self._grain = 1 + 0.06 * noise(random, _GRAIN_CELLS, (2, 5))
        self._planes = np.array([solid.planes() for solid in self.solids]).reshape(-1, PLANES, 4)
        self._looks = np.array([(RAW_ID[solid.label], *solid.colour) for solid in self.solids], np.uint8)
        self._bounds, self._nearby = self._bucket_solids()

    def ground_height(self, x: ArrayLike, y: ArrayLike) -> Float64:
        """The terrain's z, without what stands on it."""
        from scipy.ndimage import map_coordinates

        cells = (np.array(np.broadcast_arrays(y, x), np.float64) + EXTENT / 2) / _TERRAIN_STEP
        return map_coordinates(self._terrain, cells.reshape(2, -1), order=1, mode="nearest").reshape(cells.shape[1:])

    def ground_ids(self, x: Float64, y: Float64) -> UInt8:
        """The raw id of the ground, whatever stands on it."""
        rows, columns = (((values + EXTENT / 2) // CELL).clip(0, len(self._ids) - 1).astype(int) for values in (y, x))
        return np.asarray(self._ids[rows, columns])

    def cast(self, origins: ArrayLike, directions: ArrayLike) -> Hits:
        """Follow N x 3 downward `directions` from one origin or from N."""
        rays = np.ascontiguousarray(directions, np.float64)
        starts = np.array(origins, np.float64).reshape(-1, 3)
        if rays.ndim != 2 or rays.shape[1] != 3 or len(starts) not in (1, len(rays)):
            raise UsageError(f"expected N x 3 directions and 1 or N origins; got {rays.shape} and {starts.shape}")
        hits = Hits(np.empty(len(rays)), np.empty(len(rays), np.uint8), np.empty((len(rays), 3), np.uint8))
        scene = self._terrain, self._ids, self._colours, self._grain
        if not _cast(starts, rays, *scene, self._planes, self._looks, self._bounds, self._nearby, *hits):
            raise UsageError("rays must be finite and within 60 degrees of straight down")
        return hits

    def _bucket_solids(self) -> tuple[Float64, Array]:
        """Each solid's x, y, top and radius; and by where a ray meets the ground, those it may have met first."""
        bounds = np.array([(solid.x, solid.y, solid.top + solid.gable, solid.radius) for solid in self.solids])
        axis = np.arange(-EXTENT / 2, EXTENT / 2, _BUCKET) + _BUCKET / 2
        x, y = (values[..., None] for values in np.meshgrid(axis, axis))
        height = (bounds[:, 2] - self.ground_height(x, y) + _BUCKET / 3).clip(0)
        near = np.hypot(x - bounds[:, 0], y - bounds[:, 1]) < bounds[:, 3] + _BUCKET + _STEEPEST_RAY * height
        order = np.argsort(~near, axis=2, kind="stable")[..., : near.sum(axis=2).max() + 1]
        return bounds, np.where(np.take_along_axis(near, order, axis=2), order, -1)


@kernel
def _cast(
    origins: Float64,
    rays: Float64,
    terrain: Float64,
    ground_ids: UInt8,
    ground_colours: UInt8,
    grain: Float32,
    planes: Float64,
    looks: UInt8,
    bounds: Float64,
    nearby: Array,
    distances: Float64,
    ids: UInt8,
    colours: UInt8,
) -> bool:
    def split(value: float, cells: int) -> tuple[int, float]:
        """The cell before a raster coordinate, and the weight of the next. Past the edge, the edge goes on."""
        value = min(max(value, 0.0), cells - 1.000001)
        return int(value), value - int(value)

    def mix(a: float, b: float, c: float, d: float, u: float, v: float) -> float:
        return (a * (1 - u) + b * u) * (1 - v) + (c * (1 - u) + d * u) * v

    def height(x: float, y: float) -> float:
        j, u = split((x + EXTENT / 2) / _TERRAIN_STEP, len(terrain))
        i, v = split((y + EXTENT / 2) / _TERRAIN_STEP, len(terrain))
        return mix(terrain[i, j], terrain[i, j + 1], terrain[i + 1, j], terrain[i + 1, j + 1], u, v)

    ground = 0.0
    for n in range(len(rays)):
        k = n if len(origins) > 1 else 0
        ox, oy, oz, dx, dy, dz = (
            origins[k, 0],
            origins[k, 1],
            origins[k, 2],
            rays[n, 0],
            rays[n, 1],
            rays[n, 2],
        )
        if not (dz < 0 and dx * dx + dy * dy < (_STEEPEST_RAY * dz) ** 2 and abs(ox) + abs(oy) + abs(oz) - dz < 1e9):
            return False
        # Converges because the ground is less steep than the ray. The last ray's height is a good start.
        t = (ground - oz) / dz
        for _ in range(100):
            ground = height(ox + t * dx, oy + t * dy)
            t, before = (ground - oz) / dz, t
            if abs(t - before) * -dz < 1e-5:
                break
        row, _ = split((oy + t * dy + EXTENT / 2) / _BUCKET, len(nearby) + 1)
        column, _ = split((ox + t * dx + EXTENT / 2) / _BUCKET, len(nearby) + 1)
        hit = face = -1
        for slot in range(nearby.shape[2]):
            solid = nearby[row, column, slot]
            if solid < 0:
                break
            # Skip solids that are far from the part of the ray below their top.
            first = (bounds[solid, 2] - oz) / dz
            middle, half = (first + t) / 2, abs(t - first) / 2 * np.sqrt(dx * dx + dy * dy)
            if (ox + middle * dx - bounds[solid, 0]) ** 2 + (oy + middle * dy - bounds[solid, 1]) ** 2 > (
                bounds[solid, 3] + half
            ) ** 2:
                continue
            enter, leave, entered = 0.0, t, -1
            for side in range(PLANES):
                a, b, c = planes[solid, side, 0], planes[solid, side, 1], planes[solid, side, 2]
                speed, room = a * dx + b * dy + c * dz, planes[solid, side, 3] - a * ox - b * oy - c * oz
                if speed < 0 and room / speed > enter:
                    enter, entered = room / speed, side
                elif speed > 0:
                    leave = min(leave, room / speed)
                elif speed == 0 and room < 0:
                    leave = -1.0
            if entered >= 0 and enter < leave:
                t, hit, face = enter, solid, entered
        x, y = ox + t * dx + EXTENT / 2, oy + t * dy + EXTENT / 2
        j, u = split(x / _GRAIN_STEP % (_GRAIN_CELLS - 1), _GRAIN_CELLS)
        i, v = split(y / _GRAIN_STEP % (_GRAIN_CELLS - 1), _GRAIN_CELLS)
        light = mix(grain[i, j], grain[i, j + 1], grain[i + 1, j], grain[i + 1, j + 1], u, v)
        distances[n] = t
        if hit >= 0:
            facing = planes[hit, face, 0] * SUN[0] + planes[hit, face, 1] * SUN[1] + planes[hit, face, 2] * SUN[2]
            ids[n] = looks[hit, 0]
            for channel in range(3):
                colours[n, channel] = min(looks[hit, channel + 1] * light * (0.45 + 0.6 * max(facing, 0)), 255)
            continue
        j, u = split(x / CELL - 0.5, len(ground_ids))
        i, v = split(y / CELL - 0.5, len(ground_ids))
        ids[n] = ground_ids[i + (v >= 0.5), j + (u >= 0.5)]
        for channel in range(3):
            colour = mix(
                ground_colours[i, j, channel],
                ground_colours[i, j + 1, channel],
                ground_colours[i + 1, j, channel],
                ground_colours[i + 1, j + 1, channel],
                u,
                v,
            )
            colours[n, channel] = min(colour * light, 255)
    return True
