"""The ground under one scan, and the height of its points above it.

The lowest point of each grid cell is a candidate. Openings with ever wider windows then lower that surface:
a hill sinks a little at each step, and a building all at once, when the window outgrows it.
"""

from typing import Any

import cv2
import numpy as np

from ..arrays import Array, Bool, Float32

_FEWEST_POINTS = 20
_CELL = 1.5  # metres, unless the scan is too sparse or too wide for it
_MOST_CELLS = 256
_WIDEST_OBJECT = 60.0
_LOWEST_WALL = 2.0
_BUMPS = 8  # along each side
_FAR = np.float32(1e9)  # stands for an empty cell


def heights_above_ground(points: Float32) -> Float32:
    """For each of N x 3 points whose z is up, metres above the ground; NaN if there are too few to find it."""
    if len(points) < _FEWEST_POINTS:
        return np.full(len(points), np.nan, np.float32)
    grid = _Grid(points)
    z = points[:, 2] - grid.slope(points[:, 2])
    lowest = grid.lowest(z)
    is_ground = _with_hilltops(_ground_cells(lowest, grid.cell), lowest, -grid.lowest(-z), grid.cell)
    on_ground = is_ground.ravel()[grid.cells] & (z < lowest.ravel()[grid.cells] + 0.2 * grid.cell)
    if not on_ground.any():
        return np.full(len(points), np.nan, np.float32)
    sums, counts = grid.total(z * on_ground), grid.total(on_ground)
    hills = _hills(sums / counts.clip(1), counts > 0)
    return z - grid.interpolate(hills + _filled(sums - hills * counts, counts))


class _Grid:
    """Square cells under the points. Stray points far out fall in the cells at the edge."""

    def __init__(self, points: Float32) -> None:
        spread = np.sort(points[:: 1 + len(points) // 2000, :2].T, axis=1)
        strays = spread.shape[1] // 500
        low, extent = spread[:, strays], spread[:, -1 - strays] - spread[:, strays]
        area = float(extent[0]) * float(extent[1])
        self.cell = max(_CELL, (3 * area / len(points)) ** 0.5, float(extent.max()) / _MOST_CELLS)
        columns, rows = (int(length / self.cell) + 5 for length in extent)
        self.shape = rows, columns
        self._x, self._y = ((points[:, axis] - low[axis]) / np.float32(self.cell) + 2 for axis in (0, 1))
        column, row = self._x.clip(0, columns - 1).astype(np.intp), self._y.clip(0, rows - 1).astype(np.intp)
        self.cells = row * columns + column

    def lowest(self, z: Float32) -> Float32:
        lowest = np.full(self.shape, _FAR)
        np.minimum.at(lowest.ravel(), self.cells, z)
        return lowest

    def total(self, values: Array) -> Float32:
        return np.bincount(self.cells, values, np.prod(self.shape)).reshape(self.shape).astype(np.float32)

    def slope(self, z: Float32) -> Float32:
        """At each point, the z of the plane that fits the lower cells. Without it, only the relief is left."""
        lowest = self.lowest(z)
        rows, columns = np.nonzero(lowest < _FAR)
        terms, levels = np.array([columns + 0.5, rows + 0.5, np.ones(len(rows))]), lowest[rows, columns]
        used = np.ones(len(rows), bool)
        for _ in range(2):
            weighted = terms * used
            plane = np.linalg.lstsq(weighted @ terms.T, weighted @ levels, rcond=None)[0]
            above = levels - plane @ terms
            used = np.abs(above) <= 2 * np.abs(above).mean()
        a, b, c = plane.astype(np.float32)
        return a * self._x + b * self._y + c

    def interpolate(self, surface: Float32) -> Float32:
        """The surface at each point, linear between the cells' centres."""
        count = len(self._x)
        # remap takes rows of at most 32,767 positions.
        x, y = (np.resize(values - np.float32(0.5), (-(-count // 4096), 4096)) for values in (self._x, self._y))
        return cv2.remap(surface, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).ravel()[:count]  # type: ignore[return-value]


def _ground_cells(lowest: Float32, cell: float) -> Bool:
    quarter = np.zeros((7, 7), np.uint8)
    quarter[:3, :4] = 1
    # A false return below the ground would pull down every window that holds it. Ground has company on two sides.
    company = sum(cv2.erode(lowest, np.rot90(quarter, turn).copy()) - lowest < _LOWEST_WALL for turn in range(4))
    ground = (lowest < _FAR) & (company >= 2)
    surface: Any = np.where(ground, lowest, _FAR)
    eroded, outside = surface, np.where(ground, 0, -2 * _FAR).astype(np.float32)
    for radius in range(1, int(_WIDEST_OBJECT / 2 / cell) + 2):
        eroded = cv2.erode(eroded, np.ones((3, 3), np.uint8))
        # Windows are centred inside the scan, or a roof that its edge cuts would have nothing lower around it.
        opened = cv2.dilate(eroded + outside, np.ones((2 * radius + 1,) * 2, np.uint8))
        ground &= surface - opened < min(0.3 + (0.15 + 0.1 * radius) * cell, max(_LOWEST_WALL, 0.5 * cell))
        surface = opened
    return ground


def _with_hilltops(ground: Bool, lowest: Float32, highest: Float32, cell: float) -> Bool:
    """Add the cells that can be walked to. A hill also sinks at once when the buildings on its flanks do."""
    step = min(0.8 * cell, _LOWEST_WALL)
    below = cv2.erode(lowest, np.ones((3, 3), np.uint8))
    smooth = (lowest < _FAR) & (lowest - below < step) & (highest - lowest < step)
    patches: Any
    count, patches = cv2.connectedComponents(smooth.view(np.uint8))
    sizes, on_ground = (np.bincount(patches.ravel(), weights, count) for weights in (None, ground.ravel()))
    return ground | smooth & (4 * on_ground > sizes).take(patches)


def _hills(levels: Array, known: Bool) -> Float32:
    """Broad bumps fitted to the known cells. They carry a hill's curve under a building, where filling would sag."""
    down, across = (
        np.exp(-np.square(np.linspace(0, _BUMPS - 1, cells)[:, None] - np.arange(_BUMPS)) / 2) for cells in known.shape
    )
    pairs = [(bumps[:, :, None] * bumps[:, None]).reshape(len(bumps), -1) for bumps in (down, across)]
    normal = (pairs[0].T @ known @ pairs[1]).reshape((_BUMPS,) * 4).swapaxes(1, 2).reshape(_BUMPS**2, -1)
    sizes = np.linalg.solve(normal + np.eye(_BUMPS**2), (down.T @ (levels * known) @ across).ravel())
    return (down @ sizes.reshape(_BUMPS, _BUMPS) @ across.T).astype(np.float32)


def _filled(sums: Any, counts: Any) -> Float32:
    """The mean of each cell that has one, and between them a smooth surface, refined from a coarser grid."""
    known, means = counts > 0, sums / np.maximum(counts, np.float32(1e-30))
    if known.all():
        return means
    rows, columns = known.shape
    half = (columns + 1) // 2, (rows + 1) // 2
    weights = known.astype(np.float32)
    coarse = _filled(*(cv2.resize(values, half, interpolation=cv2.INTER_AREA) for values in (means, weights)))
    surface: Any = cv2.resize(coarse, (columns, rows))
    for _ in range(4):
        surface = cv2.blur(np.where(known, means, surface), (3, 3), borderType=cv2.BORDER_REPLICATE)
    return np.where(known, means, surface)
