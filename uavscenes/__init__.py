"""A toolkit for UAVScenes and other camera-LiDAR flights."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .bags.bag import Bag
    from .datasets.image_seg import ImageSegDataset
    from .errors import FormatError, MissingDataError, UAVScenesError, UAVScenesWarning, UsageError
    from .formats.calibration import read_calibration
    from .geometry.camera import Camera
    from .geometry.pose import Pose
    from .geometry.projection import project_labels, sparse_depth
    from .geometry.scan import Scan
    from .jobs.extract.job import extract_bag
    from .jobs.project import project_tree
    from .release.frame import Frame
    from .release.sequence import Sequence
    from .release.tree import UAVScenes

__version__ = "0.1.0"

__all__ = [
    "Bag",
    "Camera",
    "FormatError",
    "Frame",
    "ImageSegDataset",
    "MissingDataError",
    "Pose",
    "Scan",
    "Sequence",
    "UAVScenes",
    "UAVScenesError",
    "UAVScenesWarning",
    "UsageError",
    "extract_bag",
    "project_labels",
    "project_tree",
    "read_calibration",
    "sparse_depth",
]

# Names load on first use, so that importing the package loads neither torch nor numba.
_MODULES = {
    "Bag": "bags.bag",
    "Camera": "geometry.camera",
    "FormatError": "errors",
    "Frame": "release.frame",
    "ImageSegDataset": "datasets.image_seg",
    "MissingDataError": "errors",
    "Pose": "geometry.pose",
    "Scan": "geometry.scan",
    "Sequence": "release.sequence",
    "UAVScenes": "release.tree",
    "UAVScenesError": "errors",
    "UAVScenesWarning": "errors",
    "UsageError": "errors",
    "extract_bag": "jobs.extract.job",
    "project_labels": "geometry.projection",
    "project_tree": "jobs.project",
    "read_calibration": "formats.calibration",
    "sparse_depth": "geometry.projection",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
