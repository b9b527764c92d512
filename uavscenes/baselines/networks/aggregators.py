"""From an image's local features to one descriptor."""

import math

import torch
from torch import nn
from torch.nn import functional

_FLOOR = 1e-6


class GeM(nn.Module):
    """The generalised mean (Radenović et al., 2018), with a learnt power."""

    def __init__(self) -> None:
        super().__init__()
        self.power = nn.Parameter(torch.tensor(3.0))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return self.lowered(self.raised(maps).mean(dim=(2, 3)))

    def raised(self, values: torch.Tensor) -> torch.Tensor:
        return values.float().clamp(min=_FLOOR) ** self.power

    def lowered(self, means: torch.Tensor) -> torch.Tensor:
        return means.clamp(min=_FLOOR**4) ** (1 / self.power)


class ConvAP(nn.Sequential):
    """A projection, averaged over each quarter of the image (Ali-bey et al., 2022)."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(nn.Conv2d(width, channels, 1), nn.AdaptiveAvgPool2d(2), nn.Flatten())


class MixVPR(nn.Module):
    """Each channel's map is mixed across its `cells`, and projected to four values (Ali-bey et al., 2023)."""

    def __init__(self, width: int, cells: int, channels: int) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(nn.Sequential(nn.LayerNorm(cells), _mlp(cells, cells, cells)) for _ in range(4))
        self.depthwise, self.rowwise = nn.Linear(width, channels), nn.Linear(cells, 4)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        rows = maps.flatten(2)
        for mixer in self.mixers:
            rows = rows + mixer(rows)
        return self.rowwise(self.depthwise(rows.mT).mT).flatten(1)


class Salad(nn.Module):
    """Patch tokens go to clusters or a dustbin by optimal transport (Izquierdo and Civera, 2024)."""

    def __init__(self, width: int, channels: int, clusters: int = 64) -> None:
        super().__init__()
        self.whole, self.local, self.scores = (_mlp(width, 512, size) for size in (2 * channels, channels, clusters))
        self.dustbin = nn.Parameter(torch.tensor(1.0))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        sums = self.assignment(self.scores(tokens[:, 1:]).float()).mT @ self.local(tokens[:, 1:]).float()
        whole = functional.normalize(self.whole(tokens[:, 0]).float())
        return torch.cat([whole, functional.normalize(sums.float(), dim=2).flatten(1)], dim=1)

    def assignment(self, scores: torch.Tensor, rounds: int = 3) -> torch.Tensor:
        """By Sinkhorn's rounds. Each token has one unit to give, each cluster takes one, and the dustbin the rest."""
        count, tokens, clusters = scores.shape
        logs = torch.cat([scores, self.dustbin.expand(count, tokens, 1)], dim=2)
        takes = functional.pad(scores.new_zeros(clusters), (0, 1), value=math.log(max(tokens - clusters, 1)))
        for _ in range(rounds):
            logs = (logs.log_softmax(dim=1) + takes).log_softmax(dim=2)
        return logs[..., :-1].exp()


class Vlad(nn.Module):
    """For each word of a vocabulary, the direction in which its features differ from it (Jégou et al., 2010)."""

    centres: torch.Tensor

    def __init__(self, width: int, words: int = 32) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(words, width))

    def fit(self, features: torch.Tensor, rounds: int = 25) -> None:
        """k-means by angle, on N x width."""
        if len(units := functional.normalize(features.float())):
            self.centres = units[torch.randperm(len(units)).repeat(len(self.centres))[: len(self.centres)]]
        for _ in range(rounds):
            members = self._members(units)
            counts = members.sum(dim=0)[:, None]
            self.centres = torch.where(counts > 0, members.T @ units / counts, self.centres)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        with torch.autocast(features.device.type, enabled=False):  # the differences are small
            members = self._members(units := functional.normalize(features.float(), dim=2))
            residuals = members.mT @ units - members.sum(dim=1)[..., None] * self.centres
        return functional.normalize(functional.normalize(residuals, dim=2).flatten(1))

    def _members(self, units: torch.Tensor) -> torch.Tensor:
        nearest = (units @ functional.normalize(self.centres).T).argmax(dim=-1)
        return functional.one_hot(nearest, len(self.centres)).float()


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
