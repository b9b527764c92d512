"""A camera from feature matches between views whose poses are known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from ..arrays import Float64
from .camera import Camera
from .pose import Pose

# How far each parameter is expected to be from its start: the focal length's logarithm, the principal point
# in focal lengths, and k1 k2 p1 p2 k3.
_EXPECTED = np.array([0.002, 0.02, 0.02, 0.1, 0.05, 0.003, 0.003, 0.03])
_FOCAL_WITH_DEPTH = 0.05
# A pair's matches share its poses' errors, so together they count as only so many measurements.
_WORTH_OF_A_PAIR = 50
_MOST_MATCHES, _FEWEST_DEPTHS = 300, 100
# In focal lengths. Errors beyond these are taken for wrong matches: first loosely, then tightly.
_TOLERANCES = 4e-3, 7e-4


class Pair(NamedTuple):
    """N x 2 pixels in each of two views, and each match's depth in the first, or NaN."""

    first: Float64
    second: Float64
    second_from_first: Pose
    depths: Float64

    def thinned(self, most: int) -> Pair:
        step = -(-len(self.first) // most)
        return Pair(self.first[::step], self.second[::step], self.second_from_first, self.depths[::step])


def epipolar_errors(camera: Camera, pair: Pair) -> Float64:
    """Each match's signed distance from its epipolar line, in pixels; NaN where the camera has no ray."""
    pose = pair.second_from_first
    return (
        _from_lines(camera.rays(pair.first) @ pose.rotation.T, camera.rays(pair.second), pose.translation) * camera.fx
    )


def has_depths(pairs: list[Pair]) -> bool:
    return sum(int(np.isfinite(pair.depths).sum()) for pair in pairs) >= _FEWEST_DEPTHS


def fit_camera(start: Camera, pairs: list[Pair]) -> Camera:
    """Epipolar lines of downward views hardly change with the focal length, so without depths it stays near `start`."""
    expected = _EXPECTED.copy()
    expected[0] = _FOCAL_WITH_DEPTH if has_depths(pairs) else expected[0]
    pairs = [pair.thinned(_MOST_MATCHES) for pair in pairs]
    counts = [len(pair.first) for pair in pairs]
    first, second, depths = (np.concatenate([pair[column] for pair in pairs]) for column in (0, 1, 3))
    poses = np.repeat([pair.second_from_first.matrix for pair in pairs], counts, axis=0)
    turns, shifts, deep = poses[:, :3, :3].copy(), poses[:, :3, 3].copy(), np.flatnonzero(np.isfinite(depths))
    weights = np.repeat(np.sqrt(np.minimum(_WORTH_OF_A_PAIR / np.array(counts), 1)), counts)
    weights = np.concatenate([weights, weights[deep]])

    def residuals(steps: Float64, tolerance: float) -> Float64:
        camera = _changed(start, steps * expected)
        turned, seen = np.einsum("nij,nj->ni", turns, camera.rays(first)), camera.rays(second)
        points = turned[deep] * depths[deep, None] + shifts[deep]
        # Only the part along the epipolar line is news.
        along = (turned[deep] * shifts[deep, 2:] - shifts[deep] * turned[deep, 2:])[:, :2]
        parallax = ((points / points[:, 2:] - seen[deep])[:, :2] * along).sum(axis=1) / np.hypot(*along.T)
        errors = np.concatenate([_from_lines(turned, seen, shifts), parallax]) * (camera.fx / start.fx / tolerance)
        errors = np.nan_to_num(errors, nan=100)
        # Cauchy's loss, for the matches alone.
        return np.concatenate([np.sign(errors) * np.sqrt(np.log1p(errors**2)) * weights, steps])

    def slopes(steps: Float64, tolerance: float) -> Float64:
        """With steps far above the error of the rays, which are found by iteration."""
        return np.asarray(approx_fprime(steps, residuals, 1e-4, tolerance))

    steps = np.zeros(len(expected))
    for tolerance in _TOLERANCES:
        steps = least_squares(residuals, steps, args=(tolerance,), jac=slopes, ftol=1e-5, max_nfev=40).x
    return _changed(start, steps * expected)


def _from_lines(turned: Float64, seen: Float64, shifts: Float64) -> Float64:
    lines = np.cross(shifts, turned)
    return np.asarray(np.einsum("ni,ni->n", lines, seen) / np.hypot(lines[:, 0], lines[:, 1]))


def _changed(start: Camera, changes: Float64) -> Camera:
    zoom, (right, down) = float(np.exp(changes[0])), (changes[1:3] * start.fx).tolist()
    distortion = (*np.add(start.distortion[:5], changes[3:]), *start.distortion[5:])
    return replace(
        start, fx=start.fx * zoom, fy=start.fy * zoom, cx=start.cx + right, cy=start.cy + down, distortion=distortion
    )
