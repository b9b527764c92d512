"""Other rigs' recordings, and other containers, made with rosbags from the synthetic frames."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from uavscenes.release.layout import Modality
from uavscenes.simulation import bag as ros

from .inputs import Inputs

CLOUD, RAW = "/ouster/points", "/camera/image_raw"
_OUSTER_POINT = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "t", "ring"],
        "formats": ["f4", "f4", "f4", "f4", "u4", "u2"],
        "offsets": [0, 4, 8, 16, 20, 26],
        "itemsize": 48,
    }
)


def ouster_records(inputs: Inputs, frames: int) -> Iterator[ros.Record]:
    """Clouds of 64 x 1125 slots in Ouster's layout."""
    types = zip(_OUSTER_POINT.fields.items(), (7, 7, 7, 7, 6, 4), strict=True)  # type: ignore[union-attr]
    fields = [ros.message("sensor_msgs/msg/PointField", name, field[1], kind, 1) for (name, field), kind in types]
    for frame, stamp in enumerate(_stamps(frames)):
        slots, cloud = inputs.slots[frame % len(inputs.slots)], np.zeros(72_000, _OUSTER_POINT)
        cloud[:] = slots[["x", "y", "z", "reflectivity", "offset_time", "line"]]
        body = 64, 1125, fields, False, 48, 48 * 1125, cloud.view(np.uint8), False
        yield ros.record(stamp, CLOUD, ros.message("sensor_msgs/msg/PointCloud2", ros.header(stamp, "lidar"), *body))


def raw_image_records(inputs: Inputs, frames: int) -> Iterator[ros.Record]:
    """1224 x 1024 in bgr8."""
    images = [
        simplejpeg.decode_jpeg(jpeg, "BGR", min_width=1224, min_height=1024) for jpeg in inputs.contents[Modality.IMAGE]
    ]
    for frame, stamp in enumerate(_stamps(frames)):
        body = 1024, 1224, "bgr8", 0, 3 * 1224, images[frame % len(images)].ravel()
        yield ros.record(stamp, RAW, ros.message("sensor_msgs/msg/Image", ros.header(stamp, "camera"), *body))


def converted(source: Path, container: str) -> Path:
    """A ROS 1 bag as `ROS 1`, `ROS 1 lz4`, `ROS 1 bz2`, `MCAP`, `MCAP zstd` or `db3`."""
    if container == "ROS 1":
        return source
    to_ros1 = container.startswith("ROS 1")
    path = source.parent / "converted" / (source.name if to_ros1 else source.stem)
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir()
    writer: Any
    store = ros.typestore()
    if to_ros1:
        writer = rosbag1.Writer(path)
        writer.set_compression(rosbag1.Writer.CompressionFormat[container.split()[-1].upper()])
    else:
        plugin = rosbag2.StoragePlugin.SQLITE3 if container == "db3" else rosbag2.StoragePlugin.MCAP
        writer, store = rosbag2.Writer(path, version=8, storage_plugin=plugin), get_typestore(Stores.ROS2_HUMBLE)
        store.register({name: fields for name, fields in ros.typestore().fielddefs.items() if "livox" in name})
        if container.endswith("zstd"):
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    with rosbag1.Reader(source) as reader, writer:
        targets = {c.id: writer.add_connection(c.topic, c.msgtype, typestore=store) for c in reader.connections}
        for connection, time, data in reader.messages():
            writer.write(targets[connection.id], time, data if to_ros1 else store.ros1_to_cdr(data, connection.msgtype))
    return path


def _stamps(frames: int) -> range:
    return range(1_700_000_000 * 10**9, 1_700_000_000 * 10**9 + frames * 10**8, 10**8)
