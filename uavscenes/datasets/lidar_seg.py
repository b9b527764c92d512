"""LiDAR semantic segmentation."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from ..release.selection import Root, Selection
from .base import FrameDataset
from .fields import Arrays, FieldReader, needs
from .point_steps import PointSteps
from .tensors import Transform


class LidarSegDataset(FrameDataset):
    """Samples of `points` (N x 3 float32), `labels` (N int64) and `lidar_from_points`. Batch them with `collate`.

    - `upright`: turn the scan so that z is up. As recorded, its x points at the ground.
    - `augment`: turn about the vertical, mirror, and scale by up to 5%.
    - `voxel_size`: keep one point a voxel. Adds their `voxels`, and `inverse` and `all_labels` for all points.
    - `color`: add `colors` from the image, from 0 to 1, and `seen`, false for points outside it.

    The vertical comes from the pose. For frames without one it is `up`, in the LiDAR's frame.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        upright: bool = False,
        augment: bool = False,
        voxel_size: float | None = None,
        color: bool = False,
        up: ArrayLike | None = None,
        transform: Transform | None = None,
        scheme: str = "paper",
    ) -> None:
        steps, fields = PointSteps(upright, augment, voxel_size), ("point_labels", *["point_colors"] * color)
        selection = Selection(root, "segmentation", split, needs(fields), sequences=sequences, scheme=scheme)
        super().__init__(selection, fields, point_steps=steps, up=up, transform=transform)

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        return {key.replace("point_", ""): array for key, array in reader.read(self.fields).items()}
