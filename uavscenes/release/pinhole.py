"""A frame as novel-view methods take it, and as their renderings are scored."""

from functools import lru_cache

import numpy as np

from ..arrays import UInt8
from ..errors import UsageError
from ..formats.jpeg_skim import MCU
from ..geometry.camera import Camera
from ..geometry.view import WHOLE, Region, Size, View
from .frame import Frame


def pinhole_view(frame: Frame, size: Size = None) -> UInt8:
    """The image at `size` without distortion. The release's `map_camera` has none."""
    lens, image = View.of(*frame.image_size, size).camera(frame.map_camera), frame.image(size)
    return lens.undistort(image) if any(lens.distortion) else image


@lru_cache(8)
def centred(lens: Camera) -> tuple[Camera, Region]:
    """The camera and region of the largest fully valid crop whose middle is the principal point, to a quarter pixel."""
    valid, doubled = lens.undistorted_valid(), (round(2 * lens.cx + 1), round(2 * lens.cy + 1))
    step = 1 if any(lens.distortion) else MCU  # where a JPEG can be cut without loss
    left, top = (
        -(-max(end - size, 0) // step) * step for end, size in zip(doubled, (lens.width, lens.height), strict=True)
    )
    while 2 * left < doubled[0] and 2 * top < doubled[1]:
        region = np.s_[top : doubled[1] - top, left : doubled[0] - left]
        if valid[region].all():
            height, width = valid[region].shape
            return lens.undistorted().crop(left=left, top=top, width=width, height=height), region
        left, top = left + 1, top + 1
    raise UsageError(f"the principal point lies outside the image, so no crop is centred on it: {lens}")


def rendered_region(frame: Frame, size: Size, shape: tuple[int, ...]) -> Region | None:
    """What a rendering of this shape shows of `pinhole_view`: all, its centred crop, or None if it fits neither."""
    lens = View.of(*frame.image_size, size).camera(frame.map_camera)
    if shape[:2] == (lens.height, lens.width):
        return WHOLE
    camera, region = centred(lens)
    return region if shape[:2] == (camera.height, camera.width) else None
