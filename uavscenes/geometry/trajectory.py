"""Poses over time."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Float64, Int64
from .pose import Pose
from .timeline import SECOND, bracket

# A scan is at most half a sweep from its image; this leaves room for slower sensors.
_REACH = SECOND // 4


@dataclass(frozen=True, eq=False)
class Trajectory:
    """N x 4 x 4 poses at sorted, distinct stamps."""

    stamps: Int64
    matrices: Float64

    def at(self, stamp: int) -> Pose | None:
        """The pose at constant speed and turn rate between its neighbours; None far from any pose."""
        from scipy.spatial.transform import Rotation

        if not len(self.stamps):
            return None
        first, second, weights, near = bracket(self.stamps, np.array([stamp]), reach=_REACH)
        if not near[0]:
            return None
        start, end, weight = self.matrices[first[0]], self.matrices[second[0]], weights[0]
        if weight in (0, 1):
            return Pose(end if weight else start)
        turn = Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
        rotation = start[:3, :3] @ Rotation.from_rotvec(weight * turn).as_matrix()
        return Pose.from_rotation(rotation, start[:3, 3] + weight * (end[:3, 3] - start[:3, 3]))
