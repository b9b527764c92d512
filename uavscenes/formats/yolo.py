"""YOLO labels: a line for each object, with its class and its box or outline in shares of the image."""

from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array, Bool, Bytes, Float64
from ..errors import FormatError
from .table import parse_number, text_lines

_SLACK = 1.01  # as ultralytics allows
_FINENESS = 4  # OpenCV's outlines pass through pixels' centres, so they are traced on finer ones


class YoloObject(NamedTuple):
    """In pixels. `box` is left, top, width, height, and `outline` N x 2."""

    category: int
    box: Float64
    outline: Float64 | None


def decode_objects(data: Bytes, width: int, height: int) -> list[YoloObject]:
    objects, size = [], np.array([width, height])
    for number, line in enumerate(text_lines(data), 1):
        if not (cells := line.split()):
            continue
        try:
            category, *values = map(parse_number, cells)
        except FormatError as error:
            raise FormatError(f"line {number}: {error}") from None
        if len(values) % 2 or len(values) < 4 or not category.is_integer() or category < 0:
            raise FormatError(f"line {number}: expected a class, and then a box's 4 numbers or an outline's pairs")
        if not 1 - _SLACK <= min(values) <= max(values) <= _SLACK:
            raise FormatError(f"line {number}: expected shares of the image, from 0 to 1; found {line.strip()[:60]!r}")
        pairs = np.reshape(values, (-1, 2)) * size
        if len(pairs) == 2:
            objects.append(YoloObject(int(category), np.concatenate([pairs[0] - pairs[1] / 2, pairs[1]]), None))
        else:
            objects.append(YoloObject(int(category), np.concatenate([pairs.min(axis=0), np.ptp(pairs, axis=0)]), pairs))
    return objects


def encode_box(box: Float64, width: int, height: int) -> bytes:
    return encode_outline(np.array([box[:2] + box[2:] / 2, box[2:]]), width, height)


def encode_outline(points: Array, width: int, height: int) -> bytes:
    return ("0 " + " ".join(f"{value:.7f}" for value in (points / (width, height)).ravel()) + "\n").encode()


def outline(mask: Bool) -> Float64:
    """One polygon, as YOLO allows no more: holes are filled, and parts joined by bridges of no width."""
    fine = mask.astype(np.uint8).repeat(_FINENESS, axis=0).repeat(_FINENESS, axis=1)
    contours, _ = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    whole, *parts = sorted((np.rint(contour[:, 0] / _FINENESS) for contour in contours), key=len, reverse=True)
    for part in parts:
        gaps = np.linalg.norm(whole[:, None] - part, axis=2)
        here, there = np.unravel_index(gaps.argmin(), gaps.shape)
        whole = np.concatenate([whole[: here + 1], part[there:], part[: there + 1], whole[here:]])
    return whole[(whole != np.roll(whole, 1, axis=0)).any(axis=1)]
