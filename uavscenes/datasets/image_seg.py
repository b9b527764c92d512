"""Image semantic segmentation."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from ..errors import UsageError, listed, warn
from ..formats import png
from ..geometry.view import Size, checked_size
from ..memory import reuse_large_buffers
from .augment import augment, pad, square_crop
from .base import FrameDataset, Root, Sample
from .tensors import channels_first, normalized, transformed

# On import, so that spawned workers do it too.
png.load_kernel()
reuse_large_buffers()


class ImageSegDataset(FrameDataset):
    """Samples of `{"image": 3 x H x W, "mask": H x W int64, "sequence": str, "stamp": int}`.

    The steps run in this order:

    - `size`: a number takes the centre square and resizes it, as the paper does; `(h, w)` resizes the
      whole image; `None` keeps it.
    - `crop`: a square of that many pixels, at random for the train split and in the centre otherwise.
    - `augment`: flips, quarter turns and colour jitter.
    - `transform`: takes and returns the sample, whose image is uint8. torchvision v2 transforms fit.
    - `normalize`: float32 with ImageNet's mean and deviation; `False` leaves the image as it is.

    `sequences` replaces the runs of the split, which is `train`, `val`, `test` or `all`.
    """

    task = "segmentation"
    fields = ("image", "mask")

    def __init__(
        self,
        root: Root,
        split: str = "train",
        *,
        sequences: Iterable[str] | None = None,
        size: Size = 224,
        crop: int | None = None,
        augment: bool = False,
        normalize: bool = True,
        transform: Callable[[Sample], Sample] | None = None,
        scheme: str = "paper",
    ) -> None:
        self.size = checked_size(size)
        if crop is not None and not (isinstance(crop, int | np.integer) and crop > 0):
            raise UsageError(f"crop must be a positive number of pixels, or None; got {crop!r}")
        if crop and self.size and crop > np.max(self.size):
            warn(f"crop={crop} follows size={size}, so it only adds padding. Pass size=None to crop the full image.")
        self.crop, self.augment, self.normalize, self.transform = crop, augment, normalize, transform
        super().__init__(root, split, sequences, scheme)
        self.classes = self.sequences[0].classes
        if others := [run.name for run in self.sequences if run.classes.names != self.classes.names]:
            raise UsageError(f"{listed(others)} and {self.sequences[0].name} have different classes")

    def __getitem__(self, index: int) -> Sample:
        frame = self.frame(index)
        image = frame.image(self.size)
        if self.crop:
            region, padding = square_crop(image.shape, self.crop, at_random=self.split == "train")
            image, mask = pad(image[region], frame.mask(self.size, region), padding)
        else:
            mask = frame.mask(self.size)
        if self.augment:
            image, mask = augment(image, mask)
        sample: Sample = {
            "image": channels_first(image),
            "mask": torch.from_numpy(mask.astype(np.int64)),
            "sequence": frame.sequence,
            "stamp": frame.stamp,
        }
        if self.transform:
            sample = transformed(sample, self.transform)
        if self.normalize:
            sample["image"] = normalized(sample["image"])
        return sample
