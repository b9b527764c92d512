"""A run's pose and RTK files. They are slow to parse, so the larger ones' arrays are kept in the cache."""

from collections.abc import Callable
from dataclasses import astuple

import deflate
import numpy as np

from .. import __version__
from ..arrays import Array, Bytes
from ..cache import remembered
from ..formats.poses import PoseTable, decode_poses
from ..formats.rtk import decode_rtk
from ..geometry.camera import Camera
from ..geometry.geodesy import GeoTrack
from .storage import File

# Raise it whenever a decoder's values change.
_VERSION = 1
_WORTH_KEEPING = 100_000


def read_poses(file: File) -> PoseTable:
    def as_arrays(data: Bytes) -> dict[str, Array]:
        table = decode_poses(data)
        return vars(table) | {"camera": np.hstack(astuple(table.camera)) if table.camera else np.empty(0)}

    arrays = _arrays(file, as_arrays)
    lens = arrays.pop("camera").tolist()
    camera = Camera(lens[0], lens[1], lens[2], lens[3], int(lens[4]), int(lens[5]), tuple(lens[6:])) if lens else None
    return PoseTable(**arrays, camera=camera)


def read_rtk(file: File) -> GeoTrack:
    return GeoTrack(**_arrays(file, lambda data: vars(decode_rtk(data))))


def _arrays(file: File, decode: Callable[[Bytes], dict[str, Array]]) -> dict[str, Array]:
    if file.size() < _WORTH_KEEPING:
        return file.decode(decode)
    identity = [_VERSION, deflate.crc32(__version__.encode()), file.content_id()]
    return remembered("tables", file.path, identity, lambda: file.decode(decode))
