"""Buildings, vehicles and containers as convex solids."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Float64

PLANES = 6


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

    def _axes(self) -> tuple[Float64, Float64]:
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return np.array([cos, sin, 0]), np.array([-sin, cos, 0])
