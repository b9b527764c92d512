"""Which frames to match, and their matches. Poses choose the frames, but no match is judged by a pose or a camera."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ...arrays import Float64
from ...errors import UAVScenesError
from ...geometry import features
from ...geometry.camera import Camera
from ...geometry.self_calibration import Pair
from ...release.frame import Frame
from ...release.sequence import Sequence
from .. import runner

FEWEST_MATCHES = 30
_WIDTH, _FEATURES = 1224, 3000
_BASELINES, _FARTHEST, _CLOSEST = (25.0, 10.0, 50.0, 3.0), 70.0, 0.3
_TURNED = 0.85  # the cosine of about 30 degrees
_OFF_LINE = 0.008  # of the width; loose, since a lens bends the lines


def matched_pairs(
    frames: Sequence, camera: Camera, most: int, **spread: Any
) -> tuple[list[Pair], list[UAVScenesError]]:
    """Up to `most` pairs, in the pixels of `camera`, and the errors of frames that could not be read."""
    chosen = list(_candidates(frames.poses, most))
    numbers = sorted({number for pair in chosen for number in pair})
    seen, errors = runner.run(lambda n: (n, _look(frames[n], camera)), numbers, label="features", **spread)
    views, poses = dict(seen), [frames[number].world_from_camera for number in numbers]
    pose_of = dict(zip(numbers, poses, strict=True))

    def match(pair: tuple[int, int]) -> Pair | None:
        (one, depths), (other, _) = views[pair[0]], views[pair[1]]
        rows, others = features.matches(features.root_sift(one.descriptors), features.root_sift(other.descriptors))
        if len(rows) < FEWEST_MATCHES:
            return None
        first, second = one.pixels[rows], other.pixels[others]
        _, fitting = cv2.findFundamentalMat(first, second, cv2.FM_RANSAC, _OFF_LINE * camera.width, 0.999)
        if fitting is None or (kept := fitting.ravel() > 0).sum() < max(FEWEST_MATCHES, len(rows) / 2):
            return None
        return Pair(first[kept], second[kept], pose_of[pair[1]].inverse() @ pose_of[pair[0]], depths[rows[kept]])

    usable = [pair for pair in chosen if set(pair) <= set(views)]
    return list(filter(None, runner.run_all(match, usable, label="matches", unit="pair", **spread))), errors


def _candidates(poses: Float64, most: int) -> Iterator[tuple[int, int]]:
    """Frames from all over the run, each with partners at several distances and with its most turned neighbour."""
    taken: set[tuple[int, int]] = set()
    for anchor in np.argsort(np.arange(len(poses)) * 0.618034 % 1).tolist():
        distances = np.linalg.norm(poses[:, :3, 3] - poses[anchor, :3, 3], axis=1)
        if not len(near := np.flatnonzero((distances > _CLOSEST) & (distances < _FARTHEST))):
            continue
        partners = [near[np.abs(np.log(distances[near] / baseline)).argmin()] for baseline in _BASELINES]
        # Turns are what shows the principal point.
        alike = np.where(distances[near] < _FARTHEST / 2, poses[near, :3, 0] @ poses[anchor, :3, 0], 1)
        for partner in [near[alike.argmin()]] * bool(alike.min() < _TURNED) + partners:
            if (pair := (min(anchor, int(partner)), max(anchor, int(partner)))) not in taken:
                taken.add(pair)
                yield pair
                if len(taken) == most:
                    return


def _look(frame: Frame, camera: Camera) -> tuple[features.Features, Float64]:
    """The frame's features, and their depths by the LiDAR."""
    width, height = frame.image_size
    size = (round(height * _WIDTH / width), _WIDTH) if width > _WIDTH else (height, width)
    found = features.sift(np.asarray(cv2.cvtColor(frame.image(size), cv2.COLOR_RGB2GRAY), np.uint8), _FEATURES)
    pixels = (found.pixels + 0.5) * (camera.width / size[1], camera.height / size[0]) - 0.5
    depths = np.full(len(pixels), np.nan)
    if len(pixels) and frame.has("points") and frame.is_calibrated:
        scan, lens = frame.scan(), frame.camera.resize(width=camera.width, height=camera.height)
        points = scan.points if scan.times is None else frame.points(deskew=True)
        depths = features.depths_at(pixels, points, lens, frame.camera_from_lidar)
    return features.Features(pixels, found.descriptors), depths
