"""sensor_msgs/PointCloud2, in any layout."""

from functools import partial

import numpy as np

from ...arrays import Int64
from ...errors import FormatError, listed
from ...geometry.scan import Scan
from ...geometry.timeline import SECOND
from .slots import LONGEST_SWEEP, SlotFields, scan_from_slots
from .wire import Message

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), 1))
# As integers these are nanoseconds: Ouster's, Livox's and Autoware's.
_NANOSECOND_FIELDS = ("t", "offset_time", "time_stamp")
_TIME_FIELDS = (*_NANOSECOND_FIELDS, "time", "timestamp", "timestamps", "time_offset", "point_time_offset")
_UNITS = (SECOND, 1_000_000, 1000, 1)


def decode_point_cloud(message: Message) -> Scan:
    height, width, field_count = message.numbers("I", 3)
    fields = [
        (message.text(), message.number("I"), message.number("B"), message.number("I")) for _ in range(field_count)
    ]
    order = ">" if message.number("B") else "<"
    point_step, row_step = message.numbers("I", 2)
    data = message.block()
    if not width * height:
        return Scan(message.stamp, np.empty((0, 3), np.float32))
    point = _point_type(fields, order, point_step)
    if height == 1 or row_step < width * point_step:  # publishers often leave row_step wrong where it cannot matter
        row_step = width * point_step
    if (height - 1) * row_step + width * point_step > len(data):
        raise FormatError(f"the cloud has {len(data)} bytes for {height} x {width} points of {point_step} bytes")
    # As opaque bytes, so that joining padded rows keeps the fields' offsets.
    rows = np.ndarray((height, width), f"V{point_step}", data, 0, (row_step, point_step))
    return scan_from_slots(message.stamp, rows.reshape(-1).view(point), partial(_times, message.sensor_stamp))


def _point_type(fields: list[tuple[str, int, int, int]], order: str, point_step: int) -> np.dtype[np.void]:
    layout = {}
    for name, offset, datatype, count in fields:
        if datatype in _TYPES and name not in ("", "_"):  # PCL names its padding "_"
            layout[name] = order + _TYPES[datatype], (count,) if count > 1 else (), offset
    if any(layout.get(axis, (0, 1))[1] for axis in "xyz"):
        raise FormatError(f"expected single fields x, y and z; the cloud has {listed(name for name, *_ in fields)}")
    formats, offsets = [value[:2] for value in layout.values()], [value[2] for value in layout.values()]
    try:
        return np.dtype({"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": point_step})
    except ValueError, OverflowError:
        raise FormatError(f"the cloud's fields do not fit in its points of {point_step} bytes") from None


def _times(stamp: int, fields: SlotFields) -> Int64 | None:
    """Drivers agree on neither unit nor origin, but only one unit makes a sweep last a plausible time."""
    name = next((name for name in _TIME_FIELDS if name in fields), None)
    if name is None or (values := fields[name]).ndim > 1 or not np.isfinite(values).all():
        return None
    if not len(values):
        return np.empty(0, np.int64)
    whole_numbers = values.dtype.kind in "iu"
    values = values.astype(np.int64 if whole_numbers else np.float64)
    earliest = values.min().item()
    elapsed = values - earliest
    span = elapsed.max().item()
    if not span and len(values) > 1:  # the driver has the field, and leaves it unset
        return None
    fitting = [unit for unit in _UNITS if span * unit <= LONGEST_SWEEP]
    absolute = [unit for unit in fitting if abs(earliest * unit - stamp) <= LONGEST_SWEEP < stamp // 2]
    if not fitting:
        return None
    unit = absolute[0] if absolute else 1 if whole_numbers and name in _NANOSECOND_FIELDS else fitting[0]
    start = int(earliest) * unit + round((earliest - int(earliest)) * unit) - (stamp if absolute else 0)
    # Times on another clock than the header's count from the first point.
    return np.rint(elapsed * unit).astype(np.int64) + (start if abs(start) <= LONGEST_SWEEP else 0)
