"""Poses against the RTK track: whether they are in metres with z up, and how to make them so."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Float64
from ...errors import UsageError
from ...geometry.alignment import aligned
from ...geometry.geodesy import EnuOrigin
from ...maps.finding import map_of, maps_under, released_origin
from ...release.catalogue import site_of
from ...release.sequence import Sequence

_SHORTEST = 3.0  # metres of spread, below which a receiver's noise is all that a track shows
_SCALE_SLACK, _TILT_SLACK = 0.05, 10.0
_CLEAR_OF_NOISE = 10


class Georeference(NamedTuple):
    """`enu_from_source` is 4 x 4, with its scale. `error` is the median distance in metres that remains."""

    origin: EnuOrigin
    enu_from_source: Float64
    error: float

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.enu_from_source[0, :3]))

    def moved(self, poses: Float64) -> Float64:
        result = self.enu_from_source @ poses
        result[:, :3, :3] /= self.scale
        return result


def site_origin(run: Sequence, fixes: Float64) -> EnuOrigin:
    """That of the site's map, so that the poses fit it; else the first fix."""
    found = map_of(run.name, maps_under(run.run.root))
    return (found and found.origin) or released_origin(site_of(run.name)) or EnuOrigin(*fixes[0].tolist())


def fit(poses: Float64, fixes: Float64, origin: EnuOrigin) -> Georeference:
    """From N x 4 x 4 poses and their latitudes, longitudes and heights."""
    truth = np.tile(np.eye(4), (len(poses), 1, 1))
    truth[:, :3, 3] = track = origin.from_geodetic(fixes)
    moved, scale = aligned(poses, truth, with_scale=True)
    error = float(np.median(np.linalg.norm(moved[:, :3, 3] - track, axis=1)))
    if (across := _spreads(track)[1]) < _CLEAR_OF_NOISE * error or across < _SHORTEST / _CLEAR_OF_NOISE:
        raise UsageError(
            f"the RTK track strays {across:.2g} m from a straight line and the poses {error:.2g} m from it, "
            "which leaves the roll about that line open"
        )
    matrix = np.eye(4)
    matrix[:3, :3] = scale * moved[0, :3, :3] @ poses[0, :3, :3].T
    matrix[:3, 3] = moved[0, :3, 3] - matrix[:3, :3] @ poses[0, :3, 3]
    return Georeference(origin, matrix, error)


def units_a_metre(poses: Float64, fixes: Float64, shortest: float = _SHORTEST) -> float | None:
    """The poses' scale, or None if the track is too short to tell."""
    if len(fixes) < 3:
        return None
    extent = math.hypot(*_spreads(EnuOrigin(*fixes[0].tolist()).from_geodetic(fixes)))
    return math.hypot(*_spreads(poses[:, :3, 3])) / extent if extent >= shortest else None


def disagreement(poses: Float64, fixes: Float64) -> str | None:
    """What is wrong with the poses, "" if nothing, or None if the track cannot tell."""
    if (ratio := units_a_metre(poses, fixes)) is None:
        return None
    if abs(ratio - 1) > _SCALE_SLACK:
        return f"a metre of the RTK track is {ratio:.3g} units in these poses"
    try:
        found = fit(poses, fixes, EnuOrigin(*fixes[0].tolist()))
    except UsageError:
        return None
    tilt = math.degrees(math.acos(min(max(found.enu_from_source[2, 2] / found.scale, -1), 1)))
    return f"the z of these poses is {tilt:.0f} degrees from straight up" * (tilt > _TILT_SLACK)


def depression(world_from_camera: Float64) -> float:
    """How many degrees below the horizon the camera mostly looks, if z is up."""
    return math.degrees(math.asin(np.median(-world_from_camera[:, 2, 2]).clip(-1, 1)))


def _spreads(points: Float64) -> Float64:
    """The deviations along the principal axes, largest first."""
    return np.sqrt(np.linalg.eigvalsh(np.cov(points.T, bias=True)).clip(0))[::-1]
