"""Semantic segmentation of images and of scans."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn import functional

from ...arrays import Bytes, UInt8, as_array
from ...datasets.base import FrameDataset
from ...datasets.image_seg import ImageSegDataset
from ...datasets.lidar_seg import LidarSegDataset
from ...datasets.placement import Framing
from ...datasets.point_steps import PointSteps
from ...datasets.tensors import Sample, normalized
from ...errors import MissingDataError, listed
from ...formats import npy, png
from ...formats.classes import IGNORE
from ...metrics.segmentation import SegmentationScore
from ...release.frame import Frame
from ...release.selection import Selection
from ...release.tree import UAVScenes
from ..networks.backbones import Backbone
from ..networks.sparse_nets import SparseUNet, voxel_features
from ..networks.upernet import UperNet
from ..processes import Processes
from ..runs import Runs
from ..settings import Settings, input_shape
from .base import Trainable

_STRIDE = 2 / 3  # of a window


class _Segmenter(Trainable):
    split_task, chosen_by = "segmentation", ("miou", 1)

    def prepare(self, dataset: FrameDataset, processes: Processes) -> None:
        scored = torch.from_numpy(SegmentationScore(self.settings.protocol or "paper", dataset.classes).scored)
        targets = torch.full((IGNORE + 1,), IGNORE)
        targets[: len(scored)] = torch.arange(len(scored)).where(scored, IGNORE)
        self._targets = targets.to(processes.device)

    def scoring_options(self, selection: Selection) -> dict[str, Any]:
        if others := [run.name for run in selection.sequences if run.classes.names != self.settings.outputs]:
            raise MissingDataError(f"{listed(others)}: the classes are not those that the model was trained on")
        return {"protocol": self.settings.protocol, "scheme": self.settings.scheme, "ids": "classes"}

    def _loss(self, logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """Over what the protocol scores, which in a batch may be nothing."""
        targets = self._targets[classes]
        total = functional.cross_entropy(logits.float(), targets, ignore_index=IGNORE, reduction="sum")
        return total / (targets != IGNORE).sum().clamp(min=1)

    def _selection(self, data: UAVScenes, split: str, runs: Runs, fields: Iterable[str]) -> Selection:
        return Selection(data, self.split_task, split, fields, sequences=runs, scheme=self.settings.scheme or "paper")


class ImageSegmenter(_Segmenter):
    truth, file = "mask", "*.png"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.channels
        self.network = UperNet(Backbone(settings, levels=4), settings.channels, len(settings.outputs))

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        options: dict[str, Any] = {"sequences": runs, "crop": settings.crop, "scheme": settings.scheme}
        if settings.size is None:  # the scale to predict at, whatever size the images then have
            width, height = ImageSegDataset(data, size=None, **options).frame(0).image_size
            settings.size = height, width
        dataset = ImageSegDataset(data, size=settings.size, augment=bool(settings.augment), **options)
        settings.outputs = dataset.classes.names
        return dataset

    def forward(self, batch: Sample) -> torch.Tensor:
        return self._loss(self.network(batch["image"]), batch["mask"])

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        selection = self._selection(data, split, runs, ["image"])
        return FrameDataset(selection, ("image",), Framing(self.settings.size), normalize=True)

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[UInt8]:
        logits = self._slid(batch["image"]) if self.settings.crop else self.network(batch["image"])
        return as_array(logits.max(dim=1).indices.byte())

    def encode(self, frames: Sequence[Frame], values: list[UInt8]) -> Bytes:
        return png.encode_pixels(values[0])

    def scoring_options(self, selection: Selection) -> dict[str, Any]:
        return super().scoring_options(selection) | {"size": self.settings.size}

    def _slid(self, images: torch.Tensor) -> torch.Tensor:
        """The sum of the logits of overlapping windows. Past the image they are black, as in training."""
        (side, _), (height, width) = input_shape(self.settings), images.shape[2:]
        padded = normalized(images.new_zeros((len(images), 3, max(height, side), max(width, side)), dtype=torch.uint8))
        padded[..., :height, :width] = images
        logits = padded.new_zeros((len(images), *padded.shape[2:], len(self.settings.outputs))).permute(0, 3, 1, 2)
        spares = (extent - side for extent in padded.shape[2:])
        starts = (torch.linspace(0, spare, math.ceil(spare / (_STRIDE * side)) + 1).round().long() for spare in spares)
        for top, left in itertools.product(*(each.tolist() for each in starts)):
            window = ..., slice(top, top + side), slice(left, left + side)
            logits[window] += self.network(padded[window])
        return logits[..., :height, :width]


class ScanSegmenter(_Segmenter):
    truth, file = "point_labels", "*.npy"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.channels
        self.network = SparseUNet(3 * bool(settings.color), settings.channels, len(settings.outputs))

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        options: dict[str, Any] = {
            name: getattr(settings, name) for name in ("augment", "voxel_size", "color", "scheme")
        }
        dataset = LidarSegDataset(data, sequences=runs, upright=True, up=settings.up, **options)
        settings.outputs = dataset.classes.names
        return dataset

    def forward(self, batch: Sample) -> torch.Tensor:
        return self._loss(self._logits(batch, batch.get("colors")), batch["labels"])

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        colored = bool(self.settings.color)
        selection = self._selection(data, split, runs, ["points", *["image"] * colored])
        steps = PointSteps(upright=True, voxel_size=self.settings.voxel_size)
        return FrameDataset(
            selection, ("point_colors" if colored else "points",), point_steps=steps, up=self.settings.up
        )

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[UInt8]:
        classes = self._logits(batch, batch.get("point_colors")).argmax(dim=1).byte()[batch["inverse"]]
        return map(as_array, classes.tensor_split(batch["inverse_offset"][:-1].tolist()))

    def encode(self, frames: Sequence[Frame], values: list[UInt8]) -> Bytes:
        return npy.encode_array(values[0])

    def _logits(self, batch: Sample, colors: torch.Tensor | None) -> torch.Tensor:
        features, grid = voxel_features(batch, self.settings.voxel_size or 1)
        return self.network(features if colors is None else torch.cat([features, colors], dim=1), grid)
