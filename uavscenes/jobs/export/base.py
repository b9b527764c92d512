"""What an export is asked for, and what each format must say."""

import pprint
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...arrays import Bytes, Float64
from ...errors import MissingDataError, UAVScenesError, listed, warn
from ...release import catalogue
from ...release.frame import Frame
from ...release.parts import without_interpolated
from ...release.sequence import Sequence
from ...release.storage import File
from ...release.tree import UAVScenes

Content = Bytes | File
"""A `File` stands for its own bytes, and can be linked to."""

_FAR = 20_000  # metres, where float32 steps by 2 mm


@dataclass
class Request:
    """`named` is whether the user chose the runs. `test` replaces the paper's splits."""

    data: UAVScenes
    names: list[str]
    named: bool
    test: list[str]
    out: Path
    spread: dict[str, Any]
    errors: list[UAVScenesError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def runs(self, *fields: str, interpolated: bool = True) -> list[Sequence]:
        """The frames that have the fields, of each run that has any."""
        runs = [self.data[name] if interpolated else without_interpolated(self.data[name]) for name in self.names]
        usable, needs = [run.having(*fields) for run in runs], " and ".join(fields)
        if not any(usable):
            raise MissingDataError(f"{self.data.root}: no frames with {needs} in {listed(self.names)}")
        gaps = [(run.name, len(run) - len(part)) for run, part in zip(runs, usable, strict=True)]
        if short := [f"{count} of {name}" for name, count in gaps if count]:
            warn(f"{self.data.root}: frames are left out for want of {' or '.join(fields)}: {listed(short)}")
        return [run for run in usable if run]

    def splits(self, runs: list[Sequence], task: str, scheme: str = "paper") -> list[tuple[Sequence, str]]:
        """A run that the split does not list is for training, unless it is the release's and was not named."""
        catalogue.split_runs(task, "test", scheme)
        known = {name: split for split, names in catalogue.SPLITS[scheme][task].items() for name in names}
        if self.test:
            return [(run, "test" if run.name in self.test else "train") for run in runs]
        kept = [run for run in runs if self.named or run.name in known or run.name not in catalogue.RELEASED]
        if not kept:
            raise MissingDataError(
                f"{self.data.root}: the paper's {task} split has none of {listed(run.name for run in runs)}. "
                "Name runs with --sequence, and the test's with --test."
            )
        if dropped := [run.name for run in runs if run not in kept]:
            self.notes.append(f"not in the paper's {task} split, and left out: {listed(dropped)}")
        return [(run, known.get(run.name, "train")) for run in kept]

    def configured(self, runs: list[tuple[Sequence, str]]) -> dict[str, str]:
        """The folder that a configuration reads for each split. It must exist, or the consumer does not start."""
        present = {split for _, split in runs}
        choices = {"train": ("train", "val", "test"), "val": ("val", "test", "train"), "test": ("test", "val", "train")}
        chosen = {split: next(filter(present.__contains__, order)) for split, order in choices.items()}
        if chosen["train"] == chosen["test"]:
            self.notes.append(
                f"the config trains and tests on the same {chosen['train']} frames, so its scores mean nothing. "
                "Export several runs, and hold some out with --test."
            )
        return chosen


class Item(NamedTuple):
    """A frame, and the paths of its files below the output folder."""

    frame: Frame
    split: str
    paths: tuple[str, ...]


class Format:
    """A constructor takes the `Request` and then the format's own options, and only plans."""

    SURVEYS: ClassVar[bool] = False
    """Whether `index` needs a finding from every frame, also from those that are written already."""

    items: list[Item]
    basis: tuple[object, ...] = ()
    """What the frames' files depend on, besides their source files and the options."""
    derived: tuple[str, ...] = ()
    """Files that consumers make from the export and then prefer to it, so that they must go when it is replaced."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def frame_files(self, item: Item) -> tuple[Iterable[Content], Any]:
        """The content of each of the item's paths, and a finding."""
        return (), None

    def index(self, done: list[tuple[Item, Any]]) -> Iterable[tuple[str, Bytes]]:
        """The paths and contents of the files that describe many frames."""
        return ()


def stem(frame: Frame) -> str:
    """Nanoseconds, which sort in time order and have no dot for a reader to cut at. `eval` reads such names."""
    return f"{frame.stamp:019d}"


def local_origin(runs: Iterable[Sequence]) -> Float64:
    """Zero, unless the poses are in coordinates such as UTM, which readers would round to float32."""
    positions = np.concatenate([run.poses[:, :3, 3] for run in runs])
    if np.abs(positions).max() < _FAR:
        return np.zeros(3)
    origin = positions.mean(axis=0).round(-2)
    warn(f"the poses are too far out for float32, so the export's origin is at {origin.tolist()}")
    return origin


def shifted(poses: Float64, origin: Float64) -> Float64:
    return poses - np.pad(origin[:, None], ((0, 1), (3, 0)))


def number_lines(rows: Float64) -> bytes:
    return "".join(f"{' '.join(map(repr, row))}\n" for row in rows.tolist()).encode()


def python_config(comment: str, values: dict[str, Any]) -> bytes:
    """Assignments of literals, so that names and paths stay text."""
    lines = [
        f"{name} = {pprint.pformat(value, 1, 110, compact=True, sort_dicts=False)}" for name, value in values.items()
    ]
    return "\n".join([f"# {comment}", *lines, ""]).encode()
