"""Novel view synthesis."""

from collections.abc import Iterable

import torch

from ..errors import UsageError, listed
from ..geometry.view import Size, checked_size
from ..jobs.cloud import Cloud, coloured_cloud
from ..release.pinhole import pinhole_view
from ..release.selection import Root, Selection
from .base import FrameDataset
from .fields import Arrays, FieldReader
from .placement import Framing
from .tensors import Transform, channels_first, unit_range


class NovelViewDataset(FrameDataset):
    """Samples of an undistorted `image`, its `valid` pixels, pinhole `intrinsics` and `world_from_camera`.

    Every fifth view of a run is the test split, the others are the train split, and `all` is both. Images are
    float32 from 0 to 1, or uint8 without `normalize`. Frames whose pose the release interpolated are left out
    unless `measured_only` is false. `size` is as in `ImageSegDataset`.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        size: Size = None,
        normalize: bool = True,
        measured_only: bool = True,
        transform: Transform | None = None,
    ) -> None:
        self.size, self._measured_only = checked_size(size), measured_only
        selection = Selection(
            root, "novel-view", split, ("image", "pose"), sequences=sequences, measured_only=measured_only
        )
        super().__init__(selection, ("image",), Framing(size), normalize=normalize, transform=transform)

    def point_cloud(self, sequence: str | None = None, *, voxel_size: float = 0.5, workers: int | None = None) -> Cloud:
        """`points` in the world and uint8 `colors` to start from: a run's scans, coloured by their images.

        Held-out frames add nothing to it, unless the split is `all`.
        """
        names = [run.name for run in self.sequences]
        if (sequence := sequence or (names[0] if len(names) == 1 else "")) not in names:
            raise UsageError(f"each run is a scene of its own; name one of {listed(names)}")
        frames = Selection(
            self.selection.data,
            "novel-view",
            "all" if self.split == "all" else "train",
            ("image", "pose", "points"),
            sequences=[sequence],
            measured_only=self._measured_only,
        )
        cloud, errors = coloured_cloud(frames.sequences[0], voxel_size, workers=workers, progress=False)
        if errors:
            raise errors[0]
        return cloud

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        lens = reader.cut.placement.camera(reader.frame.map_camera)
        distorted = any(lens.distortion)
        if distorted and reader.undecoded:
            raise UsageError(f"{reader.frame.sequence} needs undistorting; load it without device_decode")
        image = (
            {"image": channels_first(pinhole_view(reader.frame, self.size))} if distorted else reader.read(self.fields)
        )
        return image | {
            "valid": lens.undistorted_valid(),
            "intrinsics": lens.matrix,
            "world_from_camera": reader.frame.world_from_camera.matrix,
        }

    def _normalized(self, image: torch.Tensor) -> torch.Tensor:
        return unit_range(image) if image.dtype == torch.uint8 else image
