"""Convolution over occupied voxels: gather the pairs of each kernel offset, multiply, and sum them by output."""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from ...errors import UsageError

_BEFORE_CENTRE = list(itertools.product((-1, 0, 1), repeat=3))[:13]


class _Side(NamedTuple):
    """`voxels` has one end of every pair. `order` lists the pairs by that voxel, whose own begin at `starts`."""

    voxels: torch.Tensor
    order: torch.Tensor
    starts: torch.Tensor

    @classmethod
    def of(cls, voxels: torch.Tensor, count: int) -> "_Side":
        pairs = torch.bincount(voxels, minlength=count)
        return cls(voxels, voxels.argsort(stable=True), pairs.cumsum(0) - pairs)

    def sums(self, rows: torch.Tensor) -> torch.Tensor:
        # Quicker than index_add, and the same every time on a GPU too.
        return functional.embedding_bag(self.order, rows, self.starts, mode="sum")


class Pairs(NamedTuple):
    """Which input feeds which output. They come offset by offset, `counts` of each."""

    counts: list[int]
    inputs: _Side
    outputs: _Side

    def reversed(self) -> "Pairs":
        return Pairs(self.counts, self.outputs, self.inputs)


class Grid:
    """N x 4 distinct integer `cells`: sample, x, y, z."""

    def __init__(self, cells: torch.Tensor) -> None:
        self.cells = cells.long()

    @cached_property
    def neighbours(self) -> Pairs:
        """For a 3 x 3 x 3 kernel whose outputs are these same cells."""
        keys, steps = _keys(self.cells)
        (ordered, order), shifts = keys.sort(), (keys.new_tensor(_BEFORE_CENTRE) * steps[1:]).sum(dim=1)
        wanted = ordered + shifts[:, None]
        found = torch.searchsorted(ordered, wanted)  # never past the end, as each shift is negative
        offsets, outputs = (ordered[found] == wanted).nonzero(as_tuple=True)
        inputs, outputs = order[found[offsets, outputs]], order[outputs]
        counts, own = torch.bincount(offsets, minlength=13).tolist(), torch.arange(len(keys), device=keys.device)
        # The offsets after the centre have the same pairs, the other way round.
        sides = torch.cat([inputs, own, outputs.flip(0)]), torch.cat([outputs, own, inputs.flip(0)])
        return Pairs([*counts, len(keys), *counts[::-1]], _Side.of(sides[0], len(keys)), _Side.of(sides[1], len(keys)))

    @cached_property
    def coarser(self) -> tuple["Grid", Pairs]:
        """The grid of cells twice as large, and the pairs of a 2 x 2 x 2 kernel that leads there."""
        halved = torch.cat([self.cells[:, :1], self.cells[:, 1:] >> 1], dim=1)
        distinct, parents = _keys(halved)[0].unique(return_inverse=True)
        cells = halved.new_empty(len(distinct), 4).index_put_((parents,), halved)
        offsets = ((self.cells[:, 1:] & 1) * halved.new_tensor([4, 2, 1])).sum(dim=1)
        order, counts = offsets.argsort(stable=True), torch.bincount(offsets, minlength=8).tolist()
        return Grid(cells), Pairs(counts, _Side.of(order, len(order)), _Side.of(parents[order], len(cells)))


def _keys(cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A number for each cell, and what a step along each axis adds to it. A step never wraps around."""
    low, high = cells.aminmax(dim=0) if len(cells) else cells.new_zeros(2, 4)
    extents = (high - low + 2).tolist()
    if math.prod(extents) >= 2**63:
        raise UsageError(
            f"a batch's scans span {extents[1:]} voxels; one has a stray point, or the voxels are too small"
        )
    steps = cells.new_tensor([math.prod(extents[axis + 1 :]) for axis in range(4)])
    return ((cells - low) * steps).sum(dim=1), steps


class SparseConv(nn.Module):
    """`weight` is offsets x inputs x outputs, the offsets in the order of a dense kernel's x, y, z."""

    def __init__(self, inputs: int, outputs: int, side: int = 3) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(side**3, inputs, outputs) / math.sqrt(side**3 * inputs))

    def forward(self, features: torch.Tensor, pairs: Pairs) -> torch.Tensor:
        device = features.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else features.dtype
        return _Convolution.apply(features.to(dtype), self.weight.to(dtype), pairs)


class _Convolution(torch.autograd.Function):
    """Autograd would keep every layer's gathered rows, which are several times its input."""

    @staticmethod
    def forward(context: Any, features: torch.Tensor, weight: torch.Tensor, pairs: Pairs) -> torch.Tensor:
        context.save_for_backward(features, weight)
        context.pairs = pairs
        return pairs.outputs.sums(_by_offset(features.index_select(0, pairs.inputs.voxels), weight, pairs.counts))

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (features, weight), (counts, inputs, outputs) = context.saved_tensors, context.pairs
        before, after = features.index_select(0, inputs.voxels), gradients[0].index_select(0, outputs.voxels)
        of_weight = [rows.T @ others for rows, others in zip(before.split(counts), after.split(counts), strict=True)]
        return inputs.sums(_by_offset(after, weight.mT, counts)), torch.stack(of_weight), None


def _by_offset(rows: torch.Tensor, weight: torch.Tensor, counts: list[int]) -> torch.Tensor:
    products = rows.new_empty(len(rows), weight.shape[2])
    for part, matrix, product in zip(rows.split(counts), weight, products.split(counts), strict=True):
        torch.mm(part, matrix, out=product)
    return products
