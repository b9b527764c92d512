"""`tracking`: `<sequence>.txt` for each sequence of a WebUAV-3M or OTB-style folder, from one tracker or several."""

import os
from functools import partial, reduce
from typing import Any

import numpy as np

from ..errors import UsageError, listed
from ..formats.tracks import ATTRIBUTES
from ..memory import reuse_large_buffers
from ..metrics.base import Metrics
from ..metrics.tracking import TrackingScore
from ..tracking.results import find_results
from ..tracking.scoring import Scores, score_sequences
from ..tracking.sequences import search
from .result import Curves, Result, Shown
from .submission import Submission

_BATCH = 16  # sequences whose arrays stay in the processor's cache
_FEW_FILES = 500  # with fewer, threads wait for each other more than they gain
_MOST_COLUMNS = 8
_PLOTS = {
    "pre": ("precision", "Precision (Pre)", "Centre error threshold, pixels", "Precision"),
    "npre": ("normalised_precision", "Normalised precision (nPre)", "Centre error threshold, box sizes", "Precision"),
    "auc": ("success", "Success (AUC)", "Overlap threshold", "Success rate"),
    "cauc": ("complete_success", "Complete success (cAUC)", "Complete overlap threshold", "Success rate"),
}

Tables = dict[str, dict[str, Metrics]]


def score(submission: Submission, protocol: str = "webuav-3m") -> Result:
    thresholds, root = TrackingScore(protocol).thresholds, submission.root
    if not isinstance(root, str | os.PathLike):
        raise UsageError("tracking takes the path of a folder of sequences")
    found = search(root, submission.split, submission.sequences)
    trackers, submission.surplus = find_results(submission.all_predictions, found.every, found.chosen)
    if submission.workers is None and len(found.chosen) * len(trackers) < _FEW_FILES:
        submission.workers = 1
    reuse_large_buffers()
    batches = [found.chosen[start : start + _BATCH] for start in range(0, len(found.chosen), _BATCH)]
    work = partial(score_sequences, trackers=trackers, protocol=protocol)
    scores = reduce(Scores.merge, submission.run(work, batches, "batch"))
    submission.problems += scores.problems
    submission.stop_on_problems()

    overall = {name: own.score.compute() for name, own in scores.trackers.items()}
    ranked = sorted(trackers, key=lambda name: -overall[name]["auc"])
    best, tables = ranked[0], {name: _tables(scores, name) for name in ranked}
    ranking = {name: overall[name] | _speed(scores, name) for name in ranked}
    result = submission.result(protocol, overall[best], {}, tables[best] | {"tracker": ranking})
    result.coverage |= {
        "partial": bool(found.unlabelled),
        "root": str(root),
        "predictions": str(trackers[best].path),
        "split": found.split,
        "frames": sum(scores.frames.values()),
        "sequences": scores.frames,
        "missing_sequences": found.unlabelled,
    }
    curves = {name: scores.trackers[name].score.curves for name in ranked}
    details: dict[str, dict[str, Any]] = {
        name: {"predictions": str(trackers[name].path), "metrics": overall[name], "curves": curves[name]}
        | {f"per_{kind}": rows for kind, rows in tables[name].items()}
        | {"scenario_curves": scores.scenario_curves(name) if "scenario" in tables[name] else {}}
        for name in ranked
    }
    result.details = {"tracker": best, "thresholds": thresholds, "trackers": details}
    for metric, (file, title, x_label, y_label) in _PLOTS.items():
        order = sorted(ranked, key=lambda name: -overall[name][metric])
        lines = {f"[{overall[name][metric]:.3f}] {name}": curves[name][metric] for name in order}
        result.curves[file] = Curves(title, x_label, y_label, thresholds[metric], lines)
    result.shown = [*_shown(tables), Shown("Tracker", ranking)]
    result.scope = f"in {len(found.chosen)} sequence{'s' * (len(found.chosen) > 1)}"
    result.scope += " chosen" if submission.sequences else f" of the {found.split} split" * bool(found.split)
    _remarks(result, scores)
    return result


def _tables(scores: Scores, tracker: str) -> Tables:
    own, names = scores.trackers[tracker], list(scores.frames)
    columns = own.score.sequences
    rows = np.array(list(columns.values())).T
    tables = {
        "sequence": {name: dict(zip(columns, row, strict=True)) for name, row in zip(names, rows.tolist(), strict=True)}
    }
    for name, fps in own.fps.items():
        tables["sequence"][name]["fps"] = fps
    if scores.attributes and not scores.damaged["attribute"]:
        described = rows[[name in scores.attributes for name in names]]
        values = np.hstack(list(scores.attributes.values()))
        tables["attribute"] = {
            name: dict(zip(columns, subset.mean(axis=0).tolist(), strict=True)) | {"sequences": len(subset)}
            for name, (place, value) in ATTRIBUTES.items()
            if len(subset := described[values[place] == value])
        }
    if scores.with_scenario and not scores.damaged["scenario"]:
        curves = scores.scenario_curves(tracker)
        tables["scenario"] = {name: {"macc": float(curve["accuracy"].mean())} for name, curve in curves.items()}
    return tables


def _speed(scores: Scores, tracker: str) -> Metrics:
    speeds = list(scores.trackers[tracker].fps.values())
    return {"fps": sum(speeds) / len(speeds)} if speeds and not scores.damaged["speed"] else {}


def _shown(tables: dict[str, Tables]) -> list[Shown]:
    """One tracker's tables as they are. Several stand side by side, with one metric."""
    leaders, (first, *others) = list(tables)[:_MOST_COLUMNS], tables.values()
    if not others:
        return [Shown(kind.capitalize(), rows) for kind, rows in first.items()]
    metrics = {kind: "macc" if kind == "scenario" else "auc" for kind in first}
    return [
        Shown(
            kind.capitalize(),
            {row: {name: tables[name][kind][row][metric] for name in leaders} for row in first[kind]},
            metric,
        )
        for kind, metric in metrics.items()
    ]


def _remarks(result: Result, scores: Scores) -> None:
    if unlabelled := result.coverage["missing_sequences"]:
        result.warnings.append(
            f"{len(unlabelled)} folder(s) have no truth, and are not scored: {listed(unlabelled, 10)}"
        )
    for kind, problems in scores.damaged.items():
        if problems:
            result.warnings.append(f"the {kind} figures are left out: {listed(problems, 10)}")
    if (count := len(scores.trackers)) > 1:
        result.notes.append(f"{count} trackers, ranked by AUC. The best is {result.details['tracker']}.")
    if "attribute" in result.tables and (lacking := [name for name in scores.frames if name not in scores.attributes]):
        result.warnings.append(f"{len(lacking)} sequence(s) have no attributes.txt: {listed(lacking, 10)}")
    if "scenario" in result.tables:
        result.notes.append(
            f"Each scenario pools the {len(scores.with_scenario)} sequence(s) with a scenario.txt. "
            "WebUAV-3M's figure for one is from its own subset, such as Scenario_low_light."
        )
