"""Usage: maps.py JOB ROOT PARAMETERS OUT [MESH]"""

import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .trees import frames


def depth(root: Path, records: dict[str, Any], calibration: dict[str, Any], out: Path, mesh: Path) -> None:
    import open3d

    scene = open3d.t.geometry.RaycastingScene()
    scene.add_triangles(open3d.t.io.read_triangle_mesh(str(mesh)))
    for image, *_ in frames(root):
        matrix, pose = (np.array(records[image.name][key]) for key in ("P3x3", "T4x4"))
        found = scene.cast_rays(scene.create_rays_pinhole(matrix, np.linalg.inv(pose), 2448, 2048))["t_hit"].numpy()
        cv2.imwrite(str(out / f"{image.stem}.png"), (np.nan_to_num(found, posinf=0) * 100).astype(np.uint16))


def fuse(root: Path, records: dict[str, Any], calibration: dict[str, Any], out: Path) -> None:
    keys = []
    for image, _, scan, labels in frames(root):
        pose, ids = np.array(records[image.name]["T4x4"]) @ calibration["T"], np.loadtxt(labels, int)
        cells = np.floor((np.loadtxt(scan) @ pose[:3, :3].T + pose[:3, 3]) / 0.25).astype(np.int64) + (1 << 15)
        keys.append((cells @ (1 << 40, 1 << 24, 1 << 8) + ids)[ids < 20])
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    ranked = distinct[np.lexsort((counts, distinct >> 8))]
    winners = ranked[np.diff(ranked >> 8, append=-1) != 0]
    rows = np.empty(len(winners), "f4,f4,f4,3u1,i4")
    for field, shift in (("f0", 40), ("f1", 24), ("f2", 8)):
        rows[field] = ((winners >> shift & 0xFFFF) - (1 << 15) + 0.5) * 0.25
    rows["f3"], rows["f4"] = np.zeros((256, 3), np.uint8)[winners & 255], winners & 255
    rows.tofile(out / "map.ply")


if __name__ == "__main__":
    job, root, parameters, out, *more = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    by_name = {record["OriginalImageName"]: record for record in json.loads(next(root.glob("*/*/*.json")).read_text())}
    globals()[job.name](root, by_name, json.loads(parameters.read_text()), out, *more)
