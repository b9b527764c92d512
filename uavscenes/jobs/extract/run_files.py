"""The files that a run has one of: its calibration and its RTK table."""

import os
from contextlib import suppress

import numpy as np

from ...bags.images import Image
from ...bags.navigation import Fix
from ...bags.stream import Stream
from ...errors import FormatError, MissingDataError, UAVScenesError, naming, warn
from ...formats import image as image_format
from ...formats.calibration import Calibration
from ...geometry.geodesy import GeoTrack
from ...release import catalogue
from .sensor import Sensor


def chosen_calibration(choice: str | os.PathLike[str] | None, run: str) -> Calibration | None:
    if choice != catalogue.PUBLISHED:
        return None if choice is None else catalogue.named_calibration(choice)
    if (published := catalogue.run_calibration(run, published=True)) is None:
        raise MissingDataError(f"{run} is not a MARS-LVIG run, so it has no published calibration")
    return published


def image_size(images: Sensor[Image]) -> tuple[int, int]:
    """Width and height of the first readable image."""
    for stamp in images.stamps.tolist():
        with suppress(FormatError):
            return image_format.image_size(images[stamp].data)
    raise FormatError(f"{images.origin(images.stamps[0])}: neither this nor any later image can be read")


def read_track(fixes: Stream[Fix], errors: list[UAVScenesError]) -> GeoTrack | None:
    """The fixes that hold a position, or None if none does. Damaged messages are added to `errors`."""
    stamps, positions = [], []
    for position in range(len(fixes)):
        try:
            fix = fixes[position]
        except FormatError as error:
            errors.append(error)
            continue
        # Receivers send zeros or NaN until they have a fix; DJI's says nothing of it in its status.
        located = abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180 and (fix.latitude or fix.longitude)
        if fix.status >= 0 and located and np.isfinite(fix.altitude):
            stamps.append(fix.stamp)
            positions.append((fix.latitude, fix.longitude, fix.altitude))
    if len(stamps) < len(fixes):
        warn(f"{fixes.topic}: {len(fixes) - len(stamps)} of {len(fixes)} messages hold no position and are left out")
    if not stamps:
        return None
    distinct, first = np.unique(stamps, return_index=True)
    with naming(fixes.topic):
        return GeoTrack.from_fixes(distinct, np.array(positions)[first])
