"""The paper's baselines that need no model. Each works in a square around the point."""

import cv2
import numpy as np

from ..arrays import Array, Float64, UInt8
from .windows import around, tight_box

_DARK, _GRABCUT_ROUNDS = 150, 5


def fixed(image: UInt8, point: Float64, size: float) -> Float64:
    return np.array([*(point - size / 2), size, size])


def threshold(image: UInt8, point: Float64, size: float) -> Float64:
    """The dark blob nearest to the point."""
    pixels, corner = around(image, point, size / 2)
    _, blobs = cv2.connectedComponents((cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) < _DARK).astype(np.uint8))
    return _nearest_blob(blobs, corner, point, size)


def grabcut(image: UInt8, point: Float64, size: float) -> Float64:
    """What lies outside the square, up to twice its size, is the known background."""
    pixels, corner = around(image, point, size)
    labels = np.full(pixels.shape[:2], cv2.GC_BGD, np.uint8)
    around(labels, point - corner, size / 2)[0][:] = cv2.GC_PR_FGD
    if labels.all():
        return fixed(image, point, size)
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(np.ascontiguousarray(pixels), labels, (0, 0, 0, 0), *models, _GRABCUT_ROUNDS, cv2.GC_INIT_WITH_MASK)
    return _nearest_blob(cv2.connectedComponents(labels & 1)[1], corner, point, size)


def _nearest_blob(blobs: Array, corner: Array, point: Float64, size: float) -> Float64:
    """Its box, or the whole square if there is no blob."""
    if not len(places := np.argwhere(blobs)):
        return fixed(blobs, point, size)
    row, column = places[np.linalg.norm(places[:, ::-1] + 0.5 + corner - point, axis=1).argmin()]
    return tight_box(blobs == blobs[row, column], corner)
