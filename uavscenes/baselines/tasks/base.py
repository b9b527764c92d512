"""What the training loop and the prediction ask of a model."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from ...arrays import Bytes, Int64, as_array
from ...datasets.base import FrameDataset
from ...datasets.tensors import Sample
from ...errors import MissingDataError, listed
from ...release.frame import Frame
from ...release.selection import Selection
from ...release.tree import UAVScenes
from ..processes import Processes
from ..runs import Runs
from ..settings import Settings


class Baseline(nn.Module, ABC):
    split_task: ClassVar[str]
    """The task's name among the splits."""
    truth: ClassVar[str]
    """The field that a frame needs to be scored."""
    file: ClassVar[str]
    """A run's file of predictions, or with `*` for the stamp, a frame's."""
    chosen_by: ClassVar[tuple[str, int]]
    """The metric that picks the epoch, and 1 if higher is better, else -1."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def training_set(cls, settings: Settings, data: UAVScenes, runs: Runs) -> FrameDataset:
        """It also fills in the settings that depend on the data."""
        raise NotImplementedError

    def prepare(self, dataset: Any, processes: Processes) -> None:
        """Take from the training set what needs no gradients."""

    @abstractmethod
    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        """The frames to predict, which need no truth."""

    @abstractmethod
    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Any]:
        """A value for each frame."""

    @abstractmethod
    def encode(self, frames: Sequence[Frame], values: list[Any]) -> Bytes:
        """One `file`."""

    def identity(self) -> str:
        """A digest of the weights, and of the settings that change what they predict."""
        digest = hashlib.sha256(repr((self.settings.size, self.settings.up)).encode())
        for _, tensor in sorted(self.state_dict().items()):
            digest.update(np.ascontiguousarray(as_array(tensor)).data)
        return digest.hexdigest()

    def scoring_options(self, selection: Selection) -> dict[str, Any]:
        return {}

    def scorable(self, selection: Selection) -> Runs:
        """The runs that have truth, or None if all do."""
        names = [run.name for run in selection.sequences]
        if not (known := [run.name for run in selection.sequences if run.having(self.truth)]):
            raise MissingDataError(f"{selection.data.root}: {listed(names)} cannot be scored, for want of {self.truth}")
        self.scoring_options(selection)
        return None if known == names else known

    def batches(self, inputs: FrameDataset) -> list[range]:
        """In order, and each within one run."""
        step = 1 if self.settings.crop else self.settings.batch_size or 8
        return [run[at : at + step] for run in inputs.selection.rows for at in range(0, len(run), step)]

    def predictions(
        self, inputs: FrameDataset, batches: Sequence[range], processes: Processes
    ) -> Iterator[tuple[int, Any]]:
        """Each frame's index and value."""
        self.eval()
        for batch, indices in zip(processes.batches(inputs, batches, "predict"), batches, strict=True):
            with torch.no_grad(), processes.autocast():
                values = list(self.predict(batch, list(map(inputs.frame, indices))))
            yield from zip(indices, values, strict=True)


class Trainable(Baseline):
    @abstractmethod
    def forward(self, batch: Sample) -> torch.Tensor:
        """The loss."""

    def examples(self, dataset: FrameDataset, processes: Processes) -> Int64:
        """For this epoch, a row for each example, with the samples that it is made of."""
        return np.arange(len(dataset))[:, None]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A group's `rate_factor` multiplies its learning rate."""
        return [{"params": [parameter for parameter in self.parameters() if parameter.requires_grad]}]
