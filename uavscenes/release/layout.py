"""The release's folder and file names."""

import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from ..errors import FormatError, UsageError
from ..formats.stamps import format_stamp, parse_stamp

POSES = "sampleinfos_interpolated.json"
RTK = "rtk_positions_raw.csv"
CALIBRATION = "calibration.yaml"
CLASSES = "classes.yaml"
EXTRACTION = "extraction.json"
MAP_CAMERA = "map_camera.yaml"
RUN_FILES = (POSES, RTK, CALIBRATION, CLASSES, EXTRACTION, MAP_CAMERA)

MAPS = "terra_3dmap_pointcloud_mesh"
MAP_CLOUD, MAP_MESH, BLOCKS, MAP_METADATA = "cloud_merged.ply", "Mesh.ply", "terra_ply", "metadata.xml"

WRAPPER = re.compile(r"interval\d+_(CAM_LIDAR|CAM_label|LIDAR_label|CAM_depth)")
_SCAN_NAME = re.compile(r"image(.+)_lidar(.+)")


class Modality(Enum):
    """A kind of per-frame file: the ends of its wrapper's and its folder's names, and its extensions."""

    IMAGE = "CAM_LIDAR", "CAM", ("jpg", "jpeg", "png")
    SCAN = "CAM_LIDAR", "LIDAR", ("txt", "npy")
    MASK = "CAM_label", "CAM_label_id", ("png",)
    MASK_COLOR = "CAM_label", "CAM_label_color", ("png",)
    POINT_LABELS = "LIDAR_label", "LIDAR_label_id", ("txt",)
    POINT_COLORS = "LIDAR_label", "LIDAR_label_color", ("txt",)
    POINT_PLY = "LIDAR_label", "LIDAR_label_ply", ("ply",)
    INSTANCES = "CAM_label", "CAM_label_instance", ("png",)
    DENSE_DEPTH = "CAM_depth", "CAM_depth_cm", ("png",)

    def __init__(self, wrapper: str, folder: str, extensions: tuple[str, ...]) -> None:
        self.wrapper, self.folder, self.extensions = wrapper, folder, extensions

    @property
    def noun(self) -> str:
        return self.name.lower().replace("_", " ")


FILE_FIELDS = {
    "image": Modality.IMAGE,
    "mask": Modality.MASK,
    "points": Modality.SCAN,
    "point_labels": Modality.POINT_LABELS,
}
FRAME_FIELDS = FILE_FIELDS | {"instances": Modality.INSTANCES, "dense_depth": Modality.DENSE_DEPTH}
"""Also those that `render` makes, and the release lacks."""
RUN_FIELDS = {"pose": POSES, "rtk": RTK}


@dataclass(frozen=True)
class RunLayout:
    """Where the release would keep one run under `root`."""

    root: Path
    run: str
    interval: int

    def __post_init__(self) -> None:
        reserved = {modality.folder for modality in Modality} | {modality.wrapper for modality in Modality}
        if not self.run.strip() or re.search(r"[/\\\x00-\x1f]", self.run) or self.run in reserved:
            raise UsageError(f"{self.run!r} cannot be a run's name, which becomes part of a folder's name")

    def folder(self, modality: Modality) -> Path:
        prefix = f"interval{self.interval}_"
        return self.root / (prefix + modality.wrapper) / (prefix + self.run) / (prefix + modality.folder)

    def run_file(self, name: str) -> Path:
        """The path of one of `RUN_FILES`."""
        return self.folder(Modality.IMAGE).parent / name


def image_stem(stamp: int) -> str:
    """The name of an image or mask, without its extension."""
    return format_stamp(stamp)


def scan_stem(image_stamp: int, scan_stamp: int) -> str:
    """The name of a scan or its labels, without its extension."""
    return f"image{format_stamp(image_stamp)}_lidar{format_stamp(scan_stamp)}"


def stamps_in_stem(stem: str) -> tuple[int, int] | None:
    """The frame's stamp and the file's own, which differ for scans; None for a name without them."""
    try:
        if match := _SCAN_NAME.fullmatch(stem):
            return parse_stamp(match[1]), parse_stamp(match[2])
        stamp = parse_stamp(stem)
    except FormatError:
        return None
    return stamp, stamp
