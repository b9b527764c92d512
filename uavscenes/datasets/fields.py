"""A frame's fields as the arrays of one sample. Each file is read once, however many fields need it."""

from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Float32, Float64
from ..geometry.ground import heights_above_ground
from ..geometry.upright import turned
from ..release.frame import Frame
from ..release.vertical import Vertical
from .cut import Cut
from .device_decoding import Undecoded
from .placement import Framing
from .point_steps import PointSteps
from .tensors import channels_first

Arrays = dict[str, Any]

# What each field needs of a frame.
NEEDS = {
    "image": ("image",),
    "mask": ("mask",),
    "depth": ("points",),
    "dense_depth": ("dense_depth",),
    "height": ("points",),
    "camera": (),
    "map_camera": (),
    "pose": ("pose",),
    "rtk": ("rtk",),
    "points": ("points",),
    "point_labels": ("points", "point_labels"),
    "point_colors": ("points", "image"),
    "point_pixels": ("points",),
}


def needs(fields: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(need for field in fields for need in NEEDS[field]))


class FieldReader:
    """Each field is read by the method of its name."""

    def __init__(
        self, frame: Frame, framing: Framing, steps: PointSteps, vertical: Vertical | None, undecoded: bool
    ) -> None:
        self.undecoded = undecoded
        self.frame, self._framing, self._steps, self._vertical = frame, framing, steps, vertical

    def read(self, fields: tuple[str, ...]) -> Arrays:
        whole: Arrays = {}
        per_point: Arrays = {}
        for field in fields:
            (per_point if field.startswith("point") else whole).update(getattr(self, f"_{field}")())
        if per_point:
            per_point.pop("points", None)
            whole |= self._steps.apply(self._scan, per_point, self._upright_from_lidar)
        return whole

    @cached_property
    def cut(self) -> Cut:
        return Cut(self.frame, self._framing)

    @cached_property
    def _scan(self) -> Float32:
        return self.frame.points()

    def _upright_from_lidar(self) -> Float64:
        assert self._vertical is not None
        return self._vertical.upright_from_lidar(self.frame)

    def _image(self) -> Arrays:
        if self.undecoded:
            return {"image": Undecoded.of(self.frame, self.cut.placement)}
        return {"image": channels_first(self.cut.image())}

    def _mask(self) -> Arrays:
        return {"mask": self.cut.mask()}

    def _depth(self) -> Arrays:
        return {"depth": self.cut.depth(self._scan)}

    def _dense_depth(self) -> Arrays:
        return {"dense_depth": self.cut.dense_depth()}

    def _height(self) -> Arrays:
        heights = heights_above_ground(turned(self._scan, self._upright_from_lidar()))
        raster = self.cut.spread(self._scan, heights)
        return {"height": np.fmax(raster, 0), "height_valid": ~np.isnan(raster)}

    def _camera(self) -> Arrays:
        camera = self.cut.placement.camera(self.frame.camera)
        return {
            "intrinsics": camera.matrix,
            "distortion": np.array(camera.distortion),
            "camera_from_lidar": self.cut.placement.mirror @ self.frame.camera_from_lidar.matrix,
        }

    def _map_camera(self) -> Arrays:
        camera = self.cut.placement.camera(self.frame.map_camera)
        return {"map_intrinsics": camera.matrix, "map_distortion": np.array(camera.distortion)}

    def _pose(self) -> Arrays:
        mirror = self.cut.placement.mirror if self._framing.flip else np.eye(4)
        return {
            "world_from_camera": self.frame.world_from_camera.matrix @ mirror.T,
            "world_from_lidar": self.frame.world_from_lidar.matrix,
        }

    def _rtk(self) -> Arrays:
        return {"rtk": np.array(self.frame.rtk)}

    def _points(self) -> Arrays:
        return {"points": self._scan}

    def _point_labels(self) -> Arrays:
        return {"point_labels": self.frame.point_labels(self._scan)}

    def _point_colors(self) -> Arrays:
        colors, seen = self.frame.point_colors(self._scan)
        return {"point_colors": colors / np.float32(255), "point_seen": seen}

    def _point_pixels(self) -> Arrays:
        in_camera = (self.frame.camera_from_lidar @ self._scan) @ self.cut.placement.mirror[:3, :3].T
        return {"point_pixels": self.cut.placement.camera(self.frame.camera).project(in_camera).astype(np.float32)}
