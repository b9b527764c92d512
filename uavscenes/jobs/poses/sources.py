"""A COLMAP model or a TUM file, as a trajectory."""

import re
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...arrays import Int64
from ...errors import FormatError, MissingDataError, UsageError, listed
from ...formats import colmap_model
from ...formats.tum import read_tum
from ...geometry.camera import Camera
from ...geometry.trajectory import Trajectory
from ...release.layout import stamps_in_stem
from ...release.storage import DiskFile

_MODEL_FILES = [f"{name}.{kind}" for name in ("images", "cameras", "points3D") for kind in ("bin", "txt")]


class Source(NamedTuple):
    """Only a model has `cameras`, one for each pose, and then only if they were asked for."""

    path: Path
    trajectory: Trajectory
    is_model: bool
    cameras: list[Camera]

    def camera_for(self, stamps: Int64) -> Camera | None:
        """COLMAP gives each image a camera of its own unless told otherwise. This is their median."""
        chosen = [
            camera for camera, its in zip(self.cameras, np.isin(self.trajectory.stamps, stamps), strict=False) if its
        ]
        if not (chosen := chosen or self.cameras):
            return None
        if len(kinds := {(each.width, each.height, len(each.distortion)) for each in chosen}) > 1:
            raise UsageError(f"{self.path}: one run has cameras of {len(kinds)} sizes or kinds. Pass --keep-camera.")
        fx, fy, cx, cy, _, _, *distortion = np.median([np.hstack(astuple(each)) for each in chosen], axis=0).tolist()
        return Camera(fx, fy, cx, cy, chosen[0].width, chosen[0].height, tuple(distortion))


def read_source(path: Path, *, with_cameras: bool) -> Source:
    if not path.is_dir() and path.name not in _MODEL_FILES:
        return Source(path, read_tum(path), False, [])
    file = _images_file(path if path.is_dir() else path.parent, path.suffix if path.is_file() else "")
    binary = file.suffix == ".bin"
    with DiskFile(str(file)).open() as stream:
        views = colmap_model.read_views(stream, binary=binary)
    timed = sorted((stamp, view) for view in views if (stamp := _stamp(view.name)) is not None)
    if not timed:
        raise FormatError(f"{file}: no image is named by its stamp, as the run's are; found {views[0].name!r}")
    stamps, views = np.array([stamp for stamp, _ in timed]), [view for _, view in timed]
    if len(twins := np.flatnonzero(np.diff(stamps) == 0)):
        raise FormatError(f"{file}: {views[twins[0]].name!r} and {views[twins[0] + 1].name!r} have the same stamp")
    trajectory = Trajectory(stamps, colmap_model.world_from_camera(views))
    if not with_cameras:
        return Source(file, trajectory, True, [])
    lenses = DiskFile(str(file.with_stem("cameras")))
    with lenses.open() as stream:
        cameras = colmap_model.read_cameras(stream, binary=binary)
    if absent := {view.camera for view in views} - set(cameras):
        raise FormatError(f"{lenses.path}: no camera {listed(absent)}, which {file.name} names")
    return Source(file, trajectory, True, [cameras[view.camera] for view in views])


def _images_file(folder: Path, suffix: str) -> Path:
    for depth in ("", "*/", "*/*/"):
        found = {
            path.parent: path
            for kind in [suffix] * bool(suffix) or (".txt", ".bin")
            for path in folder.glob(f"{depth}images{kind}")
        }
        if len(found) > 1:
            raise UsageError(f"{folder} holds several models; name one of {listed(sorted(found))}")
        if found:
            return next(iter(found.values()))
    raise MissingDataError(f"{folder}: no COLMAP model, with images.bin or images.txt")


def _stamp(name: str) -> int | None:
    stamps = stamps_in_stem(re.split(r"[/\\]", name)[-1].rpartition(".")[0])
    return stamps[0] if stamps else None
