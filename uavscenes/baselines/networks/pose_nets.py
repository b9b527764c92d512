"""PoseNet (Kendall et al., 2015), and with attention over its feature vector, AtLoc (Wang et al., 2020)."""

import torch
from torch import nn

from .backbones import Backbone


class PoseNet(nn.Module):
    def __init__(self, backbone: Backbone, channels: int, sites: int, *, attention: bool) -> None:
        super().__init__()
        self.backbone, self.features = backbone, nn.Sequential(nn.Linear(backbone.widths[-1], channels), nn.ReLU())
        if attention:
            self.features.append(_SelfAttention(channels))
        self.poses = nn.Linear(channels, 9 * sites)

    def forward(self, images: torch.Tensor, sites: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """N x 3 normalised positions, and the N x 3 x 2 first columns of the rotations."""
        maps = self.backbone(images)[-1]
        with torch.autocast(images.device.type, enabled=False):  # 16 bits would round a position to metres
            values = self.poses(self.features(maps.float().mean(dim=(2, 3)))).unflatten(1, (-1, 3, 3))
        own = values[torch.arange(len(sites), device=sites.device), sites]
        return own[..., 2], own[..., :2]


class _SelfAttention(nn.Module):
    """The elements of a narrower copy of the vector attend to each other."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(channels // 8, 1)
        self.narrow, self.widen = nn.Linear(channels, 3 * narrow), nn.Linear(narrow, channels)

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.narrow(vectors)[..., None].chunk(3, dim=1)
        return vectors + self.widen(((queries * keys.mT).softmax(dim=2) @ values)[..., 0])
