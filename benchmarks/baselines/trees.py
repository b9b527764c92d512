"""Usage: trees.py JOB ROOT PARAMETERS OUT"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from .common import TABLE, project


def frames(root: Path) -> Iterator[tuple[Path, ...]]:
    folders = "CAM", "CAM_label_id", "LIDAR", "LIDAR_label_id"
    return zip(*(sorted(root.glob(f"*/*/interval5_{folder}/*")) for folder in folders), strict=True)


def colmap(root: Path, calibration: dict[str, Any], out: Path) -> None:
    records = json.loads(next(root.glob("*/*/*.json")).read_text())
    poses = {record["OriginalImageName"]: np.array(record["T4x4"]) @ calibration["T"] for record in records}
    (_, _, cx), (_, _, cy), _ = records[0]["P3x3"]
    cloud = []
    for path, _, scan, _ in frames(root):
        image, points, pose = imread(path), np.loadtxt(scan), poses[path.name]
        cv2.imwrite(str(out / path.name), image[round(2 * cy) - len(image) :, : round(2 * cx)])
        x, y = np.rint(project(points, calibration)[0]).astype(int).T
        seen = (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < len(image))
        cloud.append(np.column_stack([points[seen] @ pose[:3, :3].T + pose[:3, 3], image[y[seen], x[seen]]]))
    rows = np.concatenate(cloud)
    cells = np.floor((rows[:, :3] - rows[:, :3].min(axis=0)) / 0.5).astype(np.int64)
    np.save(out / "cloud.npy", rows[np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True)[1]])


def semantickitti(root: Path, calibration: dict[str, Any], out: Path) -> None:
    for number, (_, _, scan, labels) in enumerate(frames(root)):
        points = np.loadtxt(scan)[:, ::-1] * (1, 1, -1)
        np.column_stack([points, np.zeros(len(points))]).astype(np.float32).tofile(out / f"{number}.bin")
        TABLE[np.loadtxt(labels, int)].astype(np.uint32).tofile(out / f"{number}.label")


def mmseg(root: Path, calibration: dict[str, Any], out: Path) -> None:
    for image, mask, _, _ in frames(root):
        (out / image.name).symlink_to(image)
        cv2.imwrite(str(out / mask.name), cv2.LUT(np.array(Image.open(mask)), TABLE.astype(np.uint8)))


def coco(root: Path, calibration: dict[str, Any], out: Path) -> None:
    from pycocotools import mask as rle

    found = []
    for image, mask, _, _ in frames(root):
        (out / image.name).symlink_to(image)
        ids = np.array(Image.open(mask))
        for raw_id in (20, 24):
            count, parts = cv2.connectedComponents((ids == raw_id).view(np.uint8))
            columns = np.asfortranarray(parts) if count > 1 else parts
            found += [rle.encode((columns == part).view(np.uint8))["counts"].decode() for part in range(1, count)]
    (out / "instances.json").write_text(json.dumps(found))


def verify(root: Path, calibration: dict[str, Any], out: Path) -> None:
    for image, mask, scan, labels in frames(root):
        imread(image)
        assert np.array(Image.open(mask)).max() <= 25 and len(np.loadtxt(scan)) == len(np.loadtxt(labels, int))


def video(root: Path, calibration: dict[str, Any], out: Path) -> None:
    palette, size = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint8), (420, 352)
    writer = cv2.VideoWriter(str(out / "run.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (4 * size[0], size[1]))
    for path, mask, scan, labels in frames(root):
        image = cv2.resize(imread(path), size, interpolation=cv2.INTER_AREA)
        ids: Any = cv2.resize(np.array(Image.open(mask)), size, interpolation=cv2.INTER_NEAREST)
        pixels, depths = project(np.loadtxt(scan), calibration)
        x, y = (pixels * size[0] / 2448).astype(int).clip(0, np.subtract(size, 1)).T
        panels = [image, palette[ids], image // 2, image // 2]
        panels[2][y, x], panels[3][y, x] = palette[np.loadtxt(labels, int)], palette[depths.astype(np.uint8)]
        writer.write(np.hstack(panels))
    writer.release()


def imread(path: Path) -> Any:
    return cv2.imread(str(path))


if __name__ == "__main__":
    job, root, parameters, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True)
    globals()[job.name](root, json.loads(parameters.read_text()), out)
