"""Moving an estimated trajectory onto the true one."""

import numpy as np

from ..arrays import Float64
from ..errors import UsageError


def aligned(estimate: Float64, truth: Float64, *, with_scale: bool) -> tuple[Float64, float]:
    """N x 4 x 4 poses after the rigid motion and scale that bring their positions closest, by Umeyama's method."""
    source, target = estimate[:, :3, 3], truth[:, :3, 3]
    centred = source - source.mean(axis=0)
    left, strengths, right = np.linalg.svd((target - target.mean(axis=0)).T @ centred)
    if not strengths[1] > 1e-10 * strengths[0]:
        raise UsageError(f"the {len(source)} positions lie on a line, so no single alignment fits them")
    signs = np.array([1, 1, np.sign(np.linalg.det(left @ right))])
    rotation = left * signs @ right
    scale = float(strengths @ signs / np.square(centred).sum()) if with_scale else 1.0
    moved = estimate.copy()
    moved[:, :3, :3] = rotation @ estimate[:, :3, :3]
    moved[:, :3, 3] = scale * centred @ rotation.T + target.mean(axis=0)
    return moved, scale
