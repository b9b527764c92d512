"""The RTK table, and a table for each other navigation topic."""

import math
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...bags import kinds
from ...bags.bag import Bag
from ...bags.clocks import clock_of
from ...bags.messages.navigation import Fix
from ...bags.stream import Stream
from ...errors import FormatError, UAVScenesError, naming, warn
from ...files import atomic_path, prepare_folder
from ...formats.stamps import format_range, format_stamp
from ...geometry.geodesy import GeoTrack
from ...geometry.timeline import SECOND


class TrackReader:
    """Reads a topic's fixes a few at a time, so that each is read while its chunk is unpacked for a frame."""

    def __init__(self, stream: Stream[Fix]) -> None:
        self.stream = stream
        self.errors: list[UAVScenesError] = []
        self._fixes: dict[int, Fix] = {}
        self._taken, self._lock = 0, threading.Lock()

    def read_until(self, record_time: int) -> None:
        with self._lock:
            start = self._taken
            end = self._taken = max(start, int(self.stream.record_times.searchsorted(record_time, "right")))
        self._fixes.update(_readable(self.stream, range(start, end), self.errors))

    def track(self) -> GeoTrack | None:
        """The fixes that hold a position, or None if none does."""
        self.read_until(self.stream.record_times[-1])
        source = f"{self.stream.origin(0).file}: {self.stream.topic}"
        fixes = [fix for _, fix in sorted(self._fixes.items()) if _is_located(fix)]
        if len(fixes) < len(self._fixes):
            unlocated = len(self._fixes) - len(fixes)
            warn(f"{source}: {unlocated} of {len(self._fixes)} messages hold no position and are left out")
        if not fixes:
            return None
        stamps, first = np.unique([fix.stamp for fix in fixes], return_index=True)
        with naming(source):
            return GeoTrack.from_fixes(stamps, np.array([fix[1:4] for fix in fixes])[first])


def _is_located(fix: Fix) -> bool:
    # Receivers send zeros or NaN until they have a fix; DJI's says nothing of it in its status.
    on_earth = abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180 and math.isfinite(fix.altitude)
    return on_earth and fix.status >= 0 and (fix.latitude, fix.longitude) != (0, 0)


def warn_if_on_another_clock(fixes: Stream[Fix], frames: Stream[Any]) -> None:
    receiver, sensor = clock_of(fixes), clock_of(frames)
    if not receiver or not sensor:
        return
    apart = receiver.is_apart_from(sensor)
    if (offset := sensor.offset_to(receiver)) or apart:
        problem = (
            "do not overlap, so no frame has a position"
            if apart
            else f"are {abs(offset or 0) / SECOND:.0f} s apart, and so are the frames' positions"
        )
        warn(
            f"{fixes.origin(0).file}: the clocks of {fixes.topic} ({format_range(receiver[:2])}) and {frames.topic} "
            f"({format_range(sensor[:2])}) {problem}. --record-time puts all sensors on the recorder's clock."
        )


def navigation_streams(bag: Bag) -> list[Stream[Any]]:
    return [bag.stream(kind, topic) for kind in kinds.NAVIGATION for topic in bag.topics_of(kind)]


def write_tables(streams: list[Stream[Any]], folder: Path, *, overwrite: bool) -> list[UAVScenesError]:
    """Returns the errors of damaged messages, whose rows are left out."""
    prepare_folder(folder)
    errors: list[UAVScenesError] = []
    names: set[str] = set()
    for stream in streams:
        name = re.sub(r"\W", "_", stream.topic.strip("/"), flags=re.ASCII)[:200]
        while name.lower() in names:  # /a/b and /a_b
            name += "_"
        names.add(name.lower())
        if overwrite or not (folder / f"{name}.csv").exists():
            with atomic_path(folder / f"{name}.csv") as partial, partial.open("w", newline="") as table:
                table.writelines(_lines(stream, errors))
    return errors


def _lines(stream: Stream[Any], errors: list[UAVScenesError]) -> Iterator[str]:
    for number, (_, row) in enumerate(_readable(stream, range(len(stream)), errors)):
        if number == 0:
            yield ",".join(row._fields) + "\n"
        yield f"{format_stamp(row.stamp)},{','.join(map(str, row[1:]))}\n"


def _readable(stream: Stream[Any], positions: range, errors: list[UAVScenesError]) -> Iterator[tuple[int, Any]]:
    for position in positions:
        try:
            yield position, stream[position]
        except FormatError as error:
            errors.append(FormatError(str(error)))
