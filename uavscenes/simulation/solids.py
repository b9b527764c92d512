"""Buildings, vehicles and containers as convex solids."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Float64, Int64

PLANES = 6
HALVES = (0, 1, 2), (0, 2, 3)
"""A quadrilateral's corners, as two triangles."""


@dataclass(frozen=True)
class Solid:
    """A block whose length runs along `heading`, with a ridge `gable` above its `top`. It has no floor."""

    label: str
    colour: tuple[int, int, int]
    x: float
    y: float
    length: float
    width: float
    heading: float
    top: float
    gable: float = 0.0

    @property
    def radius(self) -> float:
        return float(np.hypot(self.length, self.width)) / 2

    def planes(self) -> Float64:
        """`PLANES` x 4 of unit outward normal and offset: inside is normal · point <= offset."""
        along, across = self._axes()
        centre, ridge = np.array([self.x, self.y, 0]), np.array([self.x, self.y, self.top + self.gable])
        rows = []
        for sign in (1, -1):
            slope = sign * across * self.gable + (0, 0, self.width / 2)
            slope /= np.linalg.norm(slope)
            rows += [
                (*sign * along, sign * along @ centre + self.length / 2),
                (*sign * across, sign * across @ centre + self.width / 2),
                (*slope, slope @ ridge),
            ]
        return np.array(rows)

    def footprint(self) -> Float64:
        """4 x 2 corners."""
        along, across = self._axes()
        signs = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) * (self.length / 2, self.width / 2)
        return signs @ np.array([along[:2], across[:2]]) + (self.x, self.y)

    def mesh(self, floor: float) -> tuple[Float64, Int64]:
        """Vertices and triangles, with walls down to `floor`."""
        corners = self.footprint()
        ridge = (corners[[0, 2]] + corners[[1, 3]]) / 2
        levels = (corners, floor), (corners, self.top), (ridge, self.top + self.gable)
        vertices = np.vstack([np.pad(ring, ((0, 0), (0, 1)), constant_values=z) for ring, z in levels])
        quads = [*((i, (i + 1) % 4, 4 + (i + 1) % 4, 4 + i) for i in range(4)), (5, 6, 9, 8), (7, 4, 8, 9)]
        return vertices, np.vstack([np.array(quads)[:, HALVES].reshape(-1, 3), [(4, 5, 8), (6, 7, 9)]])

    def _axes(self) -> tuple[Float64, Float64]:
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return np.array([cos, sin, 0]), np.array([-sin, cos, 0])
