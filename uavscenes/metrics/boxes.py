"""How near two boxes are. Boxes are 4 x N: left, top, width, height, with continuous areas.

Sums are in the order of the WebUAV-3M toolkit, since whole-pixel boxes often lie exactly on a threshold.
"""

import numpy as np

from ..arrays import Bool, Float64

_EPSILON = np.finfo(float).eps


def is_absent(boxes: Float64) -> Bool:
    """All zeros, or with a NaN."""
    return ~(np.abs(boxes).sum(axis=0) > 0)


@np.errstate(all="ignore")
def iou(boxes: Float64, truth: Float64) -> Float64:
    """Intersection over union; 0 where a box is absent."""
    sides = np.minimum(boxes[:2] + boxes[2:], truth[:2] + truth[2:]) - np.maximum(boxes[:2], truth[:2])
    np.maximum(sides, 0, out=sides)
    common = sides[0] * sides[1]
    return _share(common / (boxes[2] * boxes[3] + truth[2] * truth[3] - common + _EPSILON))


@np.errstate(all="ignore")
def closeness(boxes: Float64, truth: Float64) -> dict[str, Float64]:
    """`iou`, `complete_iou`, and the centres' `distance` in pixels and as a `relative_distance` in true sizes."""
    overlap = iou(boxes, truth)
    centre, true_centre = boxes[:2] + (boxes[2:] - 1) / 2, truth[:2] + (truth[2:] - 1) / 2
    squared, size = _squared_length(centre - true_centre), truth[2:] + 1e-16
    around = np.maximum(boxes[:2] + boxes[2:], truth[:2] + truth[2:]) - np.minimum(boxes[:2], truth[:2])
    shape = 4 / np.pi**2 * (np.arctan(truth[2] / truth[3]) - np.arctan(boxes[2] / boxes[3])) ** 2
    complete = overlap - squared / _squared_length(around) - shape / (1 - overlap + shape + _EPSILON) * shape
    return {
        "iou": overlap,
        "complete_iou": _share(complete),
        "distance": np.sqrt(squared),
        "relative_distance": np.sqrt(_squared_length(centre / size - true_centre / size)),
    }


def _squared_length(vectors: Float64) -> Float64:
    return vectors[0] ** 2 + vectors[1] ** 2


def _share(values: Float64) -> Float64:
    """Clipped to 0..1, with 0 for NaN."""
    return np.minimum(np.fmax(values, 0), 1)
