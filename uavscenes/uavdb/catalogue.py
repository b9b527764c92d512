"""The paper's 21 videos."""

import re
from pathlib import Path

SPLITS = ("train", "val", "test")
EVERY = 10
_VIDEOS = {
    "train": "d1c0 d1c2 d2c1 d2c2 d3c0 d3c1 d3c3 d3c5 d4c1 d4c2 d4c3 d4c5",
    "val": "d1c1 d2c3 d3c2 d4c4",
    "test": "d1c3 d2c0 d3c4 d4c0 d4c6",
}
SPLIT_OF = {video: split for split, videos in _VIDEOS.items() for video in videos.split()}


def video_name(source: Path, points: Path) -> str:
    """The paper's, if either path gives one, as `d1c0.txt` or `dataset1/cam0.mp4` does. Otherwise the source's."""
    for path in (source, points):
        found = re.search(r"(?:/d|/dataset(?=\d/))(\d)(?:c|/(?:[^/]+/)?cam)(\d)(\.\w+)?$", path.as_posix().lower())
        if found and (name := f"d{found[1]}c{found[2]}") in SPLIT_OF:
            return name
    return source.name if source.is_dir() else source.stem
