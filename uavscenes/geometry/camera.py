"""OpenCV's pinhole camera with radial and tangential distortion."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike

from ..arrays import Array, Bool, Float64, Int64
from ..errors import UsageError
from ..jit import kernel
from .pose import Pose

_IDENTITY = np.eye(4)
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class Camera:
    """Intrinsics for an image of `width` x `height`. The first pixel's centre is (0, 0).

    Axes are x right, y down, z forward. `distortion` is k1 k2 p1 p2 k3, and may go on with the
    rational model's k4 k5 k6.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        distortion = tuple(float(value) for value in np.ravel(self.distortion))
        if len(distortion) not in (4, 5, 8):
            raise UsageError(f"distortion is k1 k2 p1 p2 [k3 [k4 k5 k6]]; got {len(distortion)} numbers")
        object.__setattr__(self, "distortion", distortion + (0.0,) * (len(distortion) == 4))
        if not all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *distortion))):
            raise UsageError(f"a camera's numbers must be finite; got {self}")
        if min(self.fx, self.fy, self.width, self.height) <= 0:
            raise UsageError(f"a camera's focal lengths and size must be positive; got {self}")

    @classmethod
    def from_matrix(
        cls, matrix: ArrayLike, *, width: int, height: int, distortion: ArrayLike = (0, 0, 0, 0, 0)
    ) -> Camera:
        """From the 3 x 3 matrix `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`."""
        values = np.asarray(matrix, dtype=np.float64).ravel().tolist()
        if len(values) != 9 or not np.allclose([values[i] for i in (1, 3, 6, 7, 8)], (0, 0, 0, 0, 1)):
            raise UsageError(f"intrinsics are fx 0 cx, 0 fy cy, 0 0 1; got {values}")
        return cls(values[0], values[4], values[2], values[5], width, height, tuple(np.ravel(distortion)))

    @property
    def matrix(self) -> Float64:
        """The 3 x 3 intrinsic matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=np.float64)

    @property
    def fold_radius(self) -> float:
        """The tangent of the angle off axis where the distortion turns back; infinite if it never does."""
        return _fold_radius(*self.distortion[:2], *self.distortion[4:])

    @cached_property
    def _lens(self) -> Float64:
        return np.array([self.fx, self.fy, self.cx, self.cy, *self.distortion, 0, 0, 0][:12], np.float64)

    def resize(self, *, width: int, height: int) -> Camera:
        """The camera of the whole image resized."""
        if (width, height) == (self.width, self.height):
            return self
        sx, sy = width / self.width, height / self.height
        cx, cy = sx * (self.cx + 0.5) - 0.5, sy * (self.cy + 0.5) - 0.5
        return Camera(self.fx * sx, self.fy * sy, cx, cy, width, height, self.distortion)

    def crop(self, *, left: int, top: int, width: int, height: int) -> Camera:
        """The camera of `image[top : top + height, left : left + width]`."""
        return replace(self, cx=self.cx - left, cy=self.cy - top, width=width, height=height)

    def flip(self, *, x: bool = False, y: bool = False) -> Camera:
        """The camera of the mirrored image, for points that are mirrored along the same axes."""
        k1, k2, p1, p2, *rest = self.distortion
        return replace(
            self,
            cx=self.width - 1 - self.cx if x else self.cx,
            cy=self.height - 1 - self.cy if y else self.cy,
            distortion=(k1, k2, -p1 if y else p1, -p2 if x else p2, *rest),
        )

    def transpose(self) -> Camera:
        """The camera of the transposed image, for points whose x and y are swapped."""
        k1, k2, p1, p2, *rest = self.distortion
        return Camera(self.fy, self.fx, self.cy, self.cx, self.height, self.width, (k1, k2, p2, p1, *rest))

    def undistorted(self) -> Camera:
        """The camera of the images that `undistort` returns: the same, without distortion."""
        return replace(self, distortion=(0.0,) * 5)

    def project(self, points: ArrayLike, camera_from_points: Pose | None = None) -> Float64:
        """N x 2 pixels (x, y) of N x 3 points, which may lie outside the image.

        Points behind the camera or past the distortion's fold get NaN.
        """
        return self.project_with_depth(points, camera_from_points)[:, :2]

    def project_with_depth(self, points: ArrayLike, camera_from_points: Pose | None = None) -> Float64:
        """As `project`, with a third column: the distance along the optical axis."""
        array = np.asarray(points)
        if array.ndim != 2 or array.shape[1] != 3:
            raise UsageError(f"expected N x 3 points; got shape {array.shape}")
        array = np.require(array, np.float32 if array.dtype == np.float32 else np.float64, ["C", "A", "W"])
        if not isinstance(camera_from_points, Pose | None):
            raise UsageError(f"expected a Pose, got {type(camera_from_points).__name__}; wrap it as Pose(matrix)")
        transform = _IDENTITY if camera_from_points is None else camera_from_points.matrix
        projected = np.empty((len(array), 3))
        _project(array, transform, self._lens, self.fold_radius**2, projected)
        return projected

    def rays(self, pixels: ArrayLike) -> Float64:
        """N x 3 directions with z = 1 that project to N x 2 pixels; NaN where none inside the fold does."""
        target = np.asarray(pixels, dtype=np.float64)
        if target.ndim != 2 or target.shape[1] != 2:
            raise UsageError(f"expected N x 2 pixels; got shape {target.shape}")
        rays = np.ones((len(target), 3))
        rays[:, :2] = (target - (self.cx, self.cy)) / (self.fx, self.fy)
        if any(self.distortion):
            self._invert_distortion(rays, target)
        return rays

    def pixel_rays(self) -> Float64:
        """The `rays` of all pixels, row by row."""
        return self.rays(np.indices((self.height, self.width))[::-1].reshape(2, -1).T)

    def _invert_distortion(self, rays: Float64, target: Float64) -> None:
        """Newton's method, in place. OpenCV's fixed-point iteration fails in these lenses' corners."""
        radius = np.hypot(rays[:, 0], rays[:, 1])
        rays[:, :2] *= np.minimum(1, 0.9 * self.fold_radius / np.maximum(radius, 1e-12))[:, None]
        unsolved, delta = np.arange(len(rays)), 1e-7
        for _ in range(_NEWTON_STEPS):
            pixels = self.project(rays[unsolved])
            miss = target[unsolved] - pixels
            far = ~(np.abs(miss).max(axis=1) < 1e-6)
            unsolved, pixels, miss = unsolved[far], pixels[far], miss[far]
            if not len(unsolved):
                return
            guess = rays[unsolved]
            a, c = (self.project(guess + np.array([delta, 0, 0])) - pixels).T / delta
            b, d = (self.project(guess + np.array([0, delta, 0])) - pixels).T / delta
            with np.errstate(divide="ignore", invalid="ignore"):
                step = np.stack([d * miss[:, 0] - b * miss[:, 1], a * miss[:, 1] - c * miss[:, 0]], axis=1)
                step /= (a * d - b * c)[:, None]
                # Never step more than most of the way to the fold.
                room = self.fold_radius - np.hypot(guess[:, 0], guess[:, 1])
                leaves = np.hypot(*(guess[:, :2] + step).T) >= self.fold_radius
                step[leaves] *= (0.75 * room / np.hypot(*step.T))[leaves, None]
            rays[unsolved, :2] += step
        rays[unsolved] = np.nan

    def undistort(self, image: Array, *, nearest: bool = False, fill: float = 0, to: Camera | None = None) -> Array:
        """The image as `undistorted()`, or the camera `to`, would see it. For masks pass `nearest=True, fill=255`."""
        import cv2

        if image.shape[:2] != (self.height, self.width):
            raise UsageError(
                f"the image is {image.shape[1]} x {image.shape[0]} and the camera {self.width} x "
                f"{self.height}; resize or crop the camera as you did the image"
            )
        source, outside = _undistortion_map(self, to or self.undistorted())
        interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
        result = cv2.remap(image, source[0], source[1], interpolation, borderMode=cv2.BORDER_REPLICATE)
        result[np.divmod(outside, result.shape[1])] = fill
        return result

    def undistorted_valid(self) -> Bool:
        """H x W: false where `undistort` has no pixel to take, and fills."""
        valid = np.ones((self.height, self.width), bool)
        if any(self.distortion):
            valid.ravel()[_undistortion_map(self, self.undistorted())[1]] = False
        return valid


