"""A synthetic flight as a MARS-LVIG bag, written by rosbags."""

import heapq
import struct
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from ..arrays import Array, Bytes
from ..bags import kinds
from ..errors import UsageError
from ..files import StrPath, atomic_path, prepare_folder
from ..geometry.timeline import SECOND
from .flight import BODY_FROM_CAMERA, PERIOD, Flight

NOTICE = "Synthetic data from the uavscenes simulator. It is not part of UAVScenes or MARS-LVIG."
LIVOX = "livox_ros_driver/msg/CustomMsg"
_LIVOX_POINT = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
_LIVOX_MESSAGE = "Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\nCustomPoint[] points"
_GRAVITY = 9.80665
_RTK_FIXED = 50


class Record(NamedTuple):
    time: int
    topic: str
    type: str
    data: Bytes


Records = Iterable[Record]


def write_bag(flight: Flight, path: StrPath, *, overwrite: bool = False) -> Path:
    """Write the flight's images, scans, RTK, GPS, attitude and IMU on MARS-LVIG's topics."""
    if Path(path).exists() and not overwrite:
        raise UsageError(f"{path} exists. Pass overwrite=True to replace it.")
    frames = range(flight.frames)
    images = (image_record(int(flight.image_stamps[i]), flight.picture(i).jpeg()) for i in frames)
    scans = (scan_record(int(flight.scan_stamps[i]), flight.sweep(i).slots) for i in frames)
    return write_records(Path(path), images, scans, *navigation_records(flight))


def write_records(path: Path, *streams: Records) -> Path:
    """Merge streams that are each in time order into a ROS 1 bag."""
    prepare_folder(path.parent)
    with atomic_path(path) as partial, Writer(partial) as writer:
        connections = {}
        for time, topic, kind, data in heapq.merge(*streams, key=lambda each: each.time):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=typestore())
            writer.write(connections[topic], time, memoryview(data))
    return path


def image_record(stamp: int, jpeg: bytes) -> Record:
    fields = {"format": "rgb8; jpeg compressed bgr8", "data": np.frombuffer(jpeg, np.uint8)}
    image = message("sensor_msgs/msg/CompressedImage", header=header(stamp, "camera"), **fields)
    return record(stamp + 30_000_000, kinds.IMAGES.usual_topic, image)


def scan_record(stamp: int, slots: Array) -> Record:
    # Packed by hand, because rosbags wants an object for each of the 72,000 slots.
    start = typestore().serialize_ros1(header(stamp, "livox_frame"), "std_msgs/msg/Header")
    data = b"".join([start, struct.pack("<QI4xI", stamp, len(slots), len(slots)), slots.tobytes()])
    return Record(stamp + PERIOD, kinds.SCANS.usual_topic, LIVOX, data)


def navigation_records(flight: Flight) -> list[Records]:
    """Everything but the images and scans."""
    rtk_stamps = flight.stamps_at(5).tolist()
    forward = flight.world_from_camera(rtk_stamps)[:, :3, :3] @ BODY_FROM_CAMERA[0]
    yaws = np.rint(np.degrees(np.arctan2(forward[:, 0], forward[:, 1])) - 90).astype(int) % 360
    lidar_from_camera = flight.camera_from_lidar.inverse().rotation
    return [
        [record(rtk_stamps[0], "/synthetic", message("std_msgs/msg/String", data=NOTICE))],
        _fixes(flight, kinds.FIXES.usual_topic, 5),
        _fixes(flight, "/dji_osdk_ros/gps_position", 50),
        (
            record(t, "/dji_osdk_ros/rtk_info_position", message("std_msgs/msg/UInt8", data=_RTK_FIXED))
            for t in rtk_stamps
        ),
        (
            record(t, "/dji_osdk_ros/rtk_yaw", message("std_msgs/msg/Int16", data=yaw))
            for t, yaw in zip(rtk_stamps, yaws.tolist(), strict=True)
        ),
        _attitudes(flight),
        _imu(flight, "/dji_osdk_ros/imu", 400, BODY_FROM_CAMERA, 1),
        _imu(flight, "/livox/imu", 208, lidar_from_camera, _GRAVITY),
    ]


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg(_LIVOX_POINT, "livox_ros_driver/msg/CustomPoint"))
    store.register(get_types_from_msg(_LIVOX_MESSAGE, LIVOX))
    return store


def _fixes(flight: Flight, topic: str, rate: int) -> Iterator[Record]:
    track = flight.track(flight.stamps_at(rate))
    status = message("sensor_msgs/msg/NavSatStatus", 0, 1)
    for stamp, position in zip(track.stamps.tolist(), track.positions.tolist(), strict=True):
        fix = message("sensor_msgs/msg/NavSatFix", header(stamp, "rtk"), status, *position[:3], np.zeros(9), 0)
        yield record(stamp + 2_000_000, topic, fix)


def _attitudes(flight: Flight) -> Iterator[Record]:
    stamps = flight.stamps_at(100)
    quaternions = Rotation.from_matrix(flight.world_from_camera(stamps)[:, :3, :3] @ BODY_FROM_CAMERA.T).as_quat()
    for stamp, xyzw in zip(stamps.tolist(), quaternions.tolist(), strict=True):
        quaternion = message("geometry_msgs/msg/Quaternion", *xyzw)
        attitude = message("geometry_msgs/msg/QuaternionStamped", header(stamp, "body_FLU"), quaternion)
        yield record(stamp, "/dji_osdk_ros/attitude", attitude)


def _imu(flight: Flight, topic: str, rate: int, imu_from_camera: Array, unit: float) -> Iterator[Record]:
    stamps, step = flight.stamps_at(rate), SECOND // 100
    before, now, after = (flight.world_from_camera(stamps + shift) for shift in (-step, 0, step))
    world_from_imu = Rotation.from_matrix(now[:, :3, :3] @ imu_from_camera.T)
    turn = Rotation.from_matrix(after[:, :3, :3] @ before[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
    force = (before - 2 * now + after)[:, :3, 3] * (SECOND / step) ** 2 + (0, 0, _GRAVITY)
    rates, forces = (world_from_imu.inv().apply(v).tolist() for v in (turn * SECOND / step / 2, force / unit))
    unknown = np.zeros(9)
    for stamp, xyzw, *vectors in zip(stamps.tolist(), world_from_imu.as_quat().tolist(), rates, forces, strict=True):
        spin, push = (message("geometry_msgs/msg/Vector3", *vector) for vector in vectors)
        fields = message("geometry_msgs/msg/Quaternion", *xyzw), unknown, spin, unknown, push, unknown
        yield record(stamp, topic, message("sensor_msgs/msg/Imu", header(stamp, "imu"), *fields))


def header(stamp: int, frame: str) -> Any:
    return message("std_msgs/msg/Header", 0, message("builtin_interfaces/msg/Time", *divmod(stamp, SECOND)), frame)


def message(kind: str, /, *values: Any, **fields: Any) -> Any:
    return typestore().types[kind](*values, **fields)


def record(time: int, topic: str, content: Any) -> Record:
    return Record(time, topic, content.__msgtype__, typestore().serialize_ros1(content, content.__msgtype__))
