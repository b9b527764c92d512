"""One modality's files by stamp, in arrays."""

import os
from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Int64
from ..errors import FormatError, warn
from ..geometry.timeline import contains
from .discovery import Source
from .layout import Modality, image_stem, scan_stem, stamps_in_stem
from .storage import File, Folder

_ROW = np.dtype([("stamp", "i8"), ("own_stamp", "i8"), ("position", "i4"), ("source", "i4")])
_SOME_STAMP = 1_111_111_111_111_111_111


class FileIndex:
    """The files in `sources`. Where several have a stamp, the first one's file is taken."""

    def __init__(self, modality: Modality, sources: Sequence[Source]) -> None:
        self.sources = list(sources)
        parts = [_rows(source.folder, modality, number) for number, source in enumerate(sources)]
        rows = np.concatenate([np.empty(0, _ROW), *parts])
        stamps, first = np.unique(rows["stamp"], return_index=True)
        self.stamps: Int64 = stamps
        self._rows = rows[first]
        self.own_stamps: Int64 = self._rows["own_stamp"]
        for source, part in zip(sources[1:], parts[1:], strict=True):
            self._warn_if_shadowed(source, part)

    def __len__(self) -> int:
        return len(self.stamps)

    def __contains__(self, stamp: int) -> bool:
        return self._row(stamp) is not None

    def file(self, stamp: int) -> File | None:
        row = self._row(stamp)
        return None if row is None else self.sources[row[3]].folder.file(row[2])

    def signatures(self, stamps: Int64) -> Int64:
        """`File.signature` for each frame, and 0 for one without a file."""
        found, signatures = contains(self.stamps, stamps), np.zeros(len(stamps), np.int64)
        rows = self._rows[self.stamps.searchsorted(stamps[found])]
        for number, source in enumerate(self.sources):
            here = rows["source"] == number
            signatures[np.flatnonzero(found)[here]] = source.folder.signatures(rows["position"][here])
        return signatures

    def stamps_of(self, interval: int) -> Int64:
        """Without those borrowed from other intervals."""
        return self.stamps[
            np.array([source.interval == interval for source in self.sources], bool)[self._rows["source"]]
        ]

    def own_stamp(self, stamp: int) -> int | None:
        """The LiDAR stamp in the name of a frame's scan or point labels."""
        row = self._row(stamp)
        return None if row is None else row[1]

    def _row(self, stamp: int) -> tuple[int, int, int, int] | None:
        at = self.stamps.searchsorted(stamp)
        return self._rows[at].item() if at < len(self.stamps) and self.stamps[at] == stamp else None

    def _warn_if_shadowed(self, source: Source, rows: Array) -> None:
        winners = self._rows[self.stamps.searchsorted(rows["stamp"])]
        shadowed = np.flatnonzero(winners["source"] != rows["source"])
        if len(shadowed):
            row, winner = rows[shadowed[0]], winners[shadowed[0]]
            used = self.sources[winner["source"]]
            warn_if_different(
                (used, used.folder.file(winner["position"])), (source, source.folder.file(row["position"]))
            )


def warn_if_different(used: tuple[Source, File], unused: tuple[Source, File]) -> None:
    """Tell of a second copy that differs, unless it is the zip that the first was unpacked beside."""
    (first, first_file), (second, second_file) = used, unused
    wrappers = [source.folder.path.relative_to(source.tree).parts[:1] for source in (first, second)]
    unpacked = first.tree == second.tree and tuple(f"{name}.zip" for name in wrappers[0]) == wrappers[1]
    if not unpacked and first.interval == second.interval and first_file.read() != second_file.read():
        warn(f"{first_file.path} and {second_file.path} differ; reading from {first.folder.path}")


def _rows(folder: Folder, modality: Modality, number: int) -> Array:
    found, unnamed, usual = [], [], _usual_rows(folder.names, modality, number)
    others = np.delete(np.arange(len(folder.names)), usual["position"]).tolist()
    for position, name in zip(others, os.fsdecode(b"\0".join(folder.names[others].tolist())).split("\0"), strict=False):
        stem, _, extension = name.rpartition(".")
        if extension.lower() in modality.extensions and not name.startswith("."):
            if stamps := stamps_in_stem(stem):
                found.append((*stamps, position, number))
            else:
                unnamed.append(name)
    if unnamed:
        warn(f"{folder.path}: ignored {len(unnamed)} file(s) not named by a time stamp, such as {min(unnamed)}")
    rows = np.append(usual, np.array(found, _ROW))
    rows = rows[np.argsort(rows["stamp"])]
    if len(twins := np.flatnonzero(np.diff(rows["stamp"]) == 0)):
        first, second = (folder.file(position).path for position in rows["position"][twins[0] :][:2])
        raise FormatError(f"{first} and {second} belong to the same frame; remove one")
    return rows


def _usual_rows(names: Array, modality: Modality, number: int) -> Array:
    """The files that are named exactly as in the release, all at once."""
    stem = scan_stem(_SOME_STAMP, _SOME_STAMP) if "txt" in modality.extensions else image_stem(_SOME_STAMP)
    if len(template := f"{stem}.{modality.extensions[0]}".encode()) > names.itemsize:
        return np.empty(0, _ROW)
    expected = np.frombuffer(template.ljust(names.itemsize, b"\0"), np.uint8)
    letters, is_digit = np.ascontiguousarray(names).view(np.uint8).reshape(len(names), -1), expected == ord("1")
    values = letters - np.where(is_digit, np.uint8(ord("0")), expected)
    highest = 9 * is_digit.astype(np.uint8)
    highest[np.flatnonzero(is_digit)[::19]] = 8  # so that it fits in int64
    positions = np.flatnonzero((values <= highest).all(axis=1))
    stamps = values[positions][:, is_digit].reshape(len(positions), is_digit.sum() // 19, 19) @ 10 ** np.arange(
        18, -1, -1
    )
    rows = np.empty(len(positions), _ROW)
    rows["stamp"], rows["own_stamp"], rows["position"], rows["source"] = stamps[:, 0], stamps[:, -1], positions, number
    return rows
