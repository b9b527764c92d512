"""Scoring a folder of predictions against a tree."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import UsageError, listed, one_of, warn
from ..files import StrPath
from ..release.selection import Root
from . import depth, novel_view, place, pose, segmentation
from .result import Result
from .submission import Submission

__all__ = ["Result", "evaluate", "task_options"]

TASKS: dict[str, Callable[..., Result]] = {
    "image-seg": segmentation.score_images,
    "lidar-seg": segmentation.score_scans,
    "depth": depth.score,
    "place": place.score,
    "pose": pose.score,
    "novel-view": novel_view.score,
}


def evaluate(
    task: str,
    root: Root,
    predictions: StrPath,
    split: str = "test",
    *,
    sequences: Iterable[str] | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Score the files under `predictions/<run>/`. `options` are the task's own, named as in `uavscenes eval`.

    Raises `PredictionError`, naming every file that is missing or cannot be scored.
    """
    if unknown := set(options) - set(task_options(task)):
        raise UsageError(f"{task} has no option {listed(sorted(unknown))}; it has {listed(task_options(task))}")
    result = TASKS[task](Submission(task, root, predictions, split, sequences, workers, progress), **options)
    for message in result.warnings:
        warn(message)
    return result


def task_options(task: str) -> list[str]:
    return list(inspect.signature(TASKS[one_of(task, TASKS, "the task")]).parameters)[1:]
