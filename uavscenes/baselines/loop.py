"""The training loop. Each epoch is seeded by its number, so a resumed run ends as an unbroken one does."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..datasets.base import FrameDataset
from ..errors import UsageError
from ..lazy import from_extra
from ..metrics.base import Metrics
from .checkpoint import Header, Tensors, read_tensors, write_checkpoint
from .processes import Processes
from .tasks.base import Trainable

BEST, LAST, LOGS = "model.safetensors", "last.safetensors", "logs"
_ADAM = "adam/"
_WARM_UP = 0.05  # of the steps, under the cosine schedule


class Loop:
    """Goes on from `header`, whose history says how far the checkpoint in `out` has come."""

    def __init__(self, model: Trainable, header: Header, out: Path, processes: Processes) -> None:
        self._model, self._header, self._out, self._processes = model, header, out, processes
        self._settings, device = model.settings, processes.device.type
        self._optimizer = torch.optim.Adam(model.parameter_groups(), fused=device in ("cpu", "cuda"))
        self._scaler = torch.GradScaler(device, enabled=processes.precision == "fp16")
        if header.history:
            self._restore(read_tensors(out / LAST))
        self._network = processes.averaging_gradients(model)

    def run(self, dataset: FrameDataset, validate: Callable[[], Metrics] | None) -> None:
        header, processes = self._header, self._processes
        for epoch in range(len(header.history), self._settings.epochs or 0):
            loss = float(np.mean(processes.gathered(self._train(dataset, epoch))))
            if not math.isfinite(loss):
                raise UsageError(f"the loss is {loss} in epoch {epoch + 1}; lower --learning-rate, or use fp32")
            processes.share_buffers(self._model)
            scores = {f"val/{name}": value for name, value in validate().items()} if validate else {}
            header.history.append({"loss": loss, **scores})
            if processes.is_first:
                self._save()
        processes.wait()

    def _train(self, dataset: FrameDataset, epoch: int) -> float:
        """The epoch's mean loss."""
        model, processes, settings = self._model, self._processes, self._settings
        assert settings.batch_size and settings.epochs and settings.learning_rate
        random = np.random.default_rng([settings.seed or 0, epoch])
        torch.manual_seed(int(random.integers(2**62)) + processes.rank)
        examples = random.permutation(model.examples(dataset, processes))
        # The last step is filled up from the first, so that every process takes as many, all full.
        size = min(settings.batch_size, math.ceil(len(examples) / processes.count))
        steps = math.ceil(len(examples) / size / processes.count)
        own = np.resize(examples, (steps, processes.count, size * examples.shape[1]))[:, processes.rank].tolist()
        model.train()
        total = torch.zeros((), device=processes.device)
        for step, batch in enumerate(processes.batches(dataset, own, f"epoch {epoch + 1}/{settings.epochs}")):
            share = _rate_share(settings.schedule, (epoch + (step + 0.5) / steps) / settings.epochs)
            for group in self._optimizer.param_groups:
                group["lr"] = settings.learning_rate * group.get("rate_factor", 1) * share
            with processes.autocast():
                loss = self._network(batch)
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.zero_grad()
            total += loss.detach()
        return total.item() / steps

    def _save(self) -> None:
        header, weights = self._header, self._model.state_dict()
        if not header.kept or self._merit(len(header.history)) >= self._merit(header.kept):
            header.kept = len(header.history)
            write_checkpoint(self._out / BEST, header, weights)
        state = self._optimizer.state_dict()["state"]
        adam = {f"{_ADAM}{number}/{key}": value for number, entry in state.items() for key, value in entry.items()}
        writer = from_extra("torch.utils.tensorboard", "models").SummaryWriter
        with writer(str(self._out / LOGS), purge_step=len(header.history)) as log:
            for name, value in header.history[-1].items():
                log.add_scalar(name, value, len(header.history))
        write_checkpoint(self._out / LAST, header, weights | adam)

    def _merit(self, epoch: int) -> float:
        """Without a score, all epochs tie, and the later wins."""
        name, sign = self._model.chosen_by
        score = self._header.history[epoch - 1].get(f"val/{name}")
        return -math.inf if score is None or math.isnan(score) else sign * score

    def _restore(self, tensors: Tensors) -> None:
        state: dict[int, dict[str, Any]] = {}
        for name in [name for name in tensors if name.startswith(_ADAM)]:
            _, digits, key = name.split("/")
            state.setdefault(int(digits), {})[key] = tensors.pop(name)
        self._model.load_state_dict(tensors)
        parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        for number, entry in state.items():  # the fused step needs each moment laid out as its parameter is
            entry |= {key: torch.empty_like(parameters[number]).copy_(entry[key]) for key in entry if key != "step"}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})


def _rate_share(schedule: str | None, done: float) -> float:
    return min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2) if schedule == "cosine" else 1
