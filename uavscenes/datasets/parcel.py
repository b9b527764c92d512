"""A batch's tensors in one buffer, which a worker uses again.

A DataLoader makes a shared-memory file for every tensor of every batch. Filling and passing those takes
several times as long as reading a batch from the pack.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.utils.data import get_worker_info

from .collate import gathered, shared
from .device_decoding import Undecoded
from .tensors import Sample

_ALIGNMENT = 64


@dataclass
class Parcel:
    """`rest` is the batch with None for each tensor. `places` has those tensors' offsets, shapes and types."""

    buffer: torch.Tensor
    places: dict[str, tuple[int, tuple[int, ...], torch.dtype]]
    rest: Sample

    def pin_memory(self) -> Parcel:
        return replace(self, buffer=self.buffer.pin_memory())

    def unpacked(self, device: torch.device) -> Sample:
        """Copies, since the buffer will be written again. JPEG bytes stay on the host, and are used up at once."""
        batch = dict(self.rest)
        for key, tensor in self.views().items():
            if isinstance(batch[key], Undecoded):
                batch[key] = replace(batch[key], data=tensor)
            else:
                batch[key] = tensor.to(device, non_blocking=device.type == "cuda", copy=True)
        return batch

    def views(self) -> dict[str, torch.Tensor]:
        return {
            key: self.buffer[offset : offset + math.prod(shape) * dtype.itemsize].view(dtype).view(shape)
            for key, (offset, shape, dtype) in self.places.items()
        }


class Packer:
    """A `collate_fn`. Each worker takes `slots` buffers in turn: more than it can have batches under way."""

    def __init__(self, slots: int) -> None:
        self._buffers: list[torch.Tensor | None] = [None] * slots

    def __call__(self, samples: Sequence[Sample]) -> Parcel | Sample:
        batch = gathered(samples)
        if get_worker_info() is None:
            return batch
        tensors, places, size = {}, {}, 0
        for key, value in batch.items():
            if torch.is_tensor(tensor := value.data if isinstance(value, Undecoded) else value):
                tensors[key], places[key] = tensor, (size, tuple(tensor.shape), tensor.dtype)
                batch[key] = replace(value, data=torch.empty(0)) if isinstance(value, Undecoded) else None
                size += -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
        buffer = self._buffers.pop(0)
        if buffer is None or len(buffer) < size:
            buffer = shared(torch.empty(size + size // 8, dtype=torch.uint8))
        self._buffers.append(buffer)
        parcel = Parcel(buffer[:size], places, batch)
        for key, view in parcel.views().items():
            view.copy_(tensors[key])
        return parcel
