"""Position messages."""

from typing import NamedTuple

from .wire import Message, deserialize


class Fix(NamedTuple):
    """`status` is NavSatFix's: -1 for no fix."""

    stamp: int
    latitude: float
    longitude: float
    altitude: float
    status: int


def decode_fix(message: Message) -> Fix:
    fix = deserialize(message)
    return Fix(message.stamp, fix.latitude, fix.longitude, fix.altitude, fix.status.status)
