"""How well a run's point labels agree with its masks, projected through each calibration."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Int64
from ..formats.calibration import Calibration
from ..geometry.projection import nearest_pixels
from ..release import catalogue
from ..release.frame import Frame
from ..release.sequence import Sequence
from . import runner
from .outcomes import attempt


@dataclass(frozen=True)
class Agreement:
    """`share` of the `points` that fall in the image have the raw id of their pixel."""

    run: str
    interval: int
    calibration: str
    in_use: bool
    frames: int
    points: int
    share: float


def measure_agreement(run: Sequence, **spread: Any) -> list[Agreement]:
    """Best first. Damaged frames are left out."""
    frames, choices = run.having("mask", "points", "point_labels"), dict[str, Calibration]()
    if run.name in catalogue.RUNS:
        choices = dict(catalogue.CALIBRATIONS)
        published = catalogue.PUBLISHED_CALIBRATIONS.items()
        choices |= {f"{name}, as published": each for name, each in published if each != choices[name]}
    own = attempt(lambda data: data.calibration, run.run).result
    if own and own.extrinsics and own not in choices.values():
        choices[own.source] = own
    if not frames or not choices:
        return []
    counts, _ = runner.run(partial(_counts, list(choices.values())), frames, label=f"agreement {run.name}", **spread)
    totals = zip(choices.items(), np.sum(counts, axis=0).tolist() if counts else (), strict=False)
    found = [
        Agreement(run.name, run.interval, name, each == own, len(counts), seen, same / max(seen, 1))
        for (name, each), (seen, same) in totals
    ]
    return sorted(found, key=lambda agreement: -agreement.share)


def _counts(calibrations: list[Calibration], frame: Frame) -> Int64:
    points, mask = frame.points(), frame.raw_mask()
    labels, (width, height), counts = frame.raw_point_labels(points), frame.image_size, []
    for calibration in calibrations:
        camera = calibration.camera(width=width, height=height).resize(width=mask.shape[1], height=len(mask))
        seen, rows, columns, _ = nearest_pixels(points, camera, calibration.camera_from_lidar)
        counts.append((len(seen), np.count_nonzero(mask[rows, columns] == labels[seen])))
    return np.array(counts)
