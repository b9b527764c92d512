"""UperNet (Xiao et al., 2018): pyramid pooling on the coarsest map, and a feature pyramid down to a quarter size."""

import torch
from torch import nn
from torch.nn import functional

from .backbones import Backbone

_POOLS = (1, 2, 3, 6)


class UperNet(nn.Module):
    def __init__(self, backbone: Backbone, channels: int, classes: int) -> None:
        super().__init__()
        self.backbone, (*finer, coarsest) = backbone, backbone.widths
        # No batch norm on these: with a batch of one, the first has a single value.
        self.pools = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(side), nn.Conv2d(coarsest, channels, 1), nn.ReLU()) for side in _POOLS
        )
        self.context = _convolution(coarsest + len(_POOLS) * channels, channels, 3)
        self.laterals = nn.ModuleList(_convolution(width, channels, 1) for width in finer)
        self.smoothers = nn.ModuleList(_convolution(channels, channels, 3) for _ in finer)
        fused = _convolution(len(backbone.widths) * channels, channels, 3)
        self.classifier = nn.Sequential(fused, nn.Dropout2d(0.1), nn.Conv2d(channels, classes, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Logits at the images' size."""
        (*finer, coarsest), padded = self.backbone(images), self.backbone.padded
        # A plain transformer's maps all have one size, and are spread over these.
        shapes = [[-(-side // (4 << level)) for side in padded] for level in range(len(finer) + 1)]
        pooled = [coarsest, *(pool(coarsest) for pool in self.pools)]
        merged = self.context(torch.cat([_resized(each, shapes[-1]) for each in pooled], dim=1))
        levels = [merged]
        for level in reversed(range(len(finer))):
            merged = _resized(self.laterals[level](finer[level]), shapes[level]) + _resized(merged, shapes[level])
            levels.append(self.smoothers[level](merged))
        logits = self.classifier(torch.cat([_resized(each, shapes[0]) for each in levels], dim=1))
        return _resized(logits, list(padded))[..., : images.shape[2], : images.shape[3]]


def _convolution(inputs: int, outputs: int, side: int) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _resized(maps: torch.Tensor, shape: list[int]) -> torch.Tensor:
    return maps if list(maps.shape[2:]) == shape else functional.interpolate(maps, shape, mode="bilinear")
