"""Which image and which scan make a frame. Only stamps are looked at."""

from typing import NamedTuple

import numpy as np

from ...arrays import Int64
from ...errors import UsageError, listed
from ...formats.stamps import format_stamp
from ...geometry.timeline import SECOND, median_period, nearest
from ...release.sequence import Sequence

# Half a period reaches a scan from any instant unless one is missing; the rest is for jitter.
_REACH = 0.55
_LONE_SCAN_PERIOD = SECOND // 10


class Pair(NamedTuple):
    image: int
    scan: int


def pair_nearest(images: Int64, scans: Int64, max_gap: int | None = None) -> list[Pair]:
    """Each image with its nearest scan, leaving out images that have none within `max_gap`."""
    if max_gap is None:
        max_gap = round(_REACH * (median_period(scans) or _LONE_SCAN_PERIOD))
    partners = scans[nearest(scans, images)]
    close = np.abs(partners - images) <= max_gap
    if not close.any():
        raise UsageError(
            f"no image ({_span(images)}) is within {max_gap / SECOND:g} s of a scan ({_span(scans)}). Raise --max-gap."
        )
    return list(map(Pair, images[close].tolist(), partners[close].tolist()))


def thin(pairs: list[Pair], *, skip: int, interval: int) -> list[Pair]:
    """Drop `skip` frames at each end, then keep every `interval`-th, counting from the first one left."""
    if 2 * skip >= len(pairs):
        raise UsageError(f"--skip {skip} at each end leaves none of the {len(pairs)} frames")
    return pairs[skip : len(pairs) - skip : interval]


def pair_like(released: Sequence, images: Int64, scans: Int64) -> list[Pair]:
    """The frames of a released run, each with the scan that the release chose where its names show it."""
    partners = scans[nearest(scans, released.stamps)].tolist()
    pairs = [
        Pair(frame.stamp, frame.scan_stamp if frame.has("points") or frame.has("point_labels") else partner)
        for frame, partner in zip(released, partners, strict=True)
    ]
    wanted = np.array(pairs, np.int64).reshape(-1, 2)
    absent = wanted[~(np.isin(wanted[:, 0], images) & np.isin(wanted[:, 1], scans)), 0]
    if len(absent):
        raise UsageError(
            f"the bag lacks the image or scan of {len(absent)} of the {len(pairs)} frames of {released.name} "
            f"in {released.run.root}: {listed(map(format_stamp, absent), 3)}. Is it that run's bag, and whole?"
        )
    return pairs


def _span(stamps: Int64) -> str:
    return f"{format_stamp(stamps[0])} to {format_stamp(stamps[-1])}"
