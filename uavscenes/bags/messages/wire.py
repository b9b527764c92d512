"""The two serialisations of ROS messages. Layouts are fixed by type, so a bag needs no definitions."""

import struct
from typing import Any

from ...arrays import Bytes
from ...errors import FormatError
from ...geometry.timeline import SECOND
from ..containers.container import Channel

STAMP_END = 12
_CDR_ORDER = {b"\0\0": ">", b"\0\1": "<"}
_SIZES = {code: struct.calcsize(f"<{code}") for code in "bBhHiIQfd"}


class Message:
    """Reads a message's fields in order. `stamp` is the record time until `header` finds a better one."""

    __slots__ = ("data", "definition", "is_ros2", "order", "origin", "position", "sensor_stamp", "stamp")

    def __init__(self, data: Bytes, channel: Channel, time: int, origin: object = None) -> None:
        self.data, self.stamp, self.origin = data, time, origin
        self.definition, self.is_ros2 = channel.definition, channel.encoding == "cdr"
        self.order, self.position = "<", 0
        if self.is_ros2:
            self.order, self.position = _CDR_ORDER.get(bytes(data[:2]), ""), 4
            if not self.order:
                raise FormatError(f"the message is not plain CDR: it starts with {bytes(data[:4])!r}")

    def header_stamp(self) -> int:
        """The stamp of the header that starts the message, or the record time where that is zero."""
        self.position = 4  # after ROS 1's sequence number, or CDR's preamble
        seconds, nanoseconds = self.numbers("I", 2)
        return seconds * SECOND + nanoseconds or self.stamp

    def header(self, *, keep_record_time: bool = False) -> None:
        self.sensor_stamp = self.header_stamp()  # from which point times count
        self.block()
        if not keep_record_time:
            self.stamp = self.sensor_stamp

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        """`count` numbers of one `struct` code."""
        size, position = _SIZES[code], self.position
        if self.is_ros2 and count:
            position += (4 - position) % size
        self.position = position + size * count
        if self.position > len(self.data):
            raise FormatError("the message is cut short, or is not of its type")
        return struct.unpack_from(f"{self.order}{count}{code}", self.data, position)

    def number(self, code: str) -> Any:
        return self.numbers(code)[0]

    def block(self) -> memoryview:
        """A counted array of bytes, not copied."""
        size = self.numbers("I")[0]
        self.position += size
        if self.position > len(self.data):
            raise FormatError("the message is cut short, or is not of its type")
        return memoryview(self.data)[self.position - size : self.position]

    def text(self) -> str:
        return str(self.block(), "utf-8", "replace").rstrip("\0")
