"""Image semantic segmentation."""

from collections.abc import Iterable

from ..geometry.view import Size
from ..release.selection import Root, Selection
from .base import FrameDataset
from .placement import Framing
from .tensors import Transform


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
        transform: Transform | None = None,
        scheme: str = "paper",
    ) -> None:
        framing, fields = Framing(size, crop, split == "train", augment, augment), ("image", "mask")
        selection = Selection(root, "segmentation", split, fields, sequences=sequences, scheme=scheme)
        super().__init__(selection, fields, framing, normalize=normalize, transform=transform)
