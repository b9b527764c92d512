"""Between a scan and an image: labels onto points, and points into a depth map."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float32, Float64, Int64
from ..errors import UsageError
from ..jit import kernel
from .camera import Camera
from .pose import Pose


def nearest_pixels(points: ArrayLike, camera: Camera, camera_from_points: Pose) -> tuple[Int64, Int64, Int64, Float64]:
    """The points that fall in the image: their indices, pixel rows, pixel columns and depths."""
    projected = camera.project_with_depth(points, camera_from_points)
    found = np.empty((3, len(projected)), np.int64)
    indices, rows, columns = found[:, : _round_into_image(projected, camera.width, camera.height, found)]
    return indices, rows, columns, projected[:, 2][indices]


def project_labels(
    points: ArrayLike, mask: ArrayLike, camera: Camera, camera_from_lidar: Pose, *, outside: int = 0
) -> Array:
    """For each of N x 3 points, the value of its nearest pixel in `mask`, or `outside` if it has none.

    The values pass through untouched, so `mask` may hold any ids, or be an H x W x C image.
    """
    points, mask = np.asarray(points), np.asarray(mask)
    if mask.shape[:2] != (camera.height, camera.width):
        raise UsageError(
            f"the mask has shape {mask.shape} and the camera is {camera.width} wide and {camera.height} "
            "high; pass camera.resize(width=..., height=...) or camera.crop(...)"
        )
    indices, rows, columns, _ = nearest_pixels(points, camera, camera_from_lidar)
    labels = np.full((len(points), *mask.shape[2:]), outside, mask.dtype)
    labels[indices] = mask[rows, columns]
    return labels


def sparse_depth(points: ArrayLike, camera: Camera, camera_from_lidar: Pose) -> Float32:
    """H x W metres along the optical axis: the nearest return in each pixel, 0 where there is none."""
    _, rows, columns, depths = nearest_pixels(points, camera, camera_from_lidar)
    return _nearest_returns(rows * camera.width + columns, depths.astype(np.float32), camera)


def depth_samples(points: ArrayLike, camera: Camera, camera_from_lidar: Pose) -> tuple[Int64, Int64, Float32]:
    """The rows, columns and values of the pixels that `sparse_depth` fills, without making the image."""
    _, rows, columns, depths = nearest_pixels(points, camera, camera_from_lidar)
    # Positive floats sort as their bits do, so each pixel's nearest return comes first.
    keys = np.sort((rows * camera.width + columns) << 32 | depths.astype(np.float32).view(np.uint32))
    keys = keys[np.diff(keys >> 32, prepend=-1) != 0]
    rows, columns = np.divmod(keys >> 32, camera.width)
    return rows, columns, keys.astype(np.uint32).view(np.float32)


def spread_values(points: ArrayLike, values: Float32, camera: Camera, camera_from_lidar: Pose, reach: float) -> Float32:
    """H x W: the value of the point that projects nearest to each pixel; NaN if that is over `reach` pixels away."""
    import cv2

    indices, rows, columns, depths = nearest_pixels(points, camera, camera_from_lidar)
    pixels, ranges = rows * camera.width + columns, depths.astype(np.float32)
    depth = _nearest_returns(pixels, ranges, camera)
    in_front, sparse = depth.ravel()[pixels] == ranges, np.empty(depth.size, np.float32)
    sparse[pixels[in_front]] = values[indices[in_front]]
    empty = depth == 0
    # OpenCV numbers the pixels that have a point from 1, row by row.
    distance, source = cv2.distanceTransformWithLabels(
        empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    source *= distance <= reach
    return np.append(np.float32(np.nan), sparse.compress(~empty.ravel())).take(source)


def _nearest_returns(pixels: Int64, depths: Float32, camera: Camera) -> Float32:
    depth = np.zeros(camera.height * camera.width, np.float32)
    depth[pixels] = np.inf
    np.minimum.at(depth, pixels, depths)
    return depth.reshape(camera.height, camera.width)


@kernel
def _round_into_image(projected: Float64, width: int, height: int, found: Int64) -> int:
    count = 0
    for i in range(len(projected)):
        x, y = projected[i, 0] + 0.5, projected[i, 1] + 0.5
        if 0 <= x < width and 0 <= y < height:  # false for NaN
            found[0, count], found[1, count], found[2, count] = i, int(y), int(x)
            count += 1
    return count
