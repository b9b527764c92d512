"""Standing a scan upright, turning it at random, and thinning it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ..arrays import Array, Float32, Float64
from ..geometry.upright import turned
from ..geometry.voxels import checked_voxel_size, sample_voxels

_IDENTITY = np.eye(4)
_SCALING = 0.05


@dataclass
class PointSteps:
    upright: bool = False
    augment: bool = False
    voxel_size: float | None = None
    mirror: bool = True

    def __post_init__(self) -> None:
        if self.voxel_size is not None:
            checked_voxel_size(self.voxel_size)

    @property
    def needs_vertical(self) -> bool:
        return self.upright or self.augment

    def apply(self, points: Float32, values: dict[str, Array], upright: Callable[[], Float64]) -> dict[str, Array]:
        """The points with their `values`, and the way back to the scan."""
        lidar_from_points = _IDENTITY.copy()
        if self.needs_vertical:
            upright_from_lidar = upright()
            matrix = _random_turn(self.mirror) @ upright_from_lidar if self.augment else upright_from_lidar
            matrix = matrix if self.upright else upright_from_lidar.T @ matrix
            points, lidar_from_points[:3, :3] = turned(points, matrix), np.linalg.inv(matrix)
        arrays, rest = {"points": points, **values}, {"lidar_from_points": lidar_from_points}
        if self.voxel_size is None:
            return arrays | rest
        voxels = sample_voxels(points, self.voxel_size, torch.rand(len(points)).numpy() if self.augment else None)
        if "point_labels" in values:
            rest["all_point_labels"] = values["point_labels"]
        kept = {key: array.take(voxels.kept, axis=0) for key, array in arrays.items()}
        return kept | rest | {"voxels": voxels.coordinates, "inverse": voxels.inverse}


def _random_turn(may_mirror: bool) -> Float64:
    """About z by any angle, mirrored half of the time, and scaled a little."""
    turn, mirror, stretch = torch.rand(3, dtype=torch.float64).tolist()
    cos, sin, side = math.cos(math.tau * turn), math.sin(math.tau * turn), -1 if may_mirror and mirror < 0.5 else 1
    return (1 + _SCALING * (2 * stretch - 1)) * np.array([[cos, -sin * side, 0], [sin, cos * side, 0], [0, 0, 1]])
