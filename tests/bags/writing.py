"""Bags and messages made by rosbags and mcap, which share no code with the readers."""

import io
from functools import cache
from typing import NamedTuple

import mcap.writer
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uavscenes.bags.containers.container import Channel
from uavscenes.bags.messages.wire import Message

START = 1_658_137_057_641_204_937
PERIOD = 100_000_000
LIVOX_PACKAGES = "livox_ros_driver", "livox_ros_driver2", "livox_interfaces"
_POINT = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
_SCAN = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
_DATATYPES = {code: number for number, code in enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1)}


@cache
def store(encoding):
    types = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    for package in (*LIVOX_PACKAGES, "old_livox"):
        point = _POINT.replace("uint8 tag\n", "") if package == "old_livox" else _POINT
        types.register(get_types_from_msg(point, f"{package}/msg/CustomPoint"))
        types.register(get_types_from_msg(_SCAN, f"{package}/msg/CustomMsg"))
    return types


class Ros:
    """Builds messages for `ros1`, `cdr` or big-endian `cdr>`."""

    def __init__(self, encoding="ros1"):
        self.encoding, self.little = encoding.rstrip(">"), ">" not in encoding
        self.store = store(self.encoding)

    def __call__(self, kind, *values, **fields):
        return self.store.types[kind.replace("/", "/msg/")](*values, **fields)

    def serialize(self, message):
        if self.encoding == "ros1":
            return bytes(self.store.serialize_ros1(message, message.__msgtype__))
        return bytes(self.store.serialize_cdr(message, message.__msgtype__, little_endian=self.little))

    def decode(self, decoder, message, definition=""):
        channel = Channel("/topic", "a/B", self.encoding, definition)
        wire = Message(message if isinstance(message, bytes) else self.serialize(message), channel, 1, "origin")
        wire.header()
        return decoder(wire)

    def header(self, stamp, frame="livox_frame"):
        time = self("builtin_interfaces/Time", *divmod(int(stamp), 10**9))
        return self("std_msgs/Header", *[7] * (self.encoding == "ros1"), time, frame)

    def livox(self, stamp, rows, package="livox_ros_driver", frame="livox_frame", timebase=None):
        points = [self(f"{package}/CustomPoint", *row) for row in rows]
        base = int(stamp if timebase is None else timebase)
        return self(f"{package}/CustomMsg", self.header(stamp, frame), base, 3, 0, np.zeros(3, np.uint8), points)

    def cloud(self, stamp, slots, row_padding=0, frame="lidar"):
        slots = np.atleast_2d(slots)
        fields = [
            self("sensor_msgs/PointField", name, offset, _DATATYPES[kind.base.str[1:]], int(np.prod(kind.shape)))
            for name, (kind, offset) in slots.dtype.fields.items()
        ]
        rows = np.frombuffer(slots.view(f"V{slots.itemsize}").tobytes(), np.uint8).reshape(len(slots), -1)
        rows, big = np.pad(rows, ((0, 0), (0, row_padding)), constant_values=0x42), slots.dtype["x"].byteorder == ">"
        layout = *slots.shape, fields, big, slots.itemsize, rows.shape[1]
        return self("sensor_msgs/PointCloud2", self.header(stamp, frame), *layout, rows.ravel(), False)

    def image(self, stamp, pixels, encoding, row_padding=0):
        rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
        rows, big = np.pad(rows, ((0, 0), (0, row_padding)), constant_values=0x42), int(pixels.dtype.byteorder == ">")
        return self(
            "sensor_msgs/Image", self.header(stamp), *pixels.shape[:2], encoding, big, rows.shape[1], rows.ravel()
        )

    def compressed(self, stamp, data, form="jpeg"):
        return self("sensor_msgs/CompressedImage", self.header(stamp), form, np.frombuffer(data, np.uint8))

    def fix(self, stamp, latitude=22.4, longitude=114.04, status=0, frame="gps"):
        state = self("sensor_msgs/NavSatStatus", status, 1)
        return self("sensor_msgs/NavSatFix", self.header(stamp, frame), state, latitude, longitude, 80.5, np.ones(9), 0)

    def camera_info(self, camera, model="plumb_bob", binning=0, region=(0, 0, 0, 0)):
        matrices = np.array(camera.distortion), camera.matrix.ravel(), np.eye(3).ravel()
        projection = np.column_stack([camera.matrix * [[0.9], [0.9], [1]], np.zeros(3)]).ravel()
        rest = binning, binning, self("sensor_msgs/RegionOfInterest", *region, False)
        return self(
            "sensor_msgs/CameraInfo",
            self.header(START),
            camera.height,
            camera.width,
            model,
            *matrices,
            projection,
            *rest,
        )

    def record(self, time, topic, message):
        return Record(int(time), topic, message.__msgtype__, self.serialize(message))


class Record(NamedTuple):
    time: int
    topic: str
    type: str
    data: bytes


def write_ros1(path, records, codec=None, chunk_size=700):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_size
    if codec:
        writer.set_compression(rosbag1.Writer.CompressionFormat[codec])
    return _write(path, writer, records, msgdef="not a definition", md5sum="0")


def write_ros2(path, records, storage="SQLITE3", mode=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if mode:
        writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    return _write(path, writer, records, msgdef="", rihs01="RIHS01_" + "0" * 64)


def _write(path, writer, records, **definition):
    with writer:
        connections = {}
        for time, topic, kind, data in records:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, **definition)
            writer.write(connections[topic], time, data)
    return path


def write_mcap(path, records, encoding="cdr", codec="NONE", chunk_size=700, **options):
    stream = io.BytesIO()
    writer, channels = mcap.writer.Writer(stream, chunk_size, mcap.writer.CompressionType[codec], **options), {}
    writer.start("ros1" if encoding == "ros1" else "ros2", "tests")
    for time, topic, kind, data in records:
        if topic not in channels:
            schema = writer.register_schema(kind.replace("/msg/", "/") if encoding == "ros1" else kind, "", b"")
            channels[topic] = writer.register_channel(topic, encoding, schema)
        writer.add_message(channels[topic], time, data, time)
    writer.finish()
    path.write_bytes(stream.getvalue())
    return path
