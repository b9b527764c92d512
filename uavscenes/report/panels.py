"""Small pictures of one scored frame: what was there, and what was predicted."""

from typing import Any

import cv2
import numpy as np

from ..arrays import Array, UInt8
from ..evaluation.depth import decode_depth, true_depths
from ..evaluation.result import FrameScore, Result
from ..evaluation.segmentation import as_classes, view_size
from ..formats import image, npy, png
from ..geometry.view import Size
from ..release.frame import Frame
from ..release.pinhole import pinhole_view
from ..release.storage import File
from ..viz.paint import depth_colours, depth_range, dots

Panels = dict[str, UInt8]

_WIDTH = 340


def panels(result: Result, at: FrameScore) -> Panels:
    return _OF_TASK[result.task](result, at.frame, at.evidence) if at.frame else {}


def _small(pixels: Array, interpolation: int = cv2.INTER_AREA) -> Any:
    return cv2.resize(pixels, (_WIDTH, round(_WIDTH * len(pixels) / pixels.shape[1])), interpolation=interpolation)


def _photo(title: str, frame: Frame, size: Size = None) -> Panels:
    return {title: _small(frame.image(size))} if frame.has("image") else {}


def _image_seg(result: Result, frame: Frame, file: File) -> Panels:
    classes = result.plotted["classes"]
    prediction = as_classes(file.decode(png.decode_ids), classes, result.settings["ids"])
    size = view_size(frame, prediction.shape, result.settings["size"])
    masks = {"Truth": frame.mask(size), "Prediction": prediction}
    return _photo("Image", frame, size) | {
        title: classes.colorize(_small(mask, cv2.INTER_NEAREST)) for title, mask in masks.items()
    }


def _lidar_seg(result: Result, frame: Frame, file: File) -> Panels:
    if not frame.has("points"):
        return {}
    classes, points = result.plotted["classes"], frame.points()
    prediction = as_classes(file.decode(npy.decode_array).ravel(), classes, result.settings["ids"]).astype(int)
    # From above, with the image's top up.
    place = -points[:, [2, 1]] / (np.percentile(np.abs(points[:, 1:]), 99.5) or 1)
    rows, columns = ((place.clip(-1, 1) + 1) * (_WIDTH - 1) / 2).astype(int).T
    labels, paper = {"Truth": frame.point_labels(points), "Prediction": prediction}, np.full((_WIDTH, _WIDTH, 3), 240)
    return _photo("Image", frame) | {
        title: dots(paper, rows, columns, classes.colorize(values)) for title, values in labels.items()
    }


def _depth(result: Result, frame: Frame, file: File) -> Panels:
    square = result.settings["centre_square"]
    rows, columns, depths, (height, width) = true_depths(frame, square)
    small = round(_WIDTH * height / width), _WIDTH
    prediction = cv2.resize(file.decode(decode_depth).astype(np.float64).clip(-1e30, 1e30), small[::-1])
    near, far = depth_range(depths)
    low, high = (near, far) if result.settings["align"] == "none" else depth_range(prediction)
    pixels = rows * small[0] // height, columns * small[1] // width
    return _photo("Image", frame, height if square else None) | {
        f"LiDAR, {near:.3g} m (red) to {far:.3g} m": dots(
            np.full((*small, 3), 40), *pixels, depth_colours(depths, near, far)
        ),
        f"Prediction, {low:.3g} (red) to {high:.3g}": depth_colours(prediction, low, high),
    }


def _place(result: Result, frame: Frame, match: Frame) -> Panels:
    return _photo("Query", frame) | _photo(f"Nearest descriptor, in {match.sequence}", match)


def _pose(result: Result, frame: Frame, _: None) -> Panels:
    return _photo("Image", frame)


def _novel_view(result: Result, frame: Frame, file: File) -> Panels:
    truth, rendered = pinhole_view(frame, result.settings["size"]), file.decode(image.decode_rgb)
    difference = cv2.convertScaleAbs(cv2.absdiff(truth, rendered), alpha=4)
    return {"Truth": _small(truth), "Rendering": _small(rendered), "Difference, times 4": _small(difference)}


_OF_TASK: dict[str, Any] = {
    "image-seg": _image_seg,
    "lidar-seg": _lidar_seg,
    "depth": _depth,
    "place": _place,
    "pose": _pose,
    "novel-view": _novel_view,
}
