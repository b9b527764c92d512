"""Single-object tracking on WebUAV-3M and OTB-style folders. `uavscenes.evaluate("tracking", ...)` scores results."""

from ..metrics.tracking import TrackingScore
from .one_pass import run_tracker, track
from .sequences import TrackingSequence, find_sequences, read_boxes
from .trackers import MIL, Tracker

__all__ = [
    "MIL",
    "Tracker",
    "TrackingScore",
    "TrackingSequence",
    "find_sequences",
    "read_boxes",
    "run_tracker",
    "track",
]
