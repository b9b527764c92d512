"""From decoded arrays to the tensors that a model takes."""

import sys
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch

from ..arrays import Float32, UInt8
from ..errors import UsageError
from ..jit import kernel

Sample = dict[str, Any]
Transform = Callable[[Sample], Sample]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_RASTERS = ("image", "mask", "depth", "height", "height_valid", "valid")
_SCALE = (1 / np.array(IMAGENET_STD, np.float32)).reshape(3, 1, 1)
_SHIFT = -np.array(IMAGENET_MEAN, np.float32).reshape(3, 1, 1) * _SCALE


def channels_first(image: UInt8) -> UInt8:
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    cv2.split(image, list(planes))
    return planes


def normalized(image: torch.Tensor) -> torch.Tensor:
    """float32 with ImageNet's mean and deviation taken out, from uint8 or from floats in 0 to 1."""
    if image.shape[-3:-2] != (3,):
        raise UsageError(f"the transform returned an image of shape {tuple(image.shape)}; pass normalize=False")
    if image.dtype == torch.uint8:
        # Not torch, which would wake its thread pool for each small step.
        values = np.empty(image.shape, np.float32)
        planes = np.ascontiguousarray(image.numpy()).reshape(-1, image.shape[-2] * image.shape[-1])
        _scale_planes(planes, _SCALE.ravel() / np.float32(255), _SHIFT.ravel(), values.reshape(planes.shape))
        return torch.from_numpy(values)
    if image.is_floating_point() and image.min() > -0.25 and image.max() < 1.25:  # resizing overshoots a little
        return torch.from_numpy(image.float().numpy() * _SCALE + _SHIFT)
    raise UsageError(
        f"the transform returned a {image.dtype} image with values from {image.min():.3g} to "
        f"{image.max():.3g}; expected uint8, or floats in 0 to 1. If it normalises, pass normalize=False."
    )


@kernel
def _scale_planes(planes: UInt8, scales: Float32, shifts: Float32, out: Float32) -> None:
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
