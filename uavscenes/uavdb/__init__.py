"""UAVDB: from one point a frame to a detection and segmentation dataset."""

from typing import TYPE_CHECKING

from ..lazy import on_first_use

if TYPE_CHECKING:
    from .boxes import METHODS, box_from_point
    from .dataset import UAVDBDataset
    from .job import label
    from .sam import Sam2

__all__ = ["METHODS", "Sam2", "UAVDBDataset", "box_from_point", "label"]

__getattr__ = on_first_use(
    __name__, {"METHODS": "boxes", "Sam2": "sam", "UAVDBDataset": "dataset", "box_from_point": "boxes", "label": "job"}
)
