"""Feeding a GPU. Without one it runs on the CPU, which only shows that it works, and has no targets."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, RandomSampler

from uavscenes import DeviceLoader, ImageSegDataset

from .baselines import datasets as plain
from .epoch import CASES
from .inputs import Inputs
from .loaders import batches_a_second
from .measure import Row, ratio_row
from .pack import packed

_WORKERS, _SECONDS = 4, 10


def feeding(inputs: Inputs) -> Iterator[Row]:
    on_gpu, root = torch.cuda.is_available(), inputs.tree(600)
    device, batch_size = ("cuda", 128) if on_gpu else ("cpu", 2)
    crops = CASES["ImageSegDataset, 768 crop"].ours(root)
    options: dict[str, Any] = {"num_workers": _WORKERS, "sampler": RandomSampler(crops, True, 10**6)}
    usual = DataLoader(plain.Plain(root, plain.image_seg_crop), 16, pin_memory=on_gpu, **options)
    before = batches_a_second(({key: value.to(device) for key, value in batch.items()} for batch in usual), _SECONDS)
    after = batches_a_second(DeviceLoader(crops, 16, device_decode=True, **options), _SECONDS)
    yield ratio_row(f"768 crops decoded on the {device}, a batch", 1 / before, 1 / after, 5 if on_gpu else None)
    for size in (None, 224):
        images = ImageSegDataset(root, "all", size=size, normalize=False)
        first, second = (
            next(iter(DeviceLoader(images, 4, device_decode=flag, num_workers=0))) for flag in (True, False)
        )
        difference = (first["image"].float() - second["image"]).abs()
        levels = f"{difference.mean():.2f}", f"{difference.max():.0f}"
        yield Row(f"  levels of difference at size {size}: mean, most", *levels, "", "", True)
    with packed(root, 224):
        loader = DeviceLoader(ImageSegDataset(root, "all", augment=True), batch_size, **options)
        ready, fed = (
            batches_a_second(_training(batches, device), _SECONDS)
            for batches in (itertools.repeat(next(iter(loader))), loader)
        )
    yield ratio_row(
        f"ResNet-34 step on the {device}, ready against packed", 1 / ready, 1 / fed, 0.95 if on_gpu else None
    )


def _training(batches: Any, device: str) -> Iterator[float]:
    """ResNet-34 with a head of 256 channels at a quarter of the input's size, as UperNet's is."""
    from torchvision.models import resnet34

    nn = torch.nn
    head = [nn.Conv2d(512, 256, 1), nn.Upsample(scale_factor=8, mode="bilinear"), nn.Conv2d(256, 256, 3, padding=1)]
    head += [nn.ReLU(), nn.Conv2d(256, 19, 1), nn.Upsample(scale_factor=4, mode="bilinear")]
    model = nn.Sequential(*list(resnet34().children())[:-2], *head).to(device)
    optimiser = torch.optim.Adam(model.parameters())
    for batch in batches:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["mask"], ignore_index=255)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        yield loss.item()
