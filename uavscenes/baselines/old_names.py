"""Checkpoints hold DINOv2's weights under transformers' names, which have changed since its release 4.56."""

import torch

_RENAMED = {
    ".attention.attention.query.": ".attention.q_proj.",
    ".attention.attention.key.": ".attention.k_proj.",
    ".attention.attention.value.": ".attention.v_proj.",
    ".attention.output.dense.": ".attention.o_proj.",
    ".mlp.weights_out.": ".mlp.down_proj.",
}
# The giant model had these two layers as one.
_JOINED, _HALVES = ".mlp.weights_in.", (".mlp.gate_proj.", ".mlp.up_proj.")


def with_current_names(stored: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    joined_shapes = {tensor.shape for name, tensor in stored.items() if name.endswith(f"{_JOINED}weight")}
    tensors = _with_halved_moments(stored, joined_shapes) if joined_shapes else dict(stored)
    for name in list(tensors):
        if _JOINED in name:
            tensors |= zip((name.replace(_JOINED, half) for half in _HALVES), tensors.pop(name).chunk(2), strict=True)
        elif old := next((old for old in _RENAMED if old in name), None):
            tensors[name.replace(old, _RENAMED[old])] = tensors.pop(name)
    return tensors


def _with_halved_moments(stored: dict[str, torch.Tensor], joined_shapes: set[torch.Size]) -> dict[str, torch.Tensor]:
    """Adam's state goes by each parameter's number. A joined layer's weight and bias become two such pairs."""
    moments = (name for name in stored if name.endswith("/exp_avg"))
    joined = [int(name.split("/")[1]) for name in moments if stored[name].shape in joined_shapes]
    tensors = {name: tensor for name, tensor in stored.items() if "/" not in name}
    for name in stored.keys() - tensors.keys():
        prefix, digits, key = name.split("/")
        tensor, old = stored[name], int(digits)
        parts = [tensor]
        if old in joined or old - 1 in joined:
            parts = list(tensor.chunk(2)) if tensor.ndim else [tensor, tensor.clone()]  # the step is one number
        first = old + 2 * sum(weight + 1 < old for weight in joined)
        tensors |= {f"{prefix}/{first + 2 * half}/{key}": part for half, part in enumerate(parts)}
    return tensors
