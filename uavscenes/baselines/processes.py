"""This process among those that torchrun or `accelerate launch` started, or alone."""

import atexit
import gc
import importlib
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

from ..datasets.collate import collate
from ..datasets.loader import DeviceLoader, usual_workers, worker_start
from ..devices import chosen_device
from ..errors import one_of
from ..jobs.runner import progress_bar

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_PATIENCE = timedelta(hours=6)  # the others wait while the first scores


class Processes:
    def __init__(self, device: str | None, precision: str | None, workers: int | None, progress: bool) -> None:
        self.device = chosen_device(device)
        on_gpu = self.device.type == "cuda"
        if on_gpu:
            if self.device.index is None:
                self.device = chosen_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
            torch.cuda.set_device(self.device)
        usual = ("bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16") if on_gpu else "fp32"
        self.precision = one_of(precision or usual, _PRECISIONS, "precision")
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
            # Imported later, as torch would, its default arguments would keep the group alive for good.
            importlib.import_module("torch.distributed.nn")
            distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=_PATIENCE)
            atexit.register(_leave_group)
        is_group = distributed.is_initialized()
        self.rank, self.count = (distributed.get_rank(), distributed.get_world_size()) if is_group else (0, 1)
        self.is_first, self.progress = self.rank == 0, progress and self.rank == 0
        # On the CPU the model wants all the cores, and waits for nothing else.
        spare = 0 if self.device.type == "cpu" else usual_workers(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        self.workers = spare if workers is None else workers

    def own[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.count]

    def batches(self, dataset: Dataset[Any], indices: Sequence[Sequence[int]], label: str) -> Iterable[Any]:
        options: dict[str, Any] = {"batch_sampler": indices, "num_workers": self.workers}
        # On the CPU, DeviceLoader's thread would start a second OpenMP pool, which slows the model's small steps.
        is_cpu = self.device.type == "cpu"
        loader = (
            DataLoader(dataset, collate_fn=collate, multiprocessing_context=worker_start(self.workers), **options)
            if is_cpu
            else DeviceLoader(dataset, device=self.device, **options)
        )
        return progress_bar(len(indices), label, "batch", self.progress, items=loader)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, _PRECISIONS[self.precision], enabled=self.precision != "fp32")

    def averaging_gradients(self, model: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(model, find_unused_parameters=True) if self.count > 1 else model

    def share_buffers(self, model: nn.Module) -> None:
        """Each process has gathered batch statistics of its own; all take the first's."""
        for buffer in model.buffers() if self.count > 1 else ():
            distributed.broadcast(buffer, 0)

    def gathered[T](self, value: T) -> list[T]:
        """Every process's value. It also waits for them all."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def merged[T](self, own: dict[int, T]) -> dict[int, T]:
        """All the processes' entries."""
        return {index: value for part in self.gathered(own) for index, value in part.items()}

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier(device_ids=[self.device.index] if self.device.type == "cuda" else None)


def _leave_group() -> None:
    """Its threads end only once no model refers to it. One that outlives the interpreter aborts the process."""
    gc.collect()
    if distributed.is_initialized():
        distributed.destroy_process_group()
