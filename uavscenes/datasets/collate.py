"""Batches of samples whose scans differ in length."""

from collections.abc import Sequence

import torch
from torch.utils.data import default_collate

from ..errors import UsageError
from .device_decoding import Undecoded
from .tensors import Sample

_PER_POINT = {"points", "labels", "colors", "seen", "voxels", "inverse", "all_labels", "all_point_labels"}


def collate(samples: Sequence[Sample]) -> Sample:
    """For `DataLoader(collate_fn=...)`. Per-point tensors are joined end to end, and the rest is stacked.

    `batch` gives each point's sample and `offset` where each sample's points end. `inverse` indexes the joined
    points, and `inverse_offset` is where each sample's part of it ends.
    """
    batch: Sample = {}
    for key, first in samples[0].items():
        values = [sample[key] for sample in samples]
        if isinstance(first, Undecoded):
            batch[key] = Undecoded.joined(values, _joined([value.data for value in values]))
        elif torch.is_tensor(first) and (key in _PER_POINT or key.startswith("point_")):
            batch[key] = _joined(values)
        elif torch.is_tensor(first) and len(shapes := {tuple(value.shape) for value in values}) > 1:
            raise UsageError(f"{key} has the shapes {sorted(shapes)} in one batch; give the dataset a size or a crop")
        else:
            batch[key] = default_collate(values)
    if "points" in batch:
        counts = torch.tensor([len(sample["points"]) for sample in samples])
        batch["batch"], batch["offset"] = torch.repeat_interleave(counts), counts.cumsum(0)
        if "inverse" in batch:
            full_counts = torch.tensor([len(sample["inverse"]) for sample in samples])
            batch["inverse"] += (batch["offset"] - counts).repeat_interleave(full_counts)
            batch["inverse_offset"] = full_counts.cumsum(0)
    return batch


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat(tensors)
