"""A run's frames as a picture or a video."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from ..arrays import UInt8
from ..errors import FormatError, MissingDataError, UAVScenesError, UsageError
from ..files import atomic_path
from ..formats.footage import writing_video
from ..formats.stamps import format_range, parse_stamp
from ..geometry.timeline import SECOND, nearest
from ..jobs import runner
from ..release import layout
from ..release.frame import Frame
from ..release.sequence import Sequence
from ..release.storage import DiskFile
from .comparison import Comparison, task_of
from .frame import checked_width, chosen_panels, frame_panels, title_of
from .sheet import draw_sheet

PICTURES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
VIDEO = ".mp4"

Draw = Callable[[Frame], Image.Image]


def drawing(
    run: Sequence, panels: Iterable[str] | None, predictions: Path | None, comparison: Comparison, *, steady: bool
) -> tuple[Sequence, Draw]:
    """The frames that can be drawn, and how."""
    checked_width(comparison.width)
    if predictions is None:

        def draw(frame: Frame) -> Image.Image:
            names = chosen_panels(frame, panels)
            return draw_sheet(frame_panels(frame, names, comparison.width), run.classes, title_of(frame), steady=steady)

        return run, draw
    if panels:
        raise UsageError("predictions bring their own panels, so --predictions cannot go with --panel")
    files = _predicted(predictions / run.name)
    if not (predicted := run.where(np.isin(run.stamps, list(files)))):
        raise MissingDataError(f"{predictions / run.name}: no <stamp>.png or <stamp>.npy for a frame of {run.name}")

    def compare(frame: Frame) -> Image.Image:
        task = (file := files[frame.stamp]).decode(task_of)
        if not (drawn := comparison.of_task(task, frame, file)):
            raise MissingDataError(f"{file.path}: its frame has no scan to draw it on")
        return draw_sheet(drawn, run.classes if task.endswith("seg") else None, title_of(frame), steady=steady)

    return predicted, compare


def from_frame(run: Sequence, choice: str | None) -> Sequence:
    """The frames from the one with this number, or this stamp, on."""
    text = (choice or "0").strip()
    if text.removeprefix("-").isdecimal() and len(text) < 9:
        if not -len(run) <= int(text) < len(run):
            raise UsageError(f"{run.name} has {len(run)} frames to show, numbered from 0; got --frame {text}")
        return run[int(text) :]
    stamp = parse_stamp(text.removesuffix(".jpg").removesuffix(".png"))
    number = int(nearest(run.stamps, np.array([stamp]))[0])
    if abs(int(run.stamps[number]) - stamp) > SECOND:
        raise UsageError(f"{run.name} has no frame within a second of {text}; it spans {format_range(run.stamps)}")
    return run[number:]


def save_picture(picture: Image.Image, path: Path) -> None:
    with atomic_path(path) as partial:
        picture.save(partial, PICTURES[path.suffix.lower()], quality=92, subsampling=0, compress_level=3)


def save_video(frames: Sequence, draw: Draw, path: Path, fps: float, **spread: Any) -> list[UAVScenesError]:
    """Returns the errors of the frames that are left out."""
    if not 0 < fps <= 240:
        raise UsageError(f"--fps is above 0 and at most 240; got {fps}")
    size: tuple[int, int] | None = None

    def add(picture: Image.Image) -> None:
        nonlocal size
        size = size or picture.size
        # A frame that lacks a file has fewer panels.
        fitted = picture if picture.size == size else ImageOps.pad(picture, size, color="white")
        write(_bgr(fitted))

    with writing_video(path, fps) as write:
        _, errors = runner.run(draw, frames, label=frames.name, then=add, **spread)
        if not size:
            raise errors[0]
    return errors


def _bgr(picture: Image.Image) -> UInt8:
    return np.asarray(cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR), np.uint8)


def _predicted(folder: Path) -> dict[int, DiskFile]:
    found: dict[int, DiskFile] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".png", ".npy") and (stamps := layout.stamps_in_stem(path.stem)):
            if stamps[0] in found:
                raise FormatError(f"{found[stamps[0]].path} and {path} are for the same frame; give each task a folder")
            found[stamps[0]] = DiskFile(str(path))
    return found
