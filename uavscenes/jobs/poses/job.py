"""A source's poses at the frames' times, as each run's pose file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...arrays import Bool, Float64
from ...errors import MissingDataError, UsageError, listed, naming, one_of, warn
from ...files import StrPath, check_writable, write_atomic
from ...formats.poses import encode_poses
from ...formats.stamps import format_range
from ...geometry.camera import Camera
from ...geometry.geodesy import EnuOrigin
from ...geometry.timeline import SECOND, bracket, nearest
from ...geometry.trajectory import Trajectory
from ...geometry.view import same_proportions
from ...names import chosen_names
from ...release import layout
from ...release.selection import Root, as_tree
from ...release.sequence import Sequence
from ..output import run_file_path
from . import georeference
from .georeference import Georeference
from .sources import Source, read_source

_SAME_TIME = SECOND // 1000  # programs round the stamps that they print
_STEEP = 45  # degrees


class RunPoses(NamedTuple):
    """`measured` of the `posed` frames are each the nearest to one of the source's poses."""

    run: str
    path: Path
    frames: int
    posed: int
    measured: int


@dataclass(frozen=True)
class PosesReport:
    """`checked` is whether an RTK track confirmed scale and vertical. Moved poses have a `georeference`."""

    runs: list[RunPoses]
    checked: bool
    georeference: Georeference | None


class _Posed(NamedTuple):
    frames: Sequence
    poses: Float64
    measured: Bool
    camera: Camera | None


def import_poses(
    root: Root,
    source: StrPath,
    *,
    sequences: Iterable[str] | None = None,
    frame: str | None = None,
    max_gap: float = 1.5,
    align: str | None = None,
    origin: tuple[float, float, float] | None = None,
    keep_camera: bool = False,
    overwrite: bool = False,
) -> PosesReport:
    """Write the pose file of each run that `source` covers. The arguments are those of `uavscenes poses`."""
    data, found = as_tree(root), read_source(Path(source).expanduser(), with_cameras=not keep_camera)
    if frame and one_of(frame, ("camera", "lidar"), "--frame") == "lidar" and found.is_model:
        raise UsageError("a COLMAP model has the camera's poses, so it cannot go with --frame lidar")
    if (align and one_of(align, ("rtk", "none"), "--align")) != "rtk" and origin is not None:
        raise UsageError("--origin goes with --align rtk")
    if not 0 <= max_gap < 1e6:
        raise UsageError(f"--max-gap is a number of seconds; got {max_gap}")
    runs = [
        run for name in dict.fromkeys(chosen_names(sequences or None, data)) for run in data.intervals(name).values()
    ]
    posed = [each for run in runs if run and (each := _at_frames(run, found, frame == "lidar", max_gap))]
    covered = {each.frames.name for each in posed}
    if not posed or (sequences and covered != {run.name for run in runs}):
        spans = (f"{run.name} ({format_range(run.stamps)})" for run in runs if run and run.name not in covered)
        raise MissingDataError(
            f"{found.path}: its poses, from {format_range(found.trajectory.stamps)}, reach no frame of "
            f"{listed(spans)}. They must be on the same clock, and at most --max-gap ({max_gap} s) apart."
        )
    with naming(found.path):
        checked, reference = _against_rtk(posed, align, origin)
        if frame is None and not found.is_model:
            _check_sensor(posed[0], reference)
    files = []
    for frames, poses, measured, camera in posed:
        content = encode_poses(
            frames.name, frames.stamps, reference.moved(poses) if reference else poses, camera, measured
        )
        if (old := frames.run.run_file(layout.POSES)) and not overwrite and old.read() != content:
            raise UsageError(f"{old.path} exists; --overwrite replaces it")
        files.append((run_file_path(frames, layout.POSES), content))
    reports = []
    for (frames, _, measured, _), (path, content) in zip(posed, files, strict=True):
        check_writable(path, overwrite=True)
        write_atomic(path, content)
        reports.append(RunPoses(frames.name, path, len(frames.run.stamps), len(frames), int(measured.sum())))
        if fitted := frames.run.run_file(layout.MAP_CAMERA):
            warn(f"{fitted.path} was fitted to the earlier poses, and is still used. Delete it, or calibrate again.")
    return PosesReport(reports, checked, reference)


