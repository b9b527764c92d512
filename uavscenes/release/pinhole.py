"""A frame as novel-view methods take it, and as their renderings are scored."""

from ..arrays import UInt8
from ..geometry.view import Size, View
from .frame import Frame


def pinhole_view(frame: Frame, size: Size = None) -> UInt8:
    """The image at `size` without distortion. The release's `map_camera` has none."""
    lens, image = View.of(*frame.image_size, size).camera(frame.map_camera), frame.image(size)
    return lens.undistort(image) if any(lens.distortion) else image
