"""Scans as NumPy files: a structured array with `x`, `y`, `z` and whatever else the sensor gave."""

import re

import numpy as np

from ..arrays import Array, Bytes, Float32
from ..errors import FormatError
from ..geometry.scan import Scan
from .limits import check_point_count
from .npy import decode_array, encode_array

VERSION = 1
# The version is the title of the field x, where it does not get in the way of np.load's users.
_TITLE = "uavscenes scan, version {}"


def encode_scan(scan: Scan) -> Bytes:
    optional = (("reflectivity", scan.reflectivity), ("time", scan.times), ("tag", scan.tag), ("line", scan.line))
    columns = dict(zip("xyz", scan.points.T, strict=True)) | {
        name: values for name, values in optional if values is not None and values.ndim == 1
    }
    fields = [
        ((_TITLE.format(VERSION), name) if name == "x" else name, values.dtype.newbyteorder("<"))
        for name, values in columns.items()
    ]
    rows = np.empty(len(scan.points), fields)
    for name, values in columns.items():
        rows[name] = values
    return encode_array(rows)


def decode_scan(data: Bytes) -> tuple[Float32, dict[str, Array]]:
    """N x 3 points, and the other columns. A user's plain N x 3 array is read too."""
    rows, fields = decode_array(data), {}
    check_point_count(rows.shape[0] if rows.ndim else 0)
    if {"x", "y", "z"} <= set(names := rows.dtype.names or ()) and rows.ndim == 1:
        if odd := [name for name in "xyz" if rows.dtype[name].kind not in "fiub"]:
            raise FormatError(f"the field {odd[0]} must be a single number; found {rows.dtype[odd[0]]}")
        title = rows.dtype.fields["x"][2:] if rows.dtype.fields else ()
        version = re.fullmatch(_TITLE.format(r"(\d+)"), str(title[0])) if title else None
        if version and int(version[1]) > VERSION:
            raise FormatError(f"the scan has format version {version[1]}, and {VERSION} is known. Upgrade uavscenes.")
        # A time in a file of someone else's could be in any unit.
        fields = {
            name: rows[name].copy() for name in names if name not in ("x", "y", "z") and (version or name != "time")
        }
        rows = np.stack([rows[axis] for axis in "xyz"], axis=1)
    if rows.ndim != 2 or rows.shape[1] != 3 or rows.dtype.kind not in "fiu":
        raise FormatError(f"expected the fields x, y and z, or N x 3 numbers; found {rows.dtype} of shape {rows.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.require(rows, np.float32, ["C", "W"])
    if not np.isfinite(points).all():
        raise FormatError(f"point {np.isfinite(points).all(axis=1).argmin()} is not finite")
    return points, fields
