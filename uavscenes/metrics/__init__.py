"""Scores as accumulators: `update(prediction, truth)`, `merge(other)` and `compute()`. They take arrays or tensors."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .depth import DepthScore
    from .place import PlaceScore
    from .pose import PoseScore
    from .segmentation import SegmentationScore
    from .tracking import TrackingScore
    from .views import ViewScore

__all__ = ["DepthScore", "PlaceScore", "PoseScore", "SegmentationScore", "TrackingScore", "ViewScore"]

# They load on first use: some need the release's catalogue, which takes longer than scoring a tracker.
_MODULES = dict(zip(__all__, ("depth", "place", "pose", "segmentation", "tracking", "views"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
