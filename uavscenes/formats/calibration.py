"""Camera and LiDAR calibration, in YAML with MARS-LVIG's keys."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Bytes, Float64
from ..errors import FormatError, MissingDataError, UsageError, listed, naming, warn
from ..files import StrPath
from ..geometry.camera import Camera
from ..geometry.pose import Pose
from ..geometry.view import same_proportions
from .yaml_text import load_yaml

# Where across the image a principal point may lie before the calibration must be for another size.
_PLAUSIBLE_CENTRE = (0.4, 0.6)
_VERSION_KEY, _VERSION = "uavscenes_version", 1


@dataclass(frozen=True)
class Calibration:
    """A lens and, where it is known, where the LiDAR sits. `source` names it in messages.

    Unless `sized`, the file gave no image size, and `lens` holds a placeholder for it.
    """

    source: str
    lens: Camera
    extrinsics: Pose | None
    sized: bool = True

    @property
    def camera_from_lidar(self) -> Pose:
        if self.extrinsics is None:
            raise MissingDataError(
                f"{self.source}: no camera_ext_R and camera_ext_t. Add them: p_camera = R p_lidar + t."
            )
        return self.extrinsics

    def camera(self, *, width: int, height: int) -> Camera:
        """The camera for images of this size."""
        if self.sized:
            if not same_proportions((width, height), (self.lens.width, self.lens.height)):
                warn(
                    f"{self.source} is for {self.lens.width} x {self.lens.height} images and is stretched to "
                    f"{width} x {height}. That is wrong if they were cropped; then give a calibration for them."
                )
            return self.lens.resize(width=width, height=height)
        low, high = _PLAUSIBLE_CENTRE
        if not (low <= self.lens.cx / width <= high and low <= self.lens.cy / height <= high):
            raise FormatError(
                f"{self.source}: the principal point ({self.lens.cx:g}, {self.lens.cy:g}) is far from the "
                f"centre of the {width} x {height} images, so the calibration seems to be for another "
                "size. Add `width:` and `height:` for the size it was made at (MARS-LVIG: 2448 and 2048)."
            )
        return replace(self.lens, width=width, height=height)


def read_calibration(path: StrPath) -> Calibration:
    """The calibration in a YAML file."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise MissingDataError(f"{path}: cannot read the calibration: {error.strerror}") from error
    with naming(path):
        return decode_calibration(data, str(path))


def decode_calibration(data: Bytes, source: str) -> Calibration:
    fields = load_yaml(data)
    if not isinstance(fields, dict):
        raise FormatError("expected the keys camera_intrinsic, camera_dist_coeffs, camera_ext_R, camera_ext_t")
    if fields.get(_VERSION_KEY, _VERSION) != _VERSION:
        raise FormatError(f"format version {fields[_VERSION_KEY]}, and {_VERSION} is known. Upgrade uavscenes.")
    sized = "width" in fields or "height" in fields
    width, height = (_pixel_count(fields, key) if sized else 1 for key in ("width", "height"))
    matrix, distortion = (
        _numbers(fields, "camera_intrinsic", 9),
        _numbers(fields, "camera_dist_coeffs", 4, 5, 8),
    )
    lens = Camera.from_matrix(matrix, width=width, height=height, distortion=distortion)
    if "camera_ext_R" not in fields and "camera_ext_t" not in fields:
        return Calibration(source, lens, None, sized)
    rotation, translation = _numbers(fields, "camera_ext_R", 9), _numbers(fields, "camera_ext_t", 3)
    try:
        return Calibration(source, lens, Pose.from_rotation(rotation.reshape(3, 3), translation), sized)
    except UsageError as error:
        raise FormatError(f"camera_ext_R: {error}") from None


def encode_calibration(camera: Camera, camera_from_lidar: Pose | None) -> bytes:
    rows = {"camera_intrinsic": camera.matrix, "camera_dist_coeffs": np.array(camera.distortion)}
    if camera_from_lidar is not None:
        rows |= {"camera_ext_R": camera_from_lidar.rotation, "camera_ext_t": camera_from_lidar.translation}
    lines = ["# p_camera = camera_ext_R p_lidar + camera_ext_t; distortion is k1, k2, p1, p2, k3"]
    lines += [f"width: {camera.width}", f"height: {camera.height}"]
    for key, values in rows.items():
        # No exponents: YAML 1.1 readers take 1e-05 for text.
        numbers = ", ".join(np.format_float_positional(value, trim="0") for value in values.flat)
        lines.append(f"{key}: [{numbers}]")
    return "\n".join([*lines, ""]).encode()


def encode_map_camera(camera: Camera, comment: str) -> bytes:
    return f"# {comment}\n{_VERSION_KEY}: {_VERSION}\n".encode() + encode_calibration(camera, None).partition(b"\n")[2]


def _numbers(fields: dict[Any, Any], key: str, *counts: int) -> Float64:
    if key not in fields:
        raise FormatError(f"the key {key} is missing; found {listed(fields)}")
    try:
        values = np.array(fields[key], np.float64).ravel()
    except TypeError, ValueError, OverflowError:
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise FormatError(f"{key}: expected numbers separated by commas, found {fields[key]!r}")
    if len(values) not in counts:
        raise FormatError(f"{key}: expected {' or '.join(map(str, counts))} numbers, found {len(values)}")
    return values


def _pixel_count(fields: dict[Any, Any], key: str) -> int:
    value = float(_numbers(fields, key, 1)[0])
    if not value.is_integer() or value <= 0:
        raise FormatError(f"{key}: expected a whole number of pixels, found {value:g}")
    return int(value)
