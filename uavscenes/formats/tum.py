"""TUM trajectories: `timestamp tx ty tz qx qy qz qw` a line, from the sensor to the world."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bytes, as_array
from ..errors import FormatError, MissingDataError, UsageError, naming
from ..files import StrPath, write_atomic
from ..geometry.pose import ROTATION_TOLERANCE, checked_poses
from ..geometry.trajectory import Trajectory
from .stamps import format_stamp, parse_stamp
from .table import read_table

_COLUMNS = ("timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw")
_W_FIRST = re.compile(rb"#[^\r\n]*\bq(_[a-z_]*|\.)?w\b[^\r\n]*\bq(_[a-z_]*|\.)?x\b", re.IGNORECASE)


def read_tum(path: StrPath) -> Trajectory:
    """`stamps` in nanoseconds and N x 4 x 4 `matrices`, in time order."""
    try:
        with naming(path):
            return decode_tum(Path(path).read_bytes())
    except OSError as error:
        raise MissingDataError(f"{path}: cannot be read: {error.strerror}") from error


def write_tum(path: StrPath, stamps: ArrayLike, world_from_camera: ArrayLike) -> None:
    """Write N x 4 x 4 poses at integer nanoseconds, making the folder if need be."""
    content = encode_tum(stamps, world_from_camera)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomic(Path(path), content)


def decode_tum(data: Bytes) -> Trajectory:
    from scipy.spatial.transform import Rotation

    if _W_FIRST.search(data[:4096]):
        raise FormatError("the comment puts qw before qx, and TUM's order is qx qy qz qw. Reorder the columns.")
    table = read_table(data, _COLUMNS)
    if not table.lines:
        raise FormatError("the file has no poses")
    stamps, values = np.array(table.convert("timestamp", parse_stamp)), table.numbers(_COLUMNS[1:])
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(values[:, 3:], axis=1)
    if len(wrong := np.flatnonzero(np.abs(lengths - 1) > ROTATION_TOLERANCE)):
        raise FormatError(
            f"line {table.lines[wrong[0]]}: qx qy qz qw has length {lengths[wrong[0]]:.3g}, not 1. "
            "Check the order of the columns, or normalise it."
        )
    order = np.argsort(stamps, kind="stable")
    if len(twins := np.flatnonzero(np.diff(stamps[order]) == 0)):
        first, second = (table.lines[row] for row in order[twins[0] :][:2])
        raise FormatError(f"lines {first} and {second} have the same time. Has it lost its decimals?")
    matrices = np.tile(np.eye(4), (len(stamps), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(values[:, 3:]).as_matrix(), values[:, :3]
    return Trajectory(stamps[order], matrices[order])


def encode_tum(stamps: ArrayLike, world_from_camera: ArrayLike) -> bytes:
    from scipy.spatial.transform import Rotation

    times, matrices = as_array(stamps), checked_poses(world_from_camera)
    if times.dtype.kind not in "iu" or times.shape != (len(matrices),):
        raise UsageError(
            f"expected {len(matrices)} stamps in integer nanoseconds; got {times.dtype} of shape {times.shape}"
        )
    rows = np.column_stack([matrices[:, :3, 3], Rotation.from_matrix(matrices[:, :3, :3]).as_quat()])
    lines = (
        " ".join([format_stamp(time), *map(repr, row)]) for time, row in zip(times.tolist(), rows.tolist(), strict=True)
    )
    return "".join(f"{line}\n" for line in lines).encode()
