"""Matching and interpolating along sorted nanosecond stamps."""

import numpy as np

from ..arrays import Bool, Float64, Int64

SECOND = 1_000_000_000


def nearest(stamps: Int64, queries: Int64) -> Int64:
    """The index of the closest of the sorted, non-empty `stamps` to each query; the earlier on a tie."""
    after = np.searchsorted(stamps, queries).clip(max=len(stamps) - 1)
    before = (after - 1).clip(min=0)
    return np.where(queries - stamps[before] <= stamps[after] - queries, before, after)


def contains(stamps: Int64, queries: Int64) -> Bool:
    """Which queries are among the sorted `stamps`."""
    return stamps.searchsorted(queries, "right") > stamps.searchsorted(queries)


def median_period(stamps: Int64) -> int:
    """The usual step of sorted stamps, or 0 for fewer than two. The lower median, so that gaps lose ties."""
    steps = np.sort(np.diff(stamps))
    return int(steps[(len(steps) - 1) // 2]) if len(steps) else 0


def bracket(stamps: Int64, queries: Int64, *, reach: int) -> tuple[Int64, Int64, Float64, Bool]:
    """The two samples around each query, the second one's weight, and whether one is within `reach`.

    Past either end the outermost two are used, which extrapolates.
    """
    second = np.searchsorted(stamps, queries).clip(1, None).clip(None, len(stamps) - 1)
    first = (second - 1).clip(min=0)
    span = stamps[second] - stamps[first]
    weight = np.where(span > 0, (queries - stamps[first]) / np.maximum(span, 1), 0.0)
    return first, second, weight, np.abs(stamps[nearest(stamps, queries)] - queries) <= reach
