"""Finding trackers' result files, and matching them with sequences."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import MissingDataError, UsageError, listed
from ..files import StrPath
from ..release.storage import DiskFile
from .sequences import TrackingSequence, subfolders

TIMES = "times"
TIME_SUFFIX = "_time.txt"
_DEEPEST = 3  # results/Baseline_Results/WebUAV-3M/<tracker>
_TARGET_NUMBER = re.compile(r"[-_](?=\d$)")


class Results(NamedTuple):
    """One tracker's files, by sequence."""

    path: Path
    boxes: dict[str, DiskFile]
    times: dict[str, DiskFile]


def find_results(
    paths: Sequence[StrPath], sequences: Sequence[TrackingSequence], chosen: Sequence[TrackingSequence]
) -> tuple[dict[str, Results], list[str]]:
    """Each tracker by name, and the files and folders that are for none of the `sequences`."""
    found: dict[Path, Results] = {}
    surplus: list[str] = []
    for path in (Path(path).expanduser() for path in paths):
        if path.is_file() and len(chosen) == 1:
            trackers = [Results(path, {chosen[0].name: DiskFile(str(path))}, {})]
        elif not path.is_dir():
            raise MissingDataError(f"{path}: no such folder. It should hold a <sequence>.txt for each sequence.")
        elif not (trackers := list(_trackers(path, sequences, surplus, _DEEPEST))):
            raise MissingDataError(
                f"{path}: expected files such as {chosen[0].name}.txt, or a folder of them for each tracker; "
                f"found {listed(sorted(entry.name for entry in path.iterdir()), 8)}"
            )
        found |= {Path(os.path.abspath(tracker.path)): tracker for tracker in trackers}  # noqa: PTH100
    if not found:
        raise UsageError("no predictions were given")
    return {_name(path, list(found)): tracker for path, tracker in found.items()}, surplus


def _trackers(folder: Path, sequences: Sequence[TrackingSequence], surplus: list[str], depth: int) -> Iterator[Results]:
    files, inside = _text_files(folder), [Path(entry) for entry in subfolders(folder)]
    matches = _matches(sequences, [name[:-4] for name in files])
    boxes = {sequence: files.pop(f"{stem}.txt") for sequence, stem in matches.items()}
    if boxes:
        # pytracking puts the times beside the boxes.
        beside = {name: files.pop(name) for name in list(files) if name.endswith(TIME_SUFFIX)}
        timed = beside | (_text_files(folder / TIMES) if folder / TIMES in inside else {})
        times = {sequence: timed[name] for sequence, stem in matches.items() if (name := stem + TIME_SUFFIX) in timed}
        yield Results(folder, boxes, times)
    surplus += [file.path for file in files.values()]
    for path in (path for path in inside if path.name != TIMES):
        unused: list[str] = []
        deeper = list(_trackers(path, sequences, unused, depth - 1)) if depth and not boxes else []
        surplus += unused if deeper else [str(path)] * (not boxes or bool(_text_files(path)))
        yield from deeper


def _text_files(folder: Path) -> dict[str, DiskFile]:
    entries = sorted(os.scandir(folder), key=os.fspath)
    return {entry.name: DiskFile(entry.path) for entry in entries if entry.name[0] != "." and entry.name[-4:] == ".txt"}


def _matches(sequences: Sequence[TrackingSequence], stems: list[str]) -> dict[str, str]:
    """Each sequence's file. OTB's results also come in lower case, and with Jogging-1 or Jogging_1 for Jogging.1."""
    present = set(stems)
    matches = {sequence.name: sequence.name for sequence in sequences if sequence.name in present}
    spellings: dict[str, list[str]] = {}
    for stem in (stem for stem in stems if stem not in matches):
        spellings.setdefault(_loosely(stem), []).append(stem)
    for sequence in (sequence for sequence in sequences if spellings and sequence.name not in matches):
        alike = [stem for name in (sequence.name, sequence.alias) for stem in spellings.pop(_loosely(name), [])]
        if len(alike) == 1:
            matches[sequence.name] = alike[0]
    return matches


def _loosely(name: str) -> str:
    return _TARGET_NUMBER.sub(".", name).casefold()


def _name(path: Path, paths: list[Path]) -> str:
    """As much of the path's end as tells it from the others."""
    ends = (path.parts[-count:] for count in range(1, len(path.parts) + 1))
    return "/".join(next(end for end in ends if sum(other.parts[-len(end) :] == end for other in paths) == 1))
