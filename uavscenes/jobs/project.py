"""Masks to point labels, for whole runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, Bytes, Float32
from ..errors import MissingDataError, UAVScenesError, listed, naming
from ..files import StrPath, writing_into
from ..formats.ply import encode_cloud
from ..formats.point_text import decode_ids, encode_rows
from ..geometry.projection import project_labels
from ..geometry.view import check_same_shape
from ..names import chosen_names
from ..release import layout
from ..release.frame import Frame, count_error
from ..release.layout import Modality, RunLayout
from ..release.sequence import Sequence
from ..release.tree import UAVScenes
from . import runner
from .output import Destination


@dataclass(frozen=True)
class ProjectReport:
    """One run's frames: `written` got new labels, `kept` had some, and `skipped` lack a scan or a mask."""

    run: str
    folder: Path
    written: int
    kept: int
    skipped: int
    errors: list[UAVScenesError]


def project_tree(
    root: StrPath,
    *,
    out: StrPath | None = None,
    sequences: Iterable[str] | None = None,
    interval: int | None = None,
    calibration: StrPath | None = None,
    deskew: bool = False,
    color: bool = False,
    ply: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = True,
) -> list[ProjectReport]:
    """Label the scans under `root` from their masks. The arguments are those of `uavscenes project`."""
    data = UAVScenes(root, interval=interval, calibration=calibration)
    destination = Destination(data.root, out)
    runs = [run for name in chosen_names(sequences or None, data) for run in data.intervals(name).values()]
    if not any(run.having("points", "mask") for run in runs):
        found = (f"{run.name} ({len(run.having('points'))} scans, {len(run.having('mask'))} masks)" for run in runs)
        raise MissingDataError(
            f"{data.root}: no frame has both a scan and a mask; found {listed(found)}. A mask is named by its "
            f"image's stamp and belongs in {RunLayout(data.root, runs[0].name, runs[0].interval).folder(Modality.MASK)}"
        )
    wanted = {Modality.POINT_LABELS, *[Modality.POINT_COLORS] * color, *[Modality.POINT_PLY] * ply}
    # All are set up first, so that a bad calibration or missing poses stop the job before it writes anything.
    labellers = [_Labeller(run, destination, wanted, deskew=deskew, overwrite=overwrite) for run in runs]
    return [labeller.run(workers=workers, scheduler=scheduler, progress=progress) for labeller in labellers]


class _Labeller:
    def __init__(
        self, sequence: Sequence, destination: Destination, wanted: set[Modality], *, deskew: bool, overwrite: bool
    ) -> None:
        self._sequence, self._wanted, self._overwrite, self._deskew = sequence, wanted, overwrite, deskew
        self._frames = sequence.having("points", "mask")
        # The labels are written last: they mark a frame as done.
        kinds = Modality.POINT_PLY, Modality.POINT_COLORS, Modality.POINT_LABELS
        self._outputs = {kind: destination.output(sequence, kind) for kind in kinds}
        self._labels = self._outputs[Modality.POINT_LABELS]
        self._pending = [frame for frame in self._frames if self._needed(frame)]
        if any(map(self._projects, self._pending)):
            self._camera_from_lidar = sequence.camera_from_lidar
            sequence.run.camera()
        if deskew and self._pending:
            _ = sequence.run.poses

    def run(self, **spread: Any) -> ProjectReport:
        with writing_into(self._outputs[kind].folder for frame in self._pending for kind in self._needed(frame)):
            projected, errors = runner.run(self._label, self._pending, label=self._sequence.name, **spread)
        existing = self._labels.existing.sources
        return ProjectReport(
            run=self._sequence.name,
            folder=self._labels.folder if any(projected) or not existing else existing[0].folder.path,
            written=sum(projected),
            kept=sum(not self._projects(frame) for frame in self._frames),
            skipped=len(self._sequence) - len(self._frames),
            errors=errors,
        )

    def _projects(self, frame: Frame) -> bool:
        return self._overwrite or frame.stamp not in self._labels.existing

    def _needed(self, frame: Frame) -> list[Modality]:
        # Overwriting renews colours and clouds that exist, asked for or not, so that none goes stale.
        return [
            kind
            for kind, output in self._outputs.items()
            if (self._overwrite if frame.stamp in output.existing else kind in self._wanted)
        ]

    def _label(self, frame: Frame) -> bool:
        points, projects = frame.points(deskew=self._deskew), self._projects(frame)
        ids = self._project(frame, points) if projects else self._existing_ids(frame, len(points))
        stem = layout.scan_stem(frame.stamp, frame.scan_stamp)
        for kind in self._needed(frame):
            self._outputs[kind].write(frame.stamp, f"{stem}.{kind.extensions[0]}", self._encode(kind, points, ids))
        return projects

    def _project(self, frame: Frame, points: Float32) -> Array:
        mask, run = frame.raw_mask(), self._sequence.run
        size = mask.shape[1], mask.shape[0]
        with naming(frame.file(Modality.MASK).path):
            check_same_shape(size, run.image_size)
        return project_labels(points, mask, run.camera(size), self._camera_from_lidar)

    def _existing_ids(self, frame: Frame, count: int) -> Array:
        """Colours follow the labels that are there, which may have been corrected by hand."""
        file = self._labels.existing.file(frame.stamp)
        assert file is not None
        if len(ids := file.decode(decode_ids)) != count:
            raise count_error(file, len(ids), frame.file(Modality.SCAN), count)
        return ids

    def _encode(self, kind: Modality, points: Float32, ids: Array) -> Bytes:
        if kind is Modality.POINT_LABELS:
            return encode_rows(ids)
        palette = self._sequence.classes.raw_palette
        if kind is Modality.POINT_COLORS:
            return encode_rows(ids, palette)
        return encode_cloud(points, np.take(palette, ids, axis=0), ids)
