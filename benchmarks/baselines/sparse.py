"""Sparse convolution as it is usually written in plain PyTorch, given the same pairs."""

from typing import Any

import torch


def convolution(features: torch.Tensor, weight: torch.Tensor, pairs: list[Any]) -> torch.Tensor:
    result = features @ weight[13]
    for matrix, pair in zip(weight, pairs, strict=True):
        if pair is not None:
            result.index_add_(0, pair[1], features[pair[0]] @ matrix)
    return result
