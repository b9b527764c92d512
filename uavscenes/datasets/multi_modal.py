"""Any fields of a frame, aligned."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from ..errors import UsageError, listed
from ..geometry.view import Size
from ..names import chosen_names
from ..release.selection import Root, Selection
from .base import FrameDataset
from .fields import NEEDS, needs
from .placement import Framing
from .point_steps import PointSteps
from .tensors import Transform


class MultiModalDataset(FrameDataset):
    """Samples of the chosen `fields`, on the segmentation splits.

    - Rasters: `image`, `mask`, `depth`, and `height` above the ground in metres, with `height_valid`.
    - Points: `points`, `point_labels`, `point_colors` with `point_seen`, and `point_pixels` in the sample's image.
    - `camera` gives `intrinsics`, `distortion` and `camera_from_lidar`, which go with the scan.
    - `pose` gives `world_from_camera` and `world_from_lidar`, and `map_camera` the `map_intrinsics` and
      `map_distortion` that go with them.
    - `rtk` gives latitude, longitude, altitude, easting and northing.

    The other arguments are those of `ImageSegDataset` and `LidarSegDataset`.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        fields: Iterable[str] = ("image", "height", "mask"),
        size: Size = 224,
        crop: int | None = None,
        augment: bool = False,
        normalize: bool = True,
        upright: bool = False,
        voxel_size: float | None = None,
        up: ArrayLike | None = None,
        transform: Transform | None = None,
        scheme: str = "paper",
    ) -> None:
        chosen = tuple(chosen_names(fields, ()))
        if not chosen or not set(chosen) <= set(NEEDS):
            raise UsageError(f"fields must be some of {listed(NEEDS)}; got {listed(chosen)}")
        framing = Framing(size, crop, split == "train", augment, augment)
        steps = PointSteps(upright, augment, voxel_size)
        selection = Selection(root, "segmentation", split, needs(chosen), sequences=sequences, scheme=scheme)
        super().__init__(selection, chosen, framing, steps, up=up, normalize=normalize, transform=transform)
