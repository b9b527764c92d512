"""Labelled scans, as one semantic map."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..arrays import Bool, Int64
from ..cache import scratch_folder
from ..errors import MissingDataError, UAVScenesError, UsageError, naming, one_of
from ..files import StrPath, atomic_path, check_writable
from ..formats import ply
from ..formats.classes import IGNORE, Classes
from ..geometry.camera import Camera
from ..geometry.projection import nearest_pixels
from ..geometry.voxels import checked_voxel_size
from ..maps.votes import Election, Grid, Winners
from ..names import chosen_names
from ..release.catalogue import VEHICLES
from ..release.frame import Frame
from ..release.layout import Modality
from ..release.selection import Root, as_tree, check_one_world, posed_runs, shared_classes
from . import runner

_FAR = 10_000  # metres, where float32 steps by a millimetre


@dataclass(frozen=True)
class FuseReport:
    """`voxels` counts the map's points by class."""

    path: Path
    scans: int
    voxels: dict[str, int]
    errors: list[UAVScenesError]


def fuse(
    root: Root,
    out: StrPath,
    *,
    sequences: Iterable[str] | None = None,
    voxel_size: float = 0.25,
    without: Iterable[str] | None = None,
    min_votes: int = 1,
    measured_only: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
) -> FuseReport:
    """Write a PLY with each voxel's most frequent label. The arguments are those of `uavscenes fuse`."""
    runs = posed_runs(as_tree(root), sequences, "points", "point_labels", measured_only=measured_only)
    check_one_world(runs, named=bool(sequences))
    classes, path = shared_classes(runs), Path(out).expanduser().absolute()
    dropped = chosen_names(without, [name for name in VEHICLES if name in classes.names])
    votes = np.arange(256) != IGNORE
    votes[[classes.names.index(one_of(name, classes.names, "a class")) for name in dropped]] = False
    if path.suffix.lower() != ".ply":
        raise UsageError(f"{path}: --out must end in .ply")
    positions = np.concatenate([run.poses[:, :3, 3] for run in runs])
    grid = Grid(checked_voxel_size(voxel_size), (np.median(positions, axis=0) // voxel_size).astype(np.int64))
    cameras = {run.name: run.camera for run in runs}
    check_writable(path, overwrite=overwrite)
    frames, spread = [frame for run in runs for frame in run], {"workers": workers, "scheduler": scheduler}
    with scratch_folder() as scratch:
        election = Election(grid, scratch)
        vote = partial(_ballots, grid, votes, cameras)
        _, errors = runner.run(vote, frames, label="fuse", progress=progress, then=election.add, **spread)
        if len(errors) == len(frames):
            raise errors[0]
        precision = np.float32 if np.abs(positions).max() < _FAR else np.float64
        counts = _write(election.winners(min_votes), classes, precision, path)
    voxels = {name: count for name, count in zip(classes.names, counts.tolist(), strict=True) if count}
    return FuseReport(path, len(frames) - len(errors), voxels, errors)


def _ballots(grid: Grid, votes: Bool, cameras: dict[str, Camera], frame: Frame) -> Int64:
    scan, mounting = frame.scan(), frame.camera_from_lidar
    labels = frame.point_labels(scan.points)
    # Projection gives 0 to the points outside the image, which says nothing of what they are.
    counted, zeros = votes.take(labels), np.flatnonzero(labels == frame.classes.from_raw(np.zeros(1, np.uint8))[0])
    seen = nearest_pixels(scan.points.take(zeros, axis=0), cameras[frame.sequence], mounting)[0]
    counted[np.delete(zeros, seen)] = False
    # Without times, a scan is placed as at its image's instant, which is how its labels were projected.
    points = scan.points if scan.times is None else frame.points(deskew=True)
    with naming(frame.file(Modality.SCAN).path):
        return grid.ballots(points.compress(counted, 0), (frame.world_from_camera @ mounting).matrix, labels[counted])


def _write(parts: Iterable[Winners], classes: Classes, precision: type, path: Path) -> Int64:
    """Returns each class's count. The header comes last, since it needs their sum; a comment keeps its length."""
    counts, raw_ids = np.zeros(len(classes), np.int64), np.array(classes.raw_ids, np.int32)

    def header() -> bytes:
        return ply.encode_header(
            columns, total := int(counts.sum()), "comment uavscenes fuse".ljust(36 - len(str(total)))
        )

    with atomic_path(path) as unfinished, unfinished.open("wb") as stream:
        for centres, labels, votes in parts:
            columns = ply.cloud_columns(centres.astype(precision), classes.colorize(labels))
            # CloudCompare loads only columns that are named so.
            columns |= {"scalar_label": raw_ids.take(labels), "scalar_votes": votes.astype(np.int32)}
            stream.writelines([b"" if stream.tell() else header(), ply.encode_rows(columns)])
            counts += np.bincount(labels, minlength=len(classes))
        if not counts.any():
            raise MissingDataError(f"{path} is not written: no voxel has enough votes for a class that is kept")
        stream.seek(0)
        stream.write(header())
    return counts
