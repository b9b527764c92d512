"""The plain way to the paper's boxes: read every frame, and grow a square on each tenth. Also COCO's own scoring."""

import contextlib
import io
import sys
from pathlib import Path

import cv2
import numpy as np


def label(video: Path, points: Path, out: Path) -> None:
    out.mkdir()
    frames = cv2.VideoCapture(str(video))
    for number, x, y in np.loadtxt(points).astype(int):
        _, image = frames.read()
        if number % 10 != 1:
            continue
        grey, means = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), []
        for half in range(4, 104, 2):
            means.append(grey[max(y - half, 0) : y + half, max(x - half, 0) : x + half].mean())
            if len(means) > 1 and abs(means[-1] - means[-2]) < 4:
                break
        cv2.imwrite(str(out / f"{number}.jpg"), image)
        shares = np.array([x, y, 2 * half, 2 * half]) / (grey.shape[::-1] * 2)
        (out / f"{number}.txt").write_text(" ".join(["0", *map(str, shares)]))


def average_precision(truth: Path, results: Path) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO(str(truth))
        scorer = COCOeval(known, known.loadRes(str(results)), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return scorer.stats[0]


if __name__ == "__main__":
    label(*map(Path, sys.argv[1:]))
