"""`label` on a synthetic video, and `eval detection` at the size of the paper's test split."""

import json
import math
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from uavscenes import evaluate
from uavscenes.formats.image import decode_rgb
from uavscenes.release.layout import Modality

from .baselines import label as plain
from .inputs import Inputs
from .measure import Row, in_turns, one_core, python, ratio_row

_IMAGES, _DETECTIONS = 4578, 10


def video(inputs: Inputs) -> Iterator[Row]:
    out = inputs.folder / "labels"

    def afresh(*arguments: object) -> None:
        python(*arguments)
        shutil.rmtree(out)

    for frames in (300, 3000):
        source, points = _write_video(inputs, frames)
        theirs = partial(afresh, "benchmarks/baselines/label.py", source, points, out)
        ours = partial(afresh, "-m", "uavscenes", "label", source, "--points", points, "--out", out, "--no-masks")
        with one_core():
            yield ratio_row(f"label, boxes only, {frames} frames of 1920 x 1080", *in_turns(theirs, ours, rounds=1))


def detection(inputs: Inputs) -> Iterator[Row]:
    random, truth, results = np.random.default_rng(0), inputs.folder / "truth.json", inputs.folder / "results.json"
    boxes = random.uniform((0, 0, 15, 15), (1800, 1000, 80, 80), (_IMAGES, 4)).round(2)
    objects = [{"image_id": number, "category_id": 1, "bbox": box} for number, box in enumerate(boxes.tolist(), 1)]
    annotations = [entry | {"id": entry["image_id"], "area": 400, "iscrowd": 0} for entry in objects]
    images = [{"id": entry["image_id"], "width": 1920, "height": 1080} for entry in objects]
    truth.write_text(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": [{"id": 1}]}))
    found = [
        entry | {"bbox": np.abs(box + random.normal(0, 4, 4)).round(2).tolist(), "score": random.random()}
        for entry, box in zip(objects, boxes, strict=True)
        for _ in range(_DETECTIONS)
    ]
    results.write_text(json.dumps(found))
    theirs, ours = partial(plain.average_precision, truth, results), partial(evaluate, "detection", truth, results)
    if not math.isclose(theirs(), ours().metrics["ap50_95"]):
        raise AssertionError(f"pycocotools scores {theirs()}, and we {ours().metrics}")
    with one_core():
        before, after = in_turns(theirs, ours, rounds=3)
    yield ratio_row(f"evaluate detection, {len(found)} boxes; pycocotools", before, after, 2)


def _write_video(inputs: Inputs, frames: int) -> tuple[Path, Path]:
    source, points = inputs.folder / f"video-{frames}.mp4", inputs.folder / f"points-{frames}.txt"
    ground = decode_rgb(inputs.contents[Modality.IMAGE][0])[:1080, :1920]
    numbers = np.arange(1, frames + 1)
    rows = np.column_stack([numbers, 960 + 800 * np.sin(numbers / 200), 540 + 400 * np.cos(numbers / 130)])
    writer = cv2.VideoWriter(str(source), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1920, 1080))
    for _, x, y in rows.astype(int).tolist():
        writer.write(cv2.ellipse(ground.copy(), (x, y), (20, 9), 0, 0, 360, (10, 10, 10), -1))
    writer.release()
    np.savetxt(points, rows, "%.3f")
    return source, points
