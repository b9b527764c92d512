"""One point to one box, by any of the methods."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Float64, UInt8, as_array
from ..errors import UsageError, one_of
from . import baselines, pic
from .contrast import REACH, vote
from .windows import around, clipped, moved

if TYPE_CHECKING:
    from .sam import Sam2

METHODS = ("contrast", "pic", "pic-released", "fixed", "threshold", "grabcut", "sam2-point")
SQUARE = 50
_STRAY = 0.02  # of the image's longer side

Box = tuple[float, float, float, float]


def box_from_point(
    image: Any,
    point: Any,
    method: str = "contrast",
    *,
    backgrounds: Iterable[Any] = (),
    size: float = SQUARE,
    sam: "Sam2 | None" = None,
) -> Box:
    """Left, top, width and height of the target at `point`, which is x and y. The image is uint8, RGB or grey.

    - `backgrounds`, for `contrast`: other frames of the same video, in which the target is elsewhere.
    - `size`: the square of `fixed`, `threshold` and `grabcut`.
    - `sam`, for `sam2-point`: a `Sam2(zoom=False)`. By default the tiny model is loaded, once.
    """
    pixels = checked_image(image)
    height, width = pixels.shape[:2]
    at = checked_point(point, width, height)
    if not 1 <= size < np.inf:
        raise UsageError(f"size is in pixels, from 1; got {size}")
    if one_of(method, METHODS, "method") == "contrast":
        window, corner = around(pixels, at, REACH)
        others = [(as_rgb(around(checked_image(other), at, REACH)[0]), None) for other in backgrounds]
        box = moved(vote(as_rgb(window), at - corner, others).box, corner)
    elif method == "sam2-point":
        from .sam import whole_frame_model

        box = (sam or whole_frame_model()).box_at(as_rgb(pixels), at)
    elif method.startswith("pic"):
        box = (pic.pic if method == "pic" else pic.pic_released)(as_rgb(pixels), at)
    else:
        box = getattr(baselines, method)(as_rgb(pixels), at, size)
    left, top, box_width, box_height = clipped(box, width, height).tolist()
    return left, top, box_width, box_height


def checked_image(image: Any) -> UInt8:
    pixels = as_array(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or min((*pixels.shape, 0)[:2]) < 2:
        raise UsageError(f"expected a uint8 image, H x W x 3 or H x W; got {pixels.dtype} of shape {pixels.shape}")
    return pixels


def as_rgb(pixels: UInt8) -> UInt8:
    """A view, so that it costs nothing for a large frame."""
    return (
        pixels if pixels.shape[2:] == (3,) else np.broadcast_to(np.atleast_3d(pixels)[..., :3], (*pixels.shape[:2], 3))
    )


def checked_point(point: Any, width: int, height: int) -> Float64:
    """A point just outside the image is moved onto its edge."""
    values = as_array(point)
    if values.shape != (2,) or values.dtype.kind not in "iuf":
        raise UsageError(f"expected a point as x and y; got {point!r}")
    (x, y), stray = values.tolist(), max(_STRAY * max(width, height), 10)
    if not (-stray <= x <= width + stray and -stray <= y <= height + stray):
        raise UsageError(f"the point ({x:g}, {y:g}) is outside the image of {width} x {height}; its order is x, y")
    return np.array([min(max(x, 0), width - 0.5), min(max(y, 0), height - 0.5)], float)
