"""Local features: finding and matching them, their depth from a scan, and the pose that they give."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..arrays import Float32, Float64, Int64, UInt8
from .camera import Camera
from .pose import Pose

_MOST_FEATURES, _LEAST_CONTRAST = 1500, 0.01  # fields seen from above are faint
_RATIO = 0.8
_NEIGHBOURS, _REACH, _LEVEL = 4, math.radians(1.5), 0.02
_LEAST_INLIERS = 15


class Features(NamedTuple):
    pixels: Float64
    descriptors: UInt8


def sift(grey: UInt8, most: int = _MOST_FEATURES) -> Features:
    # Without the precise upscaling, OpenCV's positions are a quarter of a pixel off.
    detector = cv2.SIFT.create(most, 3, _LEAST_CONTRAST, 10, 1.6, cv2.CV_8U, True)
    points, descriptors = detector.detectAndCompute(grey, None)
    pixels = np.array([point.pt for point in points]).reshape(-1, 2)
    return Features(pixels, np.asarray(descriptors if len(pixels) else np.empty((0, 128)), np.uint8))


def root_sift(descriptors: UInt8) -> Float32:
    """Unit vectors, whose products compare the descriptors as histograms."""
    return np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True, dtype=np.float32).clip(1))


def matches(first: Float32, second: Float32) -> tuple[Int64, Int64]:
    """The rows of unit vectors in `first` whose nearest in `second` is clearly the nearest, and those rows."""
    if not len(first) or len(second) < 2:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    likeness, rows = first @ second.T, np.arange(len(first))
    best = likeness.argmax(axis=1)
    highest, likeness[rows, best] = likeness[rows, best], -1
    clear = 1 - highest < _RATIO**2 * (1 - likeness.max(axis=1))
    return rows[clear], best[clear]


def depths_at(pixels: Float64, points: Float32, camera: Camera, camera_from_lidar: Pose) -> Float64:
    """From the points that project around each pixel. NaN if there are none, or they disagree, as at a roof's edge."""
    projected = camera.project_with_depth(points, camera_from_lidar)
    projected = projected[np.isfinite(projected).all(axis=1)]
    gaps, near = KDTree(projected[:, :2]).query(pixels, _NEIGHBOURS, distance_upper_bound=_REACH * camera.fx)
    depths = np.append(projected[:, 2], np.nan)[near]
    mean = np.average(depths, axis=1, weights=1 / gaps.clip(0.5, 1e6))
    return np.where(np.ptp(depths, axis=1) < _LEVEL * mean, mean, np.nan)


def pose_from_matches(pixels: Float64, points: Float64, camera: Camera, tolerance: float) -> Pose | None:
    """`world_from_camera` by PnP with RANSAC, or None if too few pixels see their points within `tolerance`."""
    rays = camera.rays(pixels)[:, :2]
    usable = np.isfinite(rays).all(axis=1)
    if usable.sum() < _LEAST_INLIERS:
        return None
    centre = points.mean(axis=0)  # OpenCV's search is in float32
    rays, points = rays[usable], points[usable] - centre
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points, rays, np.eye(3), None, None, None, False, 2000, tolerance / camera.fx, 0.9999, flags=cv2.SOLVEPNP_SQPNP
    )
    # One feature may have matched in several frames.
    if not found or len(np.unique(rays[kept := inliers.ravel().astype(np.int64)], axis=0)) < _LEAST_INLIERS:
        return None
    turn, shift = cv2.solvePnPRefineLM(points[kept], rays[kept], np.eye(3), None, turn, shift)
    rotation = cv2.Rodrigues(turn)[0]
    return Pose.from_rotation(rotation.T, centre - rotation.T @ shift.ravel())
