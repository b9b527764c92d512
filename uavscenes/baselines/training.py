"""From a tree to a checkpoint and its score."""

import contextlib
import platform
import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import torch
from filelock import FileLock, Timeout

from ..errors import MissingDataError, UsageError, listed, warn
from ..evaluation import Result
from ..files import StrPath, prepare_folder, write_atomic
from ..lazy import from_extra
from ..metrics.base import Metrics
from ..release.catalogue import split_runs
from ..release.selection import Root, as_tree
from ..release.tree import UAVScenes
from .checkpoint import Header, read_header, write_checkpoint
from .fingerprint import fingerprints
from .loop import BEST, LAST, LOGS, Loop
from .prediction import ORIGIN, Prediction
from .processes import Processes
from .runs import Runs, chosen_runs
from .settings import chosen_settings
from .tasks import load_model, model_class
from .tasks.base import Baseline, Trainable

RESULT, PREDICTIONS, _SCRATCH = "result.json", "predictions", ".uavscenes-val"
_LIBRARIES = ("torch", "timm", "transformers", "numpy", "opencv-python-headless")


def train(
    task: str,
    root: Root,
    out: StrPath,
    *,
    model: str | None = None,
    sequences: Iterable[str] | None = None,
    val_sequences: Iterable[str] | None = None,
    test_sequences: Iterable[str] | None = None,
    device: str | None = None,
    precision: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Result | None:
    """Train a model in `out`, or go on with the one there, and score it. Options are those of `uavscenes train`.

    Of several processes, only the first gets the result.
    """
    settings, folder = chosen_settings(task, model, options), Path(out).expanduser()
    from_extra("torch.utils.tensorboard", "models")  # now, and not after the first epoch
    processes = Processes(device, precision, workers, progress)
    data, kind = as_tree(root), model_class(settings)
    named = {"train": sequences, "val": val_sequences, "test": test_sequences}
    runs = chosen_runs(data, kind.split_task, settings.scheme or "paper", settings.site, named)
    dataset = kind.training_set(settings, data, runs["train"])
    val_runs = split_runs(kind.split_task, "val", settings.scheme or "paper") if runs["val"] is None else runs["val"]
    frames = {run.name: len(run) for run in dataset.sequences}
    header = Header(
        settings, frames, [run for run in val_runs if run in data], fingerprints(dataset.selection, settings)
    )
    with _locked(folder, processes):
        earlier = None if overwrite else _earlier(folder, header)
        header = earlier or header
        torch.manual_seed(settings.seed or 0)
        network = kind(header.settings).to(processes.device)
        val, test = (_scored(network, data, part, runs[part], named[part], processes) for part in ("val", "test"))
        if isinstance(network, Trainable) or (earlier is None and processes.is_first):
            network.prepare(dataset, processes)
        # Only now, when the options are known to fit the data.
        _clear(folder, processes, weights=earlier is None)
        if isinstance(network, Trainable):
            validate = partial(_validate, val, folder / _SCRATCH, processes) if val else None
            Loop(network, header, folder, processes).run(dataset, validate)
        elif earlier is None and processes.is_first:
            write_checkpoint(folder / BEST, header, network.state_dict())
        processes.wait()
        if test:
            test.model = load_model(folder / BEST).to(processes.device)
            test.write(folder / PREDICTIONS, overwrite=True)
        result = None
        if processes.is_first:
            result = test.score_if_possible(folder / PREDICTIONS) if test else None
            result = result or Result(task, "none", {}, {"partial": True}, {}, {})
            result.details["training"] = _record(network, header, dataset.partial, processes)
            write_atomic(folder / RESULT, f"{result.to_json()}\n".encode())
        processes.wait()
    return result


@contextlib.contextmanager
def _locked(folder: Path, processes: Processes) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0) if processes.is_first else contextlib.nullcontext()
    except Timeout:
        raise UsageError(f"{folder}: another training is running there") from None
    with lock:
        if processes.is_first:
            prepare_folder(folder)
        yield


