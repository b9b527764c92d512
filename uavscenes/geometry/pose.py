"""Rigid transforms."""

from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float64, as_array
from ..errors import UsageError

if TYPE_CHECKING:
    from pyquaternion import Quaternion

# MARS-LVIG's rotations are off by up to 2.3e-4, and the one with a typo by 5e-2.
ROTATION_TOLERANCE = 1e-2


def rotation_error(rotations: Float64) -> Float64:
    """How far each 3 x 3 matrix is from orthonormal: the largest entry of |R Rᵀ - I|."""
    bounded = rotations.clip(-1e100, 1e100)
    return np.abs(bounded @ np.swapaxes(bounded, -1, -2) - np.eye(3)).max(axis=(-2, -1))


def nearest_rotation(matrices: Float64) -> Float64:
    """The closest rotation to each 3 x 3 matrix of positive determinant."""
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def checked_poses(poses: ArrayLike) -> Float64:
    """N x 4 x 4, from that, one matrix, or `Pose` objects."""
    items: Any = [poses] if isinstance(poses, Pose) else poses
    if isinstance(items, list | tuple):
        items = [item.matrix if isinstance(item, Pose) else as_array(item) for item in items]
    matrices = as_array(items).astype(np.float64)
    if matrices.shape[-2:] != (4, 4):
        raise UsageError(f"expected N x 4 x 4 poses; got shape {matrices.shape}")
    matrices = matrices.reshape(-1, 4, 4)
    with np.errstate(invalid="ignore", over="ignore"):
        rigid = np.isfinite(matrices).all(axis=(1, 2)) & (np.abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) <= 1e-6)
        rigid &= (rotation_error(matrices[:, :3, :3]) <= ROTATION_TOLERANCE) & (np.linalg.det(matrices[:, :3, :3]) > 0)
    if not rigid.all():
        raise UsageError(f"pose {rigid.argmin()} is not a finite rigid transform: {matrices[rigid.argmin()].tolist()}")
    return matrices


class Pose:
    """An immutable float64 rigid transform, named `dst_from_src` wherever it is held.

    `a_from_b @ b_from_c` chains two poses, and `a_from_b @ points` moves N x 3 points.
    """

    __slots__ = ("_matrix",)

    def __init__(self, matrix: ArrayLike) -> None:
        values = np.array(matrix, dtype=np.float64)
        if values.shape != (4, 4) or not np.isfinite(values).all():
            raise UsageError(f"a pose is a 4 x 4 matrix of finite numbers; got {values.tolist()}")
        if not np.allclose(values[3], (0, 0, 0, 1), rtol=0, atol=1e-6):
            raise UsageError(f"a pose's last row is 0 0 0 1; got {values[3].tolist()}. Is it transposed?")
        error = rotation_error(values[:3, :3])
        if error > ROTATION_TOLERANCE:
            raise UsageError(
                f"the matrix is not a rotation: it is {error:.2g} from orthonormal, "
                f"and at most {ROTATION_TOLERANCE} is accepted. Check it for a typo."
            )
        if np.linalg.det(values[:3, :3]) < 0:
            raise UsageError("the matrix is a reflection, not a rotation. Check its signs.")
        self._matrix = values

    @classmethod
    def from_rotation(cls, rotation: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> Pose:
        """The pose `p -> rotation @ p + translation`."""
        if np.shape(rotation) != (3, 3) or np.size(translation) != 3:
            raise UsageError("a pose needs a 3 x 3 rotation and 3 numbers of translation")
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = rotation, np.ravel(translation)
        return cls(matrix)

    @classmethod
    def from_quaternion(cls, quaternion: "Quaternion", translation: ArrayLike = (0, 0, 0)) -> Pose:
        """From a `pyquaternion.Quaternion`, whose named parts leave no doubt about their order."""
        if not hasattr(quaternion, "rotation_matrix"):
            raise UsageError("four bare numbers can be wxyz or xyzw; pass Quaternion(w=, x=, y=, z=)")
        return cls.from_rotation(quaternion.rotation_matrix, translation)

    @classmethod
    def _unchecked(cls, matrix: Float64) -> Pose:
        # Chains of accepted poses add up their small errors and must still be accepted.
        pose = cls.__new__(cls)
        pose._matrix = matrix
        return pose

    @property
    def matrix(self) -> Float64:
        """4 x 4; a copy."""
        return self._matrix.copy()

    @property
    def rotation(self) -> Float64:
        """3 x 3; a copy."""
        return self._matrix[:3, :3].copy()

    @property
    def translation(self) -> Float64:
        """The source frame's origin in the destination frame; a copy."""
        return self._matrix[:3, 3].copy()

    @property
    def quaternion(self) -> "Quaternion":
        """The orientation as a unit `pyquaternion.Quaternion` with w >= 0."""
        from pyquaternion import Quaternion

        quaternion = Quaternion(matrix=nearest_rotation(self.rotation))
        return quaternion if quaternion.w >= 0 else -quaternion

    def inverse(self) -> Pose:
        # Not the transpose: published rotations are not quite orthonormal, and are used as they are.
        matrix = np.eye(4)
        matrix[:3, :3] = np.linalg.inv(self._matrix[:3, :3])
        matrix[:3, 3] = -matrix[:3, :3] @ self._matrix[:3, 3]
        return Pose._unchecked(matrix)

    @overload
    def __matmul__(self, other: Pose) -> Pose: ...
    @overload
    def __matmul__(self, other: ArrayLike) -> Float64: ...
    def __matmul__(self, other: Pose | ArrayLike) -> Pose | Float64:
        if isinstance(other, Pose):
            return Pose._unchecked(self._matrix @ other._matrix)
        points: Array = np.asarray(other)
        if points.shape[-1:] != (3,):
            raise UsageError(f"a pose moves N x 3 points; got shape {points.shape}")
        return points @ self._matrix[:3, :3].T + self._matrix[:3, 3]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pose) and np.array_equal(self._matrix, other._matrix)

    def __hash__(self) -> int:
        return hash(tuple(self._matrix.flat))

    def __repr__(self) -> str:
        return f"Pose({self._matrix.tolist()})"
