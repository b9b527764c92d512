"""One-pass evaluation: a tracker gets the first true box, and is never corrected."""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..arrays import Float64, UInt8, as_array
from ..errors import FormatError, UAVScenesError, UsageError, listed, one_of
from ..files import StrPath, prepare_folder, write_atomic
from ..formats.tracks import encode_boxes, encode_times
from ..jobs.runner import progress_bar
from .results import TIME_SUFFIX, TIMES
from .sequences import TrackingSequence, find_sequences
from .trackers import comes_from, instance, load_tracker

PIXELS = ("rgb", "bgr", "pil")
_RECORD = "trackers.json"
_RECORD_VERSION = 1


class Tracked(NamedTuple):
    """The sequences that were tracked, those that had results already, and why the others have none."""

    written: list[str]
    kept: list[str]
    errors: list[UAVScenesError]


class _Record(msgspec.Struct):
    """Which tracker made each result, so that a resumed run never scores a mixture of two."""

    version: int = _RECORD_VERSION
    sequences: dict[str, str] = {}


def run_tracker(tracker: Any, images: Iterable[UInt8], box: Any, pixels: str | None = None) -> tuple[Float64, Float64]:
    """N x 4 boxes, with zeros for an absent target, and the seconds that the tracker took on each of the RGB `images`.

    The tracker gets `rgb` or `bgr` arrays, or `pil` images: as `pixels` or its own `pixels` says, else BGR if it is
    OpenCV's, Pillow images if it derives from got10k's, and otherwise RGB.
    """
    tracker, first = instance(tracker), as_array(box).astype(np.float64)
    if first.shape != (4,) or not (np.isfinite(first).all() and first[2:].min() > 0):
        raise UsageError(f"the first box must show the target, as left, top, width, height; got {first.tolist()}")
    is_opencv = comes_from(type(tracker), "cv2")
    usual = "bgr" if is_opencv else "pil" if comes_from(type(tracker), "got10k") else "rgb"
    asked = getattr(tracker, "pixels", None)
    pixels = one_of(pixels or (asked if isinstance(asked, str) else usual), PIXELS, "pixels")
    given = tuple(round(value) for value in first.tolist()) if is_opencv else first.copy()
    boxes, seconds = [], []
    for number, rgb in enumerate(images, 1):
        image, start = _converted(rgb, pixels), time.perf_counter()
        try:
            answer = tracker.update(image) if number > 1 else tracker.init(image, given)
        except Exception as error:
            error.add_note(f"The tracker was at frame {number}, and was given {pixels} pixels; see --pixels.")
            raise
        seconds.append(time.perf_counter() - start)
        boxes.append(_box(answer, number) if number > 1 else first)
    return np.array(boxes), np.array(seconds)


def track(
    tracker: Any,
    root: StrPath,
    out: StrPath,
    split: str = "test",
    *,
    sequences: Iterable[str] | None = None,
    pixels: str | None = None,
    first_frame: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Tracked:
    """Write `out/<sequence>.txt` and `out/times/<sequence>_time.txt` for each sequence that has no result yet.

    `tracker` is a name as for `uavscenes track`, a class or a function that makes one for each sequence, or an object.
    """
    found, folder = find_sequences(root, split, sequences), Path(out).expanduser()
    file, _, _ = tracker.rpartition(".py:") if isinstance(tracker, str) else ("", "", "")
    tracker = load_tracker(tracker) if isinstance(tracker, str) else tracker
    maker = _identity(tracker) + (f" in {Path(file).resolve().parent}" if file else "")
    maker += f" on {one_of(pixels, PIXELS, 'pixels')}" if pixels else ""
    record = _read_record(folder / _RECORD)
    kept = [name for name in found if not overwrite and (folder / f"{name}.txt").exists()]
    foreign = {name: by for name, by in record.sequences.items() if by != maker and (folder / f"{name}.txt").exists()}
    if others := {by for name, by in foreign.items() if not (overwrite and name in found)}:
        raise UsageError(
            f"{folder} has results of {listed(others)}, not {maker}. Choose another --out, or --overwrite them all."
        )
    for name in foreign:  # now, so that a killed run leaves no mixture
        (folder / f"{name}.txt").unlink()
    prepare_folder(folder)
    prepare_folder(folder / TIMES)
    tracked = Tracked([], kept, [])

    def follow(sequence: TrackingSequence) -> None:
        boxes, seconds = run_tracker(tracker, sequence.images(first_frame), sequence.truth()[0], pixels)
        # The boxes go first and come last, so that they never stand beside another run's times or record.
        (path := folder / f"{sequence.name}.txt").unlink(missing_ok=True)
        record.sequences[sequence.name] = maker
        write_atomic(folder / _RECORD, json.dumps(msgspec.to_builtins(record), indent=1).encode())
        write_atomic(folder / TIMES / f"{sequence.name}{TIME_SUFFIX}", encode_times(seconds))
        write_atomic(path, encode_boxes(boxes))

    # Not on the runner's threads: trackers expect the main one, and Ctrl-C must not wait for a sequence to end.
    pending = [name for name in found if name not in kept]
    for name in progress_bar(len(pending), "track", "sequence", progress, items=pending):
        try:
            follow(found[name])
            tracked.written.append(name)
        except UAVScenesError as error:
            tracked.errors.append(type(error)(f"{name}: {error}"))
    return tracked


def _converted(rgb: UInt8, pixels: str) -> Any:
    if pixels == "pil":
        from PIL import Image

        return Image.fromarray(rgb)
    if pixels == "bgr":
        import cv2

        return cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return rgb


def _box(answer: Any, frame: int) -> Float64:
    box = answer
    if isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[0], int | np.bool_):
        box = answer[1] if answer[0] else None
    try:
        values = np.zeros(4) if box is None else as_array(box).astype(np.float64).ravel()
        if values.tolist() in ([], [0]) or np.isnan(values).any():
            return np.zeros(4)
        if len(values) == 4 and np.isfinite(values).all():
            return values
    except TypeError, ValueError:
        pass
    raise UsageError(f"frame {frame}: update must return a finite box, (found, box) or None; got {repr(answer)[:80]}")


def _identity(tracker: Any) -> str:
    named = tracker if hasattr(tracker, "__qualname__") else type(tracker)
    own = getattr(tracker, "name", None)
    return f"{named.__module__}:{named.__qualname__}" + (f" ({own})" if isinstance(own, str) else "")


def _read_record(path: Path) -> _Record:
    try:
        record = msgspec.json.decode(path.read_bytes(), type=_Record) if path.exists() else _Record()
    except msgspec.DecodeError as error:
        raise FormatError(f"{path}: {error}. Delete it to keep the results beside it unchecked.") from None
    if record.version != _RECORD_VERSION:
        raise FormatError(f"{path}: version {record.version} needs a newer uavscenes; this reads {_RECORD_VERSION}")
    return record
