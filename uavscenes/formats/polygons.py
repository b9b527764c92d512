"""The JSON files of LabelMe and X-AnyLabeling, and their shapes as instances."""

import math
from typing import Any

import msgspec
import numpy as np
from PIL import Image, ImageDraw

from ..arrays import Array, Bytes
from ..errors import FormatError, listed
from ..geometry.view import check_same_shape
from . import png
from .json_text import json_fault
from .limits import check_image_size
from .table import decode_text

FIRST_UNGROUPED, _LAST = 50_001, 65_535
_FEWEST_POINTS = {"polygon": 3, "rectangle": 2, "circle": 2, "mask": 2}
_FEWEST_POINTS |= dict.fromkeys(("rotation", "quadrilateral", "oriented_rectangle"), 4)
_FARTHEST = 1e6


class Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None
    mask: bytes | None = None


class Drawing(msgspec.Struct):
    shapes: list[Shape]
    imageWidth: int | None = None
    imageHeight: int | None = None


def decode_drawing(data: Bytes) -> Drawing:
    try:
        return msgspec.json.decode(text := decode_text(data), type=Drawing, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FormatError(f"expected the JSON of LabelMe or X-AnyLabeling: {json_fault(error, text)}") from None


def instance_numbers(shapes: list[Shape], classes: list[int]) -> list[int]:
    """The group's id plus one, which so stays the same from frame to frame. Shapes of one group and class are one."""
    numbers: dict[Any, int] = {}
    keys = [
        place if shape.group_id is None else (shape.group_id, its_class)
        for place, (shape, its_class) in enumerate(zip(shapes, classes, strict=True))
    ]
    spare = FIRST_UNGROUPED
    for shape, key in zip(shapes, keys, strict=True):
        own = 0 if shape.group_id is None else shape.group_id + 1
        if key not in numbers:
            usable = 0 < own < FIRST_UNGROUPED and own not in numbers.values()
            numbers[key], spare = (own, spare) if usable else (spare, spare + 1)
    if spare > _LAST + 1:
        raise FormatError(f"it has more than {_LAST + 1 - FIRST_UNGROUPED} shapes without a group")
    return [numbers[key] for key in keys]


def draw_instances(drawing: Drawing, numbers: list[int], size: tuple[int, int], image_size: tuple[int, int]) -> Array:
    """H x W uint16. Later shapes lie on top, and outlines belong to their shapes, as in both programs' exports."""
    stated = drawing.imageWidth or 0, drawing.imageHeight or 0
    drawn_at = stated if min(stated) > 0 else image_size
    check_same_shape(drawn_at, size)
    canvas, scale = Image.new("I", size), np.divide(size, drawn_at)
    for shape, number in zip(drawing.shapes, numbers, strict=True):
        _draw(ImageDraw.Draw(canvas), shape, np.reshape(shape.points, (-1, 2)) * scale, number)
    return np.asarray(canvas).astype(np.uint16)


def _draw(pen: ImageDraw.ImageDraw, shape: Shape, points: Array, number: int) -> None:
    if (kind := shape.shape_type or "polygon") not in _FEWEST_POINTS:
        raise FormatError(f"{shape.label!r} has the type {kind}; these can be drawn: {listed(_FEWEST_POINTS)}")
    if len(points) < _FEWEST_POINTS[kind] or not np.abs(points).max() < _FARTHEST:
        raise FormatError(f"the {kind} {shape.label!r} needs {_FEWEST_POINTS[kind]} or more points near the image")
    low, high = points.min(axis=0), points.max(axis=0)
    if kind == "rectangle":
        pen.rectangle([*low, *high], number)
    elif kind == "circle":
        radius = math.dist(*points[:2])
        pen.ellipse([*points[0] - radius, *points[0] + radius], number)
    elif kind == "mask":
        (left, top), (right, bottom) = low.astype(int).tolist(), high.astype(int).tolist()
        check_image_size(*(extent := (right - left + 1, bottom - top + 1)))
        patch = Image.fromarray(png.decode_ids(shape.mask or b"") > 0).resize(extent)
        pen.bitmap((left, top), patch, number)
    else:
        pen.polygon(points.ravel().tolist(), number, number)
