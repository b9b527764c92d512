"""Labelled drones for PyTorch."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from ..datasets.collate import sendable
from ..datasets.tensors import Sample, Transform, channels_first, unit_range
from ..errors import MissingDataError
from ..files import StrPath
from ..formats import coco, image
from ..release.storage import DiskFile
from .annotations import read_split


class UAVDBDataset(Dataset[Sample]):
    """What `label` wrote, or the published layout, as torchvision's detectors take it. Batch it with `collate`.

    A sample has `image` (3 x H x W float32, 0 to 1), `boxes` (N x 4 float32: left, top, right, bottom), `labels`
    (N int64, 1 for a drone), `image_id` and `name`. With `masks` it also has those, N x H x W uint8.
    """

    def __init__(
        self,
        root: StrPath,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        masks: bool = False,
        transform: Transform | None = None,
    ) -> None:
        self.split, self.masks, self.transform = split, masks, transform
        self.items = read_split(root, split, sequences)
        if masks and (bare := [item.path for item in self.items if any(not each.mask for each in item.targets)]):
            raise MissingDataError(f"{len(bare)} image(s) have a box without a mask, such as {bare[0]}")

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Sample:
        item = self.items[index]
        boxes = np.array([target.box for target in item.targets], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        sample: Sample = {
            "image": torch.from_numpy(channels_first(DiskFile(str(item.path)).decode(image.decode_rgb))),
            "boxes": torch.from_numpy(boxes.clip(0, np.array([item.width, item.height] * 2, np.float32))),
            "labels": torch.tensor([target.category for target in item.targets], dtype=torch.int64),
        }
        if self.masks:
            masks = [coco.decode_mask(target.mask) for target in item.targets if target.mask]
            sample["masks"] = torch.from_numpy(
                np.array(masks, np.uint8, order="C").reshape(-1, item.height, item.width)
            )
        sample |= {"image_id": item.id, "name": item.path.stem}
        if self.transform:
            sample = self.transform(_marked(sample))
        pixels = sample["image"].as_subclass(torch.Tensor)
        return sample | {"image": unit_range(pixels) if pixels.dtype == torch.uint8 else pixels}

    @staticmethod
    def collate(samples: Sequence[Sample]) -> tuple[list[torch.Tensor], list[Sample]]:
        """The images, and the rest of each sample."""
        targets = [sendable(dict(sample)) for sample in samples]
        return [target.pop("image") for target in targets], targets


def _marked(sample: Sample) -> Sample:
    """So that torchvision moves boxes and masks with the image."""
    if "torchvision" not in sys.modules:
        return sample
    from torchvision import tv_tensors

    boxes = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=sample["image"].shape[1:])
    masks = {"masks": tv_tensors.Mask(sample["masks"])} if "masks" in sample else {}
    return sample | {"image": tv_tensors.Image(sample["image"]), "boxes": boxes} | masks
