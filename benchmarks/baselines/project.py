"""Usage: project.py ROOT PARAMETERS OUT"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def main(root: Path, parameters: Path, out: Path) -> None:
    out.mkdir(parents=True)
    matrix, distortion, transform = map(np.array, json.loads(parameters.read_text()).values())
    scans, masks = sorted(root.glob("*/*/*_LIDAR/*.txt")), sorted(root.glob("*/*/*_CAM_label_id/*.png"))
    for scan, mask_path in zip(scans, masks, strict=True):
        points = np.loadtxt(scan) @ transform[:3, :3].T + transform[:3, 3]
        mask = np.array(Image.open(mask_path))
        pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, distortion)
        x, y = np.rint(pixels[:, 0]).astype(int).T
        inside = (points[:, 2] > 0) & (x >= 0) & (x < mask.shape[1]) & (y >= 0) & (y < mask.shape[0])
        labels = np.zeros(len(points), np.uint8)
        labels[inside] = mask[y[inside], x[inside]]
        np.savetxt(out / scan.name, labels, fmt="%d")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
