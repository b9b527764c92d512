"""Tells when the data behind a checkpoint or a prediction has changed."""

import hashlib

from ..release.layout import FILE_FIELDS
from ..release.selection import Selection
from .settings import Settings


def fingerprints(selection: Selection, settings: Settings) -> dict[str, str]:
    """For each run. Files count by their lengths, so that a copy on another disk is the same, and none is read."""
    found = {}
    for run in selection.sequences:
        parts: list[object] = [run.stamps.tolist()]
        for field in selection.fields:
            if field in FILE_FIELDS:
                parts.append([frame.file(FILE_FIELDS[field]).size() for frame in run])
            else:
                parts.append((run.poses if field == "pose" else run.rtk).round(2).tolist())
        if settings.model == "geometric" or settings.color:
            parts += [run.camera, run.camera_from_lidar.matrix.round(6).tolist(), run.map_camera]
        found[run.name] = hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
    return found