def _earlier(folder: Path, wanted: Header) -> Header | None:
    """The state to go on from. Anything else of ours in the folder is refused, since it would be replaced."""
    advice = "Choose another --out, or pass --overwrite to start again."
    path = next((folder / name for name in (LAST, BEST) if (folder / name).exists()), None)
    if path is None:
        if taken := [folder / name for name in (RESULT, PREDICTIONS) if (folder / name).exists()]:
            raise UsageError(f"{taken[0]} exists. {advice}")
        return None
    found = read_header(path)
    old, new = (msgspec.structs.asdict(header.settings) for header in (found, wanted))
    fixed = (name for name in old if name not in ("epochs", "architecture"))
    changed = [f"{name} ({old[name]})" for name in fixed if old[name] != new[name]]
    changed += [f"runs ({listed(found.runs)})"] * (found.runs != wanted.runs)
    changed += [f"val runs ({listed(found.val_runs)})"] * (found.val_runs != wanted.val_runs)
    if changed:
        raise UsageError(f"{path} was trained with another {listed(changed)}. {advice}")
    if altered := [run for run in found.runs if found.fingerprints[run] != wanted.fingerprints[run]]:
        raise UsageError(f"{path} was trained on other files, poses or calibration of {listed(altered)}. {advice}")
    if len(found.history) > (wanted.settings.epochs or 0):
        raise UsageError(f"{path} has had {len(found.history)} epochs already. {advice}")
    if path.name == BEST and found.history:
        if len(found.history) == 1 and not (folder / RESULT).exists():  # killed between its first two files
            return None
        raise UsageError(f"{path} cannot be trained further without {folder / LAST}. {advice}")
    found.settings.epochs = wanted.settings.epochs
    return found


def _scored(
    model: Baseline, data: UAVScenes, part: str, runs: Runs, named: object, processes: Processes
) -> Prediction | None:
    """For `val` or `test`. Runs that the user has named must be of use; a split's own need not be on disk."""
    loss = "the last epoch is kept" if part == "val" else "the model will not be scored"
    if runs == []:
        if part == "test":
            warn(f"{data.root} has no test run, so {loss}; --test-sequence names one")
        return None
    try:
        (prediction := Prediction(model, data, part if runs is None else "test", runs, processes)).keep_scorable()
    except MissingDataError as error:
        if named is not None:
            raise MissingDataError(f"--{part}-sequence: {error}") from None
        warn(f"{loss}: {error}")
        return None
    return prediction


def _clear(folder: Path, processes: Processes, *, weights: bool) -> None:
    """The score and the predictions are made anew, so that they never stand beside later weights."""
    processes.wait()
    if processes.is_first:
        of_training = [folder / LAST, folder / BEST, *(folder / LOGS).glob("events.out.tfevents.*")]
        for path in [folder / RESULT, *of_training * weights]:
            path.unlink(missing_ok=True)
        for origin in list(folder.glob(f"{PREDICTIONS}/*/{ORIGIN}")):
            shutil.rmtree(origin.parent)


def _validate(val: Prediction, scratch: Path, processes: Processes) -> Metrics:
    val.write(scratch, overwrite=True)
    if not processes.is_first:
        return {}
    metrics = val.score(scratch).metrics
    shutil.rmtree(scratch)
    return metrics


def _record(model: Baseline, header: Header, is_partial: bool, processes: Processes) -> dict[str, Any]:
    installed = {package.name: package.version for package in metadata.distributions()}
    was_chosen = any(len(epoch) > 1 for epoch in header.history)
    return msgspec.to_builtins(header.settings) | {
        "runs": header.runs,
        "partial": is_partial,
        "val_runs": header.val_runs,
        "chosen_by": f"val/{model.chosen_by[0]}" if was_chosen else "last epoch",
        "kept_epoch": header.kept,
        "history": header.history,
        "processes": processes.count,
        "device": processes.device.type,
        "precision": processes.precision,
        "versions": {"python": platform.python_version()} | {name: installed.get(name) for name in _LIBRARIES},
    }
