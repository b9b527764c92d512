"""Positions on the Earth."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import utm
from numpy.typing import ArrayLike

from ..arrays import Bool, Float64, Int64
from ..errors import UsageError
from .timeline import SECOND, bracket


class GeoPosition(NamedTuple):
    """WGS 84 degrees, the receiver's altitude and UTM coordinates in metres."""

    latitude: float
    longitude: float
    altitude: float
    easting: float
    northing: float


class EnuOrigin(NamedTuple):
    """Where a frame of east, north and up metres has its zero: WGS 84 degrees, and metres."""

    latitude: float
    longitude: float
    height: float

    def to_geodetic(self, points: ArrayLike) -> Float64:
        """Latitude, longitude and height, from ... x 3 metres."""
        return self._converted("enu2geodetic", points)

    def from_geodetic(self, positions: ArrayLike) -> Float64:
        return self._converted("geodetic2enu", positions)

    def _converted(self, function: str, rows: ArrayLike) -> Float64:
        import pymap3d

        if (values := np.asarray(rows, np.float64)).shape[-1:] != (3,):
            raise UsageError(f"expected N x 3 positions; got shape {values.shape}")
        return np.stack(getattr(pymap3d, function)(*np.moveaxis(values, -1, 0), *self), axis=-1)


@dataclass(frozen=True, eq=False)
class GeoTrack:
    """N x 5 positions, in the order of `GeoPosition`, at sorted, distinct stamps."""

    stamps: Int64
    positions: Float64

    @classmethod
    def from_fixes(cls, stamps: Int64, fixes: Float64) -> Self:
        """From N x 3 latitude, longitude and altitude. UTM stays in the first fix's zone, so it never jumps."""
        latitude, longitude = fixes[:, 0], fixes[:, 1]
        try:
            _, _, zone, band = utm.from_latlon(latitude[0], longitude[0])
            easting, northing, _, _ = utm.from_latlon(latitude, longitude, zone, band)
        except utm.OutOfRangeError as error:
            raise UsageError(f"the fixes have no UTM position: {error}") from error
        return cls(stamps, np.column_stack([fixes, easting, northing]))

    def covers(self, stamps: Int64) -> Bool:
        return bracket(self.stamps, stamps, reach=SECOND)[3]

    def at(self, stamps: Int64) -> Float64:
        """N x 5 positions, linear in time; NaN more than a second from any fix."""
        first, second, weight, near = bracket(self.stamps, stamps, reach=SECOND)
        step = self.positions[second] - self.positions[first]
        step[:, 1] -= 360 * np.round(step[:, 1] / 360)  # across the date line
        return np.where(near[:, None], self.positions[first] + weight[:, None] * step, np.nan)


def on_ellipsoid(latitude: Float64, longitude: Float64) -> Float64:
    """N x 3 Earth-centred metres at sea level. Distances between near places are their horizontal distances."""
    import pymap3d

    return np.column_stack(pymap3d.geodetic2ecef(latitude, longitude, 0))
