"""Serialised messages: their header stamps, and the standard types through rosbags."""

import functools
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays import Bytes
from ..errors import FormatError
from ..geometry.timeline import SECOND
from .container import Channel

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

STAMP_END = 12


class Message(NamedTuple):
    """`source` names the file, topic and time in errors."""

    channel: Channel
    data: Bytes
    stamp: int
    source: object


def header_stamp(data: Bytes) -> int:
    if len(data) < STAMP_END:
        raise FormatError("the message is too short to have a header")
    seconds, nanoseconds = struct.unpack_from("<II", data, 4)
    return seconds * SECOND + nanoseconds


def deserialize(message: Message) -> Any:
    """Uses the standard definition of the type, so that the bag's own does not matter."""
    from rosbags.serde import SerdeError

    kind = message.channel.type.replace("/", "/msg/")
    try:
        return _typestore().deserialize_ros1(memoryview(message.data), kind)
    except (SerdeError, struct.error, ValueError, AssertionError, IndexError) as error:
        raise FormatError(f"the message is not a whole {message.channel.type}") from error


@functools.cache
def _typestore() -> "Typestore":
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS1_NOETIC)
