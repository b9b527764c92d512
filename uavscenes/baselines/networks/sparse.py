"""Convolution over occupied voxels: gather the pairs of each kernel offset, multiply, and add to the outputs."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import nn

from ...arrays import Float32, Int64
from ...errors import UsageError
from ...jit import kernel

_BEFORE_CENTRE = list(itertools.product((-1, 0, 1), repeat=3))[:13]
_CACHED_VALUES = 1 << 16


class Pairs(NamedTuple):
    """For each kernel offset, which input feeds which output. None stands for each voxel feeding itself."""

    by_offset: list[tuple[torch.Tensor, torch.Tensor] | None]
    inputs: int
    outputs: int

    def reversed(self) -> Pairs:
        return Pairs([pair and pair[::-1] for pair in self.by_offset], self.outputs, self.inputs)

    def blocks(self, features: torch.Tensor) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
        """Offset, inputs and outputs. For a CPU they are cut to fit its cache."""
        size = max(_CACHED_VALUES // features.shape[1], 1) if features.is_cpu else max(self.inputs, 1)
        for offset, pair in enumerate(self.by_offset):
            for inputs, outputs in zip(pair[0].split(size), pair[1].split(size), strict=True) if pair else ():
                yield offset, inputs, outputs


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
        counts = torch.bincount(offsets, minlength=len(shifts)).tolist()
        before = list(zip(order[found[offsets, outputs]].split(counts), order[outputs].split(counts), strict=True))
        # The offsets after the centre have the same pairs, the other way round.
        return Pairs([*before, None, *(pair[::-1] for pair in before[::-1])], len(keys), len(keys))

    @cached_property
    def coarser(self) -> tuple[Grid, Pairs]:
        """The grid of cells twice as large, and the pairs of a 2 x 2 x 2 kernel that leads there."""
        halved = torch.cat([self.cells[:, :1], self.cells[:, 1:] >> 1], dim=1)
        distinct, parents = _keys(halved)[0].unique(return_inverse=True)
        cells = halved.new_empty(len(distinct), 4).index_put_((parents,), halved)
        offsets = ((self.cells[:, 1:] & 1) * halved.new_tensor([4, 2, 1])).sum(dim=1)
        children = offsets.argsort(stable=True).split(torch.bincount(offsets, minlength=8).tolist())
        return Grid(cells), Pairs([(each, parents[each]) for each in children], len(halved), len(cells))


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
        context.pairs, result = pairs, _from_themselves(features, weight, pairs)
        for offset, inputs, outputs in pairs.blocks(features):
            _add_rows(result, outputs, features.index_select(0, inputs) @ weight[offset])
        return result

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (features, weight), pairs, gradient = context.saved_tensors, context.pairs, gradients[0].contiguous()
        of_features, of_weight = _from_themselves(gradient, weight.mT, pairs.reversed()), torch.zeros_like(weight)
        if pairs.by_offset[centre := len(weight) // 2] is None:
            of_weight[centre] = features.T @ gradient
        for offset, inputs, outputs in pairs.blocks(features):
            rows = gradient.index_select(0, outputs)
            of_weight[offset].addmm_(features.index_select(0, inputs).T, rows)
            _add_rows(of_features, inputs, rows @ weight[offset].T)
        return of_features, of_weight, None


def _from_themselves(features: torch.Tensor, weight: torch.Tensor, pairs: Pairs) -> torch.Tensor:
    centre = len(weight) // 2
    return features.new_zeros(pairs.outputs, weight.shape[2]) if pairs.by_offset[centre] else features @ weight[centre]


def _add_rows(total: torch.Tensor, indices: torch.Tensor, rows: torch.Tensor) -> None:
    """The indices are distinct, so the order of the sums is fixed on a GPU too."""
    if total.is_cpu and total.dtype == torch.float32:  # torch would sort the indices first
        _add_rows_of_arrays(total.detach().numpy(), indices.numpy(), rows.detach().numpy())
    else:
        total.index_add_(0, indices, rows)


@kernel
def _add_rows_of_arrays(total: Float32, indices: Int64, rows: Float32) -> None:
    for row in range(len(indices)):
        target, source = total[indices[row]], rows[row]
        for column in range(len(source)):
            target[column] += source[column]
