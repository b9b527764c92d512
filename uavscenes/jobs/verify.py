"""Decoding every file of a tree, to tell the damaged from the merely missing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array, Bytes
from ..errors import FormatError, MissingDataError, UAVScenesError, naming
from ..files import StrPath
from ..formats import depth_png, image, ply, png, point_text
from ..formats.map_metadata import decode_origin
from ..formats.stamps import format_stamp
from ..geometry.view import check_same_shape
from ..maps.finding import maps_under
from ..names import chosen_names
from ..release import catalogue, layout
from ..release.discovery import skipping_damaged_zips
from ..release.frame import Frame, count_error
from ..release.layout import Modality
from ..release.selection import Root
from ..release.sequence import Sequence
from ..release.storage import File
from ..release.tree import UAVScenes
from . import runner
from .agreement import Agreement, measure_agreement
from .outcomes import attempt

_TABLES = {
    layout.POSES: "poses",
    layout.RTK: "rtk",
    layout.CALIBRATION: "calibration",
    layout.CLASSES: "classes",
    layout.EXTRACTION: "image_time_offset",
    layout.MAP_CAMERA: "map_camera",
}


@dataclass
class VerifyReport:
    """Each of `damaged` names a file and its fault. `missing` says what is not there, which is no damage."""

    root: str
    files: int = 0
    damaged: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    agreement: list[Agreement] = field(default_factory=list)


def verify(
    root: Root,
    *,
    sequences: Iterable[str] | None = None,
    agreement: bool = False,
    interval: int | None = None,
    calibration: StrPath | None = None,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
) -> VerifyReport:
    """Read all the runs' files, at every interval, and the maps. The pack is not used."""
    with skipping_damaged_zips() as zips:
        try:
            data = root if isinstance(root, UAVScenes) else UAVScenes(root, interval=interval, calibration=calibration)
        except MissingDataError:
            if not zips:
                raise
            return VerifyReport(str(root), damaged=list(map(str, zips)))
        maps = list(maps_under(data.root).values())
    spread = dict[str, Any](workers=workers, scheduler=scheduler, progress=progress)
    report, errors = VerifyReport(str(data.root)), list[UAVScenesError](zips)
    for run in (run for name in chosen_names(sequences, data) for run in data.intervals(name).values()):
        with run.run.pack.bypassed():
            errors += _verify_run(run, report, spread)
            if agreement:
                report.agreement += measure_agreement(run, **spread)
    if sequences is None:
        absent = [name for name in catalogue.RELEASED if name not in data]
        if len(absent) not in (0, len(catalogue.RELEASED)):
            report.missing.append(f"of the release's runs: {', '.join(absent)}")
        surfaces, origins = [file for found in maps for file in found.all], [found.metadata for found in maps]
        report.files += len(surfaces) + sum(map(bool, origins))
        errors += runner.run(_read_ply, surfaces, label="maps", unit="file", **spread)[1]
        errors += filter(None, (attempt(file.decode, decode_origin)[1] for file in origins if file))
    report.damaged = list(dict.fromkeys(map(str, errors)))
    return report


def _verify_run(run: Sequence, report: VerifyReport, spread: dict[str, Any]) -> list[UAVScenesError]:
    data = run.run
    indexes = {kind: attempt(data.index, kind) for kind in Modality}
    tables = {name: attempt(partial(getattr, data), _TABLES[name]) for name in _TABLES if data.run_file(name)}
    errors = [error for _, error in (*indexes.values(), *tables.values()) if error]
    if (poses := tables.get(layout.POSES, [None])[0]) and len(broken := poses.stamps[~poses.rigid]):
        file, first = data.run_file(layout.POSES), format_stamp(broken[0])
        errors.append(
            FormatError(f"{file and file.path}: {len(broken)} T4x4 are no rigid transform, such as {first}'s")
        )
    own = {kind: index.stamps_of(run.interval) for kind, (index, error) in indexes.items() if not error}
    frames = [Frame(data, stamp) for stamp in np.unique(np.concatenate(list(own.values()))).tolist()]
    found = runner.run_all(_verify_frame, frames, label=run.name, **spread)
    report.files += len(tables) + sum(map(len, own.values()))
    if len(own) == len(indexes):
        report.missing += _missing(run, [name for name, (_, error) in tables.items() if error])
    return errors + [error for of_frame in found for error in of_frame]


def _missing(run: Sequence, unreadable: list[str]) -> list[str]:
    fields = [*layout.FILE_FIELDS, *(name for name, file in layout.RUN_FIELDS.items() if file not in unreadable)]
    lacking = {name: len(run) - len(run.having(name)) for name in fields}
    gaps = [
        f"no {name}" if count == len(run) else f"{count} frames without {name}"
        for name, count in lacking.items()
        if count
    ]
    if run.name in catalogue.RELEASED and run.interval == catalogue.PAPER_INTERVAL:
        released = catalogue.RUNS[run.name].key_frames
        gaps = [f"{len(run)} of the release's {released} frames"] * (len(run) < released) + gaps
    return [f"{run.name} at interval {run.interval}: {'; '.join(gaps)}"] * bool(gaps)


def _verify_frame(frame: Frame) -> list[UAVScenesError]:
    """Each file by itself, so that one's fault neither hides another's nor is blamed on it."""
    errors: list[UAVScenesError] = []

    def checked(kind: Modality, check: Callable[[File], Any]) -> Any:
        result, error = attempt(lambda _: check(frame.file(kind)) if frame.has_file(kind) else None, kind)
        errors.extend(filter(None, [error]))
        return result

    size = checked(Modality.IMAGE, lambda file: file.decode(_decoded_size))
    points = checked(Modality.SCAN, lambda _: frame.scan().points)
    checked(Modality.MASK, partial(_check_mask, frame, size))
    checked(Modality.MASK_COLOR, lambda file: file.decode(png.decode_pixels))
    checked(Modality.POINT_LABELS, partial(_check_labels, frame, points))
    checked(Modality.POINT_COLORS, partial(_check_colours, frame, points))
    checked(Modality.INSTANCES, lambda file: file.decode(png.decode_ids))
    checked(Modality.DENSE_DEPTH, lambda file: file.decode(depth_png.decode_centimetres))
    checked(Modality.POINT_PLY, _read_ply)
    return errors


def _decoded_size(data: Bytes) -> tuple[int, int]:
    image.decode_rgb(data, 8)  # reads every coefficient, as a full decode does
    return image.image_size(data)


def _check_mask(frame: Frame, size: tuple[int, int] | None, file: File) -> None:
    mask, classes = frame.raw_mask(), frame.classes
    with naming(file.path):
        classes.check(mask)
        check_same_shape(mask.shape[::-1], size or mask.shape[::-1])


def _check_labels(frame: Frame, points: Array | None, file: File) -> None:
    labels, classes = (
        file.decode(point_text.decode_ids) if points is None else frame.raw_point_labels(points),
        frame.classes,
    )
    with naming(file.path):
        classes.check(labels)


def _check_colours(frame: Frame, points: Array | None, file: File) -> None:
    count = len(file.decode(point_text.decode_colours))
    if points is not None and count != len(points):
        raise count_error(file, count, frame.file(Modality.SCAN), len(points))


def _read_ply(file: File) -> None:
    with file.open() as stream:
        for _ in ply.checked_blocks(stream):
            pass
        stream.read()  # a zip tests its checksum at the end
