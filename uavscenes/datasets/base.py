"""What all the datasets share."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset

from ..formats.classes import Classes
from ..formats.image import load_kernels
from ..memory import reuse_large_buffers
from ..release.frame import Frame
from ..release.selection import Selection
from ..release.vertical import Vertical
from .collate import collate
from .fields import Arrays, FieldReader, needs
from .placement import Framing
from .point_steps import PointSteps
from .tensors import Sample, Transform, as_tensors, normalized, transformed, widened

# On import, so that spawned workers do it too.
load_kernels()
reuse_large_buffers()


class FrameDataset(Dataset[Sample]):
    """A sample of `fields` for each of the selection's frames, with its `sequence` and `stamp`."""

    collate = staticmethod(collate)
    _unfinished = _undecoded = False

    def __init__(
        self,
        selection: Selection,
        fields: tuple[str, ...],
        framing: Framing | None = None,
        point_steps: PointSteps | None = None,
        *,
        up: ArrayLike | None = None,
        normalize: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.selection, self.fields, self.normalize, self.transform = selection, fields, normalize, transform
        self.split, self.sequences = selection.split, selection.sequences
        self.partial, self.missing_runs = selection.partial, selection.missing_runs
        self.missing_frames = selection.missing_frames
        self._framing, self._point_steps = framing or Framing(), point_steps or PointSteps()
        turns_points = self._point_steps.needs_vertical and any(field.startswith("point") for field in fields)
        self._vertical = Vertical(self.sequences, up) if turns_points or "height" in fields else None
        self._needs = needs(fields)
        # Now, so that forked workers share the indexes.
        shelves = [run.run.pack.shelves(self._needs, self._framing.size) for run in self.sequences]
        self._is_packed = any(shelves)
        if {"mask", "point_labels"} & set(fields):
            selection.classes()

    @cached_property
    def classes(self) -> Classes:
        return self.selection.classes()

    def __len__(self) -> int:
        return len(self.selection)

    def frame(self, index: int) -> Frame:
        """The frame behind sample `index`."""
        return self.selection[index]

    def __getitem__(self, index: int) -> Sample:
        frame = self.frame(index)
        reader = FieldReader(frame, self._framing, self._point_steps, self._vertical, self._undecoded)
        sample = as_tensors(self._arrays(index, reader), wide=bool(self.transform) or not self._unfinished)
        sample |= self._names(frame)
        if self.transform:
            sample = transformed(sample, self.transform)
        return sample if self._unfinished else self._with_normalized_image(sample)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """A batch's samples. Where the pack is not in memory, the disk is asked for all of them at once."""
        if self._is_packed:
            for frame in map(self.frame, indices):
                frame.read_ahead(self._needs, self._framing.size)
        return [self[index] for index in indices]

    def unfinished(self, undecoded: bool = False) -> Self:
        """A copy whose samples, alone or in batches, still need `finished`. They are a quarter of the size."""
        other = copy.copy(self)
        other._unfinished, other._undecoded = True, undecoded
        return other

    def finished(self, sample: Sample) -> Sample:
        return self._with_normalized_image(sample if self.transform else widened(sample))

    def _with_normalized_image(self, sample: Sample) -> Sample:
        if self.normalize and "image" in sample:
            sample["image"] = self._normalized(sample["image"])
        return sample

    def _arrays(self, index: int, reader: FieldReader) -> Arrays:
        return reader.read(self.fields)

    def _names(self, frame: Frame) -> Sample:
        return {"sequence": frame.sequence, "stamp": frame.stamp}

    def _normalized(self, image: torch.Tensor) -> torch.Tensor:
        return normalized(image)
