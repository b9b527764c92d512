"""The default box: blobs found at many scales and levels vote, each weighted by how much it looks like the target."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Bool, Float64, UInt8
from ..metrics.boxes import iou
from .barrier import barrier_distances, blobs

# For cells of so many pixels, the windows' cells on each side of the point.
_WINDOWS = {1: (9, 13, 18, 26), 2: (18, 26, 36), 4: (25, 35)}
REACH = 144
"""No pixel further from the point is looked at."""
# People draw a little outside what can be seen, and leave room for the rotors of a distant drone.
_MARGIN, _GROWTH, _SMALLEST, _WHERE_NOTHING_SHOWS = 1.3, 1.02, (10, 8), (16, 12)
_SOFTENING = 2  # pixels added to a size, so that a speck's logarithm does not outweigh the rest
_MOTION_BONUS = 1.0
_MOVED = 0.3  # of the box, for a frame to show what is behind the target
_SAME_VIEW = 8  # the most that the median pixel differs
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Vote(NamedTuple):
    """`box` is left, top, width, height, not yet clipped. `certainty` is the voters' mean IoU with it."""

    box: Float64
    certainty: float


def vote(image: UInt8, point: Float64, others: Sequence[tuple[UInt8, Float64 | None]] = ()) -> Vote:
    """`others` are the same view at other times, each with how far the target has moved, or None if it is gone.

    Where they show what is behind it, what has changed votes as well.
    """
    boxes, scores = _voters(image, point)
    alone = _counted(point, boxes, scores)
    clear = [other for other, way in others if way is None or (np.abs(way) > _MOVED * alone.box[2:]).any()]
    if not (still := [other for other in clear if _is_same_view(image, other)]):
        return alone
    moved, moved_scores = _voters(_change(image, still), point)
    return _counted(point, np.hstack([boxes, moved]), np.concatenate([scores, moved_scores + _MOTION_BONUS]))


def _counted(point: Float64, boxes: Float64, scores: Float64) -> Vote:
    if not len(scores):
        return Vote(np.array([*(point - np.divide(_WHERE_NOTHING_SHOWS, 2)), *_WHERE_NOTHING_SHOWS]), 0.0)
    weights = np.exp(scores - scores.max())
    shapes = np.vstack([boxes[:2] + boxes[2:] / 2, np.log(boxes[2:] + _SOFTENING)])
    agreement = iou(_corner_form(shapes), _corner_form(shapes @ weights[:, None] / weights.sum()))
    certainty = float(agreement @ weights / weights.sum())
    weights *= (agreement + 0.02) ** 2  # a second round, without those far from the first's result
    shape = shapes @ weights / weights.sum()
    size = np.maximum((np.exp(shape[2:]) - _SOFTENING) * _GROWTH + _MARGIN, _SMALLEST)
    centre = point + (shape[:2] - point) * (1 + certainty) / 2
    return Vote(np.concatenate([centre - size / 2, size]), certainty)


def _corner_form(shapes: Float64) -> Float64:
    sizes = np.exp(shapes[2:])
    return np.vstack([shapes[:2] - sizes / 2, sizes])


def _is_same_view(image: UInt8, other: UInt8) -> bool:
    return image.shape == other.shape and np.median(cv2.absdiff(image[::8, ::8], other[::8, ::8])) <= _SAME_VIEW


def _change(image: UInt8, backgrounds: Sequence[UInt8]) -> UInt8:
    """Grey where nothing differs. The least difference is taken, which drops the target's places in other frames."""
    nearest = np.minimum(np.maximum(image, np.min(backgrounds, axis=0)), np.max(backgrounds, axis=0))
    return np.asarray(cv2.addWeighted(image, 1, nearest, -1, 128), np.uint8)


def _voters(image: UInt8, point: Float64) -> tuple[Float64, Float64]:
    """4 x N boxes, and the logarithms of their weights."""
    (height, width), found, places = image.shape[:2], [np.empty((0, 10))], []
    x, y = min(max(int(point[0]), 0), width - 1), min(max(int(point[1]), 0), height - 1)
    for step, halves in _WINDOWS.items():
        left, top = min(halves[-1], x // step), min(halves[-1], y // step)
        right, bottom = min(halves[-1] + 1, (width - x) // step), min(halves[-1] + 1, (height - y) // step)
        if min(left + right, top + bottom) < 3:
            continue
        pixels = image[y - top * step : y + bottom * step, x - left * step : x + right * step]
        for _ in range(step.bit_length() - 1):  # OpenCV is quickest at halving
            pixels = np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
        for half in halves:
            x0, y0 = max(left - half, 0), max(top - half, 0)
            is_rim = np.array([left >= half, top >= half, right > half, bottom > half])
            window = pixels[y0 : top + half + 1, x0 : left + half + 1].copy()
            found.append(_blobs_at(window, left - x0, top - y0, 2 * half // 5, is_rim | (not is_rim.any())))
            places += [(x + (x0 - left) * step, y + (y0 - top) * step, step, 2 * half * step)] * len(found[-1])
    measures, place = np.concatenate(found).T, np.array(places).reshape(-1, 4).T
    boxes = np.vstack([place[:2] + measures[:2] * place[2], (measures[2:4] - measures[:2]) * place[2]])
    return boxes, _scores(boxes, point, place[3], *measures[4:])


def _blobs_at(window: UInt8, x: int, y: int, near: int, is_rim: Bool) -> Float64:
    distances, (height, width) = barrier_distances(window, is_rim), window.shape[:2]
    seed = np.array([max(x - near, 0), max(y - near, 0), min(x + near + 1, width), min(y + near + 1, height)])
    dilated = np.asarray(cv2.dilate(distances, _NEIGHBOURS), np.float32)
    squares = np.asarray(cv2.integral(distances * distances, sdepth=cv2.CV_64F), np.float64)
    return blobs(distances, dilated, squares, seed, is_rim)


def _scores(boxes: Float64, point: Float64, window: Float64, *measures: Float64) -> Float64:
    """docs/uavdb.md says how these weights were chosen."""
    (level, peak, inside, around, steadiness, reaches_rim), size = measures, boxes[2:]
    off_centre = (boxes[:2] + size / 2 - point[:, None]) / (size + 3)
    wideness = np.log((size[0] + _SOFTENING) / (size[1] + _SOFTENING))
    return (
        -24 * (off_centre**2).sum(axis=0)
        - 0.37 * np.log(size[0] * size[1])
        - 1.0 * (wideness - 1.1) ** 2
        - 2.1 * (np.log(size.max(axis=0) / window) + 1.05) ** 2
        - 1.85 * reaches_rim
        + 1.25 * np.log(steadiness + 0.1)
        + 1.35 * np.log(peak)
        + 1.5 * np.log((inside + 1) / (around + 1))
        - 0.7 * (np.log(level / peak) + 1.5) ** 2
        - 0.8 * (np.log(level / (around + 1)) - 0.55) ** 2
    )
