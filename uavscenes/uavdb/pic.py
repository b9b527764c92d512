"""Patch Intensity Convergence: a square grows around the point until its mean intensity settles."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from ..arrays import Float64, UInt8

_START, _STEP, _SETTLED, _MOST_STEPS = 8, 5, 4, 40
_FULL_HD = 1920

Corners = tuple[int, int, int, int]


def pic(image: UInt8, point: Float64) -> Float64:
    """As the paper describes it."""
    (height, width), (x, y) = image.shape[:2], point.tolist()

    def squares() -> Iterator[Corners]:
        for side in range(_START, 2 * max(width, height) + _START + 1, _STEP):
            left, top = math.floor(x - side / 2 + 0.5), math.floor(y - side / 2 + 0.5)
            yield max(left, 0), max(top, 0), left + side, top + side

    return _grown(image, squares(), signed=False)


def pic_released(image: UInt8, point: Float64) -> Float64:
    """As the authors' script does it: even sides from the third on, and a fall in intensity counts as settled."""
    x, y, scale = int(point[0]), int(point[1]), 2 if image.shape[1] > _FULL_HD else 1
    halves = (scale * (_START + _STEP * step) // 2 for step in range(1, _MOST_STEPS))
    return _grown(image, ((max(x - half, 1), max(y - half, 1), x + half, y + half) for half in halves), signed=True)


def _grown(image: UInt8, squares: Iterator[Corners], *, signed: bool) -> Float64:
    before = None
    for left, top, right, bottom in squares:
        mean = cv2.mean(cv2.cvtColor(image[top:bottom, left:right], cv2.COLOR_RGB2GRAY))[0]
        if before is not None and (mean - before if signed else abs(mean - before)) < _SETTLED:
            break
        before = mean
    return np.array([left, top, right - left, bottom - top], float)
