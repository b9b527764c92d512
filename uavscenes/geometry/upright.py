"""From a sensor's frame to one whose z points up."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float32, Float64
from ..errors import UsageError

# On MARS-LVIG's rig the LiDAR's x points at the ground.
MOUNTED_UP = (-1.0, 0.0, 0.0)


def upright_rotation(up: ArrayLike) -> Float64:
    """The smallest rotation that takes the direction `up` to z. It keeps the sensor's heading."""
    vector = np.asarray(up, np.float64)
    if vector.shape != (3,) or not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise UsageError(f"up must be a direction, such as (0, 0, 1); got {up!r}")
    x, y, z = (vector / length).tolist()
    if z < -1 + 1e-9:
        return np.diag([1.0, -1, -1])
    k = 1 / (1 + z)
    return np.array([[1 - k * x * x, -k * x * y, -x], [-k * x * y, 1 - k * y * y, -y], [x, y, z]])


def turned(points: Float32, matrix: Array) -> Float32:
    """N x 3 points under a 3 x 3 matrix."""
    return points @ np.ascontiguousarray(matrix.T, np.float32)
