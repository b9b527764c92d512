"""A sequence's frames, from its `img` folder or its one video."""

from collections.abc import Iterator
from pathlib import Path

from ..arrays import UInt8
from ..errors import FormatError, MissingDataError, listed
from ..formats.footage import PICTURES, VIDEOS, files_in, grabs, open_video, retrieved
from ..formats.image import decode_rgb
from ..release.storage import DiskFile

# The OTB sequences that have more images than boxes, with the first one that has a box.
_OTB_FIRST_FRAMES = {"david": 300, "diving": 1, "football1": 1, "freeman3": 1, "freeman4": 1}


def read_images(folder: Path, count: int, first_frame: int | None) -> Iterator[UInt8]:
    if (folder / "img").is_dir():
        paths = files_in(folder / "img", PICTURES)
        first = _first(folder / "img", len(paths), count, _OTB_FIRST_FRAMES.get(folder.name.lower(), first_frame))
        return (DiskFile(str(path)).decode(decode_rgb) for path in paths[first : first + count])
    if len(videos := files_in(folder, VIDEOS)) != 1:
        raise MissingDataError(f"{folder}: expected an img folder or one video; found {listed(videos)}")
    # A video's header only estimates its length.
    first = _first(videos[0], sum(1 for _ in grabs(open_video(videos[0]))), count, first_frame)
    frames = enumerate(grabs(open_video(videos[0])))
    return (retrieved(video) for number, video in frames if first <= number < first + count)


def _first(source: Path, frames: int, boxes: int, first_frame: int | None) -> int:
    if frames == boxes:
        return 0
    if first_frame is None or not 1 <= first_frame <= frames - boxes + 1:
        advice = f" Give the frame of the first box, from 1 to {frames - boxes + 1}, as --first-frame."
        raise FormatError(f"{source}: {frames} frames can be read, for {boxes} true boxes.{advice * (frames > boxes)}")
    return first_frame - 1
