"""A sequence's frames, from its `img` folder or its one video."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..arrays import UInt8
from ..errors import FormatError, MissingDataError, listed
from ..formats.image import decode_rgb
from ..release.storage import DiskFile

_IMAGES = (".jpg", ".jpeg", ".png")
_VIDEOS = (".mp4", ".avi", ".mov", ".mkv")
# The OTB sequences that have more images than boxes, with the first one that has a box.
_OTB_FIRST_FRAMES = {"david": 300, "diving": 1, "football1": 1, "freeman3": 1, "freeman4": 1}


def read_images(folder: Path, count: int, first_frame: int | None) -> Iterator[UInt8]:
    if (folder / "img").is_dir():
        paths = _files(folder / "img", _IMAGES)
        first = _first(folder / "img", len(paths), count, _OTB_FIRST_FRAMES.get(folder.name.lower(), first_frame))
        return (DiskFile(str(path)).decode(decode_rgb) for path in paths[first : first + count])
    if len(videos := _files(folder, _VIDEOS)) != 1:
        raise MissingDataError(f"{folder}: expected an img folder or one video; found {listed(videos)}")
    # A video's header only estimates its length.
    first = _first(videos[0], sum(1 for _ in _grabs(videos[0])), count, first_frame)
    grabs = (video for number, video in enumerate(_grabs(videos[0])) if first <= number < first + count)
    return (np.asarray(cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB), np.uint8) for video in grabs)


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """With 2.jpg before 10.jpg."""
    paths = (path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), path.name))


def _first(source: Path, frames: int, boxes: int, first_frame: int | None) -> int:
    if frames == boxes:
        return 0
    if first_frame is None or not 1 <= first_frame <= frames - boxes + 1:
        advice = f" Give the frame of the first box, from 1 to {frames - boxes + 1}, as --first-frame."
        raise FormatError(f"{source}: {frames} frames can be read, for {boxes} true boxes.{advice * (frames > boxes)}")
    return first_frame - 1


def _grabs(path: Path) -> Iterator[cv2.VideoCapture]:
    video = cv2.VideoCapture(str(path))
    while video.grab():
        yield video
