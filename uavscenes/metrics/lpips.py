"""LPIPS, the perceptual distance of Zhang and others, in the two conventions that novel-view papers use."""

import functools
import threading
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from ..arrays import UInt8
from ..devices import chosen_device
from ..errors import MissingDataError, UsageError, one_of
from ..formats.old_torch import decode_storages
from .winograd import WinogradConv

# The network, and the layers of its `features` after which images are compared.
CONVENTIONS = {"3dgs": ("vgg", (3, 8, 15, 22, 29)), "nerfstudio": ("alex", (1, 4, 7, 9, 11))}
_VGG_WEIGHTS = "timm/vgg16.tv_in1k"  # torchvision's, in safetensors
_SHIFT, _SCALE = torch.tensor([-0.030, -0.088, -0.188]), torch.tensor([0.458, 0.448, 0.450])
_SMALLEST_SIDE = 32
_PIXELS_AT_ONCE = 4096
_ONE_AT_A_TIME = threading.Lock()  # a full-size pair takes 4 GB


class Lpips:
    """`3dgs` is VGG on images from 0 to 1, as 3DGS feeds it. `nerfstudio` is AlexNet on the intended -1 to 1.

    The weights are downloaded once. It runs on the GPU if there is one.
    """

    def __init__(self, convention: str = "3dgs", device: str | None = None) -> None:
        self.convention = one_of(convention, CONVENTIONS, "the LPIPS convention")
        self.device = device or str(chosen_device(None))
        _network(self.convention, self.device)

    def __call__(self, first: UInt8, second: UInt8) -> float:
        """Of two H x W x 3 images."""
        if min(first.shape[:2]) < _SMALLEST_SIDE:
            raise UsageError(f"LPIPS needs images of at least {_SMALLEST_SIDE} pixels a side")
        (layers, weights), total = _network(self.convention, self.device), 0.0
        with _ONE_AT_A_TIME, torch.inference_mode():
            pair = [self._input(image) for image in (first, second)]
            for number, layer in enumerate(layers):
                for side in (0, 1):
                    pair[side] = layer(pair[side])
                if number in weights:
                    total += _distance(pair[0], pair[1], weights[number])
        return total

    def _input(self, image: UInt8) -> torch.Tensor:
        values = torch.from_numpy(image) / 255
        values = 2 * values - 1 if self.convention == "nerfstudio" else values
        return ((values - _SHIFT) / _SCALE)[None].permute(0, 3, 1, 2).to(self.device)


def _distance(first: torch.Tensor, second: torch.Tensor, weights: torch.Tensor) -> float:
    step = _PIXELS_AT_ONCE * (1 if first.is_cpu else 256)
    parts = (features[0].permute(1, 2, 0).flatten(0, 1).split(step) for features in (first, second))
    sums = [((_unit(a) - _unit(b)).square_() @ weights).sum() for a, b in zip(*parts, strict=True)]
    return float(torch.stack(sums).sum()) / first[0, 0].numel()


def _unit(vectors: torch.Tensor) -> torch.Tensor:
    return vectors / (torch.linalg.vector_norm(vectors, dim=1, keepdim=True) + 1e-10)


@functools.cache
def _network(convention: str, device: str) -> tuple[list[Any], dict[int, torch.Tensor]]:
    name, compared = CONVENTIONS[convention]
    try:
        linear = metadata.distribution("lpips").locate_file(f"lpips/weights/v0.1/{name}.pth")
        weights = [torch.from_numpy(each).to(device) for each in decode_storages(Path(str(linear)).read_bytes())]
        features = load_features(name)[: compared[-1] + 1].to(device)
    except ImportError as error:
        raise MissingDataError(f"LPIPS needs an extra: pip install '.[lpips]' in a clone ({error})") from error
    except Exception as error:  # each hub client and its HTTP library have their own
        cause = str(error).partition("\n")[0]
        raise MissingDataError(f"the weights of LPIPS's network, {name}, could not be loaded: {cause}") from error
    layers = [WinogradConv(layer) if device == "cpu" and _is_wide_3x3(layer) else layer for layer in features]
    return layers, dict(zip(compared, weights, strict=True))


def _is_wide_3x3(layer: Any) -> bool:
    return isinstance(layer, torch.nn.Conv2d) and layer.kernel_size == (3, 3) and layer.in_channels > 3


def load_features(name: str) -> Any:
    """The ImageNet network's convolutional part."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from torchvision import models

    if name == "alex":
        network, published = models.alexnet(), models.AlexNet_Weights.IMAGENET1K_V1
        network.load_state_dict(published.get_state_dict(check_hash=True, weights_only=True))
        return network.features
    with torch.device("meta"):
        features = models.vgg16().features
    with safe_open(hf_hub_download(_VGG_WEIGHTS, "model.safetensors"), "pt") as stored:
        features.load_state_dict(
            {key: stored.get_tensor(f"features.{key}") for key in features.state_dict()}, assign=True
        )
    return features
