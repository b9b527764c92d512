"""Scoring predictions in files against the truth."""

import inspect
import os
import pkgutil
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..errors import UsageError, listed, one_of, warn
from ..files import StrPath
from .result import Result
from .submission import Submission

if TYPE_CHECKING:
    from ..release.selection import Root

__all__ = ["Result", "evaluate", "task_options"]

# A task is a function of a Submission and its own options, named here so that only the one in use is imported.
TREE_TASKS = {
    "image-seg": "segmentation:score_images",
    "lidar-seg": "segmentation:score_scans",
    "depth": "depth:score",
    "place": "place:score",
    "pose": "pose:score",
    "novel-view": "novel_view:score",
}
TASKS = TREE_TASKS | {"tracking": "tracking:score", "detection": "detection:score"}


def evaluate(
    task: str,
    root: "Root",
    predictions: StrPath | Iterable[StrPath],
    split: str = "test",
    *,
    sequences: Iterable[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Score the files under `predictions`. `options` are the task's own, named as in `uavscenes eval`.

    Raises `PredictionError`, naming every file that is missing or cannot be scored.
    """
    if unknown := set(options) - set(task_options(task)):
        raise UsageError(f"{task} has no option {listed(sorted(unknown))}; it has {listed(task_options(task))}")
    kind = _load("tree:TreeSubmission") if task in TREE_TASKS else Submission
    paths = [predictions] if isinstance(predictions, str | os.PathLike) else list(predictions)
    result = _load(TASKS[task])(kind(task, root, paths, split, sequences, workers, progress, scheduler), **options)
    for message in result.warnings:
        warn(message)
    return result


def task_options(task: str) -> list[str]:
    return list(inspect.signature(_load(TASKS[one_of(task, TASKS, "the task")])).parameters)[1:]


def _load(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"{__name__}.{name}")
