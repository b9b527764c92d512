"""6-DoF visual localisation."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ..errors import UsageError, listed
from ..geometry.view import Size
from ..release.catalogue import site_of
from ..release.frame import Frame
from ..release.selection import Root, Selection
from .base import FrameDataset
from .fields import Arrays, FieldReader
from .placement import Framing
from .tensors import Sample, Transform


class PoseStatistics(NamedTuple):
    """The mean and deviation of positions along each axis, in metres."""

    mean: torch.Tensor
    std: torch.Tensor

    def normalize(self, positions: torch.Tensor) -> torch.Tensor:
        """float32 targets for a network."""
        return ((positions - self.mean.to(positions.device)) / self.std.to(positions.device)).float()

    def denormalize(self, outputs: torch.Tensor) -> torch.Tensor:
        """float64 metres."""
        return outputs * self.std.to(outputs.device) + self.mean.to(outputs.device)


class PoseDataset(FrameDataset):
    """Samples of `image`, `world_from_camera`, `position`, `quaternion` (w x y z), `intrinsics`, `distortion`, `site`.

    Each site has its own world frame; `site` keeps one site's runs. `augment` only changes colours. Frames whose
    pose the release interpolated are left out unless `measured_only` is false. The other arguments are
    `ImageSegDataset`'s.
    """

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        site: str | None = None,
        size: Size = (480, 573),
        crop: int | None = None,
        augment: bool = False,
        normalize: bool = True,
        measured_only: bool = True,
        transform: Transform | None = None,
    ) -> None:
        framing = Framing(size, crop, split == "train", jitter=augment)
        selection = Selection(
            root, "pose", split, ("image", "pose"), sequences=sequences, measured_only=measured_only, site=site
        )
        super().__init__(selection, ("image", "map_camera"), framing, normalize=normalize, transform=transform)
        self.sites = list(dict.fromkeys(site_of(sequence.name) for sequence in self.sequences))
        self.poses = np.concatenate([sequence.poses for sequence in self.sequences])
        """N x 4 x 4 `world_from_camera`."""
        quaternions = np.roll(Rotation.from_matrix(self.poses[:, :3, :3]).as_quat(), 1, axis=1)
        # Not w >= 0: looking down, w is about zero, and the sign would change from frame to frame.
        largest = np.take_along_axis(quaternions, np.abs(quaternions).argmax(axis=1, keepdims=True), axis=1)
        self._quaternions = (quaternions * np.sign(largest)).astype(np.float32)

    def statistics(self, site: str | None = None) -> PoseStatistics:
        """Of one site's positions. Take them from the train split, and use the same for testing."""
        if (site := site or (self.sites[0] if len(self.sites) == 1 else None)) not in self.sites:
            raise UsageError(f"each site has its own world frame; name one of {listed(self.sites)}")
        positions = np.concatenate([run.poses[:, :3, 3] for run in self.sequences if site_of(run.name) == site])
        # A level flight has almost no spread in height, and dividing by it would magnify noise.
        return PoseStatistics(torch.from_numpy(positions.mean(axis=0)), torch.from_numpy(positions.std(axis=0).clip(1)))

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        return {key.removeprefix("map_"): array for key, array in reader.read(self.fields).items()} | {
            "world_from_camera": self.poses[index].copy(),
            "position": self.poses[index, :3, 3].copy(),
            "quaternion": self._quaternions[index].copy(),
        }

    def _names(self, frame: Frame) -> Sample:
        return super()._names(frame) | {"site": site_of(frame.sequence)}
