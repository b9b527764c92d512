"""Batches of samples whose scans differ in length."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import default_collate, get_worker_info

from ..errors import UsageError
from .device_decoding import Undecoded
from .tensors import Sample, empty

_PER_POINT = {"points", "labels", "colors", "seen", "voxels", "inverse", "all_labels", "all_point_labels"}


def collate(samples: Sequence[Any]) -> Any:
    """For `DataLoader(collate_fn=...)`. Per-point tensors are joined end to end, and the rest is stacked.

    `batch` gives each point's sample and `offset` where each sample's points end. `inverse` indexes the joined
    points, and `inverse_offset` is where each sample's part of it ends.
    """
    if not isinstance(samples[0], dict):
        return default_collate(list(samples))
    return sendable(with_point_owners(gathered(samples)))


def sendable(sample: Sample) -> Sample:
    """In a worker, its tensors move to shared memory."""
    for tensor in filter(torch.is_tensor, sample.values()) if get_worker_info() else ():
        shared(tensor)
    return sample


def shared(tensor: torch.Tensor) -> torch.Tensor:
    """A worker's queue would do this in a thread, whose failure leaves the loader waiting for ever."""
    try:
        return tensor.share_memory_()
    except RuntimeError as error:
        raise UsageError(
            f"a batch does not fit in shared memory ({error}). Use fewer workers or none, or enlarge /dev/shm."
        ) from None


def gathered(samples: Sequence[Sample]) -> Sample:
    """`collate` without `batch`, which is quicker to make than to send."""
    batch: Sample = {}
    for key, first in samples[0].items():
        values = [sample[key] for sample in samples]
        if isinstance(first, Undecoded):
            batch[key] = Undecoded.joined(values)
        elif type(first) is int:  # default_collate does the same, slowly
            batch[key] = torch.tensor(values)
        elif not torch.is_tensor(first):
            batch[key] = default_collate(values)
        elif first.ndim and (key in _PER_POINT or key.startswith("point_")):
            batch[key] = torch.cat(values, out=empty((sum(map(len, values)), *first.shape[1:]), first))
        elif len(shapes := {tuple(value.shape) for value in values}) > 1:
            raise UsageError(f"{key} has the shapes {sorted(shapes)} in one batch; give the dataset a size or a crop")
        else:
            batch[key] = torch.stack(values, out=empty((len(values), *first.shape), first))
    if "points" in batch:
        batch["offset"] = torch.tensor([len(sample["points"]) for sample in samples]).cumsum(0)
        if "inverse" in batch:
            lengths = [len(sample["inverse"]) for sample in samples]
            for part, start in zip(batch["inverse"].split(lengths)[1:], batch["offset"], strict=False):
                part += start
            batch["inverse_offset"] = torch.tensor(lengths).cumsum(0)
    return batch


def with_point_owners(batch: Sample) -> Sample:
    if "points" in batch:
        counts = batch["offset"].diff(prepend=batch["offset"].new_zeros(1))
        batch["batch"] = torch.repeat_interleave(counts, output_size=len(batch["points"]))
    return batch
