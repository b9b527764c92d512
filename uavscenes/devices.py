"""Where a model runs."""

import torch

from .errors import UsageError


def chosen_device(name: str | torch.device | None) -> torch.device:
    """By default a GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"the device {name!r} cannot be used: {error}") from None
    return device
