"""Datasets as a competent user writes them. Each crops and resizes first, so that only small arrays are converted."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import grey_opening
from scipy.spatial import KDTree
from torch.utils.data import Dataset

from .common import TABLE, project

Sample = dict[str, Any]
MEAN, STD = torch.tensor([0.485, 0.456, 0.406])[:, None, None], torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class Plain(Dataset[Sample]):
    """`load(files)` makes a sample from one frame's paths."""

    def __init__(self, root: Path, load: Callable[[Sample], Sample]) -> None:
        folders = {"image": "CAM", "mask": "CAM_label_id", "scan": "LIDAR", "labels": "LIDAR_label_id"}
        self.paths = {key: sorted(root.glob(f"*/*/interval5_{folder}/*")) for key, folder in folders.items()}
        self.load, self.calibration = load, json.loads((root.parent / "parameters.json").read_text())

    def __len__(self) -> int:
        return len(self.paths["image"])

    def __getitem__(self, index: int) -> Sample:
        return self.load({key: str(paths[index]) for key, paths in self.paths.items()} | self.calibration)


def _tensor(bgr: Any) -> torch.Tensor:
    return torch.from_numpy(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).permute(2, 0, 1).contiguous() / 255


def _normalised(bgr: Any) -> torch.Tensor:
    return (_tensor(bgr) - MEAN) / STD


def _square(array: Any, interpolation: int = cv2.INTER_LINEAR) -> Any:
    left = (array.shape[1] - len(array)) // 2
    return cv2.resize(array[:, left : left + len(array)], (224, 224), interpolation=interpolation)


def place(files: Sample) -> Sample:
    return {"image": _normalised(_square(cv2.imread(files["image"])))}


def image_seg(files: Sample) -> Sample:
    mask = _square(np.asarray(Image.open(files["mask"])), cv2.INTER_NEAREST)
    return place(files) | {"mask": torch.from_numpy(TABLE[mask])}


def image_seg_crop(files: Sample) -> Sample:
    image: Any = cv2.imread(files["image"])
    mask = np.asarray(Image.open(files["mask"]))
    top, left = (int(torch.randint(extent - 767, ())) for extent in mask.shape)
    image, mask = (array[top : top + 768, left : left + 768] for array in (image, mask))
    return {"image": _normalised(image), "mask": torch.from_numpy(TABLE[mask])}


def scan(files: Sample) -> Sample:
    return {"points": torch.from_numpy(np.loadtxt(files["scan"], np.float32))}


def lidar_seg(files: Sample) -> Sample:
    return scan(files) | {"labels": torch.from_numpy(TABLE[np.loadtxt(files["labels"], np.int64)])}


def lidar_seg_voxels(files: Sample) -> Sample:
    sample = lidar_seg(files)
    points = sample["points"].numpy() @ np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]], np.float32)
    cells = np.floor(points / 0.2).astype(np.int64)
    keys = np.ravel_multi_index((cells - cells.min(axis=0)).T, np.ptp(cells, axis=0) + 1)
    _, kept, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return {"points": points[kept], "labels": sample["labels"][kept], "voxels": cells[kept], "inverse": inverse}


def depth(files: Sample) -> Sample:
    image: Any = cv2.imread(files["image"])
    pixels, depths = project(np.loadtxt(files["scan"]), files)
    columns, rows = np.floor((pixels + 0.5) * 448 / image.shape[1::-1]).astype(int).T
    order = np.argsort(-depths)
    order = order[((columns >= 0) & (columns < 448) & (rows >= 0) & (rows < 448))[order]]
    sparse = np.zeros((448, 448), np.float32)
    sparse[rows[order], columns[order]] = depths[order]
    return {"image": _normalised(cv2.resize(image, (448, 448))), "depth": torch.from_numpy(sparse)}


def pose(files: Sample, interpolation: int = cv2.INTER_AREA) -> Sample:
    image: Any = cv2.imread(files["image"])
    return {"image": _normalised(cv2.resize(image, (573, 480), interpolation=interpolation))}


def pose_aliased(files: Sample) -> Sample:
    """A linear resize reads only a fifth of the pixels."""
    return pose(files, cv2.INTER_LINEAR)


def novel_view(files: Sample) -> Sample:
    return {"image": _tensor(cv2.imread(files["image"]))}


def height(files: Sample) -> Sample:
    """One opening of the lowest points for the ground, and the nearest point for each pixel."""
    points = np.loadtxt(files["scan"])
    cells = ((points[:, 1:] - points[:, 1:].min(axis=0)) / 1.5).astype(int)
    lowest = np.full(cells.max(axis=0) + 1, np.inf)
    np.minimum.at(lowest, tuple(cells.T), -points[:, 0])
    heights = -points[:, 0] - grey_opening(lowest, 21)[tuple(cells.T)]
    pixels = (project(points, files)[0] - (200, 0)) * 224 / 2048
    distance, nearest = KDTree(pixels).query(np.indices((224, 224))[::-1].reshape(2, -1).T, distance_upper_bound=11)
    raster = np.append(heights, 0)[nearest].reshape(224, 224)
    return image_seg(files) | {"height": raster, "height_valid": np.isfinite(distance).reshape(224, 224)}
