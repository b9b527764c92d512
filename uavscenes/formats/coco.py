"""COCO's masks, and its files of detections."""

import math
from typing import Any

import msgspec
import numpy as np

from ..arrays import Bool, Bytes, UInt8
from ..errors import FormatError
from .json_text import json_fault
from .table import decode_text

Rle = dict[str, Any]
Segmentation = Rle | list[list[float]]


class Detection(msgspec.Struct):
    image_id: int | str
    category_id: int
    score: float
    bbox: tuple[float, float, float, float] | None = None
    segmentation: Segmentation | None = None
    file_name: str | None = None


class _Results(msgspec.Struct):
    annotations: list[Detection]


def decode_detections(data: Bytes) -> list[Detection]:
    """A list of results, or a COCO file whose annotations have scores."""
    try:
        found = msgspec.json.decode(text := decode_text(data), type=list[Detection] | _Results, strict=False)
    except msgspec.DecodeError as error:
        cause = "it holds NaN or Infinity" if "NaN" in text or "Infinity" in text else json_fault(error, text)
        raise FormatError(f"expected COCO results, with image_id, category_id, bbox and score; {cause}") from None
    detections = found.annotations if isinstance(found, _Results) else found
    for number, detection in enumerate(detections):
        box = detection.bbox or (0, 0, 0, 0)
        if not math.isfinite(detection.score + sum(box)) or min(box[2:]) < 0:
            raise FormatError(f"detection {number}: expected a finite score, and bbox as left, top, width, height")
        if detection.bbox is None and not detection.segmentation:
            raise FormatError(f"detection {number} has neither bbox nor segmentation")
    return detections


def encode_mask(mask: Bool) -> Rle:
    return _as_text(_library().encode(np.asfortranarray(mask).view(np.uint8)))


def encode_window(window: Bool, left: int, top: int, width: int, height: int) -> Rle:
    """Of a `width` x `height` mask that is empty outside the window, without making it."""
    columns, rows = np.nonzero(np.diff(window.T, prepend=False, append=False))
    edges, repeats = np.unique((columns + left) * height + rows + top, return_counts=True)
    counts = np.diff(edges[(repeats == 1) & (edges < width * height)], prepend=0, append=width * height)
    return _as_text(_library().frPyObjects({"size": [height, width], "counts": counts.tolist()}, height, width))


def decode_mask(rle: Rle) -> UInt8:
    return _library().decode(rle)


def area(rle: Rle) -> int:
    return int(_library().area(rle))


def tight_box(rle: Rle) -> list[float]:
    return _library().toBbox(rle).tolist()


def from_polygons(polygons: list[list[float]], width: int, height: int) -> Rle:
    return _as_text(_library().merge(_library().frPyObjects(polygons, height, width)))


def as_rle(mask: Segmentation, width: int, height: int) -> Rle:
    """From any of COCO's three forms."""
    if isinstance(mask, list):
        if any(len(part) < 6 or len(part) % 2 or max(map(abs, part)) > 4 * max(width, height) for part in mask):
            raise FormatError("a polygon needs three or more pairs of x and y, in pixels")
        return from_polygons(mask, width, height)
    if mask.get("size") != [height, width]:
        raise FormatError(f"the mask's size is {mask.get('size')}, and its image's [{height}, {width}]")
    from faster_coco_eval.mask_api_new_cpp import toUncompressedRLE

    try:
        rle = mask if isinstance(mask["counts"], str) else _as_text(_library().frPyObjects(mask, height, width))
        if (total := sum(toUncompressedRLE([rle])[0]["counts"])) != width * height:
            raise ValueError(f"they add up to {total} pixels, not {width * height}")
    except (ValueError, TypeError, RuntimeError, KeyError, OverflowError) as error:
        raise FormatError(f"the mask's counts are damaged: {error}") from None
    return rle


def _as_text(rle: Rle) -> Rle:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def _library() -> Any:
    from faster_coco_eval import mask

    return mask
