"""Reads and scores a few sequences for every tracker. Single ones are too short to keep NumPy busy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..arrays import Float64, Int64
from ..errors import FormatError, UAVScenesError
from ..formats import tracks
from ..formats.number_rows import parse_rows
from ..metrics.tracking import TrackingScore, after_occlusion, nearest_bins
from ..release.storage import DiskFile
from .results import Results
from .sequences import TrackingSequence

_BINS = np.cumsum([0, *map(len, tracks.SCENARIOS.values())])
_OCCLUSION = list(tracks.SCENARIOS).index("Long-term_occlusion")


@dataclass
class TrackerScores:
    score: TrackingScore
    fps: dict[str, float] = field(default_factory=dict)
    accuracy_in_bins: Float64 = field(default_factory=lambda: np.zeros(_BINS[-1]))


@dataclass
class Scores:
    """Of some sequences. `problems` prevent any score; `damaged` files cost only their own kind of figure."""

    trackers: dict[str, TrackerScores]
    frames: dict[str, int] = field(default_factory=dict)
    attributes: dict[str, Float64] = field(default_factory=dict)
    with_scenario: list[str] = field(default_factory=list)
    frames_in_bins: Float64 = field(default_factory=lambda: np.zeros(_BINS[-1]))
    problems: list[str] = field(default_factory=list)
    damaged: dict[str, list[str]] = field(default_factory=lambda: {"attribute": [], "scenario": [], "speed": []})

    def merge(self, other: Self) -> Self:
        for ours, theirs in zip(self.trackers.values(), other.trackers.values(), strict=True):
            ours.score.merge(theirs.score)
            ours.fps |= theirs.fps
            ours.accuracy_in_bins += theirs.accuracy_in_bins
        self.frames |= other.frames
        self.attributes |= other.attributes
        self.with_scenario += other.with_scenario
        self.frames_in_bins += other.frames_in_bins
        self.problems += other.problems
        self.damaged = {kind: files + other.damaged[kind] for kind, files in self.damaged.items()}
        return self

    def scenario_curves(self, tracker: str) -> dict[str, dict[str, Float64]]:
        """For each scenario, the bins that have frames: their `indicator`, `frames` and mean `accuracy`."""
        counts = np.split(self.frames_in_bins, _BINS[1:-1])
        sums = np.split(self.trackers[tracker].accuracy_in_bins, _BINS[1:-1])
        return {
            name: {"indicator": centres[used], "frames": count[used].astype(int), "accuracy": total[used] / count[used]}
            for (name, centres), count, total in zip(tracks.SCENARIOS.items(), counts, sums, strict=True)
            if (used := count > 0).any()
        }


def score_sequences(sequences: Sequence[TrackingSequence], trackers: Mapping[str, Results], protocol: str) -> Scores:
    scores = Scores({name: TrackerScores(TrackingScore(protocol)) for name in trackers})

    def files(name: str | None = None) -> dict[str, DiskFile]:
        return {one.name: file for one in sequences if (file := one.file(name or one.truth_name))}

    def of_truths(found: Mapping[str, DiskFile]) -> dict[str, DiskFile]:
        return {name: found[name] for name in truths if name in found}

    def check_scenario(name: str, rows: Float64) -> None:
        if len(rows) != len(truths[name]):
            raise FormatError(f"expected a row for each of the {len(truths[name])} frames, found {len(rows)}")

    truths = _read(files(), 4, tracks.decode_boxes, scores.problems)
    scores.frames = {name: len(truth) for name, truth in truths.items()}
    scores.attributes = _read(
        files("attributes.txt"),
        1,
        tracks.decode_attributes,
        scores.damaged["attribute"],
        check=lambda _, values: tracks.check_attributes(values),
    )
    scenarios = _read(
        of_truths(files("scenario.txt")), 7, tracks.decode_scenario, scores.damaged["scenario"], check=check_scenario
    )
    if scenarios:
        bins = _bins(list(scenarios.values()))
        binned = np.repeat([name in scenarios for name in truths], list(scores.frames.values()))
        scores.with_scenario, scores.frames_in_bins = list(scenarios), _sums(bins)
    for tracker, results in trackers.items():
        own = scores.trackers[tracker]
        scores.problems += [
            f"{results.path / one.name}.txt: missing" for one in sequences if one.name not in results.boxes
        ]
        boxes = _read(of_truths(results.boxes), 4, tracks.decode_boxes, scores.problems, truths)
        if scores.problems:
            continue
        accuracy = own.score.add_sequences(list(boxes.values()), list(truths.values()))
        if scenarios:
            own.accuracy_in_bins = _sums(bins, accuracy[binned])
        times = _read(of_truths(results.times), 1, tracks.decode_times, scores.damaged["speed"])
        own.fps = {name: float(np.mean(1 / taken)) for name, rows in times.items() if len(taken := rows[rows > 0])}
    return scores


def _read(
    files: Mapping[str, DiskFile],
    columns: int,
    decode: Callable[..., Float64],
    problems: list[str],
    truths: Mapping[str, Float64] | None = None,
    check: Callable[[str, Float64], None] | None = None,
) -> dict[str, Float64]:
    """Each file's rows. `decode` reads those that are not plain, or not as long as their truth, which it is given."""
    texts, read = {}, {}
    for name, file in files.items():
        try:
            texts[name] = bytes(file.read())
        except UAVScenesError as error:
            problems.append(str(error))
    for name, rows in zip(texts, parse_rows(list(texts.values()), columns) if texts else [], strict=True):
        try:
            if rows is None or (truths and len(rows) != len(truths[name])):
                rows = decode(texts[name], truths[name]) if truths else decode(texts[name])
            if check:
                check(name, rows)
            read[name] = rows
        except FormatError as error:
            problems.append(f"{files[name].path}: {error}")
    return read


def _bins(scenarios: list[Float64]) -> list[Int64]:
    """For each scenario, the bin of each frame."""
    indicators = list(np.concatenate(scenarios).T)
    indicators[_OCCLUSION] = np.concatenate([after_occlusion(rows[:, _OCCLUSION]) for rows in scenarios])
    return list(map(nearest_bins, indicators, tracks.SCENARIOS.values(), strict=True))


def _sums(bins: list[Int64], weights: Float64 | None = None) -> Float64:
    sums = [np.bincount(at, weights, len(centres)) for at, centres in zip(bins, tracks.SCENARIOS.values(), strict=True)]
    return np.concatenate(sums, dtype=np.float64)
