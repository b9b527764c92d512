"""For each task, what its models read, learn from and predict."""

import pkgutil
from pathlib import Path

from ...errors import FormatError
from ..checkpoint import read_header, read_tensors
from ..settings import MODELS, Settings
from .base import Baseline

_BY_TASK = {
    "image-seg": "segmentation:ImageSegmenter",
    "lidar-seg": "segmentation:ScanSegmenter",
    "place": "place:PlaceLearner",
    "pose": "pose:PoseRegressor",
}
_UNTRAINED = {"anyloc": "place:AnyLoc", "geometric": "geometric:GeometricLocaliser"}


def model_class(settings: Settings) -> type[Baseline]:
    return pkgutil.resolve_name(f"{__name__}.{_UNTRAINED.get(settings.model) or _BY_TASK[settings.task]}")


def load_model(path: Path) -> Baseline:
    settings = read_header(path).settings
    if settings.model not in MODELS.get(settings.task, {}):
        raise FormatError(f"{path}: this uavscenes has no model {settings.model!r} for {settings.task!r}; upgrade it")
    model = model_class(settings)(settings)
    weights = {name: tensor for name, tensor in read_tensors(path).items() if "/" not in name}
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise FormatError(f"{path}: the weights do not fit the model that it describes: {error}") from None
    return model
