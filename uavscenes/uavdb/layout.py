"""Where a labelled folder keeps things, and writing one label into it."""

import os
from pathlib import Path
from typing import NamedTuple

from ..files import write_atomic

DATA_YAML = b"train: images/train\nval: images/val\ntest: images/test\nnames:\n  0: drone\n"
SEGMENT = "segment"


class LabelFiles(NamedTuple):
    """The second image is for the YOLO dataset of outlines, since YOLO finds a label from its image's path."""

    box: Path
    image: Path
    outline: Path
    second_image: Path

    @classmethod
    def of(cls, root: Path, split: str, stem: str) -> LabelFiles:
        kinds = ("labels", "txt"), ("images", "jpg")
        return cls(*(top / kind / split / f"{stem}.{end}" for top in (root, root / SEGMENT) for kind, end in kinds))

    def write(self, jpeg: bytes, box: bytes, outline: bytes | None) -> None:
        """An image comes after its label, because YOLO takes one without a label for empty."""
        write_atomic(self.box, box)
        write_atomic(self.image, jpeg)
        if outline is not None:
            write_atomic(self.outline, outline)
            self.second_image.unlink(missing_ok=True)
            try:
                os.link(self.image, self.second_image)
            except OSError:  # memory cards and some shares have no links
                write_atomic(self.second_image, jpeg)

    def remove(self) -> None:
        for path in reversed(self):
            path.unlink(missing_ok=True)


def coco_path(root: Path, split: str) -> Path:
    return root / "annotations" / f"{split}.json"


def sheet_path(root: Path, name: str) -> Path:
    return root / "sheets" / f"{name}.jpg"
