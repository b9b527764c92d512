"""The kinds of sensor data, the message types that carry each, and MARS-LVIG's topic for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from .images import decode_compressed_image
from .livox import decode_livox
from .navigation import decode_fix
from .wire import Message

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    noun: str
    usual_topic: str
    option: str
    decoders: Mapping[str, Callable[[Message], T]]


IMAGES = Kind(
    "camera",
    "/left_camera/image/compressed",
    "--image-topic",
    {"sensor_msgs/CompressedImage": decode_compressed_image},
)
SCANS = Kind("LiDAR", "/livox/lidar", "--lidar-topic", {"livox_ros_driver/CustomMsg": decode_livox})
FIXES = Kind("position", "/dji_osdk_ros/rtk_position", "--rtk-topic", {"sensor_msgs/NavSatFix": decode_fix})
