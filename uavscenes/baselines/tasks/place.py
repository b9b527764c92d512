"""Place recognition: a descriptor for each frame."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ...arrays import Bytes, Float32, Int64, as_array
from ...datasets.base import FrameDataset
from ...datasets.place import PlaceRecognitionDataset
from ...datasets.placement import Framing
from ...datasets.point_steps import PointSteps
from ...datasets.tensors import Sample
from ...errors import MissingDataError
from ...formats import npy
from ...release.frame import Frame
from ...release.places import Places, modality_fields
from ...release.selection import Selection
from ...release.tree import UAVScenes
from ..networks.aggregators import ConvAP, GeM, MixVPR, Salad, Vlad
from ..networks.backbones import Backbone, Dino
from ..networks.sparse_nets import MinkLoc, voxel_features
from ..processes import Processes
from ..runs import Runs
from ..settings import Settings
from .base import Baseline, Trainable

_MARGIN = 0.1
_CLOUD_RATE = 10  # times the image's, in a fusion, as in the paper
_VOCABULARY_FRAMES = 200


class _Describer(Baseline):
    split_task, truth, file, chosen_by = "place", "rtk", "descriptors.npy", ("recall@1", 1)

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        return _plain_frames(self.settings, data, split, runs)

    def encode(self, frames: Sequence[Frame], values: list[Float32]) -> Bytes:
        return npy.encode_array(np.stack(values))

    def scoring_options(self, selection: Selection) -> dict[str, Any]:
        if selection.split == "train":
            raise MissingDataError("in the train split each query is in the database; `eval --database` scores it")
        return {"modality": _modality(self.settings)}

    def scorable(self, selection: Selection) -> Runs:
        if (runs := super().scorable(selection)) is None:
            places = Places(selection)
            if not len(places.database) or not len(places.queries):
                raise MissingDataError("scoring places needs a run for the database, and another for the queries")
        return runs


class PlaceLearner(_Describer, Trainable):
    """Learns from triplets. Before each epoch it describes all frames, to find each query's hardest negatives."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.camera = _camera_network(settings) if settings.size else None
        self.cloud = MinkLoc(settings.channels or 0) if settings.voxel_size else None

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        options = {name: getattr(settings, name) for name in ("size", "voxel_size", "augment", "up")}
        return PlaceRecognitionDataset(data, sequences=runs, modality=_modality(settings), upright=True, **options)

    def prepare(self, dataset: PlaceRecognitionDataset, processes: Processes) -> None:
        self._tuples = dataset.tuples(1, positive_radius=self.settings.positive_radius or 0)

    def examples(self, dataset: FrameDataset, processes: Processes) -> Int64:
        """A query, the positive that is most like it, and the negatives that are."""
        plain = self.inputs(dataset.selection.data, "train", [run.name for run in dataset.sequences])
        own = dict(self.predictions(plain, processes.own(self.batches(plain)), processes))
        described = processes.merged(own)
        descriptors, rows = np.stack([described[index] for index in range(len(plain))]), []
        for queries in np.array_split(self._tuples.queries, -(-len(self._tuples) // 256)):
            for query, likeness in zip(queries.tolist(), descriptors[queries] @ descriptors.T, strict=True):
                near, far = self._tuples.pools(query)
                hardest = far[np.argsort(-likeness[far], kind="stable")[: self.settings.negatives]]
                hardest = np.resize(hardest, self.settings.negatives or 0)  # a short run may have fewer
                rows.append([query, near[likeness[near].argmax()], *hardest])
        return np.array(rows)

    def forward(self, batch: Sample) -> torch.Tensor:
        parts = self._parts(batch)
        # A fusion learns each part as well, or the easier one would do all the work.
        parts += [_joined(parts)] * (len(parts) > 1)
        tuples = (part.unflatten(0, (-1, 2 + (self.settings.negatives or 0))) for part in parts)
        losses = [functional.triplet_margin_loss(at[:, :1], at[:, 1:2], at[:, 2:], _MARGIN) for at in tuples]
        return torch.stack(losses).mean()

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Float32]:
        return as_array(_joined(self._parts(batch)))

    def parameter_groups(self) -> list[dict[str, Any]]:
        if self.camera is None or self.cloud is None:
            return super().parameter_groups()
        return [{"params": self.camera.parameters()}, {"params": self.cloud.parameters(), "rate_factor": _CLOUD_RATE}]

    def _parts(self, batch: Sample) -> list[torch.Tensor]:
        parts = [] if self.camera is None else [self.camera(batch["image"])]
        if self.cloud is not None:
            parts.append(self.cloud(*voxel_features(batch, self.settings.voxel_size or 1), len(batch["offset"])))
        return [functional.normalize(part.float()) for part in parts]


class AnyLoc(_Describer):
    """DINOv2's patch tokens, summed by VLAD over a vocabulary from the training frames."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.dino = Dino(settings, trained_blocks=0)
        self.dino.keep_blocks(0.75)  # the last ones tell kinds of things apart, more than places
        self.vlad = Vlad(self.dino.width)

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        return _plain_frames(settings, data, "train", runs)

    def prepare(self, dataset: FrameDataset, processes: Processes) -> None:
        chosen = np.arange(0, len(dataset), -(-len(dataset) // _VOCABULARY_FRAMES))
        batches = [part.tolist() for part in np.array_split(chosen, -(-len(chosen) // 8))]
        self.learn_vocabulary(batch["image"] for batch in processes.batches(dataset, batches, "vocabulary"))

    @torch.no_grad()
    def learn_vocabulary(self, batches: Iterable[torch.Tensor]) -> None:
        self.eval()
        self.vlad.fit(torch.cat([self.dino(images)[:, 1:].flatten(0, 1) for images in batches]))

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Float32]:
        return as_array(self.vlad(self.dino(batch["image"])[:, 1:]))


class _LastMap(nn.Module):
    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        return maps[-1]


def _plain_frames(settings: Settings, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
    """As `PlaceRecognitionDataset` has them, but also for runs without RTK."""
    fields, steps = modality_fields(_modality(settings)), PointSteps(upright=True, voxel_size=settings.voxel_size)
    selection = Selection(data, "place", split, fields, sequences=runs, if_present=["rtk"])
    return FrameDataset(selection, fields, Framing(settings.size), steps, up=settings.up, normalize=True)


def _camera_network(settings: Settings) -> nn.Module:
    channels = settings.channels or 0
    if settings.model == "salad":
        return nn.Sequential(dino := Dino(settings, trained_blocks=4), Salad(dino.width, channels))
    backbone = Backbone(settings, levels=1)
    heads = {
        "convap": lambda: ConvAP(backbone.widths[-1], channels),
        "mixvpr": lambda: MixVPR(backbone.widths[-1], backbone.cells, channels),
    }
    return nn.Sequential(backbone, _LastMap(), heads.get(settings.model, GeM)())


def _joined(parts: list[torch.Tensor]) -> torch.Tensor:
    return parts[0] if len(parts) == 1 else functional.normalize(torch.cat(parts, dim=1))


def _modality(settings: Settings) -> str:
    return "camera" if settings.voxel_size is None else "lidar" if settings.size is None else "both"
