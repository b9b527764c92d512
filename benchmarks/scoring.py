"""The scorers: as accumulators, through `evaluate`, and as whole processes. Scores are compared with the baselines'."""

import math
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from uavscenes import Frame, UAVScenes, evaluate, write_tum
from uavscenes.arrays import Array
from uavscenes.cache import cache_folder
from uavscenes.formats.stamps import format_stamp
from uavscenes.metrics import PlaceScore, SegmentationScore
from uavscenes.release.catalogue import SPLITS

from .baselines import scoring as plain
from .inputs import DISTINCT, Inputs
from .measure import Row, in_turns, one_core, python, ratio_row, seconds

_METRICS = {
    "image-seg": "miou",
    "lidar-seg": "miou",
    "depth": "absrel",
    "place": "recall@5",
    "pose": "median_position_m",
    "novel-view": "ssim",
}


def accumulators(inputs: Inputs) -> Iterator[Row]:
    random, frames = np.random.default_rng(0), UAVScenes(inputs.tree(DISTINCT))["AMtown02"]
    truth = frames[0].mask()
    shifted = np.roll(truth, (5, 9), (0, 1))
    speckled = np.where(random.random(truth.shape) < 0.1, random.integers(0, 19, truth.shape, np.uint8), shifted)
    cases = (
        ("", shifted, truth, 8),
        (", a tenth speckled", speckled, truth, 2),
        (", int64", shifted.astype("i8"), truth.astype("i8"), 2),
    )
    with one_core():
        for name, guess, true, target in cases:
            times = in_turns(partial(plain.confusion, guess, true), partial(SegmentationScore().update, guess, true))
            yield ratio_row(f"Confusion matrix of two full masks{name}", times[0], times[1], target)
        for rows, count, length in ((602, 3179, 256), (602, 3179, 8448), (3000, 16_000, 512)):
            at, where = (random.uniform(0, 600, (number, 2)) for number in (rows, count))
            database, queries = (_descriptors(places, length) for places in (at, where))
            times = in_turns(
                partial(plain.recall, database, at, queries, where),
                lambda: PlaceScore(database, at).update(queries, where),  # noqa: B023
                rounds=3,
            )
            yield ratio_row(f"Recall, {count} queries x {rows} x {length}", times[0], times[1], 2)


def lpips(inputs: Inputs) -> Iterator[Row]:
    from torchmetrics.functional.image.lpips import _LPIPS

    from uavscenes.metrics.lpips import Lpips

    pair = [frame.image((1024, 1224)) for frame in UAVScenes(inputs.tree(DISTINCT))["AMtown02"][:2]]
    tensors = [torch.from_numpy(image).permute(2, 0, 1)[None].contiguous() / 255 for image in pair]
    with one_core(), torch.inference_mode():
        before, after = in_turns(
            partial(_LPIPS(net="vgg", pnet_rand=True), *tensors), partial(Lpips(device="cpu"), *pair), rounds=1
        )
    yield ratio_row("LPIPS with VGG on the CPU, 1224 x 1024", before, after, 2)


def tasks(inputs: Inputs) -> Iterator[Row]:
    def centre(frame: Frame) -> Array:
        return np.roll(frame.mask(224), 2, axis=1)

    def dense(frame: Frame) -> Array:
        return np.random.default_rng(0).uniform(70, 90, (448, 448)).astype(np.float32)

    cases: list[tuple[str, str, int, Callable[[Frame], Array]]] = [
        ("image-seg", ", 224", 1120, centre),
        ("image-seg", ", full size", 280, lambda frame: np.roll(frame.mask(), 9, axis=1)),
        ("lidar-seg", "", 5726, lambda frame: np.roll(frame.point_labels(), 9).astype(np.int64)),
        ("depth", "", 560, dense),
        ("novel-view", ", without LPIPS", 120, lambda frame: cv2.GaussianBlur(frame.image()[..., ::-1], (5, 5), 0)),
    ]
    for number, (task, detail, frames, predict) in enumerate(cases):
        root, out = inputs.tree(frames), inputs.folder / f"predictions-{number}"
        (sequence,) = UAVScenes(root).values()
        (out / sequence.name).mkdir(parents=True)
        suffix, step = ".npy" if task in ("lidar-seg", "depth") else ".png", 5 if task == "novel-view" else 1
        paths = [out / sequence.name / f"{format_stamp(stamp)}{suffix}" for stamp in sequence.stamps[::step]]
        for index, (path, frame) in enumerate(zip(paths, sequence[::step], strict=True)):
            if index >= DISTINCT:
                os.link(paths[index % DISTINCT], path)
            elif suffix == ".npy":
                np.save(path, predict(frame))
            else:
                cv2.imwrite(str(path), predict(frame), [cv2.IMWRITE_PNG_COMPRESSION, 6])
        yield from _rows(task, f"{detail}, {len(paths)} frames", root, out)
    root, out = inputs.tree(7561, SPLITS["paper"]["place"]["test"]), inputs.folder / "descriptors"
    for sequence in UAVScenes(root).values():
        (out / sequence.name).mkdir(parents=True)
        np.save(out / sequence.name / "descriptors.npy", _descriptors(sequence.rtk[len(sequence) // 2 :, 3:], 512))
    yield from _rows("place", ", 3782 frames", root, out)
    root, out = inputs.tree(3285, SPLITS["paper"]["pose"]["test"]), inputs.folder / "poses"
    for sequence in UAVScenes(root).values():
        write_tum(out / sequence.name / "poses.tum", sequence.stamps, np.roll(sequence.poses, 1, axis=0))
    yield from _rows("pose", ", 3285 frames", root, out)


def _descriptors(positions: Array, length: int) -> Array:
    """Unit vectors that are alike for near places, with noise."""
    waves = np.sin(positions @ np.random.default_rng(0).normal(0, 0.02, (2, length)))
    rows = (waves + np.random.default_rng(len(positions)).normal(0, 0.1 * length**0.5, waves.shape)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _rows(task: str, detail: str, root: Path, out: Path) -> Iterator[Row]:
    runs, options = list(UAVScenes(root)), {"lpips": "none"} if task == "novel-view" else {}
    arguments = [*(f"--sequence={run}" for run in runs), *(f"--{key}={value}" for key, value in options.items())]
    scores: list[float] = []
    with one_core():
        before, after = in_turns(
            lambda: scores.append(plain.SCORERS[task](root, out)),
            lambda: scores.append(evaluate(task, root, out, sequences=runs, **options).metrics[_METRICS[task]]),  # type: ignore[arg-type]
            rounds=5 if task in ("place", "pose") else 1,
        )
        if not math.isclose(*scores[-2:], rel_tol=2e-3):
            raise AssertionError(f"{task}: the baseline scores {scores[-2]}, and we {scores[-1]}")
        yield ratio_row(f"evaluate {task}{detail}", before, after, 2)
        if task in ("place", "pose"):
            shutil.rmtree(cache_folder() / "tables")
            first = seconds(lambda: evaluate(task, root, out))
            yield ratio_row("  the first time, before the tables are cached", before, first)
        before = python("-m", "benchmarks.baselines.scoring", task, root, out)
        after = min(python("-m", "uavscenes", "eval", task, root, "--predictions", out, *arguments) for _ in range(2))
    yield ratio_row("  as a whole process", before, after)
