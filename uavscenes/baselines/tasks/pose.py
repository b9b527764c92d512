"""Localisation, and the models that regress the pose from the image."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ...arrays import Bytes, Float64, as_array
from ...datasets.base import FrameDataset
from ...datasets.placement import Framing
from ...datasets.pose import PoseDataset
from ...datasets.tensors import Sample
from ...formats.tum import encode_tum
from ...geometry.pose import nearest_rotation
from ...release.catalogue import site_of
from ...release.frame import Frame
from ...release.selection import Selection
from ...release.tree import UAVScenes
from ..networks.backbones import Backbone
from ..networks.pose_nets import PoseNet
from ..processes import Processes
from ..runs import Runs
from ..settings import Settings
from .base import Baseline, Trainable


class Localiser(Baseline):
    split_task, truth, file, chosen_by = "pose", "pose", "poses.tum", ("median_position_m", -1)

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        dataset = PoseDataset(
            data, sequences=runs, site=settings.site, size=settings.size, augment=bool(settings.augment)
        )
        settings.outputs = tuple(dataset.sites)
        return dataset

    def encode(self, frames: Sequence[Frame], values: list[Any]) -> Bytes:
        return encode_tum([frame.stamp for frame in frames], np.stack(values))

    def _selection(self, data: UAVScenes, split: str, runs: Runs) -> Selection:
        return Selection(data, self.split_task, split, ["image"], sequences=runs, measured_only=True)

    def _site(self, run: str) -> int:
        return self.settings.outputs.index(site_of(run))


class PoseRegressor(Localiser, Trainable):
    """Each site has its own last layer. A rotation is two columns of its matrix, which never jump as a sign does."""

    means: torch.Tensor
    deviations: torch.Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        sites, backbone = len(settings.outputs), Backbone(settings, levels=1)
        self.network = PoseNet(backbone, settings.channels or 0, sites, attention=settings.model == "atloc")
        self.log_scales = nn.Parameter(torch.zeros(2))  # learnt weights of the position's and the rotation's loss
        for name in ("means", "deviations"):
            self.register_buffer(name, torch.zeros(sites, 3, dtype=torch.float64))

    def prepare(self, dataset: PoseDataset, processes: Processes) -> None:
        for number, site in enumerate(self.settings.outputs):
            self.means[number], self.deviations[number] = dataset.statistics(site)

    def forward(self, batch: Sample) -> torch.Tensor:
        (positions, columns, sites), poses = self._outputs(batch), batch["world_from_camera"]
        wanted = (poses[:, :3, 3] - self.means[sites]) / self.deviations[sites]
        errors = torch.stack([(positions - wanted).abs().mean(), (columns - poses[:, :3, :2]).abs().mean()]).float()
        return (errors * (-self.log_scales).exp() + self.log_scales).sum()

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        return FrameDataset(self._selection(data, split, runs), ("image",), Framing(self.settings.size), normalize=True)

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Float64]:
        positions, columns, sites = self._outputs(batch)
        poses, (x, y) = np.tile(np.eye(4), (len(sites), 1, 1)), as_array(columns.double()).transpose(2, 0, 1)
        poses[:, :3, :3] = nearest_rotation(np.stack([x, y, np.cross(x, y)], axis=2))
        poses[:, :3, 3] = as_array(positions * self.deviations[sites] + self.means[sites])
        return poses

    def _outputs(self, batch: Sample) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        sites = torch.tensor(list(map(self._site, batch["sequence"])), device=batch["image"].device)
        positions, columns = self.network(batch["image"], sites)
        return positions, columns, sites
