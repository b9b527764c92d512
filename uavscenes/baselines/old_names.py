"""Checkpoints hold DINOv2's weights under transformers' names, which have changed since its release 4.56."""

import torch

Tensors = dict[str, torch.Tensor]

ADAM = "adam/"
_RENAMED = {
    ".attention.attention.query.": ".attention.q_proj.",
    ".attention.attention.key.": ".attention.k_proj.",
    ".attention.attention.value.": ".attention.v_proj.",
    ".attention.output.dense.": ".attention.o_proj.",
    ".mlp.weights_out.": ".mlp.down_proj.",
}
# The giant model had these two layers as one.
_JOINED, _HALVES = ".mlp.weights_in.", (".mlp.gate_proj.", ".mlp.up_proj.")


def with_current_names(stored: Tensors) -> Tensors:
    joined_shapes = {tensor.shape for name, tensor in stored.items() if name.endswith(f"{_JOINED}weight")}
    tensors = _with_halved_moments(stored, joined_shapes) if joined_shapes else dict(stored)
    for name in list(tensors):
        if _JOINED in name:
            tensors |= zip((name.replace(_JOINED, half) for half in _HALVES), tensors.pop(name).chunk(2), strict=True)
        elif old := next((old for old in _RENAMED if old in name), None):
            tensors[name.replace(old, _RENAMED[old])] = tensors.pop(name)
    return tensors


def _with_halved_moments(stored: Tensors, joined_shapes: set[torch.Size]) -> Tensors:
    """Adam's state goes by each parameter's number. A joined layer's weight and bias become two such pairs."""
    moments = (name for name in stored if name.endswith("/exp_avg"))
    joined = [int(name.split("/")[1]) for name in moments if stored[name].shape in joined_shapes]
    tensors = {name: tensor for name, tensor in stored.items() if not name.startswith(ADAM)}
    for name in stored.keys() - tensors.keys():
        tensor, (_, digits, key) = stored[name], name.split("/")
        number = int(digits) + 2 * sum(weight + 1 < int(digits) for weight in joined)
        is_joined = int(digits) in joined or int(digits) - 1 in joined
        parts = [tensor] if not is_joined else tensor.chunk(2) if tensor.ndim else [tensor, tensor.clone()]
        tensors |= {f"{ADAM}{number + 2 * half}/{key}": part for half, part in enumerate(parts)}
    return tensors
