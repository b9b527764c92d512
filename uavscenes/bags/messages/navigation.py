"""Position, heading, attitude and inertial messages, as flat rows in the units they were recorded in."""

from typing import TYPE_CHECKING, NamedTuple

from .wire import Message

if TYPE_CHECKING:
    from pyquaternion import Quaternion

_SOLUTIONS = {
    0: "none",
    16: "single",
    17: "differential",
    **dict.fromkeys((32, 33, 34), "float"),
    **dict.fromkeys((48, 49, 50), "fixed"),
}


class Fix(NamedTuple):
    """`status` is NavSatFix's: negative for no fix."""

    stamp: int
    latitude: float
    longitude: float
    altitude: float
    status: int


class RtkQuality(NamedTuple):
    """`solution` is fixed, float, differential, single, none or other."""

    stamp: int
    code: int
    solution: str


class RtkHeading(NamedTuple):
    """Degrees. `yaw` is that of the antennas, and the drone's `heading` about 90 more."""

    stamp: int
    yaw: int
    heading: int


class Attitude(NamedTuple):
    stamp: int
    qx: float
    qy: float
    qz: float
    qw: float

    @property
    def quaternion(self) -> "Quaternion":
        from pyquaternion import Quaternion

        return Quaternion(w=self.qw, x=self.qx, y=self.qy, z=self.qz)


class Imu(NamedTuple):
    """Orientation, turn rates in rad/s, and acceleration: m/s², but g from Livox's drivers."""

    stamp: int
    qx: float
    qy: float
    qz: float
    qw: float
    wx: float
    wy: float
    wz: float
    ax: float
    ay: float
    az: float

    @property
    def angular_velocity(self) -> tuple[float, float, float]:
        return self.wx, self.wy, self.wz

    @property
    def linear_acceleration(self) -> tuple[float, float, float]:
        return self.ax, self.ay, self.az


def decode_fix(message: Message) -> Fix:
    status, _ = message.number("b"), message.number("H")
    latitude, longitude, altitude, *_ = message.numbers("d", 12)
    return Fix(message.stamp, latitude, longitude, altitude, status)


def decode_rtk_quality(message: Message) -> RtkQuality:
    code = message.number("B")
    return RtkQuality(message.stamp, code, _SOLUTIONS.get(code, "other"))


def decode_rtk_heading(message: Message) -> RtkHeading:
    yaw = message.number("h")
    return RtkHeading(message.stamp, yaw, (yaw + 90) % 360)


def decode_attitude(message: Message) -> Attitude:
    return Attitude(message.stamp, *message.numbers("d", 4))


def decode_imu(message: Message) -> Imu:
    values = message.numbers("d", 37)  # each of the three is followed by its covariance
    return Imu(message.stamp, *values[:4], *values[13:16], *values[25:28])
