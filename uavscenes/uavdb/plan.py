"""Which frames get a label, under what name, and in which split."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError, listed
from ..formats.point_track import Point, PointTrack, decode_point_track
from ..release.storage import DiskFile
from . import catalogue
from .sources import Folder, Key, Source, Video

_VAL_SHARE = 0.2
_NEIGHBOURS = (-20, -10, 10, 20)


class Wanted(NamedTuple):
    """`neighbours` are frames before and after, with the target's point in each, or None if it is not there."""

    frame: Key
    stem: str
    split: str
    point: Point
    neighbours: dict[Key, Point | None]


class Plan(NamedTuple):
    wanted: list[Wanted]
    every: int
    warnings: list[str]


def read_points(path: Path) -> PointTrack:
    return DiskFile(str(path)).decode(decode_point_track)


def sampled(points: dict[Key, Point | None], every: int) -> dict[Key, Point]:
    """The visible ones of frames 1, 1 + every, and so on. Named pictures count in their order."""
    numbers = {key: key if isinstance(key, int) else place for place, key in enumerate(sorted(points), 1)}
    return {key: point for key, number in numbers.items() if (number - 1) % every == 0 and (point := points[key])}


def plan(
    source: Source, track: PointTrack, path: Path, name: str, split: str | None, every: int | None, offset: int | None
) -> Plan:
    if offset is None:
        offset = _offset(source, [*track.points, *track.disputed], path)
    points = {key + offset if isinstance(key, int) else key: point for key, point in track.points.items()}
    every = every or _usual_step(source, points)
    chosen = sampled(points, every)
    absent = [key for key in chosen if not source.has(key)]
    if len(absent) == len(chosen):
        advice = f"with --every {every}; try --every 1" if not chosen else f"in {source.path}: {listed(absent, 5)}"
        raise UsageError(f"{path}: no frame with a point is found {advice}")
    warnings = [f"{len(absent)} frame(s) with a point are not in {source.path}: {listed(absent, 10)}"] * bool(absent)
    if disputed := [f"{key} (lines {listed(lines)})" for key, lines in track.disputed.items()]:
        warnings.append(f"{path}: frames with two different points are left out: {listed(disputed, 10)}")
    as_published = name in catalogue.SPLIT_OF and every == catalogue.EVERY
    stems = {
        key: f"{name}_{k if as_published else source.stem(key)}" for k, key in enumerate(chosen) if source.has(key)
    }
    if twins := [stem for stem, count in Counter(stems.values()).items() if count > 1]:
        raise UsageError(f"{source.path}: pictures differ only in their extension, and would both be {twins[0]}")
    # Frames close in time are nearly the same picture, so val is the end of the video and not a random draw.
    split, first_val = split or catalogue.SPLIT_OF.get(name), len(stems) - max(round(_VAL_SHARE * len(stems)), 1) or 1
    wanted = []
    for place, (key, stem) in enumerate(stems.items()):
        near = [key + step for step in _NEIGHBOURS] if isinstance(key, int) else []
        neighbours: dict[Key, Point | None] = {at: points[at] for at in near if at in points and source.has(at)}
        wanted.append(Wanted(key, stem, split or ("train" if place < first_val else "val"), chosen[key], neighbours))
    return Plan(wanted, every, warnings)


def _offset(source: Source, keys: list[Key], path: Path) -> int:
    """A file with a frame 0 counts from there. Pictures have their own numbers."""
    if isinstance(source, Folder) and isinstance(keys[0], int) and len(keys) == len(source.files) > 1:
        for shift in (-1, 1):
            if {int(key) + shift for key in keys} == set(source.files):
                raise UsageError(
                    f"{path} counts from {min(keys)}, and the pictures in {source.path} from {min(source.files)}. "
                    f"Pass --offset {shift} if its first row is the first picture, or else --offset 0."
                )
    return int(isinstance(source, Video) and 0 in keys)


def _usual_step(source: Source, points: dict[Key, Point | None]) -> int:
    """Whoever chose some pictures, or gave points for only some frames, has sampled already."""
    in_runs = sum(isinstance(key, int) and key + 1 in points for key in points)
    return catalogue.EVERY if isinstance(source, Video) and in_runs > len(points) / 2 else 1