def _at_frames(run: Sequence, source: Source, of_lidar: bool, max_gap: float) -> _Posed | None:
    """Nothing is extrapolated."""
    stamps = source.trajectory.stamps - (run.run.image_time_offset if of_lidar else 0)
    first, second, _, on_one = bracket(stamps, run.stamps, reach=_SAME_TIME)
    between = (stamps[first] <= run.stamps) & (run.stamps <= stamps[second])
    if not (frames := run.where(on_one | between & (stamps[second] - stamps[first] <= max_gap * SECOND))):
        return None
    times = frames.stamps.clip(stamps[0], stamps[-1])
    poses = Trajectory(stamps, source.trajectory.matrices).matrices_at(times, round(max_gap * SECOND) + _SAME_TIME)
    assert poses is not None
    if of_lidar:
        poses = poses @ run.camera_from_lidar.inverse().matrix
    during = stamps[(stamps >= frames.stamps[0] - _SAME_TIME) & (stamps <= frames.stamps[-1] + _SAME_TIME)]
    measured = np.isin(frames.stamps, run.stamps[nearest(run.stamps, during)])
    camera = source.camera_for(run.stamps)
    if camera and run.having("image") and not same_proportions((camera.width, camera.height), run.run.image_size):
        raise UsageError(
            f"{source.path}: its camera is {camera.width} x {camera.height}, which is not the shape of {run.name}'s "
            "images. If the model is of undistorted or cropped copies, pass --keep-camera."
        )
    return _Posed(frames, poses, measured, camera)


def _check_sensor(posed: _Posed, reference: Georeference | None) -> None:
    """A TUM file does not say whose poses it has."""
    poses = reference.moved(posed.poses) if reference else posed.poses
    if posed.frames.run.is_calibrated:
        as_lidar = georeference.depression(poses @ posed.frames.camera_from_lidar.inverse().matrix)
        if as_lidar > (as_camera := georeference.depression(poses)) + _STEEP:
            raise UsageError(
                f"if these are the camera's poses, it looks {as_camera:.0f} degrees down, and if the LiDAR's, "
                f"{as_lidar:.0f}. Say which with --frame camera or --frame lidar."
            )


def _against_rtk(
    posed: list[_Posed], align: str | None, origin: tuple[float, float, float] | None
) -> tuple[bool, Georeference | None]:
    """All runs at once, since they share the source's frame."""
    if align == "none":
        return False, None
    tracked = [(each, each.frames.run.has("rtk", each.frames.stamps) & each.measured) for each in posed]
    poses = np.concatenate([each.poses[rows] for each, rows in tracked])
    fixes = np.concatenate([np.empty((0, 3)), *(each.frames.rtk[rows, :3] for each, rows in tracked if rows.any())])
    if align is None:
        fault = georeference.disagreement(poses, fixes)
        if (
            fault is None
            and (angle := georeference.depression(np.concatenate([each.poses for each in posed]))) < -_STEEP
        ):
            fault = f"by these poses the camera looks {-angle:.0f} degrees upwards"
        if fault:
            raise UsageError(
                f"{fault}, and scans need metres with z up. Pass --align rtk to move them onto the track, "
                "or --align none to keep them."
            )
        return fault is not None, None
    if len(fixes) < 3:
        raise UsageError(f"--align rtk needs RTK positions at three of its poses or more; found {len(fixes)}")
    zero = EnuOrigin(*origin) if origin else georeference.site_origin(posed[0].frames, fixes)
    return True, georeference.fit(poses, fixes, zero)
