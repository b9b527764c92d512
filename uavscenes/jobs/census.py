"""What a tree holds, beside what the release has."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Int64
from ..errors import UAVScenesError
from ..metrics.segmentation import SegmentationScore
from ..names import chosen_names
from ..release import catalogue
from ..release.frame import Frame
from ..release.layout import FILE_FIELDS, RUN_FIELDS
from ..release.sequence import Sequence
from ..release.tree import UAVScenes
from . import runner


@dataclass
class RunCensus:
    """`fields` counts the frames that have each, or is None where a table cannot be read."""

    name: str
    interval: int
    frames: int
    released_frames: int | None
    fields: dict[str, int | None]


@dataclass
class Census:
    """`absent_runs` are the release's, if the tree has any of them. `classes` has `pixels` and `points` by name."""

    root: str
    runs: list[RunCensus] = field(default_factory=list)
    absent_runs: list[str] = field(default_factory=list)
    classes: dict[str, dict[str, int]] = field(default_factory=dict)


def take_census(
    data: UAVScenes, sequences: list[str] | None, *, classes: bool, **spread: Any
) -> tuple[Census, list[UAVScenesError]]:
    """Without `classes`, no frame's file is opened."""
    census, errors, names = Census(str(data.root)), list[UAVScenesError](), chosen_names(sequences or None, data)
    for run in (run for name in names for run in data.intervals(name).values()):
        census.runs.append(_of_run(run, errors))
    if not sequences and any(name in catalogue.RELEASED for name in data):
        census.absent_runs = [name for name in catalogue.RELEASED if name not in data]
    for unit, kind in {"pixels": "mask", "points": "point_labels"}.items() if classes else ():
        frames = [(frame, kind, data[name]) for name in names for frame in data[name].having(kind)]
        counted, failed = runner.run(_counts, frames, label=unit, delay=1, **spread)
        errors += failed
        for class_names, counts in counted:
            for name, count in zip(class_names, counts.tolist(), strict=True):
                census.classes.setdefault(name, {"pixels": 0, "points": 0})[unit] += count
    return census, errors


def _of_run(run: Sequence, errors: list[UAVScenesError]) -> RunCensus:
    fields: dict[str, int | None] = dict.fromkeys([*FILE_FIELDS, *RUN_FIELDS])
    for name in fields:
        try:
            fields[name] = len(run.having(name))
        except UAVScenesError as error:
            errors.append(error)
    is_listed = run.name in catalogue.RELEASED and run.interval == catalogue.PAPER_INTERVAL
    return RunCensus(
        run.name, run.interval, len(run), catalogue.RUNS[run.name].key_frames if is_listed else None, fields
    )


def _counts(item: tuple[Frame, str, Sequence]) -> tuple[tuple[str, ...], Int64]:
    frame, kind, run = item
    labels, score = getattr(frame, kind)(), SegmentationScore("all-classes", run.classes)
    score.update(labels, labels)  # many times quicker than np.bincount
    return score.names, np.array(score.counts.diagonal())
