"""A video or a folder of pictures, as frames that a point file can name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import simplejpeg

from ..arrays import UInt8
from ..errors import FormatError, MissingDataError, UAVScenesError, UsageError, listed, naming
from ..formats import footage, image
from ..release.storage import DiskFile

_QUALITY = 95

Key = int | str


class Picture(NamedTuple):
    """`original` is its file, where that can be used as it is."""

    pixels: UInt8
    original: bytes | None = None

    def jpeg(self) -> bytes:
        return self.original or simplejpeg.encode_jpeg(self.pixels, _QUALITY, colorsubsampling="420")


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.errors: list[UAVScenesError] = []

    @abstractmethod
    def has(self, key: Key) -> bool:
        """As far as can be told before reading."""

    @abstractmethod
    def stem(self, key: Key) -> str: ...

    @abstractmethod
    def identity(self) -> str:
        """The same wherever it is moved."""

    @abstractmethod
    def read(self, keys: Collection[Key]) -> Iterator[tuple[Key, Picture]]:
        """In order. What cannot be read goes to `errors`."""


class Video(Source):
    """Frames count from 1."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        video = footage.open_video(path)
        if not video.grab():
            raise FormatError(f"{path}: no frame can be read; it is damaged, or not a video")
        self._stated_length = video.get(cv2.CAP_PROP_FRAME_COUNT)

    def has(self, key: Key) -> bool:
        return isinstance(key, int) and key >= 1

    def stem(self, key: Key) -> str:
        return f"{key:06d}"

    def identity(self) -> str:
        return f"{self.path.stat().st_size} bytes"

    def read(self, keys: Collection[Key]) -> Iterator[tuple[Key, Picture]]:
        number, last = 0, max(map(int, keys), default=0)
        for number, video in zip(range(1, last + 1), footage.grabs(footage.open_video(self.path)), strict=False):
            if number in keys:
                yield number, Picture(footage.retrieved(video))
        if number < min(last, 0.98 * self._stated_length - 2):  # some headers only estimate it
            message = f"it is damaged or cut short: {number} of its {self._stated_length:.0f} frames can be read"
            self.errors.append(FormatError(f"{self.path}: {message}"))


class Folder(Source):
    """A picture's number is the last one in its name."""

    def __init__(self, path: Path, by_name: bool) -> None:
        super().__init__(path)
        self.files: dict[Key, Path] = {}
        for file in footage.files_in(path, footage.PICTURES):
            numbers = re.findall(r"[0-9]+", file.stem)
            if (by_name or numbers) and (
                twin := self.files.setdefault(file.name if by_name else int(numbers[-1]), file)
            ) != file:
                raise UsageError(
                    f"{twin} and {file} have the same number. Keep one video to a folder, "
                    "or give file names in place of numbers in the point file."
                )
        if not self.files:
            found = listed(sorted(entry.name for entry in path.iterdir()), 8)
            raise MissingDataError(f"{path}: expected {'numbered ' * (not by_name)}JPEG or PNG files; found {found}")

    def has(self, key: Key) -> bool:
        return key in self.files

    def stem(self, key: Key) -> str:
        return self.files[key].stem

    def identity(self) -> str:
        return f"{len(self.files)} pictures of {sum(file.stat().st_size for file in self.files.values())} bytes"

    def read(self, keys: Collection[Key]) -> Iterator[tuple[Key, Picture]]:
        for key in sorted(keys):
            try:
                data = bytes(DiskFile(str(self.files[key])).read())
                with naming(self.files[key]):
                    pixels, is_turned = footage.decode_upright(data)
            except UAVScenesError as error:
                self.errors.append(error)
            else:
                yield key, Picture(pixels, data if image.is_jpeg(data) and not is_turned else None)


def open_source(path: Path, by_name: bool) -> Source:
    if path.is_dir():
        return Folder(path, by_name)
    if not path.is_file():
        raise MissingDataError(f"{path}: no such video or folder")
    if by_name:
        raise UsageError(f"the points name pictures, and {path} is not a folder")
    return Video(path)
