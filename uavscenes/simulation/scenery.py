"""Lays out a seeded landscape: what covers the ground, and what stands on it."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from ..arrays import Array, Float32, Float64, UInt8
from ..release.catalogue import CLASSES
from .solids import Solid

EXTENT = 512.0  # metres a side, centred on the origin
CELL = 0.25
SUN = np.array([0.35, -0.45, 0.82])
RAW_ID = dict(zip(CLASSES.names, CLASSES.raw_ids, strict=True))

_CELLS = round(EXTENT / CELL)
_GROUND_COLOURS = {
    "background": (118, 106, 92),
    "green field": (74, 108, 52),
    "wild field": (160, 140, 96),
    "river": (58, 92, 104),
    "paved road": (104, 104, 110),
    "dirt road": (176, 150, 118),
    "paved walk": (178, 174, 168),
    "car park": (128, 126, 124),
    "pool": (70, 170, 200),
}
_ROOFS = ((158, 66, 52), (120, 60, 62), (170, 172, 176), (84, 100, 128), (196, 120, 70))
_PAINTS = ((235, 235, 235), (190, 30, 36), (30, 60, 150), (28, 28, 32), (226, 180, 40))


def noise(random: np.random.Generator, cells: int, wavelengths: tuple[int, ...]) -> Float32:
    """Smooth noise of about unit deviation, with features of the given sizes in cells."""
    layers = (random.standard_normal((cells // size + 1,) * 2, np.float32) for size in wavelengths)
    total = sum(cv2.resize(layer, (cells, cells), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.asarray(total, np.float32) / np.float32(len(wavelengths) ** 0.5)


class Scenery:
    """`ids` and `colours` are rasters of `CELL` metres, with y along the rows."""

    def __init__(self, random: np.random.Generator, ground_height: Callable[[Float64, Float64], Float64]) -> None:
        self._random, self._ground_height = random, ground_height
        self.solids: list[Solid] = []
        edges = 0.04 * noise(random, _CELLS, (6, 20))
        fields = np.where(noise(random, _CELLS, (260, 110)) + edges > -0.1, RAW_ID["green field"], RAW_ID["wild field"])
        self.ids: UInt8 = fields.astype(np.uint8)
        self.ids[noise(random, _CELLS, (120, 50)) + edges > 1.25] = RAW_ID["background"]
        self._stroke(self.ids, self._route(0, -150, 22), 14, RAW_ID["river"])
        for heading, offset in ((0.8, 60), (2.4, -50), (0.2, 130)):
            self._stroke(self.ids, self._route(heading, offset, 12), 4, RAW_ID["dirt road"])
        roads = [
            self._route(heading, offset, 6) for heading, offset in ((0.1, -75), (-0.1, 55), (1.5, -95), (1.65, 85))
        ]
        for width, label in ((12, "paved walk"), (8, "paved road")):
            for road in roads:
                self._stroke(self.ids, road, width, RAW_ID[label])
        for road in roads:
            self._settle(road)
        self.colours = self._paint(roads)

    def _route(self, heading: float, offset: float, bend: float) -> Float64:
        """Points a metre apart on a winding line across the world."""
        along = np.arange(-EXTENT / 2, EXTENT / 2)
        across = offset + bend * np.sin(along / 55 + self._random.uniform(0, 6))
        cos, sin = np.cos(heading), np.sin(heading)
        return np.column_stack([along * cos - across * sin, along * sin + across * cos])

    def _settle(self, road: Float64) -> None:
        random = self._random
        for at in range(30, len(road) - 30, 21):
            direction = road[at + 1] - road[at]
            heading = float(np.arctan2(direction[1], direction[0]))
            left = np.array([-np.sin(heading), np.cos(heading)])
            for side in (1, -1):
                lot, use = road[at] + side * left * random.uniform(17, 24), random.random()
                if use < 0.5:
                    size = random.uniform(10, 17), random.uniform(7, 11), random.uniform(3.5, 8)
                    gable = float(random.choice([0, 2.0, 2.8]))
                    self._place("roof", random.choice(_ROOFS), lot, size, heading, gable=gable)
                elif use < 0.6 and self._pave("car park", lot, (18, 12), heading):
                    for bay in random.choice([-6, -3, 0, 3, 6], 3, replace=False):
                        self._park("sedan", lot + bay * direction, heading + np.pi / 2)
                elif use < 0.66:
                    self._pave("pool", lot, (10, 5), heading)
                elif use < 0.72:
                    self._place("container", random.choice(_PAINTS), lot, (12, 2.5, 2.6), heading + 0.3)
                elif use < 0.78:
                    self._place("solar panel", (30, 40, 84), lot, (14, 5, 1.0), heading, gable=0.5)
                if random.random() < 0.3:
                    lane = road[at + random.integers(-6, 7)] + side * 2 * left
                    self._park("truck" if random.random() < 0.3 else "sedan", lane, heading)

    def _park(self, label: str, centre: Float64, heading: float) -> None:
        size = (8.5, 2.5, 3.0) if label == "truck" else (4.5, 1.8, 1.3)
        self._add(label, self._random.choice(_PAINTS), centre, size, heading, 0.15)

    def _place(
        self,
        label: str,
        colour: Any,
        centre: Float64,
        size: tuple[float, ...],
        heading: float,
        gable: float = 0,
    ) -> None:
        if self._pave("background", centre, (size[0] + 3, size[1] + 3), heading):
            self._add(label, colour, centre, size, heading, gable)

    def _add(
        self, label: str, colour: Any, centre: Float64, size: tuple[float, ...], heading: float, gable: float
    ) -> None:
        length, width, height = size
        corners = Solid(label, colour, centre[0], centre[1], length, width, heading, 0).footprint()
        top = float(self._ground_height(corners[:, 0], corners[:, 1]).max()) + height
        self.solids.append(Solid(label, tuple(colour), centre[0], centre[1], length, width, heading, top, gable))

    def _pave(self, label: str, centre: Float64, size: tuple[float, float], heading: float) -> bool:
        """Cover a rectangle, unless a road, the river or another lot is there."""
        lot = Solid(label, (0, 0, 0), centre[0], centre[1], *size, heading, 0)
        corners = _cells(lot.footprint())
        (left, top), (right, bottom) = corners.min(axis=0).clip(0), corners.max(axis=0).clip(0)
        taken = [RAW_ID[name] for name in ("river", "paved road", "paved walk", "dirt road", "car park", "pool")]
        crowded = any(np.hypot(s.x - lot.x, s.y - lot.y) < 0.8 * (s.radius + lot.radius) for s in self.solids)
        if crowded or np.isin(self.ids[top:bottom, left:right], taken).any():
            return False
        cv2.fillConvexPoly(self.ids, corners, RAW_ID[label])
        return True

    def _paint(self, roads: list[Float64]) -> UInt8:
        random = self._random
        palette, roughness = np.zeros((256, 3), np.uint8), np.full(256, 0.04, np.float32)
        for label, colour in _GROUND_COLOURS.items():
            palette[RAW_ID[label]] = colour
        roughness[[RAW_ID[label] for label in ("green field", "wild field", "background")]] = 0.17, 0.11, 0.11
        colours = palette[self.ids]
        for road in roads:
            for dash in road[: len(road) // 8 * 8].reshape(-1, 8, 2):
                self._stroke(colours, dash[:4], CELL, (225, 225, 220))
        shade = 1 + roughness[self.ids] * noise(random, _CELLS, (3, 8, 24, 90))
        shadow = np.zeros_like(self.ids)
        for solid in self.solids:
            corners = solid.footprint()
            height = solid.top - self._ground_height(corners[:, 0], corners[:, 1]).mean()
            outline = np.concatenate([corners, corners - height * SUN[:2] / SUN[2]])
            cv2.fillConvexPoly(shadow, cv2.convexHull(_cells(outline)), 1)
        shade[shadow > 0] *= 0.55
        tint = cv2.merge([shade * (1 + 0.05 * noise(random, _CELLS, (40,))), shade, shade])
        return np.asarray(cv2.multiply(colours, tint, dtype=cv2.CV_8U), np.uint8)

    @staticmethod
    def _stroke(raster: UInt8, line: Float64, width: float, value: Any) -> None:
        cv2.polylines(raster, [_cells(line)], False, value, round(width / CELL))


def _cells(points: Float64) -> Array:
    return np.floor((points + EXTENT / 2) / CELL).astype(np.int32)
