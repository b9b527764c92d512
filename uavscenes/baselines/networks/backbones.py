"""Image encoders from timm and transformers. They take images normalised with ImageNet's mean and deviation."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from ...datasets.tensors import IMAGENET_MEAN, IMAGENET_STD
from ...errors import UsageError
from ...lazy import from_extra
from ...pretrained import fetching, load_transformer
from ..settings import Settings, input_shape

_ADVICE = "--no-pretrained starts from random weights."


class Backbone(nn.Module):
    """Any timm model, as `levels` maps from fine to coarse. They cover the image padded to whole coarse cells."""

    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, settings: Settings, levels: int) -> None:
        super().__init__()
        timm, name, is_new = from_extra("timm", "models"), settings.backbone or "", settings.architecture is None
        settings.architecture = architecture = settings.architecture or _architecture(timm, name, levels)
        stride = architecture["stride"]
        self.padded = tuple(math.ceil(side / stride) * stride for side in input_shape(settings))
        self.cells = math.prod(self.padded) // stride**2
        options = {"features_only": True, "out_indices": tuple(architecture["levels"])}
        options |= {"img_size": self.padded} if architecture["fixed_size"] else {}
        pretrained = is_new and bool(settings.pretrained)
        with fetching(name, "a pretrained backbone" if pretrained else "a backbone", _ADVICE * pretrained):
            self.net = timm.create_model(name if is_new else architecture["name"], pretrained=pretrained, **options)
        self.net.to(memory_format=torch.channels_last)
        self.widths: list[int] = self.net.feature_info.channels()
        mean, deviation = (torch.tensor(self.net.pretrained_cfg[key]).view(-1, 1, 1) for key in ("mean", "std"))
        self.register_buffer("scale", torch.tensor(IMAGENET_STD).view(3, 1, 1) / deviation)
        self.register_buffer("shift", (torch.tensor(IMAGENET_MEAN).view(3, 1, 1) - mean) / deviation)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        padding = 0, self.padded[1] - images.shape[3], 0, self.padded[0] - images.shape[2]
        images = functional.pad(torch.addcmul(self.shift, images, self.scale), padding)
        maps = self.net(images.contiguous(memory_format=torch.channels_last))
        return [each.permute(0, 3, 1, 2) for each in maps] if getattr(self.net, "output_fmt", "") == "NHWC" else maps


def _architecture(timm: Any, name: str, levels: int) -> dict[str, Any]:
    try:
        probe = timm.create_model(name, features_only=True)
    except Exception as error:  # an unknown name, a hub or folder that fails, or a model without feature maps
        raise UsageError(
            f"{name!r} cannot be used as a backbone: {error}. timm.list_models() has the names."
        ) from error
    strides = [level["reduction"] for level in probe.feature_info.info]
    if len(set(strides)) == 1:  # a plain transformer: blocks at even steps through its depth
        chosen = {math.ceil(len(strides) * (step + 1) / levels) - 1 for step in range(levels)}
    else:
        chosen = set(sorted({stride: level for level, stride in enumerate(strides)}.values())[-levels:])
    config = probe.pretrained_cfg
    fixed_size = bool(config.get("fixed_input_size"))
    return {"name": config["architecture"], "levels": sorted(chosen), "stride": strides[-1], "fixed_size": fixed_size}


class Dino(nn.Module):
    """DINOv2's tokens, the class token first. Only its last `trained_blocks` learn."""

    def __init__(self, settings: Settings, trained_blocks: int) -> None:
        super().__init__()
        transformers, name = from_extra("transformers", "models"), settings.backbone or ""
        if settings.architecture is None and settings.pretrained:
            self.net = load_transformer(transformers.Dinov2Model, name, "DINOv2", _ADVICE)
        else:
            with fetching(name, "DINOv2"):
                config = settings.architecture or transformers.Dinov2Config.from_pretrained(name).to_dict()
            self.net = transformers.Dinov2Model(transformers.Dinov2Config.from_dict(dict(config)))
        settings.architecture = self.net.config.to_diff_dict()
        self.width: int = self.net.config.hidden_size
        self.net.requires_grad_(not settings.pretrained)
        for part in [*self.net.encoder.layer[-trained_blocks:], self.net.layernorm] if trained_blocks else ():
            part.requires_grad_(True)

    def keep_blocks(self, share: float) -> None:
        """Give the tokens of an inner block, as they leave it."""
        del self.net.encoder.layer[math.ceil(share * len(self.net.encoder.layer)) :]
        self.net.layernorm = nn.Identity()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.net(pixel_values=images).last_hidden_state
