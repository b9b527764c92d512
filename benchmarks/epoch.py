"""One timed pass over a dataset, in a process that imports nothing else."""

import time
from pathlib import Path
from typing import Any

import cv2
import torch

import uavscenes
from uavscenes.memory import reuse_large_buffers

from .baselines.image_seg import PlainImageSeg


def seconds_a_sample(root: Path, crop: int | None, ours: bool) -> float:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    reuse_large_buffers()  # as our dataset does, so that the baseline is spared page faults too
    dataset: Any = PlainImageSeg(root, crop)
    if ours:
        dataset = uavscenes.ImageSegDataset(
            root, sequences=uavscenes.UAVScenes(root), size=None if crop else 224, crop=crop
        )
    start = time.perf_counter()
    for index in range(len(dataset)):
        dataset[index]
    return (time.perf_counter() - start) / len(dataset)
