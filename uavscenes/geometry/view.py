"""A window of an image at an output size, cut the same way from the image, its mask and its camera."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..arrays import Array, Int64
from ..errors import UsageError
from .camera import Camera

Size = int | tuple[int, int] | None
Region = tuple[slice, slice]
WHOLE: Region = np.s_[:, :]


@dataclass(frozen=True)
class Span:
    """Along one axis of `extent` pixels, the `length` from `start` are resized to `output` pixels."""

    extent: int
    start: int
    length: int
    output: int

    def nearest(self, extent: int) -> Int64:
        """The pixel under each output pixel's centre, in a copy of the image that has `extent` pixels."""
        doubled_centres = 2 * self.start * self.output + (2 * np.arange(self.output) + 1) * self.length
        return doubled_centres * extent // (2 * self.output * self.extent)


@dataclass(frozen=True)
class View:
    x: Span
    y: Span

    @classmethod
    def of(cls, width: int, height: int, size: Size = None) -> Self:
        """A number gives the centre square at that size, `(h, w)` the whole image at that size."""
        if isinstance(size, int):
            side = min(width, height)
            return cls(Span(width, (width - side) // 2, side, size), Span(height, (height - side) // 2, side, size))
        rows, columns = size or (height, width)
        return cls(Span(width, 0, width, columns), Span(height, 0, height, rows))

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.output, self.x.output

    def camera(self, camera: Camera) -> Camera:
        """The output's camera, from that of the image at any size."""
        x, y = self.x, self.y
        window = camera.resize(width=x.extent, height=y.extent).crop(
            left=x.start, top=y.start, width=x.length, height=y.length
        )
        return window.resize(width=x.output, height=y.output)

    def sample(self, mask: Array, region: Region = WHOLE) -> Array:
        """The mask's values at the pixel centres of the output's `region`. The mask may have another scale."""
        height, width = mask.shape
        check_same_shape((width, height), (self.x.extent, self.y.extent))
        if (width, height, self.x.length, self.y.length) == (
            self.x.extent,
            self.y.extent,
            self.x.output,
            self.y.output,
        ):
            return mask[self.y.start :, self.x.start :][: self.y.length, : self.x.length][region]
        return mask[self.y.nearest(height)[region[0]]].take(self.x.nearest(width)[region[1]], axis=1)


def checked_size(size: Any) -> Size:
    """`size` as a `Size`, from any kind of integer or pair."""
    match size:
        case None:
            return None
        case Integral() if int(size) > 0:
            return int(size)
        case [Integral() as rows, Integral() as columns] if min(size) > 0:
            return int(rows), int(columns)
    raise UsageError(f"size must be a positive number of pixels, (height, width) or None; got {size!r}")


def same_proportions(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether one size can be the other at another scale, allowing for a pixel's rounding."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(sum(first), sum(second))


def check_same_shape(mask_size: tuple[int, int], image_size: tuple[int, int]) -> None:
    if not same_proportions(mask_size, image_size):
        raise UsageError(
            f"the mask is {mask_size[0]} x {mask_size[1]} and the image {image_size[0]} x {image_size[1]}. Their "
            "proportions differ, so one may be cropped or turned; save both in the same proportions."
        )
