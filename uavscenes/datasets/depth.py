"""Depth estimation."""

from collections.abc import Iterable

from ..geometry.view import Size
from ..release.selection import Root, Selection
from .base import FrameDataset
from .fields import Arrays, FieldReader, needs
from .placement import Framing
from .tensors import Transform


class DepthDataset(FrameDataset):
    """Samples of `image`, `depth`, `intrinsics`, `distortion` and `camera_from_lidar`.

    `depth` is H x W metres along the optical axis, and 0 where no point falls. It is projected at the sample's
    size, and the camera follows every resize, crop and flip. The arguments are `ImageSegDataset`'s; the default
    size is the whole image, which is what scoring takes a prediction to cover.

    With `dense`, depth is what `render depth` made of the map. The camera is then `map_camera`, and there is no
    `camera_from_lidar`.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        dense: bool = False,
        size: Size = (448, 448),
        crop: int | None = None,
        augment: bool = False,
        normalize: bool = True,
        transform: Transform | None = None,
    ) -> None:
        framing = Framing(size, crop, split == "train", augment, augment)
        fields = ("image", "dense_depth", "map_camera") if dense else ("image", "depth", "camera")
        selection = Selection(root, "depth", split, needs(fields), sequences=sequences)
        super().__init__(selection, fields, framing, normalize=normalize, transform=transform)

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        arrays = super()._arrays(index, reader)
        return {name.removeprefix("dense_").removeprefix("map_"): values for name, values in arrays.items()}
