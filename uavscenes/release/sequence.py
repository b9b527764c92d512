"""The frames of one run."""

import collections.abc
import operator
from collections.abc import Iterator
from typing import overload

import numpy as np

from ..arrays import Bool, Float64, Int64
from ..errors import MissingDataError
from ..formats.classes import Classes
from ..formats.stamps import format_stamp
from ..geometry.camera import Camera
from ..geometry.pose import Pose
from .frame import Frame
from .run import RunData


class Sequence(collections.abc.Sequence[Frame]):
    """A run's frames in time order. A slice is again a `Sequence`."""

    def __init__(self, run: RunData, stamps: Int64 | None = None) -> None:
        self.run = run
        self._stamps = stamps

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def interval(self) -> int:
        return self.run.interval

    @property
    def stamps(self) -> Int64:
        """Each frame's time, in nanoseconds."""
        return self.run.stamps if self._stamps is None else self._stamps

    @property
    def camera(self) -> Camera:
        """The camera that goes with the LiDAR, at the size of the images on disk."""
        return self.run.camera()

    @property
    def camera_from_lidar(self) -> Pose:
        return self.run.calibration.camera_from_lidar

    @property
    def map_camera(self) -> Camera:
        """The camera that goes with the poses: the one `calibrate` wrote, else their `P3x3`, else `camera`."""
        return self.run.map_camera

    @property
    def classes(self) -> Classes:
        return self.run.classes

    @property
    def rtk(self) -> Float64:
        """N x 5 latitude, longitude, altitude, easting and northing at the frames' times; NaN far from any fix."""
        return self.run.rtk.at(self.stamps)

    @property
    def poses(self) -> Float64:
        """N x 4 x 4 `world_from_camera`; NaN for a frame that has none."""
        trajectory, matrices = self.run.poses.trajectory, np.full((len(self), 4, 4), np.nan)
        known = self.run.has("pose", self.stamps)
        matrices[known] = trajectory.matrices[trajectory.stamps.searchsorted(self.stamps[known])]
        return matrices

    def having(self, *fields: str) -> Sequence:
        """The frames for which `Frame.has` is true of all the fields."""
        chosen = self
        for field in fields:
            chosen = chosen.where(self.run.has(field, chosen.stamps))
        return chosen

    def where(self, keep: Bool) -> Sequence:
        """The frames at which an array of N booleans is true."""
        return Sequence(self.run, self.stamps[keep])

    def at(self, stamp: int) -> Frame:
        """The frame with exactly this stamp."""
        if operator.index(stamp) not in self.stamps:
            raise MissingDataError(f"{self.run.root}: run {self.name} has no frame {format_stamp(stamp)}")
        return Frame(self.run, int(stamp))

    def __len__(self) -> int:
        return len(self.stamps)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence: ...
    def __getitem__(self, index: int | slice) -> Frame | Sequence:
        if isinstance(index, slice):
            return Sequence(self.run, self.stamps[index])
        return Frame(self.run, int(self.stamps[operator.index(index)]))

    def __iter__(self) -> Iterator[Frame]:
        return (Frame(self.run, stamp) for stamp in self.stamps.tolist())

    def __repr__(self) -> str:
        return f"Sequence({self.name!r}, {len(self)} frames, interval {self.interval})"
