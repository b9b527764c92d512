"""ImageSegDataset, a sample at a time."""

import multiprocessing
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .epoch import seconds_a_sample
from .inputs import Inputs
from .measure import Row, one_core, ratio_row

_FRAMES = 24


def image_seg(inputs: Inputs) -> Iterator[Row]:
    root, spawn = inputs.tree(_FRAMES), multiprocessing.get_context("spawn")
    cases: list[tuple[str, Path, int | None, float | None]] = [
        ("224", root, None, 3.0),
        ("224, ours from zips", inputs.zips(_FRAMES), None, None),
        ("768 crop", root, 768, 1.8),
    ]
    for name, our_root, crop, target in cases:
        # A fresh process each, since what a process has allocated before changes its speed. They take turns.
        with one_core(), ProcessPoolExecutor(1, spawn) as theirs, ProcessPoolExecutor(1, spawn) as ours:
            sides = (theirs, root, False), (ours, our_root, True)
            rounds = [
                [pool.submit(seconds_a_sample, path, crop, own).result() for pool, path, own in sides] for _ in range(8)
            ]
        before, after = map(statistics.median, zip(*rounds[1:], strict=True))
        yield ratio_row(f"ImageSegDataset, {name}, a sample", before, after, target)
