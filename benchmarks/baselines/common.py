from typing import Any

import cv2
import numpy as np

TABLE = np.zeros(256, np.int64)
TABLE[[0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 20, 24]] = range(19)


def project(points: Any, calibration: dict[str, Any]) -> tuple[Any, Any]:
    """Pixels and depths."""
    matrix, distortion, transform = (np.array(calibration[key]) for key in "KDT")
    in_camera = points @ transform[:3, :3].T + transform[:3, 3]
    return cv2.projectPoints(in_camera, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0], in_camera[:, 2]
