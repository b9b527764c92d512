"""A DataLoader whose batches are on the device, ready for a model."""

import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from ..devices import chosen_device
from ..errors import UsageError
from ..jobs.runner import available_cores
from .base import FrameDataset
from .collate import collate, with_point_owners
from .device_decoding import Undecoded, jpeg_decoder
from .parcel import Packer, Parcel
from .tensors import Sample

_MOST_WORKERS = 8


class DeviceLoader:
    """Batches as `DataLoader(dataset, collate_fn=dataset.collate)` gives them, on `device`: by default a GPU if any.

    Images and classes travel as bytes, and are normalised and widened on the device while the model works on the
    batch before. The train split is shuffled. With `device_decode`, workers pass the JPEG files, and the device
    decodes and cuts them; the pixels then differ slightly. Other arguments go to the DataLoader.
    """

    def __init__(
        self,
        dataset: Dataset[Any],
        batch_size: int = 16,
        *,
        device: str | torch.device | None = None,
        device_decode: bool = False,
        **options: Any,
    ) -> None:
        self.dataset, self.device = dataset, chosen_device(device)
        if self.device.type == "cuda" and self.device.index is None:  # the current one is each thread's own
            self.device = torch.device("cuda", torch.cuda.current_device())
        self._stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        source = _without_subsets(dataset)
        # A subclass's own __getitem__ or collate, or the user's collate_fn, may count on finished samples.
        is_ours = isinstance(source, FrameDataset) and type(source).__getitem__ is FrameDataset.__getitem__
        is_ours = is_ours and source.collate is collate and "collate_fn" not in options
        self._source: FrameDataset | None = source.unfinished(device_decode) if is_ours else None
        if device_decode:
            jpeg_decoder()
            if self._source is None or self._source.transform or "image" not in self._source.fields:
                raise UsageError(
                    "device_decode needs one of this package's datasets, with images and no transform or collate_fn"
                )
        workers = options.get("num_workers", usual_workers())
        defaults: dict[str, Any] = {
            "num_workers": workers,
            "multiprocessing_context": worker_start(workers),
            "collate_fn": getattr(source, "collate", collate),
            "pin_memory": self.device.type == "cuda",
        }
        if self._source:
            # Besides those prefetched, one batch is being prepared and one waits its turn.
            defaults["collate_fn"] = Packer((options.get("prefetch_factor") or 2) + 2)
        if "batch_sampler" not in options:
            defaults |= {"batch_size": batch_size, "shuffle": _is_train(dataset) and options.get("sampler") is None}
        unfinished = _replaced(dataset, self._source) if self._source else dataset
        self.loader: DataLoader[Any] = DataLoader(unfinished, **defaults | options)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        if self._source:  # the dataset's transform may have been changed since
            vars(self._source).update(vars(_without_subsets(self.dataset)))
        # Unlike a generator, a map can go on after one batch's error, as a DataLoader can.
        return map(self._handed_over, self._prepared(iter(self.loader)))

    def _prepared(self, batches: Iterator[Any]) -> Iterator[Future[Any]]:
        """One ahead. Samples are drawn in this thread, so that the order of random numbers is fixed."""
        with ThreadPoolExecutor(1) as pool:
            pending: list[Future[Any]] = []
            while True:
                try:
                    pending.append(pool.submit(self._prepare, next(batches)))
                except StopIteration:
                    break
                except Exception as error:
                    pending.append(failed := Future[Any]())
                    failed.set_exception(error)
                if len(pending) > 1:
                    yield pending.pop(0)
            yield from pending

    def _prepare(self, batch: Any) -> Any:
        if self._stream is None:
            return self._finished(batch)
        with torch.cuda.stream(self._stream):
            batch = self._finished(batch)
        self._stream.synchronize()
        return batch

    def _finished(self, batch: Any) -> Any:
        batch = batch.unpacked(self.device) if isinstance(batch, Parcel) else batch
        batch = _each_tensor(batch, lambda tensor: tensor.to(self.device, non_blocking=self.device.type == "cuda"))
        if self._source is None:
            return batch
        sample: Sample = batch
        if isinstance(sample.get("image"), Undecoded):
            sample["image"] = sample["image"].decode(self.device)
        return self._source.finished(with_point_owners(sample))

    def _handed_over(self, prepared: Future[Any]) -> Any:
        batch = prepared.result()
        if self.device.type == "cuda":  # or its memory could be reused while the model still reads it
            _each_tensor(batch, lambda tensor: tensor.record_stream(torch.cuda.current_stream(self.device)))
        return batch


def usual_workers(processes: int = 1) -> int:
    """For each of so many training processes on this machine."""
    return min(max(available_cores() // processes, 1), _MOST_WORKERS)


def worker_start(workers: int) -> str | None:
    """Python's own way imports torch and the user's script again in each worker, which takes seconds an epoch."""
    may_fork = sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn"
    return "fork" if workers and may_fork else None


def _each_tensor(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_tensor(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_each_tensor(item, change) for item in value])
    return change(value) if torch.is_tensor(value) else value


def _is_train(dataset: Any) -> bool:
    if isinstance(source := _without_subsets(dataset), ConcatDataset):
        return all(map(_is_train, source.datasets))
    return getattr(getattr(source, "places", source), "split", None) == "train"


def _without_subsets(dataset: Any) -> Any:
    return _without_subsets(dataset.dataset) if type(dataset) is Subset else dataset


def _replaced(dataset: Any, source: FrameDataset) -> Any:
    return Subset(_replaced(dataset.dataset, source), dataset.indices) if type(dataset) is Subset else source
