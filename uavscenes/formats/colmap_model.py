"""Reading a COLMAP model's cameras and poses, in binary or text."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bytes, Float64
from ..errors import FormatError, UsageError, listed, naming
from ..geometry.camera import Camera
from ..geometry.pose import ROTATION_TOLERANCE
from .table import parse_number, text_lines

# By their numbers, with their parameters' counts.
_MODELS = {"SIMPLE_PINHOLE": 3, "PINHOLE": 4, "SIMPLE_RADIAL": 4, "RADIAL": 5, "OPENCV": 8, "OPENCV_FISHEYE": 8}
_MODELS |= {"FULL_OPENCV": 12}
_ONE_FOCAL_LENGTH = "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"


class View(NamedTuple):
    """`pose` is qw qx qy qz tx ty tz, from the world to the camera."""

    name: str
    camera: int
    pose: Sequence[float]


def decode_cameras(data: Bytes, *, binary: bool) -> dict[int, Camera]:
    cameras = {}
    for number, model, width, height, values in _binary_cameras(data) if binary else _text_cameras(data):
        if model not in _MODELS or "FISHEYE" in model:
            usable = listed(name for name in _MODELS if "FISHEYE" not in name)
            raise UsageError(f"the camera model is {model}; these can be used: {usable}. Or pass --keep-camera.")
        if len(values) != _MODELS[model]:
            raise FormatError(f"camera {number}: {model} has {_MODELS[model]} parameters; found {len(values)}")
        fx, fy, cx, cy, *distortion = [values[0], *values] if model in _ONE_FOCAL_LENGTH else values
        distortion += [0.0] * (5 - len(distortion))
        cameras[number] = Camera(fx, fy, cx - 0.5, cy - 0.5, width, height, tuple(distortion))
    return cameras


def decode_views(data: Bytes, *, binary: bool) -> list[View]:
    if not (views := list(_binary_views(bytes(data)) if binary else _text_views(data))):
        raise FormatError("the model has no images")
    for view in views:
        if not (np.isfinite(view.pose).all() and abs(math.hypot(*view.pose[:4]) - 1) <= ROTATION_TOLERANCE):
            raise FormatError(f"the pose of {view.name!r} is no unit quaternion with a finite position")
    return views


def world_from_camera(views: list[View]) -> Float64:
    from scipy.spatial.transform import Rotation

    poses, matrices = np.array([view.pose for view in views]), np.tile(np.eye(4), (len(views), 1, 1))
    turns = Rotation.from_quat(np.roll(poses[:, :4], -1, axis=1)).inv()
    matrices[:, :3, :3], matrices[:, :3, 3] = turns.as_matrix(), -turns.apply(poses[:, 4:])
    return matrices


def _unpack(layout: str, data: Bytes, at: int) -> tuple[tuple[Any, ...], int]:
    if (end := at + struct.calcsize(layout)) > len(data):
        raise FormatError(f"the file is cut short or damaged: it ends at byte {len(data)}")
    return struct.unpack_from(layout, data, at), end


def _binary_cameras(data: Bytes) -> Iterator[tuple[int, str, int, int, Sequence[float]]]:
    (count,), at = _unpack("<Q", data, 0)
    for _ in range(count):
        (number, kind, width, height), at = _unpack("<IIQQ", data, at)
        model = list(_MODELS)[kind] if kind < len(_MODELS) else f"number {kind}"
        values, at = _unpack(f"<{_MODELS.get(model, 0)}d", data, at)
        yield number, model, width, height, values


def _binary_views(data: bytes) -> Iterator[View]:
    (count,), at = _unpack("<Q", data, 0)
    for _ in range(count):
        (_, *pose, camera), at = _unpack("<I7dI", data, at)
        end = data.find(b"\0", at) % (len(data) + 1)
        name = data[at:end].decode(errors="replace")
        (features,), at = _unpack("<Q", data, end + 1)
        _, at = _unpack("", data, at + 24 * features)
        yield View(name, camera, pose)


def _text_rows(data: Bytes) -> Iterator[tuple[int, list[str]]]:
    lines = ((number, line.split()) for number, line in enumerate(text_lines(data), 1))
    return ((number, cells) for number, cells in lines if cells and not cells[0].startswith("#"))


def _text_cameras(data: Bytes) -> Iterator[tuple[int, str, int, int, Sequence[float]]]:
    for line, cells in _text_rows(data):
        with naming(f"line {line}"):
            if len(cells) < 7:
                raise FormatError("expected CAMERA_ID MODEL WIDTH HEIGHT and the parameters")
            number, width, height, *values = map(parse_number, [cells[0], *cells[2:]])
        yield int(number), cells[1], int(width), int(height), values


def _text_views(data: Bytes) -> Iterator[View]:
    """An image's line may be followed by one of features, which has only numbers, in threes."""
    follows_view = False
    for line, cells in _text_rows(data):
        if follows_view and len(cells) % 3 == 0 and cells[-1].lstrip("-").isdigit():
            follows_view = False
            continue
        with naming(f"line {line}"):
            if len(cells) < 10:
                raise FormatError("expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
            *pose, camera = map(parse_number, cells[1:9])
        follows_view = True
        yield View(" ".join(cells[9:]), int(camera), pose)
