"""Scoring a tracker from files, at the sizes of OTB-2015 and of WebUAV-3M's test split."""

import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from uavscenes import evaluate

from .inputs import Inputs
from .measure import Row, in_turns, one_core, python, ratio_row

_SIZES = {"OTB": (100, 590), "WebUAV-3M": (780, 770)}


def scoring(inputs: Inputs) -> Iterator[Row]:
    from .baselines import tracking as got10k

    for name, (sequences, mean_length) in _SIZES.items():
        root, results = _write(inputs.folder / f"tracking-{name}", sequences, mean_length)
        ours = partial(evaluate, "tracking", root, results)
        report, loop = partial(got10k.report, root, results, plots=False), partial(got10k.loop, root, results)
        if not all(math.isclose(theirs(), ours().metrics["auc"], rel_tol=1e-12) for theirs in (report, loop)):
            raise AssertionError(f"{name}: got10k scores {report()}, and we {ours().metrics['auc']}")
        baseline = partial(python, "-m", "benchmarks.baselines.tracking", root, results)
        command = partial(python, "-m", "uavscenes", "eval", "tracking", root, "--predictions", results, "--json")
        with one_core():
            reported, looped, after = in_turns(report, loop, ours)
            yield ratio_row(f"evaluate tracking, {name}'s size; got10k's report", reported, after, 5)
            yield ratio_row("  against a bare loop over got10k's two metrics", looped, after)
            before, after = in_turns(partial(baseline, "no-plots"), command, rounds=3)
            yield ratio_row("  as a whole process", before, after)
            plotting = partial(command, "--plots", results.with_name("plots"), "--overwrite")
            before, after = in_turns(partial(baseline, "plots"), plotting, rounds=3)
            yield ratio_row("  with plots: its two, our four", before, after)


def _write(folder: Path, sequences: int, mean_length: int) -> tuple[Path, Path]:
    """Whole-pixel truth, and results with three decimals. got10k counts the images, so there are empty ones."""
    random, root, results = np.random.default_rng(0), folder / "sequences", folder / "results" / "tracker"
    results.mkdir(parents=True)
    weights = random.lognormal(0, 0.7, sequences)
    for number, length in enumerate(np.rint(weights / weights.mean() * mean_length).astype(int)):
        (images := root / f"sequence{number}" / "img").mkdir(parents=True)
        (first := images / "000001.jpg").touch()
        for frame in range(2, length + 1):
            os.link(first, images / f"{frame:06d}.jpg")
        start = random.uniform((50, 50, 20, 20), (1100, 600, 150, 150))
        truth = np.rint(np.abs(start + random.normal(0, (3, 3, 0.5, 0.5), (length, 4)).cumsum(axis=0)) + 1)
        boxes = truth + random.normal(0, 0.4, (length, 4)).cumsum(axis=0)
        np.savetxt(images.with_name("groundtruth_rect.txt"), truth, "%d", ",")
        np.savetxt(results / f"sequence{number}.txt", boxes, "%.3f", ",")
    return root, results
