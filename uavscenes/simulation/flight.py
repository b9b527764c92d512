"""A synthetic flight: where the rig is at any time, and what its sensors record."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..arrays import Array, Float32, Float64, Int64, UInt8
from ..bags.messages.livox import POINT
from ..errors import UsageError
from ..geometry.camera import Camera
from ..geometry.geodesy import EnuOrigin, GeoTrack
from ..geometry.pose import Pose
from ..geometry.timeline import SECOND
from ..release import catalogue
from .scenery import RAW_ID
from .world import World

PERIOD = SECOND // 10
ENU_ORIGIN = EnuOrigin(40.0, 45.0, 1100.0)
# The body's axes are forward, left and up; the top of the image is ahead.
BODY_FROM_CAMERA = np.array([[0.0, -1, 0], [-1, 0, 0], [0, 0, -1]])

_RIG = catalogue.CALIBRATIONS["AMtown"]
_START = 1_700_000_000 * SECOND
_RETURNS, _LINES = 3, 6
_LOOP = (105.0, 70.0)


class Picture(NamedTuple):
    """What the camera sees: RGB, raw ids, and metres along the optical axis."""

    image: UInt8
    mask: UInt8
    depth: Float32

    def jpeg(self, quality: int = 85) -> bytes:
        return simplejpeg.encode_jpeg(self.image, quality, colorsubsampling="420")


class Sweep(NamedTuple):
    """Livox slots, three to a firing and zero where nothing returned, with the true raw id of each return."""

    slots: Array
    ids: UInt8

    @property
    def points(self) -> Float32:
        """Each in the LiDAR's frame at the instant it was measured."""
        returns = self.slots[self.slots["x"] != 0]
        return np.column_stack([returns[axis] for axis in "xyz"])


