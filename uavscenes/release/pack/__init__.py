"""The pack: frames' fields, already decoded, in the cache. `Frame` looks here first, and `jobs.pack` fills it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ... import __version__
from ...arrays import Array
from ...cache import cache_folder, digest
from ...errors import warn
from ...geometry.view import Size
from ..layout import Modality
from .shelf import Shelf

if TYPE_CHECKING:
    from ..frame import Frame
    from ..run import RunData

# Raise it whenever a decoder's values change.
VERSION = 1


class Kind(NamedTuple):
    source: Modality
    dtype: type
    dimensions: int
    sized: bool = False


KINDS = {
    "image_size": Kind(Modality.IMAGE, np.int64, 1),
    "image": Kind(Modality.IMAGE, np.uint8, 3, sized=True),
    "mask": Kind(Modality.MASK, np.uint8, 2, sized=True),
    "points": Kind(Modality.SCAN, np.float32, 2),
    "point_labels": Kind(Modality.POINT_LABELS, np.uint8, 1),
}


def packs_folder() -> Path:
    return cache_folder() / "packs"


def pack_folder(root: Path) -> Path:
    return packs_folder() / digest(os.path.realpath(root))


class RunPack:
    """One run's shelves, each opened when it is first asked for."""

    def __init__(self, run: RunData) -> None:
        self._run, self._folder = run, pack_folder(run.root) / f"{digest(run.name)}-{run.interval}"
        self._shelves: dict[tuple[str, Size], Shelf | None] = {}
        self._in_use = True

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """For work that must see the source files."""
        self._in_use = False
        try:
            yield
        finally:
            self._in_use = True

    def get(self, frame: Frame, field: str, size: Size = None) -> Array | None:
        if not self._in_use or (shelf := self.shelf(field, size)) is None:
            return None
        return shelf.get(frame.stamp, context(frame, field))

    def shelf(self, field: str, size: Size = None) -> Shelf | None:
        """None if it holds nothing."""
        if (field, size) not in self._shelves:
            shelf = self.open(field, size) if os.path.isdir(self._shelf_folder(field, size)) else None  # noqa: PTH112
            if shelf is not None and shelf.outdated:
                warn(f"the pack of {self._run.root} is damaged or out of date in part. `uavscenes pack` renews it.")
            if shelf:
                shelf.check_sources(self._run.index(KINDS[field].source))
            self._shelves[field, size] = shelf or None
        return self._shelves[field, size]

    def shelves(self, fields: Iterable[str], size: Size) -> list[Shelf]:
        found = (self.shelf(field, size if KINDS[field].sized else None) for field in fields if field in KINDS)
        return list(filter(None, found))

    def open(self, field: str, size: Size = None) -> Shelf:
        conditions: list[object] = [VERSION, __version__]
        if field == "image":
            import cv2
            import simplejpeg

            conditions += [cv2.__version__, simplejpeg.__version__]  # another may round otherwise
        if field in ("mask", "point_labels"):
            conditions += [self._run.classes.raw_ids, [raw_id for raw_id, _ in self._run.classes.unnamed]]
        return Shelf(self._shelf_folder(field, size), repr(conditions), KINDS[field].dtype, KINDS[field].dimensions)

    def _shelf_folder(self, field: str, size: Size) -> Path:
        return self._folder / (field if size is None else f"{field}@{'x'.join(map(str, np.atleast_1d(size)))}")


def context(frame: Frame, field: str) -> int:
    """A mask is cut to fit its image."""
    return frame.image_size[0] << 32 | frame.image_size[1] if field == "mask" else 0
