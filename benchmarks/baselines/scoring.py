"""Scoring as a competent user writes it: `python -m benchmarks.baselines.scoring TASK ROOT PREDICTIONS`."""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .common import TABLE, project


def confusion(prediction: Any, truth: Any) -> Any:
    return np.bincount(19 * truth.ravel().astype(np.int64, copy=False) + prediction.ravel(), minlength=361)


def _pairs(root: Path, predictions: Path, folder: str) -> Iterator[tuple[Path, Path]]:
    for run in sorted(predictions.iterdir()):
        truths = sorted(root.glob(f"*/interval5_{run.name}/interval5_{folder}/*"))
        guesses = sorted(run.iterdir())
        yield from zip(guesses, truths if len(truths) == len(guesses) else truths[::5], strict=True)


def _miou(counts: Any) -> float:
    matrix = counts.reshape(19, 19)[1:]
    hits = matrix[:, 1:].diagonal()
    unions = matrix.sum(axis=1) + matrix[:, 1:].sum(axis=0) - hits
    return float((hits[unions > 0] / unions[unions > 0]).mean())


def image_seg(root: Path, predictions: Path) -> float:
    counts = 0
    for guess, truth in _pairs(root, predictions, "CAM_label_id"):
        prediction, mask = np.asarray(Image.open(guess)), np.asarray(Image.open(truth))
        if prediction.shape != mask.shape:
            mask = cv2.resize(mask[:, 200:-200], prediction.shape, interpolation=cv2.INTER_NEAREST_EXACT)
        counts += confusion(prediction, TABLE[mask])
    return _miou(counts)


def lidar_seg(root: Path, predictions: Path) -> float:
    pairs = _pairs(root, predictions, "LIDAR_label_id")
    return _miou(sum(confusion(np.load(guess), TABLE[np.loadtxt(truth, np.int64)]) for guess, truth in pairs))


def depth(root: Path, predictions: Path) -> float:
    calibration, scores = json.loads((root.parent / "parameters.json").read_text()), []
    for guess, scan in _pairs(root, predictions, "LIDAR"):
        pixels, depths = project(np.loadtxt(scan), calibration)
        columns, rows = np.rint(pixels).astype(int).T
        order = np.argsort(-depths)
        order = order[((columns >= 0) & (columns < 2448) & (rows >= 0) & (rows < 2048))[order]]
        sparse = np.zeros((2048, 2448), np.float32)
        sparse[rows[order], columns[order]] = depths[order]
        known = sparse > 0
        true, predicted = sparse[known], 1 / cv2.resize(1 / np.load(guess), (2448, 2048))[known]
        miss, ratio = predicted - true, np.maximum(true / predicted, predicted / true)
        errors = [abs(miss) / true, miss**2 / true, miss**2, np.log(ratio) ** 2, *(ratio < 1.25**k for k in (1, 2, 3))]
        scores.append([error.mean() for error in errors])
    return float(np.mean(scores, axis=0)[0])


def recall(database: Any, at: Any, queries: Any, where: Any) -> float:
    from sklearn.neighbors import NearestNeighbors

    nearest = NearestNeighbors(n_neighbors=10, algorithm="brute").fit(database).kneighbors(queries)[1]
    hits = np.linalg.norm(at[nearest] - where[:, None], axis=2) <= 25
    return float(hits[:, :5].any(axis=1).mean())


def place(root: Path, predictions: Path) -> float:
    sides: list[list[Any]] = [[], [], [], []]
    for run in sorted(predictions.iterdir()):
        (folder,) = root.glob(f"*CAM_LIDAR/interval5_{run.name}")
        times = sorted(float(path.stem) for path in (folder / "interval5_CAM").iterdir())
        with (folder / "rtk_positions_raw.csv").open() as stream:
            keys = "headerstamp", "easting", "northing"
            fixes = np.array([[float(row[key]) for key in keys] for row in csv.DictReader(stream)])
        side = 0 if run.name.endswith("03") else 2
        sides[side].append(np.load(run / "descriptors.npy"))
        sides[side + 1].append(
            np.array([np.interp(times[len(times) // 2 :], fixes[:, 0], fixes[:, i]) for i in (1, 2)]).T
        )
    return recall(*map(np.concatenate, sides))


def pose(root: Path, predictions: Path) -> float:
    from scipy.spatial.transform import Rotation

    medians = []
    for run in sorted(predictions.iterdir()):
        (path,) = root.glob(f"*/interval5_{run.name}/*.json")
        records = [record for record in json.loads(path.read_bytes()) if record["SortedImageID"] % 5 == 0]
        truth, rows = np.array([record["T4x4"] for record in records]), np.loadtxt(run / "poses.tum")
        times = np.array([float(record["OriginalImageName"][:-4]) for record in records])
        rows = rows[np.searchsorted(rows[:, 0], times - 0.01)]
        angles = (Rotation.from_matrix(truth[:, :3, :3]).inv() * Rotation.from_quat(rows[:, 4:])).magnitude()
        medians.append([np.median(np.linalg.norm(rows[:, 1:4] - truth[:, :3, 3], axis=1)), np.median(angles)])
    return float(np.mean(medians, axis=0)[0])


def novel_view(root: Path, predictions: Path) -> float:
    """With OpenCV's separable blur, which on a CPU is many times faster than the usual torch convolution."""
    scores = []
    for guess, truth in _pairs(root, predictions, "CAM"):
        x, y = (np.asarray(cv2.imread(str(path)), np.float32) / 255 for path in (guess, truth))
        mx, my, xx, yy, xy = (
            cv2.GaussianBlur(values, (11, 11), 1.5, borderType=cv2.BORDER_CONSTANT)
            for values in (x, y, x * x, y * y, x * y)
        )
        product, squares = mx * my, mx * mx + my * my
        ssim = (2 * product + 1e-4) * (2 * (xy - product) + 9e-4) / ((squares + 1e-4) * (xx + yy - squares + 9e-4))
        scores.append([ssim.mean(), -10 * np.log10(np.square(x - y).mean())])
    return float(np.mean(scores, axis=0)[0])


SCORERS: dict[str, Callable[[Path, Path], float]] = {
    "image-seg": image_seg,
    "lidar-seg": lidar_seg,
    "depth": depth,
    "place": place,
    "pose": pose,
    "novel-view": novel_view,
}

if __name__ == "__main__":
    print(SCORERS[sys.argv[1]](*map(Path, sys.argv[2:])))