@dataclass(frozen=True, eq=False)
class Flight:
    """A loop over `world` with MARS-LVIG's rig, recorded at 10 Hz. All its data is synthetic.

    Each `traversal` flies the loop an hour later, a few metres off, in other light. `width` sets the
    images' size, `firings` the scans', and `start` how many metres into the loop the flight begins.
    """

    world: World = field(default_factory=World)
    frames: int = 20
    name: str = "synthetic"
    traversal: int = 0
    width: int = catalogue.WIDTH
    firings: int = 24_000
    altitude: float = 80.0
    speed: float = 8.0
    start: float = 0.0

    def __post_init__(self) -> None:
        if min(self.frames, self.firings) < 1 or self.width < 8 or self.traversal < 0:
            raise UsageError("a flight needs a frame, a firing, a width of 8 and a traversal from 0")

    @cached_property
    def camera(self) -> Camera:
        return _RIG.camera(width=self.width, height=round(self.width * catalogue.HEIGHT / catalogue.WIDTH))

    @property
    def camera_from_lidar(self) -> Pose:
        return _RIG.camera_from_lidar

    @cached_property
    def image_stamps(self) -> Int64:
        jitter = self._random(0).integers(0, 1_000_000, self.frames)
        return self._epoch + np.arange(self.frames) * PERIOD + jitter

    @cached_property
    def scan_stamps(self) -> Int64:
        """When each sweep begins; the image is taken 40 ms into it."""
        jitter = self._random(1).integers(0, 100_000, self.frames)
        return self._epoch + np.arange(self.frames) * PERIOD - 40_000_000 + jitter

    def stamps_at(self, rate: int) -> Int64:
        """The times of a sensor with its own clock of `rate` Hz, from before the first frame to after the last."""
        return np.arange(self._epoch - 2 * PERIOD + 13_579, self._epoch + (self.frames + 2) * PERIOD, SECOND // rate)

    def world_from_camera(self, stamps: ArrayLike) -> Float64:
        """N x 4 x 4 true poses."""
        seconds = (np.atleast_1d(stamps) - self._epoch) / SECOND
        aside, above, phase = self._random(2).uniform(-4, 4, 3) * (self.traversal > 0)
        angle = (self.start + phase + self.speed * seconds) / np.mean(_LOOP)
        a, b = np.add(_LOOP, aside)
        x, y = a * np.cos(angle), b * np.sin(angle)
        z = self.altitude + above + 0.4 * np.sin(0.7 * seconds)
        heading = np.arctan2(b * np.cos(angle), -a * np.sin(angle))
        sway = np.column_stack([heading, 0.02 * np.sin(0.9 * seconds + phase), 0.015 * np.cos(1.3 * seconds)])
        poses = np.tile(np.eye(4), (len(seconds), 1, 1))
        poses[:, :3, :3] = Rotation.from_euler("ZYX", sway).as_matrix() @ BODY_FROM_CAMERA
        poses[:, :3, 3] = np.column_stack([x, y, z])
        return poses

    def track(self, stamps: Int64) -> GeoTrack:
        """The camera's true position on the Earth."""
        return GeoTrack.from_fixes(stamps, ENU_ORIGIN.to_geodetic(self.world_from_camera(stamps)[:, :3, 3]))

    def picture(self, frame: int) -> Picture:
        pose = self.world_from_camera(self.image_stamps[frame])[0]
        hits = self.world.cast(pose[:3, 3], self._pixel_rays @ pose[:3, :3].T)
        shape = self.camera.height, self.camera.width
        light = np.rint(np.arange(256) * (1 - 0.07 * (self.traversal % 4))).astype(np.uint8)
        image = light[hits.colours] if self.traversal % 4 else hits.colours
        return Picture(
            image.reshape(*shape, 3), hits.ids.reshape(shape), hits.distance.reshape(shape).astype(np.float32)
        )

    def sweep(self, frame: int) -> Sweep:
        offsets = np.arange(self.firings) * PERIOD // self.firings
        stamps = self.scan_stamps[frame] + offsets
        poses = self.world_from_camera(stamps) @ self.camera_from_lidar.matrix
        chance = self._random(3, frame).random((self.firings, 2))
        slots, ids = np.zeros((self.firings, _RETURNS), POINT), np.zeros((self.firings, _RETURNS), np.uint8)
        slots["offset_time"], slots["line"] = offsets[:, None], np.arange(self.firings)[:, None] % _LINES
        # A few beams are lost, and the rim of a few gives a second return.
        for number, fired in enumerate((chance[:, 0] > 0.005, chance[:, 1] < 0.03)):
            beams = self._rosette((stamps[fired] - self._epoch) / SECOND, slots["line"][fired, 0] + 0.4 * number)
            hits = self.world.cast(poses[fired, :3, 3], np.einsum("nij,nj->ni", poses[fired, :3, :3], beams))
            wet = (hits.ids == RAW_ID["river"]) & (chance[fired, 0] < 0.6)
            for axis, values in zip("xyz", (beams * hits.distance[:, None]).T, strict=True):
                slots[axis][fired, number] = np.where(wet, 0, np.round(values, 3))  # Livox counts millimetres
            slots["reflectivity"][fired, number] = hits.colours[:, 1] // 2 * ~wet
            slots["tag"][fired, number] = (number + 1 << 4) * ~wet
            ids[fired, number] = hits.ids
        return Sweep(slots.ravel(), ids[slots["x"] != 0])

    @staticmethod
    def _rosette(seconds: Float64, lines: Array) -> Float64:
        """Unit beams through two counter-rotating prisms, whose rates never bring the pattern back."""
        swing = (np.exp(2j * np.pi * 121.6 * seconds) + np.exp(-2j * np.pi * 77.73 * seconds)) / 2
        sideways, upward = np.radians(38.6) * swing.real, np.radians(34.2 * swing.imag + 0.4 * (lines - 2.5))
        off_axis = np.hypot(sideways, upward)
        return np.column_stack([np.cos(off_axis), *(np.sinc(off_axis / np.pi) * (sideways, upward))])

    @cached_property
    def _pixel_rays(self) -> Float64:
        return self.camera.pixel_rays()

    @property
    def _epoch(self) -> int:
        return _START + 3600 * SECOND * self.traversal

    def _random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.traversal, *purpose])
