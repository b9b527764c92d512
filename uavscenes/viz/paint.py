"""Points and values as pixels."""

import cv2
import numpy as np

from ..arrays import Array, UInt8

Panels = dict[str, UInt8]
"""RGB pictures by their titles."""


def at_width(width: int, full_width: int, full_height: int) -> tuple[int, int]:
    """The height and width of a picture that is scaled to `width`."""
    return max(round(width * full_height / full_width), 1), width


def dots(background: Array, rows: Array, columns: Array, colours: UInt8) -> UInt8:
    """Two pixels square."""
    picture = np.pad(background.astype(np.uint8), ((0, 1), (0, 1), (0, 0)))
    for down, right in np.ndindex(2, 2):
        picture[rows + down, columns + right] = colours
    return picture[:-1, :-1]


def from_above(points: Array, height: int, width: int) -> tuple[Array, Array]:
    """The rows and columns of a scan's points, seen along the LiDAR's x with the image's top up."""
    place = -points[:, [2, 1]] / ((np.percentile(np.abs(points[:, 1:]), 99.5) if len(points) else 0) or 1)
    rows, columns = ((place.clip(-1, 1) + 1) * (height - 1, width - 1) / 2).astype(int).T
    return rows, columns


def depth_range(depths: Array) -> tuple[float, float]:
    near, far = np.percentile(depths, (1, 99)).tolist() if depths.size else (0, 1)
    return near, far


def depth_colours(depths: Array, near: float, far: float) -> UInt8:
    """Red is near and blue is far."""
    ramp = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[::-1], cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
    return np.asarray(ramp[np.interp(depths, (near, far), (0, 255)).astype(int)], np.uint8)
