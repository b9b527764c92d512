from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

TABLE = np.zeros(256, np.int64)
TABLE[[0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 20, 24]] = range(19)
MEAN, STD = torch.tensor([0.485, 0.456, 0.406])[:, None, None], torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class PlainImageSeg(Dataset[dict[str, torch.Tensor]]):
    """Crops and resizes first, so that only the small arrays are converted."""

    def __init__(self, root: Path, crop: int | None = None) -> None:
        self.images, self.masks = sorted(root.glob("*/*/*_CAM/*.jpg")), sorted(root.glob("*/*/*_CAM_label_id/*.png"))
        self.crop = crop

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        image: Any = cv2.imread(str(self.images[index]))
        mask: Any = np.asarray(Image.open(self.masks[index]))
        height, width = mask.shape
        if self.crop:
            top, left = (int(torch.randint(extent - self.crop + 1, ())) for extent in (height, width))
            image, mask = (array[top : top + self.crop, left : left + self.crop] for array in (image, mask))
        else:
            left = (width - height) // 2
            image = cv2.resize(image[:, left : left + height], (224, 224))
            mask = cv2.resize(mask[:, left : left + height], (224, 224), interpolation=cv2.INTER_NEAREST)
        pixels = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).permute(2, 0, 1).contiguous()
        return {"image": (pixels / 255 - MEAN) / STD, "mask": torch.from_numpy(TABLE[mask])}
