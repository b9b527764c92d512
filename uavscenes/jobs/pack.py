"""Filling the pack."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MissingDataError, UAVScenesError, UsageError, listed, one_of
from ..files import StrPath, write_atomic
from ..geometry.view import Size, checked_size
from ..names import chosen_names
from ..release.frame import Frame
from ..release.layout import FILE_FIELDS
from ..release.pack import KINDS, context, pack_folder
from ..release.pack.folders import ROOT_FILE, locked
from ..release.pack.shelf import Entry, Shelf, ShelfWriter
from ..release.sequence import Sequence
from ..release.tree import UAVScenes
from . import runner
from .outcomes import Outcome, attempt

# An array's bytes for a byte of text: a point takes 12 of about 30, and a label 1 of at least 2.
_SHARE_OF_TEXT = {"points": 0.42, "point_labels": 0.5}
_Fields = dict[str, Outcome[tuple[Entry, Array]]]


@dataclass
class PackReport:
    """`frames` need work and `kept` do not. `size` estimates the bytes that the work adds."""

    folder: Path
    frames: int = 0
    kept: int = 0
    size: int = 0
    free: int = 0
    packed: int = 0
    errors: list[UAVScenesError] = field(default_factory=list)


def pack_tree(
    root: StrPath,
    size: Size = 224,
    *,
    sequences: Iterable[str] | None = None,
    fields: Iterable[str] | None = None,
    interval: int | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
    announce: Callable[[PackReport], object] | None = None,
) -> PackReport:
    """Decode a tree's images and masks at `size`, and its scans and point labels, into the cache.

    What is there and still right is kept. `announce` is called with the space needed, before any is taken.
    """
    data, size = UAVScenes(root, interval=interval), checked_size(size)
    chosen = [one_of(name, FILE_FIELDS, "a field") for name in chosen_names(fields, FILE_FIELDS)]
    if size is None and {"image", "mask"} & set(chosen):
        raise UsageError("images and masks are packed at a size; for the full one, give it as (height, width)")
    runs = [data[name] for name in chosen_names(sequences, data)]
    report = PackReport(pack_folder(data.root))
    with locked(report.folder), ExitStack() as stack:
        for run in runs:
            stack.enter_context(run.run.pack.bypassed())
        plans = [_RunPlan(run, size, chosen, workers, progress) for run in runs]
        report.frames, report.kept = sum(len(plan.todo) for plan in plans), sum(plan.kept for plan in plans)
        if not report.frames + report.kept:
            raise MissingDataError(f"{data.root}: no {listed(chosen)} to pack in {listed(run.name for run in runs)}")
        report.size = sum(shelf.new_bytes for plan in plans for shelf in plan.shelves)
        report.free = shutil.disk_usage(report.folder.parent).free
        if announce:
            announce(report)
        if dry_run:
            return report
        if report.size > report.free + sum(shelf.freed_bytes for plan in plans for shelf in plan.shelves):
            raise UsageError(
                f"{report.folder}: the pack needs about {report.size:,} bytes, and {report.free:,} are free. Set "
                "UAVSCENES_CACHE to a larger disk, or pack less with --sequence or --field."
            )
        report.folder.mkdir(exist_ok=True)
        write_atomic(report.folder / ROOT_FILE, os.fsencode(os.path.realpath(data.root)))
        for plan in plans:
            plan.carry_out(report, scheduler)
    return report


class _ShelfPlan:
    """Which of a shelf's entries still hold, and which frames lack one."""

    def __init__(self, run: Sequence, name: str, size: Size, each: Callable[..., Any]) -> None:
        self.name, self.size, self._source = name, size if KINDS[name].sized else None, KINDS[name].source
        self.shelf: Shelf = run.run.pack.open(name, self.size)
        frames = run.where(np.isin(run.stamps, run.run.index(self._source).stamps))
        self.stamps = set(frames.stamps.tolist())
        self.kept: list[Entry] = list(filter(None, each(self._still_right, frames)[0])) if self.shelf else []
        on_disk = self.shelf.data_path.stat().st_size if self.shelf.data_path.exists() else 0
        if on_disk > 2 * sum(map(self.shelf.size, self.kept)):  # mostly superseded arrays
            self.kept = []
        self.freed_bytes = 0 if self.kept else on_disk
        self.todo = self.stamps - {entry.stamp for entry in self.kept}
        self.new_bytes = sum(each(self._estimate, [frame for frame in frames if frame.stamp in self.todo])[0])

    def read(self, frame: Frame, decoded: dict[str, Array]) -> tuple[Entry, Array]:
        source = frame.file(self._source)
        entry = Entry(frame.stamp, source.signature(), source.content_id(), context(frame, self.name))
        decoded[self.name] = array = self._decode(frame, decoded)
        if not entry.is_from(source):
            raise MissingDataError(f"{source.path}: changed while it was being packed")
        return entry, array

    def _decode(self, frame: Frame, decoded: dict[str, Array]) -> Array:
        if self.name == "image_size":
            return np.array(frame.image_size, np.int64)
        if self.name == "point_labels":
            return frame.point_labels(decoded.get("points"))
        return frame.points() if self.name == "points" else getattr(frame, self.name)(self.size)

    def _still_right(self, frame: Frame) -> Entry | None:
        entry, source = self.shelf.entry(frame.stamp), frame.file(self._source)
        if entry is None or entry.context != context(frame, self.name) or self.shelf.read(entry) is None:
            return None
        signature = source.signature()
        return entry._replace(signature=signature) if entry.is_from(source) else None

    def _estimate(self, frame: Frame) -> int:
        if self.size is not None:
            return int(np.broadcast_to(self.size, 2).prod()) * (3 if self.name == "image" else 1)
        if self.name == "image_size":
            return 16
        source = frame.file(self._source)
        return int(source.size() * (_SHARE_OF_TEXT[self.name] if source.path.lower().endswith(".txt") else 1))


class _RunPlan:
    def __init__(self, run: Sequence, size: Size, fields: list[str], workers: int | None, progress: bool) -> None:
        self._each = partial(runner.run, workers=workers, progress=progress)
        self._run = run
        names = [name for name in KINDS if name in fields or (name == "image_size" and {"image", "mask"} & set(fields))]
        check = partial(self._each, label=f"check {run.name}", delay=2)
        self.shelves = [plan for name in names if (plan := _ShelfPlan(run, name, size, check)).stamps]
        todo, stamps = (set().union(*(getattr(plan, part) for plan in self.shelves)) for part in ("todo", "stamps"))
        self.todo, self.kept = sorted(todo), len(stamps - todo)

    def carry_out(self, report: PackReport, scheduler: runner.Scheduler) -> None:
        """Workers decode, and this process writes, so the pack is in time order whoever did the work."""
        with ExitStack() as stack:
            writers = {
                plan.name: stack.enter_context(closing(ShelfWriter(plan.shelf, plan.kept))) for plan in self.shelves
            }

            def store(fields: _Fields) -> None:
                errors = {str(error): error for _, error in fields.values() if error}
                for name, (found, error) in fields.items():
                    if not error:
                        writers[name].add(*found)
                report.packed += not errors
                report.errors += errors.values()

            self._each(self._read_frame, self.todo, label=self._run.name, scheduler=scheduler, then=store)

    def _read_frame(self, stamp: int) -> _Fields:
        """A bad file costs only its own field."""
        frame, decoded = Frame(self._run.run, stamp), dict[str, Array]()
        return {plan.name: attempt(partial(plan.read, frame), decoded) for plan in self.shelves if stamp in plan.todo}
