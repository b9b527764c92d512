"""One coloured cloud in the world, from many frames' scans and images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Float32, UInt8
from ..geometry.voxels import checked_voxel_size, sample_voxels
from ..release.frame import Frame
from . import runner

_FRAMES_AT_ONCE = 64


class Cloud(NamedTuple):
    """N x 3 metres in the poses' frame, and N x 3 RGB."""

    points: Float32
    colors: UInt8


def coloured_cloud(frames: Sequence[Frame], voxel_size: float, *, workers: int | None = None) -> Cloud:
    """One point a voxel, of those that their frame's image sees. Memory follows the result, not the frames."""
    checked_voxel_size(voxel_size)

    def thinned(parts: list[Cloud]) -> Cloud:
        points, colors = (np.concatenate(column) for column in zip(*parts, strict=True))
        kept = sample_voxels(points, voxel_size).kept
        return Cloud(points.take(kept, axis=0), colors.take(kept, axis=0))

    parts = [Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))]
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        batch = frames[start : start + _FRAMES_AT_ONCE]
        clouds, errors = runner.run(_in_world, batch, label="cloud", workers=workers, progress=False)
        if errors:
            raise errors[0]
        parts.append(thinned(clouds))
        if sum(len(part.points) for part in parts) > 2 * len(parts[0].points):
            parts = [thinned(parts)]
    return thinned(parts)


def _in_world(frame: Frame) -> Cloud:
    points = frame.points()
    colors, seen = frame.point_colors(points)
    return Cloud((frame.world_from_lidar @ points.compress(seen, axis=0)).astype(np.float32), colors.compress(seen, 0))
