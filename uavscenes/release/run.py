"""What all the frames of one run share. Each part is read when it is first asked for."""

from functools import cached_property
from pathlib import Path

import numpy as np

from ..arrays import Bool, Int64
from ..errors import FormatError, MissingDataError, UAVScenesError, UsageError, listed
from ..formats import image
from ..formats.calibration import Calibration, decode_calibration
from ..formats.classes import Classes, decode_classes
from ..formats.extraction import decode_extraction
from ..formats.poses import PoseTable
from ..geometry.camera import Camera
from ..geometry.geodesy import GeoTrack
from ..geometry.timeline import contains
from ..memory import reuse_large_buffers
from . import catalogue, layout
from .discovery import RunSources
from .index import FileIndex, warn_if_different
from .layout import FRAME_FIELDS, RUN_FIELDS, Modality
from .pack import RunPack
from .storage import File
from .tables import read_poses, read_rtk

_HEADER_BYTES = 4096


class RunData:
    def __init__(
        self,
        root: Path,
        name: str,
        interval: int,
        sources: RunSources,
        calibration: Calibration | None = None,
        *,
        published: bool = False,
    ) -> None:
        self.root, self.name, self.interval, self.sources = root, name, interval, sources
        self._chosen_calibration, self._published = calibration, published
        reuse_large_buffers()
        self._indexes: dict[Modality, FileIndex] = {}
        self._cameras: dict[tuple[int, int], Camera] = {}

    def index(self, modality: Modality) -> FileIndex:
        """This interval's files. Masks are also borrowed from other intervals, whose images are the same.

        Point labels never are: they follow the rows of one particular scan file.
        """
        if modality not in self._indexes:
            sources = sorted(self.sources.folders[modality], key=lambda s: s.interval != self.interval)
            usable = [s for s in sources if s.interval == self.interval or modality is Modality.MASK]
            self._indexes[modality] = FileIndex(modality, usable)
        return self._indexes[modality]

    @cached_property
    def stamps(self) -> Int64:
        """A frame is an image or a scan; in a run that has only labels, it is a label."""
        stamps = np.union1d(self.index(Modality.IMAGE).stamps, self.index(Modality.SCAN).stamps)
        if not len(stamps):
            stamps = np.union1d(
                self.index(Modality.MASK).stamps_of(self.interval), self.index(Modality.POINT_LABELS).stamps
            )
        stamps.flags.writeable = False
        return stamps

    def has(self, field: str, stamps: Int64) -> Bool:
        """Which of the frames at `stamps` have the field."""
        if field in FRAME_FIELDS:
            return contains(self.index(FRAME_FIELDS[field]).stamps, stamps)
        if field not in RUN_FIELDS:
            raise UsageError(f"a frame has no field {field!r}; it has {listed([*FRAME_FIELDS, *RUN_FIELDS])}")
        if not self.sources.files[RUN_FIELDS[field]]:
            return np.zeros(len(stamps), bool)
        return contains(self.poses.trajectory.stamps, stamps) if field == "pose" else self.rtk.covers(stamps)

    def run_file(self, name: str, *, borrow: bool = True) -> File | None:
        """This interval's file or, if allowed to `borrow`, another's."""
        found = [pair for pair in self.sources.files[name] if pair[0].interval in (self.interval, None)]
        found = found or self.sources.files[name] * borrow
        for other in found[1:]:
            warn_if_different(found[0], other)
        return found[0][1] if found else None

    def _require(self, name: str, what: str) -> File:
        if (file := self.run_file(name)) is None:
            raise MissingDataError(f"{self.root}: run {self.name} has no {what}: {name} is not in its folder")
        return file

    @cached_property
    def labels_of_other_scans(self) -> frozenset[int]:
        """The frames whose point labels are named after another scan than their own."""
        scans, labels = self.index(Modality.SCAN), self.index(Modality.POINT_LABELS)
        both, i, j = np.intersect1d(scans.stamps, labels.stamps, assume_unique=True, return_indices=True)
        named = labels.own_stamps[j]
        return frozenset(both[(named != scans.own_stamps[i]) & (named != both)].tolist())

    @cached_property
    def pack(self) -> RunPack:
        return RunPack(self)

    @cached_property
    def poses(self) -> PoseTable:
        return read_poses(self._require(layout.POSES, "poses"))

    @cached_property
    def rtk(self) -> GeoTrack:
        return read_rtk(self._require(layout.RTK, "RTK positions"))

    @cached_property
    def image_time_offset(self) -> int:
        """The LiDAR's clock minus the camera's, on which the poses are."""
        file = self.run_file(layout.EXTRACTION, borrow=False)
        return file.decode(decode_extraction).image_time_offset_ns if file else 0

    @cached_property
    def classes(self) -> Classes:
        file = self.run_file(layout.CLASSES)
        return file.decode(decode_classes) if file else catalogue.CLASSES

    @cached_property
    def calibration(self) -> Calibration:
        if self._chosen_calibration:
            return self._chosen_calibration
        built_in = catalogue.run_calibration(self.name, published=self._published)
        if not (built_in and self._published) and (file := self.run_file(layout.CALIBRATION, borrow=not built_in)):
            return _read_calibration(file)
        if built_in:
            return built_in
        raise MissingDataError(
            f"{self.root}: run {self.name} has no calibration. Put a {layout.CALIBRATION} with MARS-LVIG's "
            "keys in its folder, or pass one as --calibration or calibration=."
        )

    @cached_property
    def is_calibrated(self) -> bool:
        """Whether points can be projected into the images."""
        try:
            return self.calibration.camera_from_lidar is not None
        except MissingDataError:
            return False

    @cached_property
    def image_size(self) -> tuple[int, int]:
        """Width and height of the first readable image or, with no images, mask."""
        index = self.index(Modality.IMAGE) or self.index(Modality.MASK)
        errors = []
        for file in filter(None, map(index.file, index.stamps)):
            try:
                return read_image_size(file)
            except UAVScenesError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        if not self.calibration.sized:
            raise MissingDataError(
                f"{self.calibration.source}: add `width:` and `height:`, since run {self.name} has no images"
            )
        return self.calibration.lens.width, self.calibration.lens.height

    def camera(self, size: tuple[int, int] | None = None) -> Camera:
        """The LiDAR's camera for images of `size`, by default that of the images on disk."""
        width, height = size = size or self.image_size
        if size not in self._cameras:
            self._cameras[size] = self._camera_on_disk.resize(width=width, height=height)
        return self._cameras[size]

    @cached_property
    def _camera_on_disk(self) -> Camera:
        return self.calibration.camera(width=self.image_size[0], height=self.image_size[1])

    @cached_property
    def map_camera(self) -> Camera:
        if file := self.run_file(layout.MAP_CAMERA):
            lens = _read_calibration(file)
        elif self.sources.files[layout.POSES] and self.poses.camera is not None:
            lens = Calibration(self._require(layout.POSES, "poses").path, self.poses.camera, None)
        else:
            return self.camera()
        return lens.camera(width=self.image_size[0], height=self.image_size[1])


def _read_calibration(file: File) -> Calibration:
    return file.decode(lambda data: decode_calibration(data, file.path))


def read_image_size(file: File) -> tuple[int, int]:
    try:
        return file.decode(image.image_size, _HEADER_BYTES)
    except FormatError:  # metadata can push a JPEG's size further in
        return file.decode(image.image_size)
