"""IoU and accuracy, from counts summed over all pixels or points."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float64, Int64, UInt8, as_array
from ..errors import UsageError, listed, one_of
from ..formats.classes import IGNORE, Classes
from ..jit import kernel
from ..release.catalogue import CLASSES
from .base import Metrics, Score

PROTOCOLS = ("paper", "all-classes")
_LANES = 4


class SegmentationScore(Score):
    """`classes` is a dataset's table, or a list of names whose first is the background.

    Under `paper`, true background is not scored, background predicted elsewhere is a miss, and the mean is over
    the other classes. Under `all-classes` it is a class like any other. Either way, a class that is in neither
    truth nor prediction is left out of the mean, true 255 is ignored, and a predicted 255 is a miss.
    """

    def __init__(self, protocol: str = "paper", classes: Classes | Sequence[str] = CLASSES) -> None:
        self.protocol = one_of(protocol, PROTOCOLS, "protocol")
        self.names = classes.names if isinstance(classes, Classes) else tuple(classes)
        self._raw_ids = classes.raw_ids if isinstance(classes, Classes) else tuple(range(len(classes)))
        self.scored = (np.array(self._raw_ids) != 0) | (protocol == "all-classes")
        """Which classes count."""
        self.counts: Int64 = np.zeros((len(self.names), len(self.names) + 1), np.int64)
        """Truth by prediction, background included. The last column counts predictions of 255."""

    def update(self, prediction: ArrayLike, truth: ArrayLike) -> None:
        """Classes in two arrays of one shape, such as a mask, a batch of masks or a scan's labels."""
        predicted, true = _whole_numbers(prediction, "prediction"), _whole_numbers(truth, "truth")
        if predicted.shape != true.shape:
            hint = ". Take the argmax of class scores." if predicted.ndim == true.ndim + 1 else ""
            raise UsageError(f"the prediction has shape {predicted.shape} and the truth {true.shape}{hint}")
        count, true_words, predicted_words = len(self.names), _as_words(true), _as_words(predicted)
        # After the classes' rows come one for ignored truth and one for impossible truth.
        rows, table = np.minimum(np.arange(256), count + 1).astype(np.uint8), np.zeros((count + 2, 256, _LANES), "i8")
        rows[IGNORE] = count
        if true_words is not None and predicted_words is not None:
            _count_pairs(true_words, predicted_words, rows, table.reshape(-1))
        counts = table[: count + 1, [*range(count), IGNORE]].sum(axis=2)
        if counts.sum() != -(-true.size // 8) * 8:
            self._refuse(predicted, "prediction")
            self._refuse(true, "truth")
        self.counts += counts[:count]

    def compute(self) -> Metrics:
        """`miou`, `accuracy` over the scored pixels, and `class_accuracy`, the mean of the classes' recalls."""
        hits, totals = self.counts.diagonal()[self.scored], self.counts.sum(axis=1)[self.scored]
        with np.errstate(invalid="ignore"):
            return {
                "miou": _mean(self._iou()),
                "accuracy": self.accuracy,
                "class_accuracy": _mean(hits / totals),
            }

    @property
    def accuracy(self) -> float:
        return int(self.counts.diagonal()[self.scored].sum()) / (int(self.counts[self.scored].sum()) or np.nan)

    @property
    def iou(self) -> dict[str, float]:
        """For each scored class; NaN for an absent one."""
        names = (name for name, scored in zip(self.names, self.scored, strict=True) if scored)
        return dict(zip(names, self._iou().tolist(), strict=True))

    @property
    def absent(self) -> list[str]:
        """The classes left out of the mean."""
        return [name for name, value in self.iou.items() if np.isnan(value)]

    @property
    def confusion(self) -> Int64:
        """Truth by prediction, over the scored pixels."""
        return self.counts[:, :-1] * self.scored[:, None]

    def _iou(self) -> Float64:
        hits = self.counts.diagonal()
        unions = self.counts.sum(axis=1) + self.confusion.sum(axis=0) - hits
        with np.errstate(invalid="ignore"):
            return hits[self.scored] / unions[self.scored]

    def _refuse(self, values: Array, role: str) -> None:
        present, last = np.unique(values), len(self.names) - 1
        if len(wrong := present[(present < 0) | (present > last) & (present != IGNORE)]):
            hint = ". These look like the files' raw ids." if set(wrong.tolist()) & set(self._raw_ids) else ""
            raise UsageError(f"the {role} has {listed(wrong, 5)}, and classes are 0 to {last}, or 255 for none{hint}")

    def _settings(self) -> object:
        return self.protocol, self.names

    def _add(self, other: Self) -> None:
        self.counts += other.counts


def _mean(values: Float64) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else float("nan")


def _whole_numbers(values: ArrayLike, role: str) -> Array:
    array = as_array(values)
    if array.dtype.kind == "f" and (~np.isfinite(array) | (array != np.floor(array)) | (np.abs(array) > 1e4)).any():
        raise UsageError(f"the {role} has values that are not finite, or not whole; expected classes")
    if array.dtype.kind not in "biuf":
        raise UsageError(f"the {role} is of type {array.dtype}; expected classes")
    return array


def _as_words(values: Array) -> Array | None:
    """The values as bytes, eight to a word and padded with 255; None if one does not fit in a byte."""
    if values.dtype == np.uint8 and not values.size % 8:
        return np.require(np.ascontiguousarray(values).reshape(-1).view(np.uint64), requirements=["A", "W"])
    padded = np.empty(-(-values.size // 8) * 8, np.uint8)
    padded[values.size :] = IGNORE
    if values.dtype == np.uint8:
        padded[: values.size] = values.reshape(-1)
    elif not _narrow(np.require(values, np.int64, ["C", "A", "W"]).reshape(-1), padded):
        return None
    return padded.view(np.uint64)


@kernel
def _narrow(values: Int64, out: UInt8) -> bool:
    bits = 0
    for i in range(len(values)):
        out[i] = values[i]
        bits |= values[i]
    return 0 <= bits < 256


@kernel
def _count_pairs(truth: Array, prediction: Array, rows: UInt8, table: Int64) -> None:
    """Add up `table[rows[truth], prediction]`, eight pixels at a time.

    Inside a region the words repeat, and are only counted. Neighbouring pixels add to different lanes of the
    table, so that they do not wait for each other.
    """
    u = np.uint64  # unsigned indices spare numba's handling of negative ones
    at, count = u(0), u(len(truth))
    while at < count:
        first, second, start = truth[at], prediction[at], at
        at += u(1)
        while at < count and (truth[at] ^ first) | (prediction[at] ^ second) == u(0):
            at += u(1)
        repeats = np.int64(at - start)
        for place in range(8):
            row, column = u(rows[first >> u(8 * place) & u(255)]), second >> u(8 * place) & u(255)
            table[(row << u(8) | column) * u(_LANES) + u(place % _LANES)] += repeats
