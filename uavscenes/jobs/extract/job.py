"""The steps of an extraction, in order."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...arrays import Int64
from ...bags import kinds
from ...bags.bag import Bag
from ...errors import MissingDataError, UAVScenesError, UsageError, listed, warn
from ...formats.calibration import encode_calibration
from ...formats.rtk import encode_rtk
from ...geometry.timeline import SECOND
from ...release import layout
from ...release.discovery import run_name
from ...release.layout import RunLayout
from ...release.sequence import Sequence
from ...release.tree import UAVScenes
from .. import runner
from . import pairing, run_files
from .sensor import Sensor
from .writer import RunWriter

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ExtractReport:
    """Of the `frames` chosen, `written` were written now and `kept` were there already."""

    run: str
    folder: Path
    frames: int
    written: int
    kept: int
    unpaired_images: int
    unpaired_scans: int
    fixes: int
    errors: list[UAVScenesError]
    """Messages that could not be decoded. Their frames are left out."""


def extract_bag(
    bag: StrPath,
    out: StrPath,
    *,
    name: str | None = None,
    interval: int | None = None,
    skip: int = 0,
    like: StrPath | None = None,
    calibration: StrPath | None = None,
    max_gap: float | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> ExtractReport:
    """Write a bag's frames under `out`. The arguments are those of `uavscenes extract`."""
    if skip < 0 or (interval is not None and interval < 1):
        raise UsageError(f"--interval must be 1 or more and --skip 0 or more; got {interval} and {skip}")
    if skip and like is not None:
        raise UsageError("--like chooses the frames, so it cannot go with --skip")
    name = run_name(f"interval1_{Path(bag).stem if name is None else name}") if name != "" else name
    chosen_calibration = run_files.chosen_calibration(calibration, name)
    with Bag(bag) as recording:
        images = Sensor(recording.stream(kinds.IMAGES), workers=workers, progress=progress)
        scans = Sensor(recording.stream(kinds.SCANS), workers=workers, progress=progress)
        errors = [*images.errors, *scans.errors]
        try:
            paired = pairing.pair_nearest(
                images.stamps, scans.stamps, None if max_gap is None else round(max_gap * SECOND)
            )
            if like is None:
                pairs = pairing.thin(paired, skip=skip, interval=interval or 1)
            else:
                released = _released_run(UAVScenes(like, interval=interval), name, images.stamps)
                pairs, interval = pairing.pair_like(released, images.stamps, scans.stamps), released.interval
        except UsageError as error:
            raise UsageError(f"{recording.path}: {error}") from None

        run = RunLayout(Path(out).expanduser().absolute(), name, interval or 1)
        writer = RunWriter(run, images, scans, overwrite=overwrite)
        missing, files = writer.missing(pairs), {}
        if chosen_calibration:
            width, height = run_files.image_size(images)
            camera = chosen_calibration.camera(width=width, height=height)
            files[layout.CALIBRATION] = encode_calibration(camera, chosen_calibration.extrinsics)
            if other := writer.differing(layout.CALIBRATION, files[layout.CALIBRATION]):
                raise UsageError(f"{other} holds another calibration. Pass --overwrite to replace it.")
        track = (
            run_files.read_track(recording.stream(kinds.FIXES), errors) if recording.candidates(kinds.FIXES) else None
        )
        if track:
            files[layout.RTK] = encode_rtk(name, track)
            if other := writer.differing(layout.RTK, files[layout.RTK]):
                warn(f"{other} differs from the bag's fixes and is kept. Pass --overwrite to replace it.")

        writer.prepare()
        for file_name, content in files.items():
            writer.write_run_file(file_name, content)
        done, failed = runner.run(writer.write_frame, missing, label=name, workers=workers, progress=progress)
    return ExtractReport(
        run=name,
        folder=writer.folder,
        frames=len(pairs),
        written=len(done),
        kept=len(pairs) - len(missing),
        unpaired_images=len(images.stamps) - len(paired),
        unpaired_scans=len(scans.stamps) - len({pair.scan for pair in paired}),
        fixes=len(track.stamps) if track else 0,
        errors=errors + failed,
    )


def _released_run(release: UAVScenes, name: str, stamps: Int64) -> Sequence:
    """The run of this name or, since bags get renamed, the only one that shares stamps with the bag."""
    if name in release:
        return release.intervals(name).get(5, release[name])
    sharing = [run for run in release.values() if np.isin(run.stamps, stamps).any()]
    if len(sharing) != 1:
        raise MissingDataError(f"{release.root}: no run named {name}; found {listed(release)}. Pass --name.")
    warn(f"the frames are those of {sharing[0].name}, whose labels only a run named so will find. Pass --name.")
    return sharing[0]
