"""Recall at K of an exact nearest-neighbour search."""

import hashlib
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Bool, Float64, Int64, as_array
from ..errors import UsageError
from ..release.catalogue import PLACE_RADIUS
from .base import Metrics, Score

NO_POSITIVE = np.iinfo(np.int64).max
_VALUES_AT_ONCE = 1 << 21


class PlaceScore(Score):
    """A database of N x D `descriptors` at N x 2 or N x 3 `positions` in metres.

    A query is recalled at K if one of its K nearest descriptors, by L2, is within `radius` of it. Ties go to the
    earlier row. Queries with nothing within the radius stay in the denominator.
    """

    def __init__(
        self, descriptors: ArrayLike, positions: ArrayLike, radius: float = PLACE_RADIUS, at: Sequence[int] = (1, 5, 10)
    ) -> None:
        from scipy.spatial import KDTree

        self._database, places = _checked(descriptors, positions)
        if not len(places) or not 0 < radius < np.inf or not at or min(at) < 1:
            raise UsageError("recall needs a database, a positive radius, and values of K from 1")
        self.radius, self.at, self._tree = radius, tuple(at), KDTree(places)
        # The search runs in float32, on rows without the part that they share, which would only cost precision.
        with np.errstate(over="ignore", invalid="ignore"):
            centre = self._database.mean(axis=0, dtype=np.result_type(self._database, np.float32))
            self._centred = (self._database - centre).astype(np.float32, copy=False)
            squares = _squares(self._centred)
            self._offsets = squares / 2 + self._centred @ centre.astype(np.float32)
            self._longest, self._centre_length = np.sqrt(squares.max()), np.sqrt(_squares(centre[None]))
        self.ranks: Int64 = np.empty(0, np.int64)
        """For each query, how many rows come before its first positive; exact in which K it is below."""
        self.matches: Int64 = np.empty(0, np.int64)
        """For each query, its nearest row, to float32's precision."""

    def update(self, descriptors: ArrayLike, positions: ArrayLike) -> None:
        """Add queries. Memory does not grow with their number."""
        queries, places = _checked(descriptors, positions)
        if (found := (queries.shape[1], places.shape[1])) != (expected := (self._database.shape[1], self._tree.m)):
            raise UsageError(f"descriptors and positions have {found} columns, and the database's {expected}")
        step = max(256, _VALUES_AT_ONCE // max(len(self._database), queries.shape[1] // 8))
        parts = [self._search(queries[at : at + step], places[at : at + step]) for at in range(0, len(queries), step)]
        self.ranks = np.concatenate([self.ranks, *(ranks for ranks, _ in parts)])
        self.matches = np.concatenate([self.matches, *(matches for _, matches in parts)])

    def compute(self) -> Metrics:
        """`recall@1` and so on."""
        return self.recall(self.ranks)

    def recall(self, ranks: Int64) -> Metrics:
        """The same for some of `ranks`."""
        return {f"recall@{k}": int((ranks < k).sum()) / (len(ranks) or np.nan) for k in self.at}

    def _search(self, queries: Array, places: Float64) -> tuple[Int64, Int64]:
        """Counts the rows that are nearer than the nearest positive, which needs no sorting."""
        pairs = type(self._tree)(places).sparse_distance_matrix(self._tree, self.radius, output_type="ndarray")
        query, row = pairs["i"], pairs["j"]
        with np.errstate(over="ignore", invalid="ignore"):
            # Half the squared distance, less what all rows share.
            reduced = queries.astype(np.float32, copy=False)
            distances = reduced @ self._centred.T
            np.subtract(self._offsets, distances, out=distances)
            best = np.full(len(queries), np.inf, np.float32)
            np.minimum.at(best, query, distances[query, row])
            reach = self._longest * (self._longest + 2 * (self._centre_length + np.sqrt(_squares(reduced))))
            rounding = (reach * ((reduced.shape[1] + 8) * 2.0**-24) + 1e-30).astype(np.float32)
            ranks = _count(distances < (best - rounding)[:, None])
            matches, has_positive = distances.argmin(axis=1), np.bincount(query, minlength=len(queries)) > 0
            beyond = distances > (best + rounding)[:, None]
        close_positives = np.bincount(query[~beyond[query, row]], minlength=len(queries))
        # Where float32 cannot tell on which side of a K the first positive lies, float64 decides.
        worst_ranks, at = len(self._centred) - _count(beyond) - close_positives, np.sort(self.at)
        for i in np.flatnonzero(
            has_positive & (at.searchsorted(ranks, "right") != at.searchsorted(worst_ranks, "right"))
        ):
            rows = np.flatnonzero(~beyond[i])
            order = rows[np.argsort(self._exact_distances(queries[i], rows), kind="stable")]
            ranks[i], matches[i] = np.isin(order, row[query == i], kind="table").argmax(), order[0]
        return np.where(has_positive, ranks, NO_POSITIVE), matches

    def _exact_distances(self, query: Array, rows: Int64) -> Float64:
        parts = np.array_split(rows, 1 + len(rows) * len(query) // _VALUES_AT_ONCE)
        offsets = (np.subtract(self._database[part], query, dtype=np.float64) for part in parts)
        return np.concatenate([_squares(offset) for offset in offsets])

    def _settings(self) -> object:
        return self.radius, self.at, hashlib.sha256(self._centred.tobytes() + self._tree.data.tobytes()).digest()

    def _add(self, other: Self) -> None:
        self.ranks, self.matches = np.append(self.ranks, other.ranks), np.append(self.matches, other.matches)


def _squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def _count(chosen: Bool) -> Int64:
    import cv2

    return cv2.reduce(chosen.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel().astype(np.int64)


def checked_descriptors(descriptors: ArrayLike) -> Array:
    rows = as_array(descriptors)
    if rows.ndim != 2 or not rows.shape[1] or rows.dtype.kind not in "biuf":
        raise UsageError(f"expected a row of numbers for each frame; found {rows.dtype} of shape {rows.shape}")
    # Finite squares settle it in one quick pass.
    if not np.isfinite(_squares(rows)).all() and not (finite := np.isfinite(rows).all(axis=1)).all():
        raise UsageError(f"descriptor {finite.argmin()} is not finite")
    return rows


def _checked(descriptors: ArrayLike, positions: ArrayLike) -> tuple[Array, Float64]:
    rows, places = checked_descriptors(descriptors), as_array(positions).astype(np.float64)
    if places.ndim != 2 or len(places) != len(rows) or not np.isfinite(places).all():
        raise UsageError(f"expected a finite position for each of {len(rows)} descriptors; got shape {places.shape}")
    return rows, places
