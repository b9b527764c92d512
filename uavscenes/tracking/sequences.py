"""Finding the sequences of a WebUAV-3M or OTB-style folder."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..arrays import Float64, UInt8
from ..errors import MissingDataError, UsageError, listed
from ..files import StrPath
from ..formats.tracks import decode_boxes
from ..names import as_list
from ..release.storage import DiskFile

_TRUTH = re.compile(r"groundtruth_rect(\.\d+)?\.txt")
_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class TrackingSequence:
    """One target in one folder. `alias` is the name with the target's number, as in Human4.2."""

    name: str
    alias: str
    folder: str
    truth_name: str
    entries: frozenset[str]

    def file(self, name: str) -> DiskFile | None:
        return DiskFile(f"{self.folder}{os.sep}{name}") if name in self.entries else None

    def truth(self) -> Float64:
        """N x 4: left, top, width, height. Zeros or NaN where the target is absent."""
        return read_boxes(Path(self.folder, self.truth_name))

    def images(self, first_frame: int | None = None) -> Iterator[UInt8]:
        """H x W x 3 RGB, one for each row of the truth. Where there are more, `first_frame` counts from 1."""
        from .images import read_images

        return read_images(Path(self.folder), len(self.truth()), first_frame)


class Found(NamedTuple):
    """`unlabelled` are folders with images but no truth."""

    chosen: list[TrackingSequence]
    every: list[TrackingSequence]
    split: str | None
    unlabelled: list[str]


def read_boxes(path: StrPath) -> Float64:
    """N x 4 from a file of truth or results. Empty rows are skipped."""
    return DiskFile(str(path)).decode(decode_boxes)


def find_sequences(
    root: StrPath, split: str = "test", sequences: Iterable[str] | None = None
) -> dict[str, TrackingSequence]:
    """By name. `root` holds `Train`, `Val` and `Test`, or holds sequences, or is one."""
    return {sequence.name: sequence for sequence in search(root, split, sequences).chosen}


def search(root: StrPath, split: str, names: Iterable[str] | None) -> Found:
    top = Path(os.path.abspath(Path(root).expanduser()))  # noqa: PTH100, since a link's own name is the sequence's
    if not top.is_dir():
        raise MissingDataError(f"{root}: no such folder. It should hold a folder for each sequence.")
    splits = _split_folders(top, split.lower())
    if own := _targets(str(top), _names(top)):
        folders, every = {}, own
    else:
        folders = {entry.path: _names(entry.path) for parent in splits or [top] for entry in subfolders(parent)}
        every = [sequence for folder, entries in folders.items() for sequence in _targets(folder, entries)]
    if not every:
        raise MissingDataError(
            f"{listed(splits or [top])}: expected sequence folders, each with a groundtruth_rect.txt; "
            f"found {listed(sorted(_names(splits[0] if splits else top)), 8)}"
        )
    by_name: dict[str, TrackingSequence] = {}
    for sequence in every:
        if (twin := by_name.setdefault(sequence.name, sequence)) is not sequence:
            raise UsageError(f"{twin.folder} and {sequence.folder} both hold a sequence named {sequence.name}")
    wanted = by_name if names is None else dict.fromkeys(as_list(names))
    if (unknown := [name for name in wanted if name not in by_name]) or not wanted:
        raise MissingDataError(f"{listed(splits or [top])}: no sequence {listed(unknown)}; found {listed(by_name)}")
    labelled = {sequence.folder for sequence in every}
    unlabelled = [folder for folder, entries in folders.items() if folder not in labelled and _of_sequence(entries)]
    chosen = [by_name[name] for name in wanted]
    return Found(chosen, every, split.lower() if splits else None, unlabelled if names is None else [])


def subfolders(folder: StrPath) -> list[os.DirEntry[str]]:
    """By name, without hidden ones."""
    entries = (entry for entry in os.scandir(os.fspath(folder)) if entry.is_dir())
    return sorted((entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))), key=os.fspath)


def _names(folder: StrPath) -> frozenset[str]:
    return frozenset(os.listdir(folder))  # noqa: PTH208, as paths would take longer than the scoring


def _of_sequence(entries: frozenset[str]) -> bool:
    return any(name in ("img", "absent.txt", "attributes.txt") or _TRUTH.fullmatch(name) for name in entries)


def _split_folders(top: Path, split: str) -> list[Path]:
    """Empty if `top` has no splits. Any folder of sequences can be named, such as Scenario_low_light."""
    named = (entry for entry in subfolders(top) if entry.name.lower() in (split, *_SPLITS))
    splits = [Path(entry) for entry in named if not _of_sequence(_names(entry))]  # a sequence may be named train
    chosen = [folder for folder in splits if split in ("all", folder.name.lower())]
    if not chosen and (splits or split not in ("test", "all", top.name.lower())):
        raise MissingDataError(f"{top}: no folder for --split {split}; found {listed(path.name for path in splits)}")
    return chosen


def _targets(folder: str, entries: frozenset[str]) -> list[TrackingSequence]:
    """OTB numbers the targets of a folder, and one of Human4's two files is empty."""
    numbers = {name: match[1] or "" for name in sorted(entries) if (match := _TRUTH.fullmatch(name))}
    if len(numbers) > 1:
        numbers = {name: number for name, number in numbers.items() if Path(folder, name).read_bytes().strip()}
    base = folder.rpartition(os.sep)[2]
    return [
        TrackingSequence(base + number * (len(numbers) > 1), base + number, folder, name, entries)
        for name, number in numbers.items()
    ]
