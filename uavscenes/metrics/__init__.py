"""Scores as accumulators: `update(prediction, truth)`, `merge(other)` and `compute()`. They take arrays or tensors."""

from .depth import DepthScore
from .place import PlaceScore
from .pose import PoseScore
from .segmentation import SegmentationScore
from .views import ViewScore

__all__ = ["DepthScore", "PlaceScore", "PoseScore", "SegmentationScore", "ViewScore"]
