"""Paired changes to an image and its mask. All randomness comes from torch's generator.

A DataLoader seeds that generator anew for each worker and epoch, from the main process's seed.
"""

import cv2
import numpy as np
import torch

from ..arrays import Array, UInt8
from ..formats.classes import IGNORE

Padding = list[tuple[int, int]]

_JITTER = 0.2
_LUMA = np.array([0.299, 0.587, 0.114])


def square_crop(shape: tuple[int, ...], side: int, *, at_random: bool) -> tuple[tuple[slice, slice], Padding]:
    """The region of an image that a square covers, and by how much the square juts out before and after it."""
    shares = torch.rand(2, dtype=torch.float64).tolist() if at_random else [0.5, 0.5]
    region, padding = [], []
    for extent, share in zip(shape[:2], shares, strict=True):
        spare = abs(extent - side)
        offset = int(share * (spare + at_random))
        region.append(slice(offset, offset + side) if extent >= side else slice(None))
        padding.append((0, 0) if extent >= side else (offset, spare - offset))
    return (region[0], region[1]), padding


def pad(image: UInt8, mask: UInt8, padding: Padding) -> tuple[UInt8, UInt8]:
    """With black, and with 255 in the mask."""
    if not np.any(padding):
        return image, mask
    return np.pad(image, [*padding, (0, 0)]), np.pad(mask, padding, constant_values=IGNORE)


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
