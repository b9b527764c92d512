"""One instant of a run."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Bool, Bytes, Float32, UInt8
from ..errors import FormatError, MissingDataError, listed, naming
from ..formats import depth_png, image, npy, png, point_text, scan_npy
from ..formats.classes import Classes
from ..formats.stamps import format_stamp
from ..geometry.camera import Camera
from ..geometry.geodesy import GeoPosition
from ..geometry.pose import Pose
from ..geometry.projection import nearest_pixels, sparse_depth
from ..geometry.scan import Scan
from ..geometry.view import WHOLE, Region, Size, View, checked_size
from . import layout
from .layout import Modality
from .run import RunData, read_image_size
from .storage import File

if TYPE_CHECKING:
    from PIL.Image import Image

# Colours come from the image at about this width, where a pixel is as large as the gaps between points.
_COLOUR_WIDTH = 306


@dataclass(frozen=True, repr=False)
class Frame:
    """Methods read a file each time they are called. What is not on disk raises `MissingDataError`."""

    _run: RunData
    stamp: int
    """The image's time, in nanoseconds."""

    def __repr__(self) -> str:
        return f"Frame({self.sequence!r}, {format_stamp(self.stamp)})"

    @property
    def sequence(self) -> str:
        """The run's name."""
        return self._run.name

    @property
    def classes(self) -> Classes:
        return self._run.classes

    def has(self, field: str) -> bool:
        """Whether it has an `image`, `mask`, `points`, `point_labels`, `pose`, `rtk`, `instances` or `dense_depth`."""
        return bool(self._run.has(field, np.array([self.stamp]))[0])

    def has_file(self, modality: Modality) -> bool:
        return self.stamp in self._run.index(modality)

    def file(self, modality: Modality) -> File:
        index = self._run.index(modality)
        if (file := index.file(self.stamp)) is None:
            where = listed(source.folder.path for source in index.sources) if index.sources else self._run.root
            raise MissingDataError(
                f"{where}: no {modality.noun} for {self._name}; "
                f"it belongs in a folder named interval{self._run.interval}_{modality.folder}"
            )
        return file

    def read_ahead(self, fields: Iterable[str], size: Size) -> None:
        """Start fetching these fields from the pack, without waiting."""
        for shelf in self._run.pack.shelves(fields, size):
            shelf.read_ahead(self.stamp)

    def image(self, size: Size = None, region: Region = WHOLE) -> UInt8:
        """H x W x 3 RGB. A number for `size` gives the centre square, and `(h, w)` the whole image, resized."""
        size = checked_size(size)
        if (packed := self._run.pack.get(self, "image", size)) is not None:
            return np.ascontiguousarray(packed[region])

        def decode(data: Bytes) -> UInt8:
            return image.decode_view(data, View.of(*image.image_size(data), size), region)

        return np.ascontiguousarray(self.file(Modality.IMAGE).decode(decode))

    def mask(self, size: Size = None, region: Region = WHOLE) -> UInt8:
        """H x W classes, 255 for ignore, aligned with `image(size, region)`."""
        size = checked_size(size)
        if (packed := self._run.pack.get(self, "mask", size)) is not None:
            return np.ascontiguousarray(packed[region])
        file, raw, classes = self.file(Modality.MASK), self.raw_mask(), self._run.classes
        view = View.of(*self.image_size, size)
        with naming(file.path):
            if (sampled := view.sample(raw, region)).shape != raw.shape:
                classes.check(raw)
            return classes.from_raw(sampled)

    def raw_mask(self) -> Array:
        """The mask as it is in its file: raw ids, unchecked, at the file's size."""
        return self.file(Modality.MASK).decode(png.decode_ids)

    def points(self, *, deskew: bool = False) -> Float32:
        """N x 3 metres in the LiDAR frame, whose x points at the ground.

        With `deskew`, the motion during the sweep is undone, and the frame is the LiDAR's at the image's stamp.
        """
        if not deskew and (packed := self._run.pack.get(self, "points")) is not None:
            return packed
        scan = self.scan()
        if not deskew or not len(scan.points):
            return scan.points
        if scan.times is None:
            raise MissingDataError(
                f"{self.file(Modality.SCAN).path}: the scan has no point times to deskew by. "
                "Extract it with --scan-format npy, from a sensor that has them."
            )
        stamps = self._scan_time + scan.times
        points = self._run.poses.trajectory.deskew(scan.points, stamps, self.camera_from_lidar, to=self.stamp)
        if points is None:
            raise self._no_pose_near_scan()
        return points

    def scan(self) -> Scan:
        """The points with their reflectivity, times, tag and line, which only npy scans have."""
        points, fields = self.file(Modality.SCAN).decode(_decode_scan)
        return Scan(self.scan_stamp, points, fields, fields["time"].copy if "time" in fields else None)

    def point_labels(self, points: Sized | None = None) -> UInt8:
        """N classes, in the order of `points()`. Pass those if you have them, to spare counting them again."""
        if (packed := self._run.pack.get(self, "point_labels")) is not None:
            return self._for_the_scan(packed, points)
        raw, classes = self.raw_point_labels(points), self._run.classes
        with naming(self.file(Modality.POINT_LABELS).path):
            return classes.from_raw(raw)

    def raw_point_labels(self, points: Sized | None = None) -> Array:
        """N raw ids, as in the file."""
        return self._for_the_scan(self.file(Modality.POINT_LABELS).decode(point_text.decode_ids), points)

    def _for_the_scan(self, labels: Array, points: Sized | None) -> Array:
        """The labels, once they are known to fit the frame's scan, if it has one."""
        if self.stamp in self._run.labels_of_other_scans:
            file, scan = self.file(Modality.POINT_LABELS), self.file(Modality.SCAN)
            raise FormatError(f"{file.path}: these labels are for another scan than {scan.path}")
        count = len(points) if points is not None else len(self.points()) if self.has("points") else len(labels)
        if len(labels) != count and self.has("points"):
            raise count_error(self.file(Modality.POINT_LABELS), len(labels), self.file(Modality.SCAN), count)
        return labels

    def point_colors(self, points: Float32 | None = None) -> tuple[UInt8, Bool]:
        """N x 3 RGB for `points()`, and which of them the image sees. The others are black."""
        points, (width, height) = self.points() if points is None else points, self.image_size
        shrink = max(step for step in (1, 2, 4, 8) if step == 1 or width >= step * _COLOUR_WIDTH)
        camera = self._run.camera((-(-width // shrink), -(-height // shrink)))
        pixels = self.image((camera.height, camera.width)).reshape(-1, 3)
        indices, rows, columns, _ = nearest_pixels(points, camera, self.camera_from_lidar)
        source = np.full(len(points), len(pixels))
        source[indices] = rows * camera.width + columns
        return np.append(pixels, np.zeros((1, 3), np.uint8), axis=0).take(source, axis=0), source < len(pixels)

    def depth(self, *, deskew: bool = False) -> Float32:
        """H x W metres along the optical axis, from the scan; 0 where no point falls."""
        return sparse_depth(self.points(deskew=deskew), self.camera, self.camera_from_lidar)

    def dense_depth(self, size: Size = None, region: Region = WHOLE) -> Float32:
        """H x W metres along the optical axis, as `render depth` stored them; 0 where the map has nothing."""
        return depth_png.in_metres(self._raster(Modality.DENSE_DEPTH, depth_png.decode_centimetres, size, region))

    def instances(self, size: Size = None, region: Region = WHOLE) -> Array:
        """H x W numbers of the polygons that `render labels` drew; 0 where there is none."""
        return self._raster(Modality.INSTANCES, png.decode_ids, size, region).astype(np.int32)

    def _raster(self, kind: Modality, decode: Callable[[Bytes], Array], size: Size, region: Region) -> Array:
        view = View.of(*self.image_size, checked_size(size))
        return self.file(kind).decode(lambda data: view.sample(decode(data), region))

    def plot(self, panels: Iterable[str] | None = None, *, width: int = 420) -> "Image":
        """A Pillow picture of `image`, `mask`, `points` and `depth`, or what there is of them. Notebooks show it."""
        from ..viz.frame import draw_frame

        return draw_frame(self, panels, width)

    @cached_property
    def image_size(self) -> tuple[int, int]:
        """Width and height of this frame's image."""
        if not self.has_file(Modality.IMAGE):
            return self._run.image_size
        if (packed := self._run.pack.get(self, "image_size")) is not None:
            return int(packed[0]), int(packed[1])
        return read_image_size(self.file(Modality.IMAGE))

    @property
    def camera(self) -> Camera:
        """The sequence's `camera`, at the size of this frame's image."""
        return self._run.camera(self.image_size)

    @property
    def map_camera(self) -> Camera:
        """The sequence's `map_camera`, at the size of this frame's image."""
        return self._run.map_camera.resize(width=self.image_size[0], height=self.image_size[1])

    @property
    def is_calibrated(self) -> bool:
        """Whether there is a `camera_from_lidar`."""
        return self._run.is_calibrated

    @property
    def camera_from_lidar(self) -> Pose:
        return self._run.calibration.camera_from_lidar

    @property
    def scan_stamp(self) -> int:
        """When the scan began, in nanoseconds; the image's stamp if the frame has no scan."""
        stamps = (self._run.index(kind).own_stamp(self.stamp) for kind in (Modality.SCAN, Modality.POINT_LABELS))
        return next((stamp for stamp in stamps if stamp is not None), self.stamp)

    @property
    def world_from_camera(self) -> Pose:
        return Pose(self._run.poses.matrices[self._pose_row()])

    @cached_property
    def world_from_lidar(self) -> Pose:
        """The LiDAR's pose at `scan_stamp`."""
        world_from_camera = self._run.poses.trajectory.at(self._scan_time)
        if world_from_camera is None:
            raise self._no_pose_near_scan()
        return world_from_camera @ self.camera_from_lidar

    @property
    def pose_measured(self) -> bool:
        """False where the release interpolated the pose."""
        return bool(self._run.poses.measured[self._pose_row()])

    @property
    def rtk(self) -> GeoPosition:
        """The RTK position, interpolated to `stamp`."""
        values = self._run.rtk.at(np.array([self.stamp]))[0]
        if np.isnan(values[0]):
            raise MissingDataError(f"{self._run_file(layout.RTK)}: no fix within a second of {self._name}")
        return GeoPosition(*values.tolist())

    @property
    def _name(self) -> str:
        return f"frame {format_stamp(self.stamp)} of {self.sequence}"

    @property
    def _scan_time(self) -> int:
        """`scan_stamp` on the camera's clock."""
        scanned = self.has("points") or self.has("point_labels")
        return self.scan_stamp - self._run.image_time_offset if scanned else self.stamp

    def _no_pose_near_scan(self) -> MissingDataError:
        return MissingDataError(f"{self._run_file(layout.POSES)}: no pose near the scan of {self._name}")

    def _run_file(self, name: str) -> str:
        file = self._run.run_file(name)
        return file.path if file else name

    def _pose_row(self) -> int:
        if self.has("pose"):
            return int(self._run.poses.stamps.searchsorted(self.stamp))
        if self.stamp in self._run.poses.stamps:
            raise FormatError(f"{self._run_file(layout.POSES)}: the T4x4 of {self._name} is not a rigid transform")
        raise MissingDataError(f"{self._run_file(layout.POSES)}: no pose for {self._name}")


def _decode_scan(data: Bytes) -> tuple[Float32, dict[str, Array]]:
    return scan_npy.decode_scan(data) if data[:6] == npy.MAGIC else (point_text.decode_scan(data), {})


def count_error(file: File, labels: int, scan: File, points: int) -> FormatError:
    return FormatError(
        f"{file.path}: {labels} labels for the {points} points of {scan.path}. One of the two is cut "
        "short, or the scan was extracted from a bag and the labels are the release's."
    )
