"""Zero-shot depth from any transformers model."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ...arrays import Bytes, Float32, as_array
from ...datasets.base import FrameDataset
from ...datasets.placement import Framing
from ...datasets.tensors import Sample
from ...errors import UsageError, listed, one_of
from ...formats import npy
from ...geometry.view import Size
from ...lazy import from_extra
from ...pretrained import fetching, load_transformer
from ...release.frame import Frame
from ...release.selection import Selection
from ...release.tree import UAVScenes
from ..runs import Runs
from ..settings import Settings
from .base import Baseline

# What a model gives, and the fit that makes it comparable with metres.
_ALIGNMENTS = {"metric": "none", "relative": "least-squares", "inverse": "inverse-least-squares"}
_METRIC_KINDS = ("zoedepth", "glpn", "depth_pro")


class ZeroShotDepth(Baseline):
    split_task, truth, file = "depth", "points", "*.npy"

    def __init__(self, name: str, size: Size, output: str | None) -> None:
        super().__init__(Settings("depth", name, size=size or (448, 448), batch_size=4))
        transformers = from_extra("transformers", "models")
        self.network = load_transformer(transformers.AutoModelForDepthEstimation, name, "a depth model")
        with fetching(name, "a depth model"):
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        if (output := output or _stated_output(self.network.config)) is None:
            raise UsageError(
                f"{name} does not say what its values are; pass --output with one of {listed(_ALIGNMENTS)}"
            )
        self.output = one_of(output, _ALIGNMENTS, "output")

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        selection = Selection(data, self.split_task, split, ["image"], sequences=runs)
        return FrameDataset(selection, ("image",), Framing(self.settings.size))

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Float32]:
        images, finish = batch["image"], self._processor.post_process_depth_estimation
        outputs = self.network(**self._processor(list(images.cpu()), return_tensors="pt").to(images.device))
        outputs.predicted_depth = outputs.predicted_depth.float()
        # A processor that pads the image must be told the size before, to cut the padding off again.
        names = {"source_sizes", "target_sizes"}.intersection(inspect.signature(finish).parameters)
        maps = finish(outputs, **dict.fromkeys(names, [tuple(images.shape[2:])] * len(images)))
        depths = (each["predicted_depth"].float() for each in maps)
        return [as_array(_from_inverse(depth) if self.output == "inverse" else depth) for depth in depths]

    def encode(self, frames: Sequence[Frame], values: list[Float32]) -> Bytes:
        return npy.encode_array(values[0])

    def identity(self) -> str:
        return f"{super().identity()} {self.output}"

    def scoring_options(self, selection: Selection) -> dict[str, Any]:
        return {"align": _ALIGNMENTS[self.output], "centre_square": isinstance(self.settings.size, int)}


def _stated_output(config: Any) -> str | None:
    if config.model_type == "depth_anything":
        return "metric" if config.depth_estimation_type == "metric" else "inverse"
    if config.model_type == "dpt":  # MiDaS, but the same class on DINOv2 may have been trained on metres
        return None if getattr(config.backbone_config, "model_type", "").startswith("dinov2") else "inverse"
    return "metric" if config.model_type in _METRIC_KINDS else None


def _from_inverse(inverse: torch.Tensor) -> torch.Tensor:
    """From 1 to 2. Scale and shift are unknown anyway, and are chosen so that every value has an inverse."""
    shifted = inverse - inverse.min()
    return 2 / (1 + shifted / shifted.max().clamp(min=torch.finfo(torch.float32).tiny))
