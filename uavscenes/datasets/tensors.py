"""From decoded arrays to the tensors that a model takes."""

import math
import sys
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch

from ..arrays import Array, Float32, UInt8
from ..errors import UsageError
from ..jit import kernel

Sample = dict[str, Any]
Transform = Callable[[Sample], Sample]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_HUGE = 1 << 22
_CLASSES = {"mask", "labels", "point_labels", "all_labels", "all_point_labels"}
_RASTERS = ("image", "mask", "depth", "dense_depth", "height", "height_valid", "valid")
_SCALE = 1 / np.array(IMAGENET_STD, np.float32)
_SHIFT = -np.array(IMAGENET_MEAN, np.float32) * _SCALE


def channels_first(image: UInt8) -> UInt8:
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes))
    return planes


def normalized(image: torch.Tensor) -> torch.Tensor:
    """float32 with ImageNet's mean and deviation taken out, from uint8 or from floats in 0 to 1."""
    if image.shape[-3:-2] != (3,):
        raise UsageError(f"the transform returned an image of shape {tuple(image.shape)}; pass normalize=False")
    if image.dtype == torch.uint8:
        return _scaled(image, _SCALE / np.float32(255), _SHIFT)
    if image.is_floating_point() and image.min() > -0.25 and image.max() < 1.25:  # resizing overshoots a little
        return _scaled(image.float(), _SCALE, _SHIFT)
    raise UsageError(
        f"the transform returned a {image.dtype} image with values from {image.min():.3g} to "
        f"{image.max():.3g}; expected uint8, or floats in 0 to 1. If it normalises, pass normalize=False."
    )


def unit_range(image: torch.Tensor) -> torch.Tensor:
    """float32 from 0 to 1, from uint8."""
    return _scaled(image, np.full(3, 1 / 255, np.float32), np.zeros(3, np.float32))


def as_tensors(arrays: Sample, *, wide: bool) -> Sample:
    """If `wide`, with classes as int64, which torch's losses need."""
    return {
        key: torch.from_numpy(value.astype(np.int64) if wide and key in _CLASSES else value)
        if isinstance(value, np.ndarray)
        else value
        for key, value in arrays.items()
    }


def widened(batch: Sample) -> Sample:
    return batch | {
        key: empty(batch[key].shape, batch[key], torch.int64).copy_(batch[key]) for key in _CLASSES.intersection(batch)
    }


def empty(shape: tuple[int, ...], like: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """On the CPU it is NumPy's memory, which for a large batch comes in huge pages and fills several times faster."""
    dtype = dtype or like.dtype
    if not like.is_cpu or (size := math.prod(shape) * dtype.itemsize) < _HUGE:
        return torch.empty(shape, dtype=dtype, device=like.device)
    return torch.from_numpy(np.empty(size, np.uint8)).view(dtype).view(shape)


def _scaled(image: torch.Tensor, scales: Array, shifts: Array) -> torch.Tensor:
    """`image * scales + shifts` by channel, with the same bits on every device."""
    if not image.is_cpu:
        scale, shift = (torch.tensor(values, device=image.device).view(3, 1, 1) for values in (scales, shifts))
        return (image * scale).add_(shift)
    # Not torch, which would wake its thread pool for each small step.
    values = np.empty(image.shape, np.float32)
    planes = np.ascontiguousarray(image.numpy()).reshape(-1, image.shape[-2] * image.shape[-1])
    _scale_planes(planes, scales, shifts, values.reshape(planes.shape))
    return torch.from_numpy(values)


@kernel
def _scale_planes(planes: Array, scales: Float32, shifts: Float32, out: Float32) -> None:
    for plane in range(len(planes)):
        scale, shift = scales[plane % 3], shifts[plane % 3]
        for i in range(planes.shape[1]):
            out[plane, i] = np.float32(planes[plane, i]) * scale + shift


def transformed(sample: Sample, transform: Transform) -> Sample:
    """Apply a user's transform, with the tensors marked so that torchvision moves all rasters with the image."""
    rasters = [key for key in _RASTERS if key in sample]
    if "torchvision" in sys.modules:  # otherwise the transform cannot be one of its own
        from torchvision import tv_tensors

        sample = sample | {
            key: (tv_tensors.Image if key == "image" else tv_tensors.Mask)(sample[key]) for key in rasters
        }
    result = transform(sample)
    if not isinstance(result, dict) or not all(torch.is_tensor(result.get(key)) for key in rasters):
        kept = f" with tensors for {' and '.join(rasters)}" if rasters else ""
        raise UsageError(f"the transform must take the sample's dict and return one{kept}")
    return result | {key: result[key].as_subclass(torch.Tensor) for key in rasters}
