"""WebUAV-3M's one-pass scores of a tracker."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..arrays import Float64, Int64, as_array
from ..errors import UsageError, one_of
from .base import Metrics, Score
from .boxes import closeness, iou, is_absent

PROTOCOLS = {"webuav-3m": 21, "101-thresholds": 101}
"""With their numbers of overlap thresholds."""

_MEASURES = {"auc": "iou", "pre": "distance", "npre": "relative_distance", "cauc": "complete_iou"}
_OVERLAPS = ("auc", "cauc")
_PRECISION_PIXELS = 20


class TrackingScore(Score):
    """`auc`, `pre`, `npre`, `cauc` and `macc`, for each sequence and then averaged."""

    def __init__(self, protocol: str = "webuav-3m") -> None:
        self.protocol = one_of(protocol, PROTOCOLS, "protocol")
        overlaps, pixels = np.linspace(0, 1, PROTOCOLS[protocol]), np.arange(51.0)
        self.thresholds = {"auc": overlaps, "pre": pixels, "npre": pixels / 100, "cauc": overlaps}
        self._strict = protocol == "webuav-3m"
        self._parts: dict[str, list[Float64]] = {name: [np.empty((0, len(at)))] for name, at in self.thresholds.items()}
        self._parts["macc"] = [np.empty(0)]

    def update(self, prediction: Any, truth: Any) -> None:
        """One sequence, as two N x 4: left, top, width, height. Zeros or NaN say that the target is absent."""
        boxes, true = (as_array(values).astype(np.float64) for values in (prediction, truth))
        if boxes.shape != true.shape or true.shape[1:] != (4,) or not len(true):
            raise UsageError(f"expected two N x 4 arrays of boxes; got {boxes.shape} and {true.shape}")
        if np.isinf(boxes).any() or np.isinf(true).any():
            raise UsageError("a box is infinite; zeros or NaN say that the target is absent")
        self.add_sequences([boxes], [true])

    def add_sequences(self, predictions: Sequence[Float64], truths: Sequence[Float64]) -> Float64:
        """Several at once, unchecked. Returns each frame's accuracy, with the first boxes replaced by the truth."""
        lengths = np.array([len(truth) for truth in truths])
        starts = lengths.cumsum() - lengths
        boxes, truth = (
            np.concatenate([rows.T for rows in tracks], axis=1, out=np.empty((4, lengths.sum())))
            for tracks in (predictions, truths)
        )
        first, first_truth = boxes[:, starts], truth[:, starts]
        boxes[:, starts] = first_truth
        measures = closeness(boxes, truth)
        for name, measure in _MEASURES.items():
            self._parts[name].append(self._passes(name, measures[measure], starts, lengths) / lengths[:, None])
        accuracy = _accuracy(measures["iou"], boxes, truth)
        # mAcc alone scores the first box as it was given.
        change = _accuracy(iou(first, first_truth), first, first_truth) - accuracy[starts]
        self._parts["macc"].append((np.add.reduceat(accuracy, starts) + change) / lengths)
        return accuracy

    @property
    def curves(self) -> dict[str, Float64]:
        """The share of frames that pass each of `thresholds`."""
        return {name: np.concatenate(self._parts[name]).mean(axis=0) for name in _MEASURES}

    @property
    def sequences(self) -> dict[str, Float64]:
        """Each metric's value in each sequence."""
        parts = {name: np.concatenate(rows) for name, rows in self._parts.items()}
        scores = parts | {"pre": parts["pre"][:, _PRECISION_PIXELS], "npre": parts["npre"].mean(axis=1)}
        for name in _OVERLAPS:
            heights = parts[name] if self._strict else (parts[name][:, 1:] + parts[name][:, :-1]) / 2
            scores[name] = heights.mean(axis=1)
        return scores

    def compute(self) -> Metrics:
        return {name: float(values.mean()) if len(values) else np.nan for name, values in self.sequences.items()}

    def _passes(self, name: str, values: Float64, starts: Int64, lengths: Int64) -> Int64:
        """Sequences x thresholds. NaN sorts last, so a distance that is NaN passes none."""
        side: Any = "left" if name in _OVERLAPS and not self._strict else "right"
        ordered, counts = values.copy(), []
        for start, stop in zip(starts.tolist(), (starts + lengths).tolist(), strict=True):
            (frames := ordered[start:stop]).sort()
            counts.append(frames.searchsorted(self.thresholds[name], side))
        return lengths[:, None] - np.array(counts) if name in _OVERLAPS else np.array(counts)

    def _settings(self) -> object:
        return self.protocol

    def _add(self, other: Self) -> None:
        self._parts = {name: parts + other._parts[name] for name, parts in self._parts.items()}


def _accuracy(overlap: Float64, boxes: Float64, truth: Float64) -> Float64:
    """The overlap, or 1 where the target is rightly said to be absent."""
    accuracy, missed = overlap.copy(), np.flatnonzero(overlap == 0)
    accuracy[missed] = is_absent(truth.take(missed, axis=1)) & is_absent(boxes.take(missed, axis=1))
    return accuracy


def nearest_bins(indicators: Float64, centres: Float64) -> Int64:
    """Of evenly spaced `centres`. As in the toolkit, a tie goes to the lower, and what is not finite to the first."""
    values = np.where(np.isfinite(indicators), indicators, centres[0]).clip(centres[0], centres[-1])
    lower = np.minimum((values - centres[0]) / (centres[1] - centres[0]), len(centres) - 2).astype(np.int64)
    return lower + (centres[1:].take(lower) - values < values - centres.take(lower))


def after_occlusion(counter: Float64) -> Float64:
    """From a count of occluded frames: an occlusion's length in the visible frames among the five after it, else 0."""
    lengths = np.zeros(len(counter))
    for end in np.flatnonzero(counter[1:] < counter[:-1]):
        lengths[end + 1 : end + 6] = counter[end]
    return lengths * (counter == 0)
