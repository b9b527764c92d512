"""A split's COCO file. It is made anew when a video is added, so it carries a checksum that shows users' edits."""

from pathlib import Path

import deflate
import msgspec

from ..errors import UsageError
from ..files import prepare_folder, write_atomic
from .annotations import as_coco, image_folders, read_split
from .layout import coco_path

_HEAD = b'{"info":{"description":"Model-labelled from points by uavscenes","checksum":"%08x"},'


def check_unedited(root: Path, split: str) -> None:
    if (path := coco_path(root, split)).exists():
        data = path.read_bytes()
        if data != _with_head(data[len(_HEAD % 0) :]):
            raise UsageError(f"{path} was not written by label, or was edited since. Move it, or pass --overwrite.")


def write_coco(root: Path, split: str) -> None:
    if split in image_folders(root):
        prepare_folder(coco_path(root, split).parent)
        write_atomic(coco_path(root, split), _with_head(msgspec.json.encode(as_coco(read_split(root, split)))[1:]))


def _with_head(body: bytes) -> bytes:
    return _HEAD % deflate.crc32(body) + body
