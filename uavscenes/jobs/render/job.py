"""Dense depth and masks for whole runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ...arrays import Bytes
from ...errors import UAVScenesError, UsageError
from ...files import StrPath, writing_into
from ...formats.depth_png import FARTHEST, encode_depth
from ...geometry.camera import Camera
from ...maps.finding import map_at, map_for
from ...maps.scene import SceneMap
from ...release import layout
from ...release.frame import Frame
from ...release.layout import Modality
from ...release.selection import Root, as_tree, check_one_world, posed_runs
from ...release.sequence import Sequence
from .. import runner
from ..output import Destination, Output
from .labels import Labeller, drawings_of, out_of_view

MapSource = StrPath | Iterable[StrPath] | None
Paint = Callable[[Frame, Camera], Mapping[Modality, Bytes]]


@dataclass(frozen=True)
class RenderReport:
    """One run's frames: `written` are new, `kept` were there, and `skipped` have no pose that may be used.

    `classes` names those that the map has.
    """

    run: str
    folder: Path
    written: int
    kept: int
    skipped: int
    classes: list[str]
    errors: list[UAVScenesError]


def render_depth(
    root: Root,
    *,
    map: MapSource = None,
    out: StrPath | None = None,
    sequences: Iterable[str] | None = None,
    width: int | None = None,
    measured_only: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
) -> list[RenderReport]:
    """Store each frame's dense depth. The arguments are those of `uavscenes render depth`."""
    job = _Job(root, map, out, sequences, width, measured_only, overwrite, workers, scheduler, progress)
    return [job.render(run, scene, [Modality.DENSE_DEPTH], partial(_depth, scene)) for run, scene in job.runs()]


def render_labels(
    root: Root,
    *,
    map: MapSource = None,
    field: str | None = None,
    ids: str | None = None,
    polygons: StrPath | None = None,
    rename: Mapping[str, str] | None = None,
    color: bool = False,
    out: StrPath | None = None,
    sequences: Iterable[str] | None = None,
    width: int | None = None,
    measured_only: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
) -> list[RenderReport]:
    """Store each frame's mask, from a labelled map and polygons. The arguments are `uavscenes render labels`'s."""
    job = _Job(root, map, out, sequences, width, measured_only, overwrite, workers, scheduler, progress)
    drawings, reports = drawings_of([plan.frames for plan in job.plans], polygons), []
    for run, scene in job.runs(field):
        wanted = {Modality.INSTANCES: bool(drawings[run.name]), Modality.MASK_COLOR: color, Modality.MASK: True}
        # Files of other kinds that are there are renewed too, so that none goes stale.
        kinds = [kind for kind in wanted if wanted[kind] or job.destination.output(run, kind).existing]
        labeller = Labeller(scene, run.classes, ids, drawings[run.name], rename or {}, kinds)
        reports.append(job.render(run, scene, kinds, labeller.files, labeller.names))
    return reports


class _Plan(NamedTuple):
    frames: Sequence
    camera: Camera
    map_name: str


class _Job:
    """All runs are planned first, so that a missing map or camera stops the job before it writes anything."""

    def __init__(
        self,
        root: Root,
        source: MapSource,
        out: StrPath | None,
        sequences: Iterable[str] | None,
        width: int | None,
        measured_only: bool,
        overwrite: bool,
        workers: int | None,
        scheduler: runner.Scheduler,
        progress: bool,
    ) -> None:
        data, self._overwrite = as_tree(root), overwrite
        self._spread: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "progress": progress}
        runs = posed_runs(data, sequences, measured_only=measured_only)
        if source is not None:
            check_one_world(runs, named=bool(sequences))
        maps = [map_for(run.name, data.root) for run in runs] if source is None else [map_at(source)] * len(runs)
        self._maps = {found.name: found for found in maps}
        self.plans = [_Plan(run, _camera(run, width), found.name) for run, found in zip(runs, maps, strict=True)]
        self.destination = Destination(data.root, out)

    def runs(self, field: str | None = None) -> Iterator[tuple[Sequence, SceneMap]]:
        """One map is in memory at a time."""
        for name, plans in groupby(sorted(self.plans, key=lambda plan: plan.map_name), lambda plan: plan.map_name):
            scene = SceneMap(self._maps[name], field=field, threads=self._spread["workers"] or 0)
            yield from ((plan.frames, scene) for plan in plans)

    def render(
        self, run: Sequence, scene: SceneMap, kinds: list[Modality], paint: Paint, classes: Iterable[str] = ()
    ) -> RenderReport:
        """The last of `kinds` marks a frame as done."""
        outputs = {kind: self.destination.output(run, kind) for kind in kinds}
        main, camera = outputs[kinds[-1]], next(plan.camera for plan in self.plans if plan.frames is run)
        pending = [frame for frame in run if self._overwrite or frame.stamp not in main.existing]
        if pending and self._spread["scheduler"] is None:
            scene.load()
        with writing_into(output.folder for output in outputs.values() if pending):
            done, errors = runner.run(partial(_write, outputs, paint, camera), pending, label=run.name, **self._spread)
        folder = main.folder if pending else main.existing.sources[0].folder.path
        counts = len(done), len(run) - len(pending), len(run.run.stamps) - len(run)
        return RenderReport(run.name, folder, *counts, list(classes), errors)


def _camera(run: Sequence, width: int | None) -> Camera:
    camera = run.map_camera
    if width is not None and not 8 <= width <= camera.width:
        raise UsageError(f"--width is from 8 to the images' {camera.width} pixels; got {width}")
    return camera.resize(width=width, height=round(width * camera.height / camera.width)) if width else camera


def _write(outputs: dict[Modality, Output], paint: Paint, camera: Camera, frame: Frame) -> None:
    files = paint(frame, camera)
    for kind, output in outputs.items():
        output.write(frame.stamp, f"{layout.image_stem(frame.stamp)}.png", files[kind])


def _depth(scene: SceneMap, frame: Frame, camera: Camera) -> dict[Modality, Bytes]:
    if not (depth := scene.depth(camera, frame.world_from_camera)).any():
        raise out_of_view(scene, frame)
    if depth.max() > FARTHEST and not ((depth > 0) & (depth <= FARTHEST)).any():
        raise UsageError(f"{scene.files.name}: all that {frame} sees is beyond {FARTHEST} m. Is the map in metres?")
    return {Modality.DENSE_DEPTH: encode_depth(depth)}
