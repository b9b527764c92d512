"""JPEG files decoded and cut on the device: by nvJPEG on a GPU. `Cut.image` is the same on arrays."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..errors import UsageError, listed, naming
from ..formats import image
from ..geometry.view import Span
from ..lazy import from_extra
from ..release.frame import Frame
from ..release.layout import Modality
from .placement import Placement


@dataclass
class Undecoded:
    """Images as their files' bytes, end to end."""

    data: torch.Tensor
    lengths: list[int]
    paths: list[str]
    placements: list[Placement]

    @classmethod
    def of(cls, frame: Frame, placement: Placement) -> Undecoded:
        file = frame.file(Modality.IMAGE)
        content = file.read()
        with naming(file.path):
            image.check_complete(content)
        if not image.is_jpeg(content):
            raise UsageError(f"{file.path}: only JPEG files can be decoded on the device; load without device_decode")
        data = image.without_exif(content)  # torchcodec would turn the image, and not its mask
        return cls(torch.frombuffer(data, dtype=torch.uint8), [len(data)], [file.path], [placement])

    @classmethod
    def joined(cls, parts: Sequence[Undecoded]) -> Undecoded:
        lists = (
            [item for part in parts for item in getattr(part, name)] for name in ("lengths", "paths", "placements")
        )
        return cls(torch.cat([part.data for part in parts]), *lists)

    def decode(self, device: torch.device) -> torch.Tensor:
        """B x 3 x H x W uint8."""
        files = list(self.data.split(self.lengths))
        try:
            images = jpeg_decoder()(files, device=device)
        except RuntimeError as error:
            for path, file in zip(self.paths, files, strict=True):  # the batch's error does not say which
                with naming(path):
                    image.decode_rgb(file.numpy().data, 8)
            error.add_note(f"The batch's files decode on the CPU: {listed(self.paths)}")
            raise
        samples = [_placed(pixels, placement) for pixels, placement in zip(images, self.placements, strict=True)]
        if len(shapes := {tuple(sample.shape) for sample in samples}) > 1:
            raise UsageError(f"image has the shapes {sorted(shapes)} in one batch; give the dataset a size or a crop")
        return torch.stack(samples)


def jpeg_decoder() -> Callable[..., Any]:
    return from_extra("torchcodec.decoders", "gpu").decode_jpeg


def _placed(pixels: torch.Tensor, at: Placement) -> torch.Tensor:
    x, y = at.view.x, at.view.y
    pixels = pixels[:, y.start : y.start + y.length, x.start : x.start + x.length]
    if (x.length, y.length) == (x.output, y.output):
        pixels = pixels[:, at.region[0], at.region[1]]
    else:
        down, across = (_weights(span, pixels.device)[part] for span, part in zip((y, x), at.region, strict=True))
        pixels = _rounded(down @ pixels.float() @ across.T)
    if at.colour:
        mix, of_mean = (torch.tensor(part, dtype=torch.float32, device=pixels.device) for part in at.colour)
        values = pixels.float()
        pixels = _rounded(torch.einsum("ij,jhw->ihw", mix, values) + of_mean @ values.mean(dim=(1, 2)))
    if any(map(any, at.padding)):
        pixels = torch.nn.functional.pad(pixels, (*at.padding[1], *at.padding[0]))
    pixels = pixels.transpose(1, 2) if at.transpose else pixels
    axes = [1] * at.flip_y + [2] * at.flip_x
    return pixels.flip(axes) if axes else pixels


def _rounded(values: torch.Tensor) -> torch.Tensor:
    return values.round_().clamp_(0, 255).to(torch.uint8)


@functools.lru_cache(16)
def _weights(span: Span, device: torch.device) -> torch.Tensor:
    """Outputs by inputs: how much of each input pixel an output pixel covers. torch's own "area" takes whole pixels."""
    step = span.length / span.output
    centres, reach = (np.arange(span.output)[:, None] + 0.5) * step, max(step, 1) / 2
    edges = np.arange(span.length)
    covered = (np.minimum(centres + reach, edges + 1) - np.maximum(centres - reach, edges)).clip(0)
    return torch.tensor(covered / covered.sum(axis=1, keepdims=True), dtype=torch.float32, device=device)
