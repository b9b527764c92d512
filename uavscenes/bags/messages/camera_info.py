"""sensor_msgs/CameraInfo."""

from typing import NamedTuple

from ...errors import FormatError
from ...geometry.camera import Camera
from .wire import Message

_MODELS = ("plumb_bob", "rational_polynomial", "radtan")


class CameraInfo(NamedTuple):
    """The message's fields; matrices go by rows."""

    stamp: int
    width: int
    height: int
    model: str
    distortion: tuple[float, ...]
    intrinsics: tuple[float, ...]
    rectification: tuple[float, ...]
    projection: tuple[float, ...]
    binning: tuple[int, ...]
    region: tuple[int, ...]  # left, top, height, width

    def camera(self, *, rectified: bool = False) -> Camera:
        """The camera of the published images, after the sensor's cropping and binning."""
        matrix = [self.projection[i] for i in (0, 1, 2, 4, 5, 6, 8, 9, 10)] if rectified else self.intrinsics
        distortion = () if rectified else self.distortion
        if not matrix[0]:
            raise FormatError("the camera is not calibrated: its focal length is 0")
        # A fisheye is no pinhole even with all its coefficients zero.
        fisheye = self.model in ("equidistant", "fisheye") and not rectified
        if fisheye or any(distortion[8:]) or (any(distortion) and self.model not in _MODELS):
            raise FormatError(f"the distortion model {self.model!r} is not supported")
        padded = (*distortion, *[0.0] * 8)[: 8 if any(distortion[5:]) else 5]
        camera = Camera.from_matrix(matrix, width=self.width, height=self.height, distortion=padded)
        left, top, height, width = self.region
        if width and height:
            camera = camera.crop(left=left, top=top, width=width, height=height)
        across, down = (max(factor, 1) for factor in self.binning)
        return camera.resize(width=camera.width // across, height=camera.height // down)


def decode_camera_info(message: Message) -> CameraInfo:
    height, width = message.numbers("I", 2)
    model, distortion = message.text(), message.numbers("d", message.number("I"))
    matrices = message.numbers("d", 9), message.numbers("d", 9), message.numbers("d", 12)
    binning, region = message.numbers("I", 2), message.numbers("I", 4)
    return CameraInfo(message.stamp, width, height, model, distortion, *matrices, binning, region)
