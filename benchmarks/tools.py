"""The two tools as whole processes, start-up included. Their output is compared with the baselines'."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from .inputs import Inputs
from .measure import Row, one_core, python, ratio_row

_SMALL = 20


def extract(inputs: Inputs) -> Iterator[Row]:
    for frames, target in ((_SMALL, None), (600, 30.0)):
        yield extract_row(f"extract_bag, {frames} frames", inputs.bag(frames), inputs.folder, target)


def extract_row(work: str, bag: Path, scratch: Path, target: float | None) -> Row:
    theirs, ours = scratch / "theirs", scratch / "ours"
    with one_core():
        before = python("benchmarks/baselines/extract.py", bag, theirs)
        after = median_of_three(ours, "tools/extract_bag.py", bag, "--out", ours)
    for pattern in ("*.jpg", "*.png", "*.txt"):
        for expected, found in zip(sorted(theirs.glob(pattern)), sorted(ours.rglob(pattern)), strict=True):
            if _content(expected) != _content(found):
                raise AssertionError(f"{found} differs from the baseline's {expected}")
    shutil.rmtree(theirs)
    shutil.rmtree(ours)
    return ratio_row(work, before, after, target)


def project(inputs: Inputs) -> Iterator[Row]:
    theirs, ours = inputs.folder / "theirs", inputs.folder / "ours"
    for frames, target in ((_SMALL, None), (1380, 10.0)):
        root = inputs.tree(frames)
        with one_core():
            before = python("benchmarks/baselines/project.py", root, inputs.parameters, theirs)
            after = median_of_three(ours, "tools/project_labels.py", root, "--out", ours)
        pairs = list(zip(sorted(theirs.glob("*.txt")), sorted(ours.rglob("*.txt")), strict=True))
        for expected, found in pairs[:_SMALL]:
            # Points are float32 here and float64 there, which can tip one over a pixel's edge.
            if (np.loadtxt(expected) != np.loadtxt(found)).sum() > 2:
                raise AssertionError(f"{found} differs from the baseline's {expected}")
        shutil.rmtree(theirs)
        shutil.rmtree(ours)
        yield ratio_row(f"project_labels, {frames} frames", before, after, target)


def _content(path: Path) -> bytes:
    return np.array(Image.open(path)).tobytes() if path.suffix == ".png" else path.read_bytes()


def median_of_three(out: Path, *arguments: object) -> float:
    """The median also leaves out the one-off compilation after an install."""
    times = []
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        times.append(python(*arguments))
    return sorted(times)[1]
