"""COLMAP's sparse models. Its first pixel's centre is (0.5, 0.5), and its poses are from the world to the camera."""

import struct
from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Float64, UInt8
from ..geometry.camera import Camera

_PINHOLE = 1
_POINT = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track", "<u8")])


def encode_cameras(pinhole: Camera) -> bytes:
    lens = pinhole.fx, pinhole.fy, pinhole.cx + 0.5, pinhole.cy + 0.5
    return struct.pack("<QiiQQ4d", 1, 1, _PINHOLE, pinhole.width, pinhole.height, *lens)


def encode_images(names: Sequence[str], world_from_camera: Float64) -> bytes:
    """All of camera 1, and without features."""
    from scipy.spatial.transform import Rotation

    rotations = Rotation.from_matrix(world_from_camera[:, :3, :3]).inv()
    poses = np.column_stack([np.roll(rotations.as_quat(), 1, axis=1), -rotations.apply(world_from_camera[:, :3, 3])])
    records = (
        struct.pack("<I7dI", number, *pose, 1) + name.encode() + bytes(9)
        for number, (name, pose) in enumerate(zip(names, poses.tolist(), strict=True), 1)
    )
    return b"".join([struct.pack("<Q", len(names)), *records])


def encode_points(points: Array, colours: UInt8) -> bytes:
    rows = np.zeros(len(points), _POINT)
    rows["id"], rows["position"], rows["colour"] = np.arange(1, len(points) + 1), points, colours
    return struct.pack("<Q", len(points)) + rows.tobytes()
