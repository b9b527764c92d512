"""A frame's prediction beside its truth."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..arrays import Array, Bytes, UInt8
from ..errors import FormatError, naming
from ..evaluation.depth import decode_depth, true_depths
from ..evaluation.segmentation import as_classes, view_size
from ..formats import image, npy, png
from ..formats.classes import IGNORE
from ..geometry.view import Size
from ..release.frame import Frame
from ..release.pinhole import pinhole_view, rendered_region
from ..release.storage import File
from .paint import Panels, at_width, depth_colours, depth_range, dots, from_above

_RIGHT, _WRONG = (225, 225, 225), (215, 25, 28)


@dataclass(frozen=True)
class Comparison:
    """The settings are `eval`'s. `aligned` depths have a scale of their own."""

    width: int
    size: Size = None
    ids: str | None = None
    centre_square: bool = False
    aligned: bool = False

    def of_task(self, task: str, frame: Frame, file: File) -> Panels:
        draw = {"image-seg": self._masks, "lidar-seg": self._scans, "depth": self._depths, "novel-view": self._views}
        return draw[task](frame, file)

    def photo(self, title: str, frame: Frame, size: Size = None) -> Panels:
        if not frame.has("image"):
            return {}
        small = self.width if isinstance(size, int) else size or at_width(self.width, *frame.image_size)
        return {title: self._small(frame.image(small))}

    def _small(self, pixels: Array, interpolation: int = cv2.INTER_AREA) -> Any:
        return cv2.resize(pixels, at_width(self.width, pixels.shape[1], len(pixels))[::-1], interpolation=interpolation)

    def _masks(self, frame: Frame, file: File) -> Panels:
        prediction = self._classes(frame, file, file.decode(png.decode_ids))
        size = view_size(frame, prediction.shape, self.size)
        truth = self._small(frame.mask(size), cv2.INTER_NEAREST) if frame.has("mask") else None
        colours = _class_colours(frame, truth, self._small(prediction, cv2.INTER_NEAREST))
        return self.photo("Image", frame, size) | colours

    def _scans(self, frame: Frame, file: File) -> Panels:
        if not frame.has("points"):
            return {}
        points, prediction = frame.points(), self._classes(frame, file, file.decode(npy.decode_array).ravel())
        if len(prediction) != len(points):
            raise FormatError(f"{file.path}: {len(prediction)} classes for {len(points)} points")
        truth = frame.point_labels(points) if frame.has("point_labels") else None
        pixels, paper = from_above(points, self.width, self.width), np.full((self.width, self.width, 3), 250)
        colours = _class_colours(frame, truth, prediction)
        return self.photo("Image", frame) | {title: dots(paper, *pixels, colours[title]) for title in colours}

    def _classes(self, frame: Frame, file: File, values: Array) -> UInt8:
        with naming(file.path):
            found = as_classes(values, frame.classes, self.ids)
            if not np.isin(found, [*range(len(frame.classes)), IGNORE]).all():
                raise FormatError(f"expected classes below {len(frame.classes)}. For the files' ids, pass --ids raw.")
        return found.astype(np.uint8)

    def _depths(self, frame: Frame, file: File) -> Panels:
        rows, columns, depths, (height, width) = true_depths(frame, self.centre_square)
        small = at_width(self.width, width, height)
        prediction = cv2.resize(file.decode(decode_depth).astype(np.float64).clip(-1e30, 1e30), small[::-1])
        near, far = depth_range(depths)
        low, high = depth_range(prediction) if self.aligned else (near, far)
        pixels = rows * small[0] // height, columns * small[1] // width
        return self.photo("Image", frame, height if self.centre_square else None) | {
            f"LiDAR, {near:.3g} m (red) to {far:.3g} m": dots(
                np.full((*small, 3), 40), *pixels, depth_colours(depths, near, far)
            ),
            f"Prediction, {low:.3g} (red) to {high:.3g}": depth_colours(prediction, low, high),
        }

    def _views(self, frame: Frame, file: File) -> Panels:
        rendered = file.decode(image.decode_rgb)
        if (region := rendered_region(frame, self.size, rendered.shape)) is None:
            raise FormatError(f"{file.path}: not the image's size. Pass the size that it was rendered at as --size.")
        truth = pinhole_view(frame, self.size)[region]
        difference = cv2.convertScaleAbs(cv2.absdiff(truth, rendered), alpha=4)
        pictures = {"Truth": truth, "Rendering": rendered, "Difference, times 4": difference}
        return {title: self._small(pixels) for title, pixels in pictures.items()}


def task_of(data: Bytes) -> str:
    """The task that a frame's prediction is for."""
    if data[:6] == npy.MAGIC:
        return "lidar-seg" if npy.decode_array(data).squeeze().ndim < 2 else "depth"
    return "novel-view" if png.has_colours(data) else "image-seg"


def _class_colours(frame: Frame, truth: Array | None, prediction: Array) -> Panels:
    if truth is None:
        return {"Prediction": frame.classes.colorize(prediction)}
    wrong = (truth != prediction) & (truth != IGNORE)
    errors = np.array([_RIGHT, _WRONG], np.uint8)[wrong.view(np.uint8)]
    return {"Truth": frame.classes.colorize(truth), "Prediction": frame.classes.colorize(prediction), "Errors": errors}
