"""One coloured cloud in the world, from many frames' scans and images, or from a map."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Float32, Float64, Int64, UInt8
from ..errors import UAVScenesError
from ..formats import ply
from ..geometry.projection import nearest_pixels
from ..geometry.voxels import checked_voxel_size, sample_voxels
from ..release.frame import Frame
from ..release.storage import File
from . import runner

_POINTS_AT_ONCE = 1_500_000
_MOST_VIEWS = 200
_GREY = 128


class Cloud(NamedTuple):
    """N x 3 metres in the poses' frame, and N x 3 RGB."""

    points: Float32
    colors: UInt8

    def where(self, rows: Int64) -> Cloud:
        return Cloud(self.points.take(rows, axis=0), self.colors.take(rows, axis=0))


class Thinning:
    """Gathers one point a voxel. Memory follows the result, not what is added."""

    def __init__(self, voxel_size: float) -> None:
        self._voxel_size, self._added = checked_voxel_size(voxel_size), 0
        self._parts = [Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))]

    def add(self, cloud: Cloud) -> None:
        self._parts.append(cloud)
        self._added += len(cloud.points)
        if self._added > max(_POINTS_AT_ONCE, len(self._parts[0].points)):
            self.cloud()

    def cloud(self) -> Cloud:
        whole = Cloud(*(np.concatenate(column) for column in zip(*self._parts, strict=True)))
        self._parts, self._added = [whole.where(sample_voxels(whole.points, self._voxel_size).kept)], 0
        return self._parts[0]


def coloured_cloud(
    frames: Sequence[Frame], voxel_size: float, origin: Float64 | float = 0, **spread: Any
) -> tuple[Cloud, list[UAVScenesError]]:
    """Of the points that their frame's image sees, measured from `origin`; and the errors of frames left out."""
    thinning = Thinning(voxel_size)
    _, errors = runner.run(partial(_in_world, origin=origin), frames, label="cloud", then=thinning.add, **spread)
    return thinning.cloud(), errors


def cloud_of_map(files: list[File], frames: Sequence[Frame], voxel_size: float, origin: Float64 | float) -> Cloud:
    """The vertices in PLY files that lie in the frames' view."""
    thinning = Thinning(voxel_size)
    for file in files:
        with file.open() as stream:
            for element, rows in ply.read_blocks(stream):
                if element == "vertex":
                    points = (ply.positions(rows) - origin).astype(np.float32)
                    thinning.add(Cloud(points, ply.colours(rows, _GREY)))
    cloud = thinning.cloud()
    unseen, points = np.arange(len(cloud.points)), cloud.points + np.asarray(origin, np.float64)
    for frame in frames[:: -(-len(frames) // _MOST_VIEWS)]:
        seen = nearest_pixels(points, frame.map_camera, frame.world_from_camera.inverse())[0]
        unseen, points = np.delete(unseen, seen), np.delete(points, seen, axis=0)
    return cloud.where(np.delete(np.arange(len(cloud.points)), unseen))


def _in_world(frame: Frame, origin: Float64 | float) -> Cloud:
    points = frame.points()
    colors, seen = frame.point_colors(points)
    in_world = frame.world_from_lidar @ points.compress(seen, axis=0) - origin
    return Cloud(in_world.astype(np.float32), colors.compress(seen, 0))
