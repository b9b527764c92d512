"""The RTK table, and a table for each other navigation topic."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...bags import kinds
from ...bags.bag import Bag
from ...bags.messages.navigation import Fix
from ...bags.stream import Stream
from ...errors import FormatError, UAVScenesError, naming, warn
from ...files import atomic_path, prepare_folder
from ...formats.stamps import format_stamp
from ...geometry.geodesy import GeoTrack
from .sensor import Sensor


def read_track(fixes: Sensor[Fix]) -> GeoTrack | None:
    """The fixes that hold a position, or None if none does."""
    source = f"{fixes.origin(fixes.stamps[0]).file}: {fixes.stream.topic}"
    rows = np.array([fixes[stamp][1:] for stamp in fixes.stamps.tolist()])
    latitude, longitude, altitude, status = rows.T
    # Receivers send zeros or NaN until they have a fix; DJI's says nothing of it in its status.
    located = (np.abs(latitude) <= 90) & (np.abs(longitude) <= 180) & ((latitude != 0) | (longitude != 0))
    usable = located & np.isfinite(altitude) & (status >= 0)
    if not usable.all():
        warn(f"{source}: {(~usable).sum()} of {len(usable)} messages hold no position and are left out")
    with naming(source):
        return GeoTrack.from_fixes(fixes.stamps[usable], rows[usable, :3]) if usable.any() else None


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
    started = False
    for position in range(len(stream)):
        try:
            row = stream[position]
        except FormatError as error:
            errors.append(FormatError(str(error)))
            continue
        if not started:
            yield ",".join(row._fields) + "\n"
            started = True
        yield f"{format_stamp(row.stamp)},{','.join(map(str, row[1:]))}\n"
