"""Livox's CustomMsg, as a view of the message's bytes: no object for each point."""

import struct

import numpy as np

from ..errors import FormatError
from .scans import Scan, scan_from_slots
from .wire import Message

POINT = np.dtype(
    [
        ("offset_time", "<u4"),
        ("x", "<f4"),
        ("y", "<f4"),
        ("z", "<f4"),
        ("reflectivity", "u1"),
        ("tag", "u1"),
        ("line", "u1"),
    ]
)


def decode_livox(message: Message) -> Scan:
    data = message.data
    try:
        start = 36 + struct.unpack_from("<I", data, 12)[0]  # after the frame id
        (count,) = struct.unpack_from("<I", data, start - 4)  # not point_num, which can differ
    except struct.error:
        raise FormatError("the Livox message is cut short") from None
    if len(data) - start != count * POINT.itemsize:
        raise FormatError(f"the Livox message has {len(data) - start} bytes for {count} points")
    return scan_from_slots(message.stamp, np.frombuffer(data, POINT, count, start))
