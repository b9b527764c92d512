"""Paired changes to an image and its mask. All randomness comes from torch's generator.

A DataLoader seeds that generator anew for each worker and epoch, from the main process's seed.
"""

import cv2
import numpy as np
import torch

from ..arrays import Array, UInt8
from ..formats.classes import IGNORE

_JITTER = 0.2
_LUMA = np.array([0.299, 0.587, 0.114])


def crop_square(image: UInt8, mask: Array, side: int, *, at_random: bool) -> tuple[UInt8, Array]:
    """A `side` x `side` square. Where the image is smaller, it is padded with black and the mask with 255."""
    spare = np.array(mask.shape) - side
    share = torch.rand(2, dtype=torch.float64).numpy() if at_random else None
    offset = np.abs(spare) // 2 if share is None else (share * (np.abs(spare) + 1)).astype(int)
    top, left = np.where(spare > 0, offset, 0)
    image, mask = image[top : top + side, left : left + side], mask[top : top + side, left : left + side]
    if (spare < 0).any():
        padding = [(before, -gap - before) if gap < 0 else (0, 0) for before, gap in zip(offset, spare, strict=True)]
        image, mask = np.pad(image, [*padding, (0, 0)]), np.pad(mask, padding, constant_values=IGNORE)
    return image, mask


def augment(image: UInt8, mask: UInt8) -> tuple[UInt8, UInt8]:
    """Random flips and quarter turns, since a view from above has no up, and a change of colour."""
    flip_x, flip_y, transpose, *jitter = torch.rand(6, dtype=torch.float64).tolist()
    pair: list[Array] = [_jitter_colour(image, *(1 + _JITTER * (2 * value - 1) for value in jitter)), mask]
    if transpose < 0.5 and mask.shape[0] == mask.shape[1]:
        pair = [cv2.transpose(array) for array in pair]
    for draw, axis in ((flip_x, 1), (flip_y, 0)):
        if draw < 0.5:
            pair = [cv2.flip(array, axis) for array in pair]
    return pair[0], pair[1]


def _jitter_colour(image: UInt8, brightness: float, contrast: float, saturation: float) -> Array:
    mix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    grey = _LUMA @ cv2.mean(image)[:3]
    return cv2.transform(image, brightness * np.column_stack([contrast * mix, np.full(3, (1 - contrast) * grey)]))
