"""Poses over time."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Float32, Float64, Int64
from ..jit import kernel
from .pose import Pose
from .timeline import SECOND, bracket

# A scan is at most half a sweep from its image; this leaves room for slower sensors.
_REACH = SECOND // 4
# Between this many exact poses a sweep's motion is straight to 0.1 mm at 100 m, even in a fast turn.
_KNOTS = 65


@dataclass(frozen=True, eq=False)
class Trajectory:
    """N x 4 x 4 `world_from_camera` at sorted, distinct stamps. Between them, speed and turn rate are constant."""

    stamps: Int64
    matrices: Float64

    def at(self, stamp: int) -> Pose | None:
        """None far from any pose."""
        matrices = self.matrices_at(np.array([stamp]))
        return None if matrices is None else Pose(matrices[0])

    def deskew(self, points: Float32, stamps: Int64, camera_from_lidar: Pose, *, to: int) -> Float32 | None:
        """Points measured at `stamps`, in the frame that the moving LiDAR has at `to`. None far from any pose."""
        if not len(points):
            return points
        first, step = stamps.min(), np.ptp(stamps) // (_KNOTS - 1) + 1
        world_from_camera = self.matrices_at(np.append(first + step * np.arange(_KNOTS), to))
        if world_from_camera is None:
            return None
        world_from_lidar, moved = world_from_camera @ camera_from_lidar.matrix, np.empty((len(points), 3), np.float32)
        _move(points, (stamps - first) / step, np.linalg.solve(world_from_lidar[-1], world_from_lidar[:-1]), moved)
        return moved

    def matrices_at(self, stamps: Int64, reach: int = _REACH) -> Float64 | None:
        """None if any stamp is more than `reach` from a pose."""
        from scipy.spatial.transform import Rotation

        if not len(self.stamps):
            return None
        first, second, weights, near = bracket(self.stamps, stamps, reach=reach)
        if not near.all():
            return None
        result, end, share = self.matrices[first], self.matrices[second], weights[:, None]
        turns = Rotation.from_matrix(result[:, :3, :3].transpose(0, 2, 1) @ end[:, :3, :3]).as_rotvec()
        result[:, :3, :3] = result[:, :3, :3] @ Rotation.from_rotvec(share * turns).as_matrix()
        result[:, :3, 3] += share * (end[:, :3, 3] - result[:, :3, 3])
        return result


@kernel
def _move(points: Float32, places: Float64, knots: Float64, moved: Float32) -> None:
    """Transform each point by the mix of the two knots around its fractional place."""
    for i in range(min(len(points), len(places))):
        knot = min(max(int(places[i]), 0), len(knots) - 2)
        share, x, y, z = places[i] - knot, points[i, 0], points[i, 1], points[i, 2]
        for row in range(3):
            a = knots[knot, row, 0] * x + knots[knot, row, 1] * y + knots[knot, row, 2] * z + knots[knot, row, 3]
            k = knot + 1
            b = knots[k, row, 0] * x + knots[k, row, 1] * y + knots[k, row, 2] * z + knots[k, row, 3]
            moved[i, row] = a + share * (b - a)
