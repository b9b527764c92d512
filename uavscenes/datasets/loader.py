"""A DataLoader whose batches are on the device, ready for a model."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, Subset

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
        self.dataset, self.device = dataset, torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if self.device.type == "cuda" and self.device.index is None:  # the current one is each thread's own
            self.device = torch.device("cuda", torch.cuda.current_device())
        source = _without_subsets(dataset)
        # A subclass's own __getitem__, or the user's collate_fn, may count on finished samples.
        is_ours = isinstance(source, FrameDataset) and type(source).__getitem__ is FrameDataset.__getitem__
        self._source = source if is_ours and "collate_fn" not in options else None
        if device_decode:
            jpeg_decoder()
            if self._source is None or self._source.transform or "image" not in self._source.fields:
                raise UsageError(
                    "device_decode needs one of this package's datasets, with images and no transform or collate_fn"
                )
        workers = options.setdefault("num_workers", min(available_cores(), _MOST_WORKERS))
        defaults = {
            "collate_fn": getattr(source, "collate", collate),
            "pin_memory": self.device.type == "cuda",
            "persistent_workers": workers > 0,
        }
        if self._source:
            # Besides those prefetched, one batch is being prepared and one waits its turn.
            defaults["collate_fn"] = Packer((options.get("prefetch_factor") or 2) + 2)
        if "batch_sampler" not in options:
            is_train = getattr(getattr(source, "places", source), "split", None) == "train"
            defaults |= {"batch_size": batch_size, "shuffle": is_train and options.get("sampler") is None}
        unfinished = _replaced(dataset, self._source.unfinished(device_decode)) if self._source else dataset
        self.loader: DataLoader[Any] = DataLoader(unfinished, **defaults | options)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        # Samples are drawn in this thread, so that the order of random numbers does not depend on timing.
        with ThreadPoolExecutor(1) as pool:
            pending: Future[Any] | None = None
            for batch in self.loader:
                ready, pending = pending, pool.submit(self._prepare, batch, stream)
                if ready:
                    yield self._handed_over(ready.result())
            if pending:
                yield self._handed_over(pending.result())

    def _prepare(self, batch: Any, stream: torch.cuda.Stream | None) -> Any:
        if stream is None:
            return self._finished(batch)
        with torch.cuda.stream(stream):
            batch = self._finished(batch)
        stream.synchronize()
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

    def _handed_over(self, batch: Any) -> Any:
        if self.device.type == "cuda":  # or its memory could be reused while the model still reads it
            _each_tensor(batch, lambda tensor: tensor.record_stream(torch.cuda.current_stream(self.device)))
        return batch


def _each_tensor(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_tensor(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each_tensor(item, change) for item in value)
    return change(value) if torch.is_tensor(value) else value


def _without_subsets(dataset: Any) -> Any:
    return _without_subsets(dataset.dataset) if type(dataset) is Subset else dataset


def _replaced(dataset: Any, source: FrameDataset) -> Any:
    return Subset(_replaced(dataset.dataset, source), dataset.indices) if type(dataset) is Subset else source
