"""Each dataset, a sample at a time."""

import multiprocessing
import statistics
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .epoch import ALIASED, CASES, seconds_a_sample
from .inputs import Inputs
from .measure import Row, one_core, ratio_row

FRAMES = 24


def samples(inputs: Inputs) -> Iterator[Row]:
    root = inputs.tree(FRAMES)
    for name, case in (CASES | ALIASED).items():
        yield ratio_row(f"{name}, a sample", *compared(name, (root, False), (root, True)), case.target)


def compared(name: str, first: tuple[Path, bool], second: tuple[Path, bool]) -> tuple[float, float]:
    """Seconds a sample for two sides, each a root and whether it is read by our dataset."""
    spawn = multiprocessing.get_context("spawn")
    # A fresh process each, since what a process has allocated before changes its speed. They take turns.
    with one_core(), ProcessPoolExecutor(1, spawn) as one, ProcessPoolExecutor(1, spawn) as other:
        sides = (one, *first), (other, *second)
        rounds = [
            [pool.submit(seconds_a_sample, root, name, ours).result() for pool, root, ours in sides] for _ in range(8)
        ]
    before, after = map(statistics.median, zip(*rounds[1:], strict=True))
    return before, after
