"""Each model against its trivial baseline, on a synthetic traversal that it has not seen; on a GPU if there is one."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from uavscenes import LidarSegDataset, PlaceRecognitionDataset, UAVScenes, collate, train
from uavscenes.baselines.networks.sparse import SparseConv
from uavscenes.baselines.networks.sparse_nets import voxel_features
from uavscenes.metrics import SegmentationScore
from uavscenes.simulation import Flight, World, write_release

from .baselines.sparse import convolution
from .inputs import Inputs
from .measure import Row, in_turns, one_core, ratio_row

_TRAIN, _TEST = ["loop0", "loop1"], "loop2"
_PLACES = ["loop0", "loop2", "loop3"]  # the database, and the queries
_PLACE = {"epochs": 2, "negatives": 2}
_POSE = {"backbone": "resnet18", "size": (128, 153), "epochs": 20, "batch_size": 8, "learning_rate": 1e-3}
# Small enough for two cores.
_RUNS: list[tuple[str, str, dict[str, Any]]] = [
    ("image-seg", "upernet", {"backbone": "resnet18", "channels": 32, "epochs": 8, "batch_size": 8}),
    ("lidar-seg", "minkunet", {"channels": 8, "epochs": 6, "batch_size": 2, "voxel_size": 1.0, "learning_rate": 5e-3}),
    *(("place", model, _PLACE) for model in ("gem", "convap", "mixvpr")),
    ("place", "salad", _PLACE | {"epochs": 1}),
    ("place", "anyloc", {}),
    ("place", "minkloc3d", _PLACE | {"voxel_size": 2.0, "epochs": 40, "learning_rate": 1e-3}),
    ("place", "fusion", _PLACE | {"voxel_size": 2.0}),
    *(("pose", model, _POSE) for model in ("posenet", "atloc")),
    ("pose", "geometric", {"size": (512, 612)}),
]
_METRICS = {"image-seg": "miou", "lidar-seg": "miou", "place": "recall@1", "pose": "median_position_m"}


def models(inputs: Inputs) -> Iterator[Row]:
    data = UAVScenes(_flights(inputs.folder / "loops"))
    yield Row("On synthetic flights, with all cores", "trivial", "model", "time", "", True)
    threads = torch.get_num_threads()
    torch.set_num_threads(os.cpu_count() or 1)
    for task, model, options in _RUNS:
        start, tested = time.perf_counter(), _PLACES if task == "place" else [_TEST]
        runs: dict[str, Any] = {"sequences": _TRAIN, "test_sequences": tested}
        result = train(task, data, inputs.folder / "models" / model, model=model, overwrite=True, **runs, **options)
        assert result is not None
        seconds, score, trivial = time.perf_counter() - start, result.metrics[_METRICS[task]], _trivial(task, data)
        limit = 0.5 if model == "geometric" else trivial / 2 if task == "pose" else 2 * trivial
        target, met = (f"< {limit:.3g}", score < limit) if task == "pose" else (f"> {limit:.3g}", score > limit)
        yield Row(
            f"{task}, {model}: {_METRICS[task]}", f"{trivial:.3g}", f"{score:.3g}", f"{seconds:.0f} s", target, met
        )
    torch.set_num_threads(threads)


def sparse(inputs: Inputs) -> Iterator[Row]:
    scans = LidarSegDataset(inputs.tree(12), "all", upright=True, voxel_size=0.5)
    for count, channels in ((1, 32), (8, 32), (8, 128)):
        _, grid = voxel_features(collate([scans[index] for index in range(count)]), 0.5)
        pairs, layer = grid.neighbours, SparseConv(channels, channels)
        features = torch.randn(len(grid.cells), channels, requires_grad=True)
        theirs = partial(convolution, features, layer.weight, pairs.by_offset)
        steps = (partial(_with_gradients, forward) for forward in (theirs, partial(layer, features, pairs)))
        with one_core():
            before, after = in_turns(*steps, rounds=3)
        yield ratio_row(f"Sparse convolution and gradients, {count} scan(s), {channels} wide", before, after)


def _with_gradients(forward: Any) -> None:
    forward().sum().backward()


def _flights(root: Path) -> Path:
    world = World(1)
    for number in range(4) if not root.exists() else ():
        write_release(Flight(world, 345, f"loop{number}", number, width=612, speed=16), root, interval=5)
    return root


def _trivial(task: str, data: UAVScenes) -> float:
    """The majority class, a random database frame, or the mean pose."""
    if task == "place":
        places = PlaceRecognitionDataset(data, "test", sequences=_PLACES)
        return float(np.mean([len(places.positives(query)) for query in places.queries.tolist()])) / len(
            places.database
        )
    if task == "pose":
        mean = np.concatenate([data[run].poses[:, :3, 3] for run in _TRAIN]).mean(axis=0)
        return float(np.median(np.linalg.norm(data[_TEST].poses[:, :3, 3] - mean, axis=1)))
    seen, unseen = (
        np.concatenate(
            [
                frame.mask(224).ravel() if task == "image-seg" else frame.point_labels()
                for r in runs
                for frame in data[r]
            ]
        )
        for runs in (_TRAIN, [_TEST])
    )
    score = SegmentationScore()
    score.update(np.full_like(unseen, 1 + np.bincount(seen)[1:].argmax()), unseen)
    return score.compute()["miou"]
