"""One timed pass over a dataset, in a process that imports nothing else."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import torch

import uavscenes
from uavscenes.memory import reuse_large_buffers

from .baselines import datasets as plain


class Case(NamedTuple):
    dataset: str
    options: dict[str, Any]
    baseline: Callable[[plain.Sample], plain.Sample]
    target: float | None

    def ours(self, root: Path) -> Any:
        split = "train" if "crop" in self.options else "all"
        return getattr(uavscenes, self.dataset)(root, split, sequences=uavscenes.UAVScenes(root), **self.options)


CASES = {
    "ImageSegDataset, 224": Case("ImageSegDataset", {}, plain.image_seg, 3),
    "ImageSegDataset, 768 crop": Case("ImageSegDataset", {"size": None, "crop": 768}, plain.image_seg_crop, 1.8),
    "LidarSegDataset": Case("LidarSegDataset", {}, plain.lidar_seg, 10),
    "LidarSegDataset, upright voxels": Case(
        "LidarSegDataset", {"upright": True, "voxel_size": 0.2}, plain.lidar_seg_voxels, 2
    ),
    "DepthDataset": Case("DepthDataset", {}, plain.depth, 2),
    "PlaceRecognitionDataset, camera": Case("PlaceRecognitionDataset", {}, plain.place, 2),
    "PlaceRecognitionDataset, LiDAR": Case("PlaceRecognitionDataset", {"modality": "lidar"}, plain.scan, 2),
    "PoseDataset": Case("PoseDataset", {}, plain.pose, 2),
    "NovelViewDataset": Case("NovelViewDataset", {}, plain.novel_view, 2),
    "MultiModalDataset, with height": Case("MultiModalDataset", {}, plain.height, 2),
}


ALIASED = {"PoseDataset, against a linear resize": Case("PoseDataset", {}, plain.pose_aliased, None)}


def seconds_a_sample(root: Path, name: str, ours: bool) -> float:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    reuse_large_buffers()  # as our datasets do, so that the baseline is spared page faults too
    case = (CASES | ALIASED)[name]
    dataset = case.ours(root) if ours else plain.Plain(root, case.baseline)
    start = time.perf_counter()
    for index in range(len(dataset)):
        dataset[index]
    return (time.perf_counter() - start) / len(dataset)
