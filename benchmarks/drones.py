"""Boxes from points against people's boxes on real images, from $UAVSCENES_TEST_DATA."""

import csv
import os
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uavscenes.arrays import Float64, UInt8
from uavscenes.formats.image import decode_rgb
from uavscenes.metrics.boxes import iou
from uavscenes.uavdb import Sam2, box_from_point

from .inputs import Inputs
from .measure import REPOSITORY, Row, duration, limit_row, one_core

_SETS = ("rgb", "thermal")
_STRAY, _DRAWS = 0.15, 10
_MOST_MILLISECONDS = {"pic": 0.2, "contrast": 3.5}

Method = Callable[[UInt8, Float64], Any]


def boxes(_: Inputs) -> Iterator[Row]:
    yield Row("Mean IoU, and the time for a point", *_SETS, "", "", True)
    yield _row("fixed, 18 px", partial(box_from_point, method="fixed", size=18))
    for method in ("fixed", "threshold", "grabcut", "pic", "pic-released"):
        yield _row(method, partial(box_from_point, method=method))
    yield (centred := _row("contrast", box_from_point, least=(0.70, 0.60)))
    least = tuple(float(value) - 0.03 for value in centred[1:3])
    yield _row("  the point off by up to 15%", box_from_point, stray=_STRAY, least=least)
    for scale in (2, 4):
        yield _row(f"  the same, enlarged {scale} times", box_from_point, stray=_STRAY, scale=scale)
    for method, limit in _MOST_MILLISECONDS.items():
        with one_core():
            seconds = _measured("rgb", partial(box_from_point, method=method), 0, 4)[1]
        yield limit_row(f"{method}, a point in 4096 x 4096", 1000 * seconds, limit, "ms")


def masks(_: Inputs) -> Iterator[Row]:
    whole, zoomed = Sam2(zoom=False), Sam2()

    def tight(sam: Sam2, method: str, image: UInt8, point: Float64) -> Any:
        return sam.masks([image], [box_from_point(image, point, method)])[0].box

    yield Row("Mean IoU of SAM2.1-tiny's mask's box", *_SETS, "", "", True)
    yield _row("from the point alone", partial(box_from_point, method="sam2-point", sam=whole))
    yield (paper := _row("from pic, on the whole frame, as in the paper", partial(tight, whole, "pic")))
    yield _row("from contrast, zoomed", partial(tight, zoomed, "contrast"), least=(float(paper[1]), 0))


def _row(work: str, method: Method, *, stray: float = 0, scale: int = 1, least: tuple[float, ...] = (0, 0)) -> Row:
    with one_core():
        (first, seconds), (second, _) = (_measured(name, method, stray, scale) for name in _SETS)
    target = ", ".join(f"{value:.2f}" for value in least if value)
    return Row(
        work,
        f"{first:.3f}",
        f"{second:.3f}",
        duration(seconds),
        target,
        first >= least[0] and second >= least[1],
    )


def _measured(name: str, method: Method, stray: float, scale: int) -> tuple[float, float]:
    random, overlaps, times = np.random.default_rng(0), [], []
    for photo, true_box in _photos(name):
        image, box = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), true_box * scale
        for shift in random.uniform(-stray, stray, (_DRAWS if stray else 1, 2)):
            point, start = box[:2] + box[2:] * (0.5 + shift), time.perf_counter()
            found = method(np.asarray(image, np.uint8), point)
            times.append(time.perf_counter() - start)
            overlaps.append(iou(np.array(found, float)[:, None], box[:, None]).item())
    return float(np.mean(overlaps)), float(np.mean(times[1:]))


@cache
def _photos(name: str) -> list[tuple[UInt8, Float64]]:
    folder = Path(os.environ.get("UAVSCENES_TEST_DATA", REPOSITORY.parent / "shared" / "data"), "drones", name)
    with (folder / "boxes.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    return [
        (decode_rgb((folder / row["file"]).read_bytes()), np.array([float(row[key]) for key in "xywh"])) for row in rows
    ]
