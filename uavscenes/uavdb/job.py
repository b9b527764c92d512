"""A video or a folder, with its points, to a YOLO and COCO dataset."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ..cache import digest
from ..errors import FormatError, UAVScenesError, UsageError, one_of, warn
from ..files import StrPath
from ..jobs.runner import progress_bar
from . import catalogue
from .boxes import METHODS, SQUARE
from .labelling import Labeller
from .output import Output
from .plan import plan, read_points
from .records import Label
from .sam import DEFAULT_MODEL, Sam2
from .sources import open_source


class LabelReport(NamedTuple):
    """`labels` are this source's whose image is there, and `written` of them are new. `errors` name what is unread."""

    name: str
    every: int
    labels: list[Label]
    written: int
    sheet: Path
    errors: list[UAVScenesError]


def label(
    source: StrPath,
    points: StrPath,
    out: StrPath,
    *,
    method: str = "contrast",
    masks: bool = True,
    model: StrPath = DEFAULT_MODEL,
    every: int | None = None,
    offset: int | None = None,
    name: str | None = None,
    split: str | None = None,
    size: float = SQUARE,
    device: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> LabelReport:
    """Add a video or a folder of pictures to the dataset in `out`. The options are those of `uavscenes label`."""
    source, points, root = (Path(path).expanduser() for path in (source, points, out))
    name = name or catalogue.video_name(*(Path(os.path.abspath(path)) for path in (source, points)))  # noqa: PTH100
    _check_options(name, method, split, every, size)
    track = read_points(points)
    frames = open_source(source, by_name=any(isinstance(key, str) for key in track.points))
    wanted, every, warnings = plan(frames, track, points, name, split, every, offset)
    for message in warnings:
        warn(message)
    uses_model = masks or method == "sam2-point"
    settings = {
        "source": frames.identity(),
        "frames and points": digest(repr([tuple(item) for item in wanted])),
        "method": method,
        "size": float(size),
    }
    settings |= {"masks": masks, "model": str(model) if uses_model else None}

    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):  # videos share the ids and the COCO files
        output = Output(root, name, wanted, settings, overwrite)
        todo, written = output.todo, 0
        sam = Sam2(model, device=device) if masks and todo else None
        point_sam = Sam2(model, device=device, zoom=False) if method == "sam2-point" and todo else None
        labeller = Labeller(method, size, sam, point_sam)
        for draft in progress_bar(len(todo), name, "frame", progress, items=labeller.label(frames, todo)):
            output.add(draft)
            written += 1
        output.summarise()
    errors = list(frames.errors)
    if outside := labeller.outside:
        errors.append(FormatError(f"{points}: {len(outside)} point(s) do not fit {source}, such as in {outside[0]}"))
    if not errors and written < len(todo):
        message = f"{source} ends before {len(todo) - written} frame(s) with a point, from {todo[written].frame} on"
        if not output.record.labels:
            raise UsageError(message)
        warn(message)
    return LabelReport(name, every, output.present(), written, output.sheet, errors)


def _check_options(name: str, method: str, split: str | None, every: int | None, size: float) -> None:
    one_of(method, METHODS, "method")
    one_of(split or "train", catalogue.SPLITS, "split")
    if not name.isprintable() or name.startswith(".") or not name or {"/", "\\"} & set(name):
        raise UsageError(f"{name!r} cannot start a file's name; choose another with --name")
    if (every is not None and every < 1) or not 1 <= size < math.inf:
        raise UsageError(f"every and size must be at least 1; got {every} and {size}")
