"""Fitting a run's camera, testing it on pairs that the fit did not see, and storing it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...arrays import Float64
from ...errors import MissingDataError, UAVScenesError
from ...files import StrPath, check_writable, write_atomic
from ...formats.calibration import encode_map_camera
from ...geometry.camera import Camera
from ...geometry.self_calibration import Pair, epipolar_errors, fit_camera, has_depths
from ...release import catalogue, layout
from ...release.selection import Root, as_tree, posed_runs
from ...release.sequence import Sequence
from .. import runner
from ..output import run_file_path
from ..poses.georeference import units_a_metre
from .pairs import FEWEST_MATCHES, matched_pairs

IN_USE, START, FITTED = "map_camera now", "camera", "fitted"
_CLEAR_GAIN = 0.75
_FEWEST_PAIRS, _FEWEST_IN_ALL, _FOLDS = 3, 300, 8
_GRID, _FEWEST_IN_A_CELL, _FEWEST_CELLS = 4, 5, 12
_LONG_TRACK = 20.0  # metres of spread, at which RTK gives the scale to a thousandth
_WORST = 2e-3  # the median error, in focal lengths, beyond which the poses are not those of the images


class Score(NamedTuple):
    """Epipolar errors in pixels."""

    camera: Camera
    median: float
    percentile_90: float


@dataclass(frozen=True)
class CalibrationReport:
    """`scores` has each candidate camera by name. That of the fitted `camera` is pooled over held-out pairs.

    `best` names the one to use, and `path` is None if nothing was written.
    """

    run: str
    camera: Camera
    pairs: int
    matches: int
    used_depth: bool
    scores: dict[str, Score]
    best: str
    path: Path | None
    errors: list[UAVScenesError]


def calibrate(
    root: Root,
    sequence: str,
    *,
    pairs: int = 40,
    out: StrPath | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> CalibrationReport:
    """Refine a run's `map_camera`, and store it if it is better. The arguments are those of `uavscenes calibrate`."""
    (run,) = posed_runs(as_tree(root), [sequence], "image", measured_only=True)
    path = None if dry_run else Path(out).expanduser() if out else run_file_path(run, layout.MAP_CAMERA)
    if path:
        check_writable(path, overwrite=overwrite)
    start, candidates = _cameras(run)
    found, errors = matched_pairs(run, start, max(pairs, _FEWEST_PAIRS), workers=workers, progress=progress)
    _check_support(run, found, start)
    # Depths are in metres. If the poses are not quite, the difference would pass for one of the focal length.
    if (tracked := run.having("rtk")) and (scale := units_a_metre(tracked.poses, tracked.rtk[:, :3], _LONG_TRACK)):
        found = [pair._replace(depths=pair.depths * scale) for pair in found]
    folds = min(_FOLDS, len(found))
    # The last fold leaves nothing out.
    *fits, camera = runner.run_all(
        lambda fold: fit_camera(start, [pair for number, pair in enumerate(found) if number % folds != fold]),
        range(folds + 1),
        label="fit",
        unit="fit",
        workers=workers,
        progress=progress,
    )
    scores = {name: _score(each, [epipolar_errors(each, pair) for pair in found]) for name, each in candidates.items()}
    scores[FITTED] = _score(camera, [epipolar_errors(fits[number % folds], pair) for number, pair in enumerate(found)])
    if not scores[FITTED].median < _WORST * camera.fx:
        raise MissingDataError(
            f"{run.name} cannot be calibrated: no camera brings its matches nearer than {scores[FITTED].median:.1f} px "
            "to their epipolar lines. The poses must be the camera's, accurate, and on the images' clock."
        )
    best = _best(scores)
    path, count = None if best == IN_USE else path, sum(len(pair.first) for pair in found)
    if path:
        comment = f"Median epipolar error {scores[best].median:.2f} px on {count} matches that it was not fitted to."
        write_atomic(path, encode_map_camera(scores[best].camera, comment))
    return CalibrationReport(run.name, camera, len(found), count, has_depths(found), scores, best, path, errors)


def _best(scores: dict[str, Score]) -> str:
    """Noise in the poses lets any fit gain a little while it drifts from the true lens, so a change must gain a lot."""
    medians = {name: score.median for name, score in scores.items()}
    start = medians.get(START, medians[IN_USE])
    if medians[FITTED] < _CLEAR_GAIN * min(start, medians[IN_USE]):
        return FITTED
    return START if start < _CLEAR_GAIN * medians[IN_USE] else IN_USE


def _cameras(run: Sequence) -> tuple[Camera, dict[str, Camera]]:
    """Where the fit starts, and what it is compared with, at the size that the calibration was made for."""
    cameras, size = {IN_USE: run.map_camera}, run.run.image_size
    with suppress(MissingDataError):
        cameras[START] = run.camera
        if (calibration := run.run.calibration).sized:
            size = calibration.lens.width, calibration.lens.height
    if published := catalogue.run_calibration(run.name, published=True):
        cameras["published"] = published.lens
    cameras = {name: camera.resize(width=size[0], height=size[1]) for name, camera in cameras.items()}
    return cameras.get(START, cameras[IN_USE]), cameras


def _check_support(run: Sequence, pairs: list[Pair], camera: Camera) -> None:
    pixels = np.concatenate([np.empty((0, 2)), *(side for pair in pairs for side in pair[:2])])
    counts = np.histogram2d(pixels[:, 0], pixels[:, 1], _GRID, [(0, camera.width), (0, camera.height)])[0]
    if len(pairs) < _FEWEST_PAIRS or len(pixels) // 2 < _FEWEST_IN_ALL:
        raise MissingDataError(
            f"{run.name} cannot be calibrated: among its {len(run)} images with measured poses, {len(pairs)} pair(s) "
            f"share {FEWEST_MATCHES} features or more, {len(pixels) // 2} in all. "
            f"It takes {_FEWEST_PAIRS} pairs and {_FEWEST_IN_ALL} matches."
        )
    if (cells := int((counts >= _FEWEST_IN_A_CELL).sum())) < _FEWEST_CELLS:
        raise MissingDataError(
            f"{run.name} cannot be calibrated: its matches lie in {cells} of the image's {_GRID**2} parts, "
            f"and it takes {_FEWEST_CELLS} to see the lens."
        )


def _score(camera: Camera, errors: list[Float64]) -> Score:
    distances = np.nan_to_num(np.abs(np.concatenate(errors)), nan=camera.width)
    return Score(camera, *np.percentile(distances, (50, 90)).tolist())
