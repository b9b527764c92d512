"""Other people's weights, from a model hub or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import MissingDataError, UsageError
from .lazy import from_extra


@contextmanager
def fetching(name: str, role: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub, JSON and safetensors each have their own
        raise MissingDataError(f"{name}: cannot be loaded as {role}: {error}\n{advice}".strip()) from error


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = from_extra("transformers", "models").logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def load_transformer(kind: Any, name: str, role: str, advice: str = "", **options: Any) -> Any:
    """From safetensors, with none of the repository's code, and with no layer left at random."""
    import torch

    options |= {"dtype": torch.float32, "use_safetensors": True, "trust_remote_code": False}
    with quiet_transformers(), fetching(name, role, advice):
        model, loading = kind.from_pretrained(name, output_loading_info=True, **options)
    # DPT's first fusion layer has no input for this part, and its released weights leave it out.
    if missing := [key for key in loading["missing_keys"] if "fusion_stage.layers.0.residual_layer1" not in key]:
        raise UsageError(f"{name} is not {role}: it lacks {len(missing)} of the weights")
    return model.eval()
