"""Matching a folder of predictions with a split's frames, so that nothing is left out unsaid."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..errors import MissingDataError, listed
from ..formats.stamps import format_stamp
from ..metrics.base import Metrics, Score
from ..release import catalogue, layout
from ..release.frame import Frame
from ..release.selection import Selection
from ..release.storage import DiskFile, File
from .result import Result
from .submission import Submission


class TreeSubmission(Submission):
    """For the tasks whose truth is a UAVScenes tree."""

    selection: Selection | None = None

    def select(self, task: str, fields: tuple[str, ...], **options: Any) -> Selection:
        self.selection = Selection(self.root, task, self.split, fields, sequences=self.sequences, **options)
        return self.selection

    def frame_files(self, extension: str) -> list[tuple[Frame, File]]:
        """Each frame's `<stamp>.<extension>`."""
        assert self.selection is not None
        pairs: list[tuple[Frame, File]] = []
        folders = self._run_folders(f"*.{extension}")
        for sequence in (sequence for sequence in self.selection.sequences if sequence.name in folders):
            folder, found = folders[sequence.name], self._by_stamp(folders[sequence.name], extension)
            if not found:
                holds = listed(sorted(path.name for path in folder.iterdir()), 3)
                example = f"{format_stamp(sequence.stamps[0])}.{extension}"
                self.problems.append(f"{folder}: expected {len(sequence)} file(s) such as {example}; found {holds}")
                continue
            for frame in sequence:
                if path := found.pop(frame.stamp, None):
                    pairs.append((frame, DiskFile(str(path))))
                else:
                    self.problems.append(f"{folder / format_stamp(frame.stamp)}.{extension}: missing")
            self.surplus += map(str, found.values())
        return pairs

    def run_files(self, name: str) -> dict[str, File]:
        """Each run's file of this name."""
        paths = {run: folder / name for run, folder in self._run_folders(name).items()}
        self.problems += [f"{path}: missing" for path in paths.values() if not path.exists()]
        return {run: DiskFile(str(path)) for run, path in paths.items() if path.exists()}

    def describe(self, result: Result) -> None:
        if self.selection is not None:
            _describe(self.selection, result)

    def _run_folders(self, pattern: str) -> dict[str, Path]:
        assert self.selection is not None
        top, names = Path(self.predictions).expanduser(), [sequence.name for sequence in self.selection.sequences]
        if not top.is_dir():
            raise MissingDataError(f"{top}: no such folder. It should hold a folder of predictions for each run.")
        entries = sorted(path for path in top.iterdir() if not path.name.startswith((".", "__MACOSX")))
        folders = {path.name: path for path in entries if path.name in names and path.is_dir()}
        inside = [path for folder in folders.values() for path in sorted(folder.glob("[!.]*/")) if path.is_dir()]
        self.surplus += [
            str(path)
            for path in entries + inside
            if path not in folders.values() and (path.match(pattern) or any(path.glob(pattern)))
        ]
        self.problems += [f"{top / name}: missing; it should hold {pattern}" for name in names if name not in folders]
        return folders

    def _by_stamp(self, folder: Path, extension: str) -> dict[int, Path]:
        found: dict[int, Path] = {}
        for name in sorted(path.name for path in folder.iterdir()):
            stem, _, suffix = name.rpartition(".")
            if suffix.lower() != extension or name.startswith("."):
                continue
            if not (stamps := layout.stamps_in_stem(stem)):
                self.surplus.append(str(folder / name))
            elif stamps[0] in found:
                self.problems.append(f"{found[stamps[0]]} and {folder / name} are for the same frame; remove one")
            else:
                found[stamps[0]] = folder / name
        return found


def merged_by_run[S: Score](
    frames: Iterable[Frame], scores: Iterable[S], new: Callable[[], S]
) -> tuple[S, dict[str, Metrics]]:
    """The frames' scores as one, and each run's metrics."""
    runs: dict[str, S] = {}
    for frame, score in zip(frames, scores, strict=True):
        if frame.sequence not in runs:
            runs[frame.sequence] = new()
        runs[frame.sequence].merge(score)
    total = new()
    for score in runs.values():
        total.merge(score)
    return total, {name: score.compute() for name, score in runs.items()}


def _describe(selection: Selection, result: Result) -> None:
    runs = [selection.data[sequence.name] for sequence in selection.sequences]
    result.coverage |= {
        "partial": selection.partial,
        "root": str(selection.data.root),
        "split": selection.split,
        "scheme": selection.scheme if selection.is_standard else None,
        "frames": len(selection),
        "runs": {sequence.name: len(sequence) for sequence in selection.sequences},
        "intervals": {run.name: run.interval for run in runs},
        "missing_runs": selection.missing_runs,
        "missing_frames": selection.missing_frames,
    }
    count = f"{len(runs)} run{'s' * (len(runs) > 1)}"
    result.scope = f"in {count} of the {selection.split} split" if result.coverage["scheme"] else f"in {count} chosen"
    unlike = [
        f"{run.name} has {len(run)} frames, not {catalogue.RUNS[run.name].key_frames}"
        for run in runs
        if run.name in catalogue.RELEASED and len(run) != catalogue.RUNS[run.name].key_frames
    ]
    if result.task in ("image-seg", "depth", "novel-view"):
        result.coverage["image_sizes"] = sizes = {run.name: run.run.image_size for run in runs}
        if others := set(sizes.values()) - {(catalogue.WIDTH, catalogue.HEIGHT)}:
            result.notes.append(
                f"The images are {listed(f'{width} x {height}' for width, height in sorted(others))}, not the "
                f"release's {catalogue.WIDTH} x {catalogue.HEIGHT}. Scores depend on that size."
            )
    if unlike:
        result.notes.append(f"These are not the paper's key frames: {'; '.join(unlike)}.")
