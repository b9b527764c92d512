"""A model's predictions for a split, as the files that `eval` scores."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import MissingDataError, UsageError, listed, one_of, warn
from ..evaluation import Result, evaluate
from ..files import StrPath, prepare_folder, write_atomic
from ..formats.stamps import format_stamp
from ..geometry.view import Size, checked_size
from ..names import as_list
from ..release.catalogue import site_of, split_runs
from ..release.frame import Frame
from ..release.selection import Root, as_tree
from ..release.tree import UAVScenes
from .checkpoint import read_header
from .fingerprint import fingerprints
from .loop import BEST
from .processes import Processes
from .runs import Runs
from .settings import MODELS
from .tasks import load_model
from .tasks.base import Baseline

ORIGIN, _ORIGIN_VERSION = "origin.json", 1


def predict(
    task: str,
    root: Root,
    checkpoint: StrPath,
    out: StrPath,
    split: str = "test",
    *,
    sequences: Iterable[str] | None = None,
    output: str | None = None,
    size: Size = None,
    up: tuple[float, float, float] | None = None,
    device: str | None = None,
    precision: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result | None:
    """Write a checkpoint's predictions into `out`, and give their score if the truth is there.

    For `depth`, the checkpoint is any transformers model, which takes `size` and `output`. Of several processes,
    only the first gets the result.
    """
    one_of(task, [*MODELS, "depth"], "the task to predict")
    processes, path = Processes(device, precision, workers, progress), Path(checkpoint).expanduser()
    data, trained_on = as_tree(root), set[str]()
    model: Baseline
    if task == "depth":
        from .tasks.depth import ZeroShotDepth

        model = ZeroShotDepth(str(path if path.exists() else checkpoint), checked_size(size), output)
    else:
        path = path / BEST if path.is_dir() else path
        if (header := read_header(path)).settings.task != task:
            raise UsageError(f"{path} is a model for {header.settings.task}, not for {task}")
        if size or output:
            raise UsageError(f"size and output are for depth. {path} predicts at the size it was trained at.")
        model, trained_on = load_model(path), set(header.runs)
    model.settings.up = up or model.settings.up
    runs = None if sequences is None else as_list(sequences)
    prediction = Prediction(model.to(processes.device), data, split, runs, processes)
    prediction.write(folder := Path(out).expanduser(), overwrite=overwrite)
    result = prediction.score_if_possible(folder) if processes.is_first else None
    processes.wait()
    if result and (seen := trained_on & set(result.coverage["runs"])) and (task, split) != ("place", "test"):
        result.notes.append(f"The model was trained on {listed(sorted(seen))}.")
    return result


class Prediction:
    """The processes share out whole batches, so that a frame's prediction does not depend on their number."""

    def __init__(self, model: Baseline, data: UAVScenes, split: str, runs: Runs, processes: Processes) -> None:
        self.model, self._data, self._split, self._processes = model, data, split, processes
        self._runs, self._is_split = _within_sites(model, data, split, runs), runs is None
        self._inputs = model.inputs(data, split, self._runs)

    def keep_scorable(self) -> None:
        """Leave out the runs without truth. It raises `MissingDataError` if no score is then possible."""
        if runs := self.model.scorable(self._inputs.selection):
            warn(f"{self._data.root}: only {listed(runs)} can be scored; the others have no {self.model.truth}")
            self._runs, self._inputs = runs, self.model.inputs(self._data, self._split, runs)

    def write(self, out: Path, *, overwrite: bool) -> None:
        """Without `overwrite`, it keeps the files that this model has made from these frames, and refuses others."""
        model, frames, processes = self.model, list(self._inputs.selection), self._processes
        self._claim(out, overwrite)

        def path(frame: Frame) -> Path:
            return out / frame.sequence / model.file.replace("*", format_stamp(frame.stamp))

        batches = [batch for batch in model.batches(self._inputs) if not all(path(frames[i]).exists() for i in batch)]
        processes.wait()  # so that all have seen the same files
        predictions, by_run = model.predictions(self._inputs, processes.own(batches), processes), dict[int, Any]()
        for index, value in predictions:
            if "*" in model.file:
                write_atomic(path(frames[index]), model.encode([frames[index]], [value]))
            else:
                by_run[index] = value
        by_run = processes.merged(by_run)
        for rows in self._inputs.selection.rows if processes.is_first else ():
            if all(row in by_run for row in rows):
                content = model.encode(frames[rows.start : rows.stop], [by_run[row] for row in rows])
                write_atomic(path(frames[rows.start]), content)

    def score(self, out: Path) -> Result:
        model, progress = self.model, self._processes.progress
        options = model.scoring_options(self._inputs.selection)
        result = evaluate(
            model.settings.task, self._data, out, self._split, sequences=self._runs, progress=progress, **options
        )
        result.coverage["partial"] |= self._is_split and self._runs is not None
        return result

    def score_if_possible(self, out: Path) -> Result | None:
        try:
            return self.score(out)
        except MissingDataError as error:
            warn(f"the predictions in {out} are not scored: {error}")
            return None

    def _claim(self, out: Path, overwrite: bool) -> None:
        """Each run's folder says what its files came from, so that two models' are never mixed."""
        stale, model = dict[Path, bytes](), self.model.identity()
        for run, frames in fingerprints(self._inputs.selection, self.model.settings).items():
            content = json.dumps({"version": _ORIGIN_VERSION, "model": model, "frames": frames}).encode()
            if overwrite or not (out / run / ORIGIN).exists() or (out / run / ORIGIN).read_bytes() != content:
                stale[out / run] = content
        old = [path for folder in stale for path in (*folder.glob(self.model.file), *folder.glob(ORIGIN))]
        if old and not overwrite:
            raise UsageError(f"{old[0]} exists, from another model or other frames; --overwrite replaces it")
        self._processes.wait()
        if self._processes.is_first:
            for path in old:
                path.unlink()
            for sequence in self._inputs.sequences:
                prepare_folder(out / sequence.name)
            for folder, content in stale.items():
                write_atomic(folder / ORIGIN, content)
        self._processes.wait()


def _within_sites(model: Baseline, data: UAVScenes, split: str, runs: Runs) -> Runs:
    """A localiser knows only the sites that it was trained on."""
    if model.settings.task != "pose":
        return runs
    sites, wanted = model.settings.outputs, runs or (list(data) if split == "all" else split_runs("pose", split))
    if not (foreign := [name for name in wanted if name in data and site_of(name) not in sites]):
        return runs
    message = (
        f"{listed(foreign)}: the model knows only {listed(sites)}, and a run's site is its name without its number"
    )
    known = [name for name in wanted if site_of(name) in sites]
    if not any(name in data for name in known):
        raise MissingDataError(message)
    warn(f"{message}. The other runs are predicted.")
    return known
