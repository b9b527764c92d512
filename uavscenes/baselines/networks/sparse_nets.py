"""On voxels: a U-Net after MinkUNet (Choy et al., 2019), and a descriptor after MinkLoc3D (Komorowski, 2021)."""

import itertools

import torch
from torch import nn

from ...datasets.tensors import Sample
from .aggregators import GeM
from .sparse import Grid, Pairs, SparseConv

_FEATURES = 5
_HEIGHT_UNIT = 5.0  # metres


def voxel_features(batch: Sample, voxel_size: float) -> tuple[torch.Tensor, Grid]:
    """From a batch of upright scans: 1, the height above the scan's median, and the point's place in its voxel."""
    points, scans = batch["points"], batch["points"][:, 2].tensor_split(batch["offset"][:-1].tolist())
    heights = torch.cat([scan - scan.median() for scan in scans])[:, None] / _HEIGHT_UNIT
    features = torch.cat([torch.ones_like(heights), heights, points / voxel_size - batch["voxels"] - 0.5], dim=1)
    return features, Grid(torch.cat([batch["batch"][:, None], batch["voxels"]], dim=1))


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, side: int = 3) -> None:
        super().__init__()
        self.convolution, self.norm = SparseConv(inputs, outputs, side), nn.BatchNorm1d(outputs)

    def forward(self, features: torch.Tensor, pairs: Pairs) -> torch.Tensor:
        features = self.convolution(features, pairs)
        # A single voxel has no statistics.
        return self.norm.train(self.training and len(features) > 1)(features)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = _Layer(inputs, outputs), _Layer(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, features: torch.Tensor, pairs: Pairs) -> torch.Tensor:
        return (self.second(self.first(features, pairs).relu_(), pairs) + self.shortcut(features)).relu_()


class _Stage(nn.Module):
    """A step to another grid, and residual blocks there. Going up, the encoder's features join in between."""

    def __init__(self, inputs: int, outputs: int, blocks: int, joined: int = 0) -> None:
        super().__init__()
        self.step, widths = _Layer(inputs, outputs, 2), [outputs + joined, *[outputs] * blocks]
        self.blocks = nn.ModuleList(itertools.starmap(_Residual, itertools.pairwise(widths)))

    def forward(self, features: torch.Tensor, step: Pairs, grid: Grid, *joined: torch.Tensor) -> torch.Tensor:
        features = torch.cat([self.step(features, step).relu_(), *joined], dim=1)
        for block in self.blocks:
            features = block(features, grid.neighbours)
        return features


class _Encoder(nn.Module):
    def __init__(self, inputs: int, widths: list[int], blocks: int) -> None:
        super().__init__()
        self.stem = _Layer(inputs, widths[0])
        self.stages = nn.ModuleList(_Stage(*pair, blocks) for pair in itertools.pairwise(widths))

    def forward(self, features: torch.Tensor, grid: Grid) -> list[tuple[torch.Tensor, Grid]]:
        levels = [(self.stem(features, grid.neighbours).relu_(), grid)]
        for stage in self.stages:
            grid, step = grid.coarser
            levels.append((stage(levels[-1][0], step, grid), grid))
        return levels


class SparseUNet(nn.Module):
    """It takes `voxel_features`, and `extra` more."""

    def __init__(self, extra: int, channels: int, classes: int) -> None:
        super().__init__()
        down, up = ([channels * factor for factor in factors] for factors in ((1, 1, 2, 4, 8), (8, 8, 4, 3, 3)))
        self.encoder, self.classifier = _Encoder(_FEATURES + extra, down, 2), nn.Linear(up[-1], classes)
        self.decoder = nn.ModuleList(map(_Stage, up, up[1:], itertools.repeat(2), down[-2::-1]))

    def forward(self, features: torch.Tensor, grid: Grid) -> torch.Tensor:
        *finer, (features, _) = self.encoder(features, grid)
        for stage, (skipped, grid) in zip(self.decoder, reversed(finer), strict=True):
            features = stage(features, grid.coarser[1].reversed(), grid, skipped)
        return self.classifier(features)


class MinkLoc(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encoder, self.pool = _Encoder(_FEATURES, [32, 32, 64, 64], 1), GeM()
        self.lateral, self.top_down = nn.Linear(64, channels), SparseConv(64, channels, 2)

    def forward(self, features: torch.Tensor, grid: Grid, samples: int) -> torch.Tensor:
        *_, (fine, grid), (coarse, _) = self.encoder(features, grid)
        local = self.pool.raised(self.lateral(fine) + self.top_down(coarse, grid.coarser[1].reversed()))
        counts = torch.bincount(grid.cells[:, 0], minlength=samples)  # coarser cells come sample by sample
        sums = torch.stack([part.sum(dim=0) for part in local.split(counts.tolist())])
        return self.pool.lowered(sums / counts.clamp(min=1)[:, None])
