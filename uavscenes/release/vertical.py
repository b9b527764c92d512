"""Which way is up in a scan."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from ..arrays import Float64
from ..errors import listed, warn
from ..geometry.upright import MOUNTED_UP, upright_rotation
from .frame import Frame
from .sequence import Sequence


class Vertical:
    """The true vertical, from each frame's pose. For frames without one, `up` in the LiDAR's frame stands in."""

    def __init__(self, sequences: Iterable[Sequence], up: ArrayLike | None = None) -> None:
        self._without_pose = upright_rotation(MOUNTED_UP if up is None else up)
        # This also reads the poses now, and not once in each worker.
        lacking = [sequence.name for sequence in sequences if len(sequence.having("pose")) < len(sequence)]
        if lacking and up is None:
            warn(
                f"{listed(lacking)}: frames without a pose are taken as level, with the LiDAR's x pointing down. "
                f"Pass up={MOUNTED_UP} to confirm it, or your own rig's up; export takes it as --up."
            )

    def upright_from_lidar(self, frame: Frame) -> Float64:
        """3 x 3."""
        return upright_rotation(frame.world_from_lidar.rotation[2]) if frame.has("pose") else self._without_pose
