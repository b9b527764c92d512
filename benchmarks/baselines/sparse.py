"""Sparse convolution as it is usually written in plain PyTorch, given the same pairs."""

import torch


def convolution(
    features: torch.Tensor, weight: torch.Tensor, inputs: torch.Tensor, outputs: torch.Tensor, counts: list[int]
) -> torch.Tensor:
    result = features.new_zeros(len(features), weight.shape[2])
    for matrix, source, target in zip(weight, inputs.split(counts), outputs.split(counts), strict=True):
        result.index_add_(0, target, features[source] @ matrix)
    return result
