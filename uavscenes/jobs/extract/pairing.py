"""Which frames to write, and which scan goes with which image. Only stamps are looked at."""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import Bool, Int64
from ...bags.clocks import clock_of
from ...errors import MissingDataError, UsageError, listed, warn
from ...formats.stamps import format_range, format_stamp
from ...geometry.timeline import SECOND, median_period, nearest
from ...release.catalogue import PAPER_INTERVAL
from ...release.sequence import Sequence
from ...release.tree import UAVScenes
from .options import ExtractOptions, nanoseconds
from .sensor import Sensor

# Half a period reaches a scan from any instant unless one is missing; the rest is for jitter.
_REACH = 0.55
_LONE_SCAN_PERIOD = SECOND // 10
# --start and --end beyond this many seconds are stamps, not durations.
_LONGEST_RECORDING = 10**7


class Pair(NamedTuple):
    """The frame's stamp and its scan's. With only one of the two sensors, both are that one's."""

    image: int
    scan: int


class Plan(NamedTuple):
    pairs: list[Pair]
    interval: int
    unpaired_images: int = 0
    unpaired_scans: int = 0


def plan_frames(images: Sensor[Any] | None, scans: Sensor[Any] | None, run: str, options: ExtractOptions) -> Plan:
    if (leader := images or scans) is None:
        return Plan([], options.interval or 1)
    stamps = leader.stamps
    offset = options.offset if images and scans else 0
    scan_stamps = scans.stamps if scans else stamps
    partners, close = _pair(images, scans, options) if images and scans else (stamps, stamps >= 0)
    inside = _window(stamps, stamps[close][0], options)
    pairs = list(map(Pair, stamps[inside & close].tolist(), partners[inside & close].tolist(), strict=True))
    unused = _window(scan_stamps - offset, stamps[close][0], options) & ~np.isin(scan_stamps, partners[close])
    unpaired = int((inside & ~close).sum()), int(unused.sum())
    if options.like is not None:
        released = _released_run(UAVScenes(options.like, interval=options.interval), run, stamps)
        return Plan(_pairs_like(released, images, scans, offset), released.interval, *unpaired)
    if not pairs:
        raise UsageError(
            f"no frame lies between --start and --end; the frames run from {format_range(stamps)}, "
            f"which is {(stamps[-1] - stamps[0]) / SECOND:.1f} s"
        )
    if 2 * options.skip >= len(pairs):
        raise UsageError(f"--skip {options.skip} at each end leaves none of the {len(pairs)} frames")
    interval = options.interval or 1
    return Plan(pairs[options.skip : len(pairs) - options.skip : interval], interval, *unpaired)


def _pair(images: Sensor[Any], scans: Sensor[Any], options: ExtractOptions) -> tuple[Int64, Bool]:
    """Each image's nearest scan, and whether that is near enough."""
    usual_reach = _REACH * (median_period(scans.stamps) or _LONE_SCAN_PERIOD)
    reach = usual_reach if options.max_gap is None else nanoseconds(options.max_gap)
    shifted = images.stamps + options.offset
    partners = scans.stamps[nearest(scans.stamps, shifted)]
    close = np.abs(partners - shifted) <= reach
    ranges = f"{images.stream.topic} ({format_range(shifted)}) and {scans.stream.topic} ({format_range(scans.stamps)})"
    apart = not close.any() and (shifted[0] > scans.stamps[-1] or shifted[-1] < scans.stamps[0])
    camera, lidar = clock_of(images.stream), clock_of(scans.stream)
    offset = camera.offset_to(lidar) if camera and lidar else None
    # Clocks that are only seconds apart, as TAI and UTC are, would pair each image with a wrong scan.
    if apart or (offset is not None and options.image_time_offset is None):
        estimate = format_stamp(offset or scans.stamps[0] - images.stamps[0])
        raise UsageError(
            f"the clocks of {ranges} {'do not overlap' if apart else 'differ'}. --image-time-offset {estimate} aligns "
            "them to within about a scan, and --record-time uses the recorder's clock for both."
        )
    if not close.any():
        raise UsageError(f"no messages of {ranges} are within {reach / SECOND:g} s of each other. Raise --max-gap.")
    if close.mean() < 0.5:
        source = images.stream.origin(0).file
        warn(f"{source}: most images have no scan within {reach / SECOND:g} s, which --max-gap changes: {ranges}")
    return partners, close


def _window(stamps: Int64, first: int, options: ExtractOptions) -> Bool:
    def bound(seconds: float) -> int:
        return nanoseconds(seconds) + (0 if seconds > _LONGEST_RECORDING else int(first))

    inside = np.ones(len(stamps), bool)
    if options.start is not None:
        inside &= stamps >= bound(options.start)
    if options.end is not None:
        inside &= stamps <= bound(options.end)
    return inside


def _released_run(release: UAVScenes, name: str, stamps: Int64) -> Sequence:
    """The run of this name or, since bags get renamed, the only one that shares stamps with the bag."""
    if name not in release:
        sharing = [run.name for run in release.values() if np.isin(run.stamps, stamps).any()]
        if len(sharing) != 1:
            raise MissingDataError(f"{release.root}: no run named {name}; found {listed(release)}. Pass --name.")
        name = sharing[0]
        warn(f"the frames are those of {name}, whose labels only a run named so will find. Pass --name.")
    # Interval 1 beside it may be an earlier extraction.
    return release.intervals(name).get(PAPER_INTERVAL) or release[name]


def _pairs_like(released: Sequence, images: Sensor[Any] | None, scans: Sensor[Any] | None, offset: int) -> list[Pair]:
    """The frames of a released run, each with the scan that the release chose where its names show it."""
    stamps = released.stamps
    partners, present = stamps, np.isin(stamps, images.stamps) if images else stamps >= 0
    if scans:
        named = np.isin(stamps, np.union1d(released.having("points").stamps, released.having("point_labels").stamps))
        nearest_scans = scans.stamps[nearest(scans.stamps, stamps + offset)]
        partners = np.where(named, [frame.scan_stamp for frame in released], nearest_scans)
        present &= np.isin(partners, scans.stamps)
    if not present.all() or not len(stamps):
        raise UsageError(
            f"the bag lacks the image or scan of {(~present).sum()} of the {len(stamps)} frames of {released.name} in "
            f"{released.run.root}: {listed(map(format_stamp, stamps[~present]), 3)}. Is it that run's bag, and whole?"
        )
    return list(map(Pair, stamps.tolist(), partners.tolist(), strict=True))
