"""The kinds of sensor data, the message types that carry each, and MARS-LVIG's topic for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .messages import navigation
from .messages.camera_info import decode_camera_info
from .messages.images import decode_compressed_image, decode_raw_image
from .messages.livox import decode_livox
from .messages.point_cloud import decode_point_cloud
from .messages.wire import Message


@dataclass(frozen=True, eq=False)
class Kind[T]:
    """Without a header a type is a bare number, so only `usual_topic` is known to be of this kind."""

    noun: str
    usual_topic: str
    decoders: Mapping[str, Callable[[Message], T]]
    option: str = ""
    has_header: bool = True


IMAGES = Kind(
    "camera",
    "/left_camera/image/compressed",
    {"sensor_msgs/CompressedImage": decode_compressed_image, "sensor_msgs/Image": decode_raw_image},
    "--image-topic",
)
SCANS = Kind(
    "LiDAR",
    "/livox/lidar",
    {f"livox_{package}/CustomMsg": decode_livox for package in ("ros_driver", "ros_driver2", "interfaces")}
    | {"sensor_msgs/PointCloud2": decode_point_cloud},
    "--lidar-topic",
)
FIXES = Kind("position", "/dji_osdk_ros/rtk_position", {"sensor_msgs/NavSatFix": navigation.decode_fix}, "--rtk-topic")
CAMERA_INFO = Kind("camera info", "", {"sensor_msgs/CameraInfo": decode_camera_info}, "--camera-info-topic")
IMU = Kind("IMU", "/dji_osdk_ros/imu", {"sensor_msgs/Imu": navigation.decode_imu})
ATTITUDES = Kind("attitude", "/dji_osdk_ros/attitude", {"geometry_msgs/QuaternionStamped": navigation.decode_attitude})
RTK_QUALITY = Kind(
    "RTK quality",
    "/dji_osdk_ros/rtk_info_position",
    {"std_msgs/UInt8": navigation.decode_rtk_quality},
    has_header=False,
)
RTK_HEADINGS = Kind(
    "RTK heading", "/dji_osdk_ros/rtk_yaw", {"std_msgs/Int16": navigation.decode_rtk_heading}, has_header=False
)
NAVIGATION = FIXES, RTK_QUALITY, RTK_HEADINGS, ATTITUDES, IMU
