"""Masks from SAM2, through transformers."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..arrays import Array, Bool, Float64, Int64, UInt8, as_array
from ..errors import UsageError
from ..files import StrPath
from ..lazy import from_extra
from ..metrics.boxes import iou
from ..pretrained import fetching, load_transformer, quiet_transformers
from .boxes import as_rgb, checked_image
from .windows import clipped, moved, tight_box

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
CONTEXT = 5
"""A zoomed window's side, in sides of the box."""
_ZOOMED_INPUT = 384
_LEAST_AGREEMENT = 0.3


class Mask(NamedTuple):
    """`pixels` covers `box`, the mask's tight box in whole pixels. A `failed` one is the prompt's box, filled."""

    box: tuple[int, int, int, int]
    pixels: Bool
    failed: bool

    def in_image(self, width: int, height: int) -> Bool:
        (left, top, across, down), whole = self.box, np.zeros((width, height), bool).T  # by columns, as COCO counts
        whole[top : top + down, left : left + across] = self.pixels
        return whole


class _Window(NamedTuple):
    pixels: UInt8
    corner: Int64
    size: Int64


class Sam2:
    """`model` is a hub name or a folder. It runs on `device`: by default a GPU if there is one.

    With `zoom` it sees a small window around each box, and of its three masks the best that fits the box is kept.
    Without, it sees the whole frame, as in the paper.
    """

    def __init__(
        self, model: StrPath = DEFAULT_MODEL, *, device: str | None = None, zoom: bool = True, batch_size: int = 0
    ) -> None:
        from ..devices import chosen_device

        self.name, self.zoom, self.device = str(model), zoom, chosen_device(device)
        self.batch_size = batch_size or (4 if self.device.type == "cpu" else 32) // (1 if zoom else 4)
        self._model = _loaded(self.name, _ZOOMED_INPUT if zoom else None).to(self.device)
        self._side = self._model.config.prompt_encoder_config.image_size

    def masks(self, images: Iterable[Any], boxes: Iterable[Any]) -> list[Mask]:
        """One for each image and its box: left, top, width, height."""
        windows, prompts = [], []
        for image, box in zip(images, boxes, strict=True):
            pixels, values = as_rgb(checked_image(image)), as_array(box).astype(float)
            if values.shape != (4,) or not np.isfinite(values).all() or values[2:].min() <= 0:
                raise UsageError(f"expected a box as left, top, width, height; got {box!r}")
            prompts.append(clipped(values, *pixels.shape[1::-1]))
            windows.append(self._window(pixels, prompts[-1] if self.zoom else None))
        masks: list[Mask] = []
        for start in range(0, len(windows), self.batch_size):
            some, own = windows[start : start + self.batch_size], prompts[start : start + self.batch_size]
            corners = [self._in_input(at, [box[:2], box[:2] + box[2:]]) for at, box in zip(some, own, strict=True)]
            logits, scores = self._logits(some, input_boxes=np.reshape(corners, (-1, 1, 4)))
            masks += map(self._chosen, some, own, logits, scores, strict=True)
        return masks

    def box_at(self, image: UInt8, point: Float64) -> Float64:
        """The tight box of the mask that the point alone prompts, on the whole frame."""
        window = self._window(image, None)
        logits = self._logits([window], input_points=self._in_input(window, [point])[None, None])[0][0, 0]
        found = tight_box(cv2.resize(logits, window.size.tolist()) > 0, window.corner)
        return found if found[2] else np.array([*(point - 0.5), 1, 1])

    def _window(self, image: UInt8, box: Float64 | None) -> _Window:
        size, corner = np.array(image.shape[1::-1]), np.zeros(2, np.int64)
        if box is not None:
            bounds, size = size, np.minimum(round(CONTEXT * box[2:].max()), size)
            corner = np.rint(box[:2] + (box[2:] - size) / 2).astype(np.int64).clip(0, bounds - size)
        pixels = image[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
        interpolation = cv2.INTER_AREA if size.min() > self._side else cv2.INTER_CUBIC
        return _Window(np.asarray(cv2.resize(pixels, [self._side] * 2, interpolation=interpolation)), corner, size)

    def _in_input(self, window: _Window, points: Sequence[Float64]) -> Float64:
        return (np.array(points) - window.corner) * self._side / window.size

    def _logits(self, windows: Sequence[_Window], **prompts: Array) -> tuple[Array, Array]:
        """Windows x masks x h x w, and the model's own score of each mask."""
        import torch

        from ..datasets.tensors import normalized

        pixels = torch.from_numpy(np.array([window.pixels for window in windows])).to(self.device).permute(0, 3, 1, 2)
        inputs = {name: torch.from_numpy(values).float().to(self.device) for name, values in prompts.items()}
        with torch.inference_mode():
            output = self._model(pixel_values=normalized(pixels), multimask_output=self.zoom, **inputs)
        return as_array(output.pred_masks[:, 0]), as_array(output.iou_scores[:, 0])

    def _chosen(self, window: _Window, prompt: Float64, logits: Array, scores: Array) -> Mask:
        masks = [cv2.resize(each, window.size.tolist()) > 0 for each in logits]
        boxes = np.array([tight_box(mask, window.corner) for mask in masks])
        fits = iou(boxes.T, prompt[:, None]) > _LEAST_AGREEMENT * self.zoom
        best = int(np.where(fits, scores, -1).argmax())
        if not fits[best]:
            left, top, right, bottom = (int(edge + 0.5) for edge in (*prompt[:2], *(prompt[:2] + prompt[2:])))
            return Mask((left, top, right - left, bottom - top), np.ones((bottom - top, right - left), bool), True)
        x, y, width, height = moved(boxes[best], -window.corner).astype(int).tolist()
        left, top = boxes[best, :2].astype(int).tolist()
        return Mask((left, top, width, height), masks[best][y : y + height, x : x + width].copy(), False)


@functools.cache
def whole_frame_model() -> Sam2:
    return Sam2(zoom=False)


def _loaded(name: str, side: int | None) -> Any:
    role, advice = "a SAM2 model", "--no-masks labels without it, by any method but sam2-point."
    transformers = from_extra("transformers", "models", advice)
    # The released checkpoints are video models, which transformers warns of although it loads them whole.
    with quiet_transformers(), fetching(name, role, advice):
        config = transformers.Sam2Config.from_pretrained(name)
    if side:
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    return load_transformer(transformers.Sam2Model, name, role, advice, config=config)
