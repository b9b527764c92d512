"""OpenCV's pinhole camera with radial and tangential distortion."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Bool, Float64, Int64
from ..errors import UsageError
from . import lens
from .pose import Pose

_IDENTITY = np.eye(4)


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
        return lens.fold_radius(*self.distortion[:2], *self.distortion[4:])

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
        lens.project(array, transform, self._lens, self.fold_radius**2, projected)
        return projected

    def rays(self, pixels: ArrayLike) -> Float64:
        """N x 3 directions with z = 1 that project to N x 2 pixels; NaN where none inside the fold does."""
        target = np.asarray(pixels, dtype=np.float64)
        if target.ndim != 2 or target.shape[1] != 2:
            raise UsageError(f"expected N x 2 pixels; got shape {target.shape}")
        rays = np.ones((len(target), 3))
        if any(self.distortion):
            lens.unproject(np.require(target, None, ["C", "A", "W"]), self._lens, self.fold_radius, rays)
        else:
            rays[:, :2] = (target - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays

    def pixel_rays(self) -> Float64:
        """The `rays` of all pixels, row by row."""
        pixels = np.empty((self.height, self.width, 2))
        pixels[..., 0], pixels[..., 1] = np.arange(self.width), np.arange(self.height)[:, None]
        return self.rays(pixels.reshape(-1, 2))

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


@lru_cache(8)
def _undistortion_map(camera: Camera, to: Camera) -> tuple[Array, Int64]:
    """2 x H x W: the source pixel of each undistorted pixel. Then the flat indices of those outside the image."""
    pixels = camera.project(to.pixel_rays())
    inside = ((pixels >= -0.5) & (pixels < (camera.width - 0.5, camera.height - 0.5))).all(axis=1)
    pixels[~inside] = -1
    return np.ascontiguousarray(pixels.T, np.float32).reshape(2, to.height, to.width), np.flatnonzero(~inside)
