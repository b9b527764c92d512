"""Parts of images, and boxes in them. A box is left, top, width, height, where pixel i reaches from i to i + 1."""

import cv2
import numpy as np

from ..arrays import Array, Bool, Float64, Int64


def around(image: Array, point: Float64, reach: float) -> tuple[Array, Int64]:
    """A view of what lies within `reach` of the point, and the x and y of its corner."""
    corner = np.maximum(np.rint(point - reach), 0).astype(np.int64)
    right, bottom = np.maximum(np.rint(point + reach).astype(np.int64), corner + 1)
    return image[corner[1] : bottom, corner[0] : right], corner


def tight_box(mask: Bool, corner: Array) -> Float64:
    return moved(np.array(cv2.boundingRect(mask.astype(np.uint8)), float), corner)


def moved(box: Float64, by: Array) -> Float64:
    return np.concatenate([box[:2] + by, box[2:]])


def clipped(box: Float64, width: int, height: int) -> Float64:
    """The part inside the image, which is at least a pixel."""
    (x, y, w, h), bounds = box.tolist(), (width, height)
    near = [min(max(start, 0.0), bound - 1) for start, bound in zip((x, y), bounds, strict=True)]
    return np.array([*near, max(min(x + w, width) - near[0], 1), max(min(y + h, height) - near[1], 1)])
