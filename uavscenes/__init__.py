"""A toolkit for UAVScenes and other camera-LiDAR flights."""

from typing import TYPE_CHECKING

from .lazy import on_first_use

if TYPE_CHECKING:
    from . import tracking, uavdb
    from .bags.bag import Bag
    from .baselines.prediction import predict
    from .baselines.training import train
    from .datasets.collate import collate
    from .datasets.depth import DepthDataset
    from .datasets.image_seg import ImageSegDataset
    from .datasets.lidar_seg import LidarSegDataset
    from .datasets.loader import DeviceLoader
    from .datasets.multi_modal import MultiModalDataset
    from .datasets.novel_view import NovelViewDataset
    from .datasets.place import PlaceRecognitionDataset
    from .datasets.pose import PoseDataset
    from .errors import (
        FormatError,
        MissingDataError,
        NetworkError,
        PredictionError,
        UAVScenesError,
        UAVScenesWarning,
        UsageError,
    )
    from .evaluation import evaluate
    from .formats.calibration import read_calibration
    from .formats.tum import read_tum, write_tum
    from .geometry.camera import Camera
    from .geometry.pose import Pose
    from .geometry.projection import project_labels, sparse_depth
    from .geometry.scan import Scan
    from .jobs.calibrate.job import calibrate
    from .jobs.download.job import download
    from .jobs.export.job import export
    from .jobs.extract.job import extract_bag
    from .jobs.fuse import fuse
    from .jobs.pack import pack_tree
    from .jobs.poses.job import import_poses
    from .jobs.project import project_tree
    from .jobs.render.job import render_depth, render_labels
    from .jobs.verify import verify
    from .maps.scene import SceneMap
    from .release.frame import Frame
    from .release.sequence import Sequence
    from .release.tree import UAVScenes

__version__ = "0.3.0"

__all__ = [
    "Bag",
    "Camera",
    "DepthDataset",
    "DeviceLoader",
    "FormatError",
    "Frame",
    "ImageSegDataset",
    "LidarSegDataset",
    "MissingDataError",
    "MultiModalDataset",
    "NetworkError",
    "NovelViewDataset",
    "PlaceRecognitionDataset",
    "Pose",
    "PoseDataset",
    "PredictionError",
    "Scan",
    "SceneMap",
    "Sequence",
    "UAVScenes",
    "UAVScenesError",
    "UAVScenesWarning",
    "UsageError",
    "calibrate",
    "collate",
    "download",
    "evaluate",
    "export",
    "extract_bag",
    "fuse",
    "import_poses",
    "pack_tree",
    "predict",
    "project_labels",
    "project_tree",
    "read_calibration",
    "read_tum",
    "render_depth",
    "render_labels",
    "sparse_depth",
    "tracking",
    "train",
    "uavdb",
    "verify",
    "write_tum",
]

_MODULES = {
    "Bag": "bags.bag",
    "Camera": "geometry.camera",
    "DepthDataset": "datasets.depth",
    "DeviceLoader": "datasets.loader",
    "FormatError": "errors",
    "Frame": "release.frame",
    "ImageSegDataset": "datasets.image_seg",
    "LidarSegDataset": "datasets.lidar_seg",
    "MissingDataError": "errors",
    "MultiModalDataset": "datasets.multi_modal",
    "NetworkError": "errors",
    "NovelViewDataset": "datasets.novel_view",
    "PlaceRecognitionDataset": "datasets.place",
    "Pose": "geometry.pose",
    "PoseDataset": "datasets.pose",
    "PredictionError": "errors",
    "Scan": "geometry.scan",
    "SceneMap": "maps.scene",
    "Sequence": "release.sequence",
    "UAVScenes": "release.tree",
    "UAVScenesError": "errors",
    "UAVScenesWarning": "errors",
    "UsageError": "errors",
    "calibrate": "jobs.calibrate.job",
    "collate": "datasets.collate",
    "download": "jobs.download.job",
    "evaluate": "evaluation",
    "export": "jobs.export.job",
    "extract_bag": "jobs.extract.job",
    "fuse": "jobs.fuse",
    "import_poses": "jobs.poses.job",
    "pack_tree": "jobs.pack",
    "predict": "baselines.prediction",
    "project_labels": "geometry.projection",
    "project_tree": "jobs.project",
    "read_calibration": "formats.calibration",
    "read_tum": "formats.tum",
    "render_depth": "jobs.render.job",
    "render_labels": "jobs.render.job",
    "sparse_depth": "geometry.projection",
    "tracking": "tracking",
    "train": "baselines.training",
    "uavdb": "uavdb",
    "verify": "jobs.verify",
    "write_tum": "formats.tum",
}
__getattr__ = on_first_use(__name__, _MODULES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
