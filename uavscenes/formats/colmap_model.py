"""Reading a COLMAP model's cameras and poses, in binary or text. Its features, often gigabytes, are skipped."""

import io
import math
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from ..arrays import Float64
from ..errors import FormatError, UsageError, listed, naming
from ..geometry.camera import Camera
from ..geometry.pose import ROTATION_TOLERANCE
from .table import parse_number

# By their numbers, with their parameters' counts.
_MODELS = {"SIMPLE_PINHOLE": 3, "PINHOLE": 4, "SIMPLE_RADIAL": 4, "RADIAL": 5, "OPENCV": 8, "OPENCV_FISHEYE": 8}
_MODELS |= {"FULL_OPENCV": 12}
_ONE_FOCAL_LENGTH = "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL"
_FEATURE_BYTES = 24


class View(NamedTuple):
    """`pose` is qw qx qy qz tx ty tz, from the world to the camera."""

    name: str
    camera: int
    pose: Sequence[float]


def read_cameras(stream: IO[bytes], *, binary: bool) -> dict[int, Camera]:
    cameras = {}
    for number, model, width, height, values in _binary_cameras(stream) if binary else _text_cameras(stream):
        if model not in _MODELS or "FISHEYE" in model:
            usable = listed(name for name in _MODELS if "FISHEYE" not in name)
            raise UsageError(f"the camera model is {model}; these can be used: {usable}. Or pass --keep-camera.")
        if len(values) != _MODELS[model]:
            raise FormatError(f"camera {number}: {model} has {_MODELS[model]} parameters; found {len(values)}")
        fx, fy, cx, cy, *distortion = [values[0], *values] if model in _ONE_FOCAL_LENGTH else values
        distortion += [0.0] * (5 - len(distortion))
        cameras[number] = Camera(fx, fy, cx - 0.5, cy - 0.5, width, height, tuple(distortion))
    return cameras


def read_views(stream: IO[bytes], *, binary: bool) -> list[View]:
    if not (views := list(_binary_views(stream) if binary else _text_views(stream))):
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


def _unpack(layout: str, stream: IO[bytes]) -> tuple[Any, ...]:
    if len(data := stream.read(size := struct.calcsize(layout))) < size:
        raise FormatError("the file is cut short or damaged")
    return struct.unpack(layout, data)


def _binary_cameras(stream: IO[bytes]) -> Iterator[tuple[int, str, int, int, Sequence[float]]]:
    for _ in range(*_unpack("<Q", stream)):
        number, kind, width, height = _unpack("<IIQQ", stream)
        model = list(_MODELS)[kind] if kind < len(_MODELS) else f"number {kind}"
        yield number, model, width, height, _unpack(f"<{_MODELS.get(model, 0)}d", stream)


def _binary_views(stream: IO[bytes]) -> Iterator[View]:
    for _ in range(*_unpack("<Q", stream)):
        _, *pose, camera = _unpack("<I7dI", stream)
        name = bytes(iter(lambda: _unpack("B", stream)[0], 0)).decode(errors="replace")
        if size := _FEATURE_BYTES * _unpack("<Q", stream)[0]:
            stream.seek(min(size, 1 << 40) - 1, io.SEEK_CUR)
            _unpack("B", stream)
        yield View(name, camera, pose)


def _text_rows(stream: IO[bytes]) -> Iterator[tuple[int, list[str]]]:
    lines = enumerate(map(str.split, io.TextIOWrapper(stream, "utf-8-sig", "replace")), 1)
    return ((number, cells) for number, cells in lines if cells and not cells[0].startswith("#"))


def _text_cameras(stream: IO[bytes]) -> Iterator[tuple[int, str, int, int, Sequence[float]]]:
    for line, cells in _text_rows(stream):
        with naming(f"line {line}"):
            if len(cells) < 7:
                raise FormatError("expected CAMERA_ID MODEL WIDTH HEIGHT and the parameters")
            number, width, height, *values = map(parse_number, [cells[0], *cells[2:]])
        yield int(number), cells[1], int(width), int(height), values


def _text_views(stream: IO[bytes]) -> Iterator[View]:
    """An image's line may be followed by one of features, which has only numbers, in threes."""
    follows_view = False
    for line, cells in _text_rows(stream):
        if follows_view and len(cells) % 3 == 0 and cells[-1].lstrip("-").isdigit():
            follows_view = False
            continue
        with naming(f"line {line}"):
            if len(cells) < 10:
                raise FormatError("expected IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME")
            *pose, camera = map(parse_number, cells[1:9])
        follows_view = True
        yield View(" ".join(cells[9:]), int(camera), pose)
