"""Position and rotation errors of camera poses."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Float64
from ..errors import UsageError
from ..geometry.pose import checked_poses
from .base import Metrics, Score

# Metres and degrees. From 80 m up, one degree moves the view by 1.4 m.
THRESHOLDS = ((1, 1), (5, 2), (10, 5), (25, 10))


class PoseScore(Score):
    """Each metric is taken for each site, and then averaged over the sites, as in the paper."""

    def __init__(self, thresholds: Sequence[tuple[float, float]] = THRESHOLDS) -> None:
        self.thresholds = [tuple(pair) for pair in thresholds]
        self._errors: dict[str, list[Float64]] = {}

    def update(self, prediction: ArrayLike, truth: ArrayLike, site: str | Sequence[str] = "") -> Float64:
        """N x 4 x 4 `world_from_camera`, of one site or of one each. Returns their N x 2 errors: metres, degrees."""
        predicted, true = checked_poses(prediction), checked_poses(truth)
        sites = [site] * len(true) if isinstance(site, str) else list(site)
        if not len(predicted) == len(true) == len(sites):
            raise UsageError(f"got {len(predicted)} predicted poses, {len(true)} true ones and {len(sites)} sites")
        turn = true[:, :3, :3].transpose(0, 2, 1) @ predicted[:, :3, :3]
        # Not the arccosine of the trace, which loses small angles.
        sines = np.linalg.norm(turn[:, [2, 0, 1], [1, 2, 0]] - turn[:, [1, 2, 0], [2, 0, 1]], axis=1)
        angles = np.degrees(np.arctan2(sines, np.trace(turn, axis1=1, axis2=2) - 1))
        errors = np.column_stack([np.linalg.norm(predicted[:, :3, 3] - true[:, :3, 3], axis=1), angles])
        for name in dict.fromkeys(sites):
            self._errors.setdefault(name, []).append(errors[np.array(sites) == name])
        return errors

    def add_failures(self, count: int, site: str = "") -> None:
        """Frames that the method could not place. Their errors are infinite."""
        if count:
            self._errors.setdefault(site, []).append(np.full((count, 2), np.inf))

    @property
    def errors(self) -> dict[str, Float64]:
        """Each site's N x 2 metres and degrees."""
        return {site: np.concatenate(parts) for site, parts in self._errors.items()}

    @property
    def sites(self) -> dict[str, Metrics]:
        return {site: self._metrics(errors) for site, errors in self.errors.items()}

    def compute(self) -> Metrics:
        """Median, mean and RMSE of position and rotation, and the share within each pair of thresholds."""
        sites = list(self.sites.values()) or [dict.fromkeys(self._metrics(np.zeros((1, 2))), np.nan)]
        return {name: sum(site[name] for site in sites) / len(sites) for name in sites[0]}

    def _metrics(self, errors: Float64) -> Metrics:
        summaries = {
            "median": np.median(errors, axis=0),
            "mean": errors.mean(axis=0),
            "rmse": np.sqrt(np.square(errors).mean(axis=0)),
        }
        metrics = {
            f"{name}_{quantity}": float(value)
            for name, pair in summaries.items()
            for quantity, value in zip(("position_m", "rotation_deg"), pair, strict=True)
        }
        return metrics | {
            f"recall_{metres:g}m_{degrees:g}deg": float((errors <= (metres, degrees)).all(axis=1).mean())
            for metres, degrees in self.thresholds
        }

    def _settings(self) -> object:
        return self.thresholds

    def _add(self, other: Self) -> None:
        for site, errors in other.errors.items():
            self._errors.setdefault(site, []).append(errors)
