"""How one sample is cut from its frame: the random draws, as plain values.

All randomness comes from torch's generator, which a DataLoader seeds anew for each worker and epoch.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..arrays import Float64
from ..errors import UsageError, warn
from ..geometry.camera import Camera
from ..geometry.view import WHOLE, Region, Size, View, checked_size

Padding = list[tuple[int, int]]

_JITTER = 0.2
_LUMA = np.array([0.299, 0.587, 0.114])


class Placement(NamedTuple):
    """In order: the view, a region of it, a change of colour, padding, transposing and flips."""

    view: View
    region: Region
    colour: tuple[Float64, Float64] | None
    """A pixel becomes `first @ pixel + second @ mean pixel`, the second a row for all channels."""
    padding: Padding
    transpose: bool
    flip_x: bool
    flip_y: bool

    def region_camera(self, of_frame: Camera) -> Camera:
        rows, columns = (range(extent)[part] for extent, part in zip(self.view.shape, self.region, strict=True))
        return self.view.camera(of_frame).crop(left=columns[0], top=rows[0], width=len(columns), height=len(rows))

    def camera(self, of_frame: Camera) -> Camera:
        """The sample's camera. It takes points that `mirror` has been applied to."""
        camera, ((top, bottom), (left, right)) = self.region_camera(of_frame), self.padding
        camera = camera.crop(
            left=-left, top=-top, width=left + camera.width + right, height=top + camera.height + bottom
        )
        return (camera.transpose() if self.transpose else camera).flip(x=self.flip_x, y=self.flip_y)

    @property
    def mirror(self) -> Float64:
        """4 x 4, from the real camera's frame to the sample's. After an odd number of flips it is a reflection."""
        signs = np.diag([1.0 - 2 * self.flip_x, 1 - 2 * self.flip_y, 1, 1])
        return signs[:, [1, 0, 2, 3]] if self.transpose else signs


@dataclass
class Framing:
    """A dataset's settings. Quarter turns come with `flip`, since a view from above has no up."""

    size: Size = None
    crop: int | None = None
    random_crop: bool = False
    flip: bool = False
    jitter: bool = False

    def __post_init__(self) -> None:
        self.size, crop = checked_size(self.size), self.crop
        if crop is not None and not (isinstance(crop, int | np.integer) and crop > 0):
            raise UsageError(f"crop must be a positive number of pixels, or None; got {crop!r}")
        if crop and self.size and crop > np.max(self.size):
            warn(
                f"crop={crop} follows size={self.size}, so it only adds padding. Pass size=None to crop the full image."
            )

    def draw(self, width: int, height: int) -> Placement:
        view = View.of(width, height, self.size)
        region, padding = (
            _square(view.shape, self.crop, at_random=self.random_crop) if self.crop else (WHOLE, [(0, 0)] * 2)
        )
        draws = torch.rand(6, dtype=torch.float64).tolist() if self.flip or self.jitter else [1.0] * 6
        flip_x, flip_y, transpose = (self.flip and draw < 0.5 for draw in draws[:3])
        transpose = transpose and bool(self.crop or view.shape[0] == view.shape[1])
        colour = _colour(*(1 + _JITTER * (2 * draw - 1) for draw in draws[3:])) if self.jitter else None
        return Placement(view, region, colour, padding, transpose, flip_x, flip_y)


def _square(shape: tuple[int, int], side: int, *, at_random: bool) -> tuple[Region, Padding]:
    """The region of an image that a square covers, and by how much the square juts out before and after it."""
    shares = torch.rand(2, dtype=torch.float64).tolist() if at_random else [0.5, 0.5]
    region, padding = [], []
    for extent, share in zip(shape, shares, strict=True):
        spare = abs(extent - side)
        offset = int(share * (spare + at_random))
        region.append(slice(offset, offset + side) if extent >= side else slice(None))
        padding.append((0, 0) if extent >= side else (offset, spare - offset))
    return (region[0], region[1]), padding


def _colour(brightness: float, contrast: float, saturation: float) -> tuple[Float64, Float64]:
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    return brightness * (contrast * mix), brightness * (1 - contrast) * _LUMA
