"""Livox's CustomMsg, as a view of the message's bytes: no object for each point."""

import re
from functools import partial

import numpy as np

from ...arrays import Int64
from ...errors import FormatError
from ...geometry.scan import Scan
from ...geometry.timeline import SECOND
from .slots import LONGEST_SWEEP, SlotFields, scan_from_slots
from .wire import Message

_FIELDS = [("offset_time", "<u4"), ("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("reflectivity", "u1")]
POINT = np.dtype([*_FIELDS, ("tag", "u1"), ("line", "u1")])
_UNTAGGED_POINT = np.dtype([*_FIELDS, ("line", "u1")])  # before December 2019
_WITHOUT_TAG = re.compile(r"uint8\s+reflectivity.*\s+uint8\s+line")
_CDR_STRIDE = 20
_USUAL_SWEEP = SECOND // 10


def decode_livox(message: Message) -> Scan:
    timebase = message.number("Q")
    count = message.numbers("I", 3)[2]  # the array's own length; point_num can differ
    size = len(message.data) - message.position
    if message.is_ros2 and 0 <= size - max(count * _CDR_STRIDE - 1, 0) < 8:  # the last point has no padding
        point, stride = POINT if message.order == "<" else POINT.newbyteorder(), _CDR_STRIDE
    elif not message.is_ros2 and size == count * POINT.itemsize:
        point, stride = POINT, POINT.itemsize
    elif size == count * _UNTAGGED_POINT.itemsize and _WITHOUT_TAG.search(message.definition):
        point, stride = _UNTAGGED_POINT, _UNTAGGED_POINT.itemsize
    else:
        raise FormatError(f"the Livox message has {size} bytes for {count} points")
    slots = np.ndarray(count, point, message.data, message.position, (stride,))
    # Offsets count from the timebase. If that is on another clock, the header is the best there is.
    lead = timebase - message.sensor_stamp
    return scan_from_slots(message.stamp, slots, partial(_times, lead if abs(lead) < SECOND else 0))


def _times(lead: int, fields: SlotFields) -> Int64 | None:
    if not len(fields.kept):
        return np.empty(0, np.int64)
    offsets = fields.slots["offset_time"].astype(np.uint32)
    timed = offsets != 0  # empty slots may or may not have their times
    timed[fields.kept] = True
    # Signed differences, because a packet from before the timebase wraps around to 4.29 s.
    base = offsets[timed.argmax() :][:1]
    times = (offsets - base).view(np.int32).astype(np.int64) + base.view(np.int32)
    first, last = times[timed].min(), times[timed].max()
    if last - first > LONGEST_SWEEP:
        return None
    # Driver2 1.2 does not restart its offsets with each message, so they lie far from their sweep.
    adrift = base.view(np.int32)[0] < -_USUAL_SWEEP / 5 or (first > 0.9 * (last - first) and last > 1.5 * _USUAL_SWEEP)
    return times[fields.kept] + (lead - first if adrift else lead)
