"""A frame's image, mask, depth and height, each cut alike."""

import math

import cv2
import numpy as np

from ..arrays import Array, Float32, UInt8
from ..formats.classes import IGNORE
from ..geometry.projection import sparse_depth, spread_values
from ..release.frame import Frame
from .placement import Framing

# Heights are filled in at this width, which is still twice as fine as a scan, and as far as this angle from a point.
_HEIGHT_WIDTH, _HEIGHT_REACH = 408, math.radians(4)


class Cut:
    """One draw of a `Framing` for one frame."""

    def __init__(self, frame: Frame, framing: Framing) -> None:
        self._frame, self._size, self.placement = frame, framing.size, framing.draw(*frame.image_size)

    def image(self) -> UInt8:
        image: Array = self._frame.image(self._size, self.placement.region)
        if self.placement.colour:
            mix, of_mean = self.placement.colour
            image = cv2.transform(image, np.column_stack([mix, np.full(3, of_mean @ cv2.mean(image)[:3])]))
        return self._placed(image, 0)

    def mask(self) -> UInt8:
        return self._placed(self._frame.mask(self._size, self.placement.region), IGNORE)

    def depth(self, points: Float32) -> Float32:
        camera = self.placement.region_camera(self._frame.camera)
        return self._placed(sparse_depth(points, camera, self._frame.camera_from_lidar), 0)

    def dense_depth(self) -> Float32:
        return self._placed(self._frame.dense_depth(self._size, self.placement.region), 0)

    def spread(self, points: Float32, values: Float32) -> Float32:
        """The points' values, filled in between them; NaN far from any."""
        width, height = self._frame.image_size
        camera = self._frame.camera.resize(width=_HEIGHT_WIDTH, height=round(_HEIGHT_WIDTH * height / width))
        filled = spread_values(points, values, camera, self._frame.camera_from_lidar, _HEIGHT_REACH * camera.fx)
        return self._placed(self.placement.view.sample(filled, self.placement.region), np.nan)

    def _placed(self, raster: Array, fill: float) -> Array:
        at = self.placement
        if any(map(any, at.padding)):
            raster = np.pad(raster, [*at.padding, (0, 0)][: raster.ndim], constant_values=fill)
        if at.transpose:
            raster = cv2.transpose(raster)
        if at.flip_x or at.flip_y:
            raster = cv2.flip(raster, -1 if at.flip_x and at.flip_y else int(at.flip_x))
        return raster
