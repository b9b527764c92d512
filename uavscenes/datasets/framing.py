"""Resizing, cropping and flipping, done alike to a frame's image, mask, depth, height and camera.

All randomness comes from torch's generator, which a DataLoader seeds anew for each worker and epoch.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ..arrays import Array, Float32, Float64, UInt8
from ..errors import UsageError, warn
from ..formats.classes import IGNORE
from ..geometry.camera import Camera
from ..geometry.projection import sparse_depth, spread_values
from ..geometry.view import WHOLE, Region, Size, View, checked_size
from ..release.frame import Frame

Padding = list[tuple[int, int]]

_JITTER = 0.2
_LUMA = np.array([0.299, 0.587, 0.114])
# Heights are filled in at this width, which is still twice as fine as a scan, and as far as this angle from a point.
_HEIGHT_WIDTH, _HEIGHT_REACH = 408, math.radians(4)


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


class Cut:
    """One draw of a `Framing` for one frame."""

    def __init__(self, frame: Frame, framing: Framing) -> None:
        self._frame, self._size = frame, framing.size
        self._view = View.of(*frame.image_size, framing.size)
        self._region, self._padding = WHOLE, [(0, 0), (0, 0)]
        if framing.crop:
            self._region, self._padding = _square(self._view.shape, framing.crop, at_random=framing.random_crop)
        draws = torch.rand(6, dtype=torch.float64).tolist() if framing.flip or framing.jitter else [1.0] * 6
        self._flip_x, self._flip_y, transpose = (framing.flip and draw < 0.5 for draw in draws[:3])
        self._transpose = transpose and bool(framing.crop or self._view.shape[0] == self._view.shape[1])
        self._jitter = [1 + _JITTER * (2 * draw - 1) for draw in draws[3:]] if framing.jitter else None

    def image(self) -> UInt8:
        image = self._frame.image(self._size)[self._region]
        return self._placed(_jitter_colour(image, *self._jitter) if self._jitter else image, 0)

    def mask(self) -> UInt8:
        return self._placed(self._frame.mask(self._size, self._region), IGNORE)

    def depth(self, points: Float32) -> Float32:
        camera = self._region_camera(self._frame.camera)
        return self._placed(sparse_depth(points, camera, self._frame.camera_from_lidar), 0)

    def spread(self, points: Float32, values: Float32) -> Float32:
        """The points' values, filled in between them; NaN far from any."""
        width, height = self._frame.image_size
        camera = self._frame.camera.resize(width=_HEIGHT_WIDTH, height=round(_HEIGHT_WIDTH * height / width))
        filled = spread_values(points, values, camera, self._frame.camera_from_lidar, _HEIGHT_REACH * camera.fx)
        return self._placed(self._view.sample(filled, self._region), np.nan)

    def camera(self, of_frame: Camera) -> Camera:
        """The sample's camera. It takes points that `mirror` has been applied to."""
        camera, ((top, bottom), (left, right)) = self._region_camera(of_frame), self._padding
        camera = camera.crop(
            left=-left, top=-top, width=left + camera.width + right, height=top + camera.height + bottom
        )
        return (camera.transpose() if self._transpose else camera).flip(x=self._flip_x, y=self._flip_y)

    @property
    def mirror(self) -> Float64:
        """4 x 4, from the real camera's frame to the sample's. After an odd number of flips it is a reflection."""
        signs = np.diag([1.0 - 2 * self._flip_x, 1 - 2 * self._flip_y, 1, 1])
        return signs[:, [1, 0, 2, 3]] if self._transpose else signs

    def _region_camera(self, of_frame: Camera) -> Camera:
        rows, columns = (range(extent)[part] for extent, part in zip(self._view.shape, self._region, strict=True))
        return self._view.camera(of_frame).crop(left=columns[0], top=rows[0], width=len(columns), height=len(rows))

    def _placed(self, raster: Array, fill: float) -> Array:
        if any(map(any, self._padding)):
            raster = np.pad(raster, [*self._padding, (0, 0)][: raster.ndim], constant_values=fill)
        if self._transpose:
            raster = cv2.transpose(raster)
        if self._flip_x or self._flip_y:
            raster = cv2.flip(raster, -1 if self._flip_x and self._flip_y else int(self._flip_x))
        return raster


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


def _jitter_colour(image: UInt8, brightness: float, contrast: float, saturation: float) -> Array:
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(image)[:3]
    return cv2.transform(image, brightness * np.column_stack([contrast * mix, np.full(3, (1 - contrast) * grey)]))
