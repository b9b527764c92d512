"""A frame's image, mask, labelled points and depth, as panels."""

from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from ..arrays import Array, UInt8
from ..errors import MissingDataError, UsageError, one_of
from ..formats.stamps import format_stamp
from ..geometry.projection import nearest_pixels
from ..names import chosen_names
from ..release.frame import Frame
from .paint import Panels, at_width, depth_colours, depth_range, dots, from_above
from .sheet import draw_sheet

PANEL_WIDTH = 420
_NEEDS = {"image": ["image"], "mask": ["mask"], "points": ["points", "point_labels"], "depth": ["points"]}
_FADED = np.array([150 + 0.4 * np.arange(256), 0.3 * np.arange(256)], np.uint8)


def draw_frame(
    frame: Frame, panels: Iterable[str] | None = None, width: int = PANEL_WIDTH, caption: str = ""
) -> Image.Image:
    drawn = frame_panels(frame, chosen_panels(frame, panels), width)
    return draw_sheet(drawn, frame.classes, caption or title_of(frame))


def title_of(frame: Frame) -> str:
    return f"{frame.sequence}, {format_stamp(frame.stamp)}"


def chosen_panels(frame: Frame, names: Iterable[str] | None) -> list[str]:
    """By default, all that the frame has the files for."""
    possible = [name for name, fields in _NEEDS.items() if all(map(frame.has, fields))]
    if not (chosen := [one_of(name, _NEEDS, "a panel") for name in chosen_names(names, possible)]):
        raise MissingDataError(f"{title_of(frame)}: there is no image, mask or scan to draw")
    return chosen


def frame_panels(frame: Frame, names: list[str], width: int) -> Panels:
    painter = _Painter(frame, checked_width(width))
    return dict(getattr(painter, name)() for name in names)


def checked_width(width: int) -> int:
    if not 64 <= width <= 8192:
        raise UsageError(f"the width is from 64 to 8192 pixels; got {width}")
    return width


class _Painter:
    def __init__(self, frame: Frame, width: int) -> None:
        self._frame, pictured = frame, frame.has("image") or frame.has("mask")
        self._size = at_width(width, *frame.image_size) if pictured else (width, width)
        self._projected = pictured and frame.has("points") and frame.is_calibrated

    def image(self) -> tuple[str, UInt8]:
        return "Image", self._image

    def mask(self) -> tuple[str, UInt8]:
        return "Mask", self._frame.classes.colorize(self._frame.mask(self._size))

    def points(self) -> tuple[str, UInt8]:
        seen, rows, columns, _ = self._placed
        colours = self._frame.classes.colorize(self._frame.point_labels(self._points)[seen])
        return "Labelled points", dots(self._backdrop(_FADED[0]), rows, columns, colours)

    def depth(self) -> tuple[str, UInt8]:
        _, rows, columns, depths = self._placed
        near, far = depth_range(depths)
        picture = dots(self._backdrop(_FADED[1]), rows, columns, depth_colours(depths, near, far))
        return f"Depth, {near:.0f} m (red) to {far:.0f} m (blue)", picture

    @cached_property
    def _image(self) -> UInt8:
        return self._frame.image(self._size)

    @cached_property
    def _points(self) -> Array:
        return self._frame.points()

    @cached_property
    def _placed(self) -> tuple[Array, Array, Array, Array]:
        """Through the camera, or in a run without pictures or calibration, along the LiDAR's axis."""
        height, width = self._size
        if not self._projected:
            return np.arange(len(self._points)), *from_above(self._points, height, width), self._points[:, 0]
        camera = self._frame.camera.resize(width=width, height=height)
        return nearest_pixels(self._points, camera, self._frame.camera_from_lidar)

    def _backdrop(self, fade: Array) -> Array:
        grey = (
            cv2.cvtColor(self._image, cv2.COLOR_RGB2GRAY)
            if self._projected and self._frame.has("image")
            else np.full(self._size, 128, "u1")
        )
        return cv2.cvtColor(cv2.LUT(grey, fade), cv2.COLOR_GRAY2RGB)
