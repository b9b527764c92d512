"""Monodepth2's depth metrics, for each image and then averaged."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Bool, Float64, Int64, as_array
from ..errors import UsageError, one_of
from .base import MeanOverImages, Metrics

NEAREST = 1e-3
CAPS = {"uncapped": np.inf, "monodepth2": 80.0}
ALIGNMENTS = ("none", "median", "least-squares", "inverse-least-squares")
_NAMES = ("absrel", "sqrel", "rmse", "rmse_log", "delta1", "delta2", "delta3")


class DepthScore(MeanOverImages):
    """`protocol="monodepth2"` clamps predictions at 80 m, which is less than these flights' height.

    `align` fits each prediction to its truth first: `median` by a scale, `least-squares` by a scale and a shift,
    and `inverse-least-squares` by a scale and a shift of its inverse.
    """

    def __init__(self, protocol: str = "uncapped", align: str = "none") -> None:
        super().__init__(_NAMES)
        self.protocol, self.align = one_of(protocol, CAPS, "protocol"), one_of(align, ALIGNMENTS, "align")
        self.empty_images = 0
        """How many had no true depth, and are not in the mean."""
        self.clamped_pixels = 0
        """At how many scored pixels a prediction under a millimetre was taken as one."""

    def update(self, prediction: ArrayLike, truth: ArrayLike) -> None:
        """H x W metres with 0 for no truth, or a batch of them. The prediction shows the same view at any size."""
        predicted, true = as_array(prediction), as_array(truth)
        if min(predicted.ndim, true.ndim) < 2 or np.prod(predicted.shape[:-2]) != np.prod(true.shape[:-2]):
            raise UsageError(f"expected as many predicted images as true ones; got {predicted.shape} and {true.shape}")
        checked_depth(true, "truth")
        maps = (array.reshape(-1, *array.shape[-2:]) for array in (checked_depth(predicted), true))
        for guess, depth in zip(*maps, strict=True):
            rows, columns = np.divmod(np.flatnonzero(depth > 0), depth.shape[1])
            self.update_at(guess, rows, columns, depth[rows, columns], depth.shape)

    def update_at(self, prediction: Array, rows: Int64, columns: Int64, truth: Array, shape: tuple[int, ...]) -> None:
        """One image that passed `checked_depth`, against the true depths at some pixels of an image of `shape`."""
        if not len(truth):
            self.empty_images += 1
            return
        true = truth.astype(np.float64)
        # Inverse depth is linear across a plane. Values of unknown shift have no inverse.
        guess, clamped = _resampled(prediction, rows, columns, shape, inverse=self.align != "least-squares")
        if self.align == "least-squares":
            guess = _fitted(guess, true)
        elif self.align == "inverse-least-squares":  # a fitted inverse can be zero or less
            guess = 1 / _fitted(1 / guess, 1 / true).clip(1 / true.max())
        self.clamped_pixels += int(np.count_nonzero(clamped | (guess < NEAREST)))
        if self.align == "median":
            guess *= np.median(true) / np.median(guess)
        self.images.append(_errors(guess.clip(NEAREST, CAPS[self.protocol]), true))

    def _settings(self) -> object:
        return self.protocol, self.align

    def _add(self, other: Self) -> None:
        super()._add(other)
        self.empty_images += other.empty_images
        self.clamped_pixels += other.clamped_pixels


def checked_depth(depth: Array, role: str = "prediction") -> Array:
    if depth.dtype.kind != "f" or not depth.size:
        raise UsageError(f"the {role} is {depth.dtype} of shape {depth.shape}; expected metres as floats")
    if not (finite := np.isfinite(depth)).all():
        raise UsageError(f"the {role} is not finite at {depth.size - np.count_nonzero(finite)} pixel(s)")
    return depth


def _resampled(
    image: Array, rows: Int64, columns: Int64, shape: tuple[int, ...], *, inverse: bool
) -> tuple[Float64, Bool]:
    """What a bilinear resize of `image` to `shape` would have at these pixels, and where it used a clamped value."""
    clamped = np.zeros(len(rows), bool)

    def at(y: Int64, x: Int64) -> Float64:
        values = image.ravel().take(y * image.shape[1] + x).astype(np.float64)
        if not inverse:
            return values
        clamped[values < NEAREST] = True
        return 1 / np.maximum(values, NEAREST)

    image = np.ascontiguousarray(image)
    if image.shape == shape:
        values = at(rows, columns)
    else:
        (top, bottom, down), (left, right, across) = map(_neighbours, (rows, columns), shape, image.shape, strict=True)
        upper, lower = (at(y, left) * (1 - across) + at(y, right) * across for y in (top, bottom))
        values = upper * (1 - down) + lower * down
    return 1 / values if inverse else values, clamped


def _fitted(guess: Float64, true: Float64) -> Float64:
    centred = guess - guess.mean()
    return true.mean() + centred * ((centred * true).sum() / (np.square(centred).sum() or 1))


def _neighbours(pixels: Int64, extent: int, source_extent: int) -> tuple[Int64, Int64, Float64]:
    place = ((pixels + 0.5) * (source_extent / extent) - 0.5).clip(0, source_extent - 1)
    before = place.astype(np.int64)
    return before, np.minimum(before + 1, source_extent - 1), place - before


def _errors(guess: Float64, true: Float64) -> Metrics:
    miss, ratio = guess - true, np.maximum(guess, true) / np.minimum(guess, true)
    values = (
        (np.abs(miss) / true).mean(),
        (np.square(miss) / true).mean(),
        np.sqrt(np.square(miss).mean()),
        np.sqrt(np.square(np.log(ratio)).mean()),
        *(np.count_nonzero(ratio < 1.25**power) / len(true) for power in (1, 2, 3)),
    )
    return dict(zip(_NAMES, map(float, values), strict=True))
