"""What a split takes of one run, and what of that should be on disk."""

from collections.abc import Iterable

import numpy as np

from ..geometry.timeline import nearest
from . import catalogue, layout
from .sequence import Sequence

HOLD_OUT_STEP = 5


def part_of(run: Sequence, task: str, split: str, fields: Iterable[str], measured_only: bool) -> tuple[Sequence, int]:
    """The split's frames that are on disk, and how many it would have in a complete copy."""

    def cut(frames: Sequence) -> Sequence:
        part = CUTS[task](frames, split) if task in CUTS and split != "all" else frames
        return without_interpolated(part) if measured_only else part

    whole = _with_absent_frames(run, task, fields)
    wanted = cut(whole)
    # Gaps must not move the split. But a thin sample of a run could fall wholly on one side of it.
    present = wanted.where(np.isin(wanted.stamps, run.stamps)) if 2 * len(run) >= len(whole) else cut(run)
    return present, max(len(wanted), len(present))


def _with_absent_frames(run: Sequence, task: str, fields: Iterable[str]) -> Sequence:
    """With the frames that have neither image nor scan, but that its labels or the release's pose file list."""
    stamps, data = run.stamps, run.run
    for field in {"mask", "point_labels"}.intersection(fields):
        stamps = np.union1d(stamps, data.index(layout.FILE_FIELDS[field]).stamps_of(run.interval))
    is_odd = run.name in catalogue.RELEASED and len(run) != catalogue.RUNS[run.name].key_frames
    if is_odd and task in (*CUTS, "pose") and data.sources.files[layout.POSES]:
        numbers = data.poses.image_numbers
        listed = data.poses.stamps[(numbers >= 0) & (numbers % run.interval == 0)]
        stamps = listed if np.isin(stamps, listed).all() else stamps
    return Sequence(data, stamps)


def without_interpolated(run: Sequence) -> Sequence:
    """Frames with no pose at all stay, so that they count as missing."""
    if not run.run.sources.files[layout.POSES]:
        return run
    return run.where(~np.isin(run.stamps, run.run.poses.interpolated_stamps))


def _half(run: Sequence, split: str) -> Sequence:
    return run[: len(run) // 2] if split == "train" else run[len(run) // 2 :]


def _hold_out(run: Sequence, split: str) -> Sequence:
    """Every fifth key frame is a test view. A frame between key frames goes with the nearest."""
    if not len(keys := without_interpolated(run).stamps):
        return run
    is_test = nearest(keys, run.stamps) % HOLD_OUT_STEP == 0
    return run.where(is_test == (split == "test"))


CUTS = {"place": _half, "novel-view": _hold_out}
