"""`Bag` and `extract` on other containers and messages, against rosbags with the same conversion."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from uavscenes import Bag
from uavscenes.bags import kinds
from uavscenes.simulation.bag import write_records

from . import other_bags
from .baselines import extract as plain
from .inputs import Inputs
from .measure import Row, in_turns, limit_row, one_core, peak_megabytes, ratio_row
from .other_bags import CLOUD, RAW, converted
from .tools import extract_row

_FRAMES = 20


class Reading(NamedTuple):
    name: str
    topic: str
    convert: Callable[[Any], object]
    ours: Callable[[Bag], object]


def _each(messages: Iterator[Any], use: Callable[[Any], object] = id) -> None:
    for message in messages:
        use(message)


_LIVOX = Reading("Livox", kinds.SCANS.usual_topic, plain.livox_points, lambda bag: _each(bag.scans()))
_JPEG = Reading(
    "JPEG", kinds.IMAGES.usual_topic, plain.rgb_pixels, lambda bag: _each(bag.images(), lambda i: i.image())
)
_IMU = Reading("IMU", kinds.IMU.usual_topic, id, lambda bag: _each(bag.imu()))
_CLOUD = Reading("PointCloud2", CLOUD, plain.cloud_points, _LIVOX.ours)
_RAW = Reading("bgr8", RAW, plain.rgb_pixels, _JPEG.ours)


def reading(inputs: Inputs) -> Iterator[Row]:
    """Opening the bag and converting all of one topic."""
    navigation = write_records(inputs.folder / "navigation" / "a.bag", *inputs.records(600)[2:])
    for source, readings in (
        (inputs.bag(_FRAMES), (_LIVOX, _JPEG)),
        (_other_rig(inputs, 60), (_CLOUD, _RAW)),
        (navigation, (_IMU,)),
    ):
        for container in ("ROS 1", "ROS 1 lz4", "MCAP", "MCAP zstd", "db3"):
            path = converted(source, container)
            for case in readings:
                with one_core():
                    before, after = in_turns(partial(_theirs, path, case), partial(_ours, path, case), rounds=3)
                yield ratio_row(f"Bag, {case.name}, {container}", before, after, 30 if case is _LIVOX else 1)


def extracting(inputs: Inputs) -> Iterator[Row]:
    for container in ("MCAP", "MCAP zstd"):
        yield extract_row(
            f"extract_bag, Livox, {container}, 600 frames", converted(inputs.bag(600), container), inputs.folder, 30
        )
    for container in ("ROS 1", "ROS 1 lz4", "ROS 1 bz2", "MCAP zstd", "db3"):
        path = converted(_other_rig(inputs, 60), container)
        yield extract_row(f"extract_bag, PointCloud2 and bgr8, {container}, 60 frames", path, inputs.folder, 1)


def memory(inputs: Inputs) -> Iterator[Row]:
    peaks = []
    for frames in (450, 4500):
        bag, out = inputs.bag(frames), inputs.folder / "ours"
        peaks.append(peak_megabytes("tools/extract_bag.py", bag, "--out", out))
        yield limit_row(f"extract_bag, peak memory, {bag.stat().st_size / 1e9:.0f} GB bag", peaks[-1], 1000, "MB")
        shutil.rmtree(out)
        shutil.rmtree(bag.parent)
    yield limit_row("extract_bag, memory growth from 1 GB to 10 GB", peaks[1] - peaks[0], 30, "MB")


def _other_rig(inputs: Inputs, frames: int) -> Path:
    path = inputs.folder / "other-rig" / "a.bag"
    streams = other_bags.ouster_records(inputs, frames), other_bags.raw_image_records(inputs, frames)
    return path if path.exists() else write_records(path, *streams)


def _theirs(path: Path, case: Reading) -> None:
    _each(plain.messages(path, lambda connection: connection.topic == case.topic), case.convert)


def _ours(path: Path, case: Reading) -> None:
    with Bag(path) as bag:
        case.ours(bag)