@lru_cache(256)  # each crop of an image has its own camera, with the same lens
def _fold_radius(k1: float, k2: float, k3: float, k4: float = 0, k5: float = 0, k6: float = 0) -> float:
    above, below = Polynomial([1, k1, k2, k3]), Polynomial([1, k4, k5, k6])
    # The slope of r above(r²) / below(r²), as a polynomial in r², times below².
    slope = above * below + Polynomial([0, 2]) * (above.deriv() * below - above * below.deriv())
    roots = np.concatenate([slope.trim(1e-14).roots(), below.trim(1e-14).roots()])
    squares = roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0)]
    return math.sqrt(squares.min(initial=math.inf))


@lru_cache(8)
def _undistortion_map(camera: Camera, to: Camera) -> tuple[Array, Int64]:
    """2 x H x W: the source pixel of each undistorted pixel. Then the flat indices of those outside the image."""
    pixels = camera.project(to.pixel_rays())
    inside = ((pixels >= -0.5) & (pixels < (camera.width - 0.5, camera.height - 0.5))).all(axis=1)
    pixels[~inside] = -1
    return np.ascontiguousarray(pixels.T, np.float32).reshape(2, to.height, to.width), np.flatnonzero(~inside)


@kernel
def _project(points: Array, m: Float64, lens: Float64, fold_squared: float, out: Float64) -> None:
    fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6 = lens
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        z = m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz + m[2, 3]
        scale = 1 / z
        x = (m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz + m[0, 3]) * scale
        y = (m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz + m[1, 3]) * scale
        r2 = x * x + y * y
        if z > 0 and r2 < fold_squared:
            radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            out[i, 0] = fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + cx
            out[i, 1] = fy * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y) + cy
        else:
            out[i, 0] = out[i, 1] = np.nan
        out[i, 2] = z
