"""`image-seg`: `<stamp>.png` of classes. `lidar-seg`: `<stamp>.npy` of a class for each point."""

from functools import partial
from statistics import mode
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import FormatError, PredictionError, naming, one_of
from ..formats import npy, png
from ..formats.classes import Classes
from ..formats.point_text import MAX_ID
from ..geometry.view import Size, View, checked_size
from ..metrics.segmentation import SegmentationScore
from ..release.frame import Frame
from ..release.layout import Modality
from ..release.run import read_image_size
from ..release.storage import File
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission, merged_by_run

PAPER_SIZE = 224


def score_images(
    submission: TreeSubmission,
    protocol: str = "paper",
    scheme: str = "paper",
    size: Size = None,
    ids: str | None = None,
) -> Result:
    selection = submission.select("segmentation", ("mask",), if_present=("image",), scheme=scheme)
    scorer, size = _Scorer(protocol, selection.classes(), ids), checked_size(size)

    def score_frame(pair: tuple[Frame, File]) -> tuple[SegmentationScore, str, File]:
        frame, file = pair
        prediction = file.decode(png.decode_ids)
        view_size, view = _view_of(frame, file, prediction.shape, size)
        return scorer.score(file, prediction, frame.mask(view_size)), view, file

    pairs = submission.frame_files("png")
    scored = submission.attempt(score_frame, pairs)
    usual = mode([view for _, view, _ in scored] or [""])
    submission.problems += [
        f"{file.path}: at {view}, but others are at {usual}; one score cannot mix them"
        for _, view, file in scored
        if view != usual
    ]
    submission.stop_on_problems()
    result = scorer.result(submission, pairs, [score for score, _, _ in scored], {"size": size})
    result.details["scored_at"] = usual
    result.notes.insert(0, f"Scored at {usual}.")
    return result


def score_scans(
    submission: TreeSubmission, protocol: str = "paper", scheme: str = "paper", ids: str | None = None
) -> Result:
    selection = submission.select("segmentation", ("point_labels",), if_present=("points",), scheme=scheme)
    scorer = _Scorer(protocol, selection.classes(), ids)

    def score_frame(pair: tuple[Frame, File]) -> SegmentationScore:
        frame, file = pair
        prediction = np.atleast_1d(file.decode(npy.decode_array).squeeze())
        try:
            truth = frame.point_labels(prediction)
        except FormatError:  # only now is the scan worth parsing, to tell whose count is wrong
            truth = frame.point_labels()
        if prediction.shape != truth.shape:
            raise FormatError(
                f"{file.path}: expected a class for each of {len(truth)} points, found shape {prediction.shape}. "
                + ("Take the argmax." if prediction.ndim > 1 else "After voxel sampling, index it with `inverse`.")
            )
        return scorer.score(file, prediction, truth)

    pairs = submission.frame_files("npy")
    return scorer.result(submission, pairs, submission.run(score_frame, pairs), {})


def view_size(frame: Frame, shape: tuple[int, ...], size: Size) -> Size:
    """The `size` at which a prediction of this shape shows the frame."""
    if size is None and shape == (PAPER_SIZE, PAPER_SIZE) != frame.image_size:
        return PAPER_SIZE
    return size or (shape[0], shape[1])


def _view_of(frame: Frame, file: File, shape: tuple[int, ...], size: Size) -> tuple[Size, str]:
    chosen, (width, height) = view_size(frame, shape, size), frame.image_size
    if size is not None and shape != (expected := View.of(width, height, size).shape):
        raise FormatError(f"{file.path}: {shape[1]} x {shape[0]}, and --size asks for {expected[1]} x {expected[0]}")
    if isinstance(chosen, int):
        return chosen, f"the centre square, {chosen} x {chosen}"
    if shape == (height, width):
        return chosen, "full size"
    if shape[::-1] == read_image_size(frame.file(Modality.MASK)):  # the images were shrunk, and the masks were not
        return chosen, "the masks' full size"
    if size is None:
        raise FormatError(
            f"{file.path}: {shape[1]} x {shape[0]}; expected the image's {width} x {height}, or {PAPER_SIZE} x "
            f"{PAPER_SIZE} for its centre square. For another size, pass the dataset's as --size."
        )
    return chosen, f"the whole image, {shape[1]} x {shape[0]}"


def as_classes(prediction: Array, classes: Classes, ids: str | None) -> Array:
    if ids != "raw":
        return prediction
    if (
        prediction.dtype.kind not in "iu"
        or not 0 <= prediction.min(initial=0) <= int(prediction.max(initial=0)) <= MAX_ID
    ):
        raise FormatError(f"raw ids are integers from 0 to {MAX_ID}")
    return classes.from_raw(prediction if prediction.dtype == np.uint8 else prediction.astype(np.uint16))


class _Scorer:
    """`ids` says what the predictions hold. None takes them as classes, unless they behave like raw ids."""

    def __init__(self, protocol: str, classes: Classes, ids: str | None) -> None:
        self._classes, self._ids = classes, ids and one_of(ids, ("classes", "raw"), "ids")
        self._new = partial(SegmentationScore, protocol, classes)
        self._new()

    def score(self, file: File, prediction: Array, truth: Array) -> SegmentationScore:
        score = self._new()
        with naming(file.path):
            score.update(as_classes(prediction, self._classes, self._ids), truth)
        return score

    def result(
        self,
        submission: TreeSubmission,
        pairs: list[tuple[Frame, File]],
        scores: list[SegmentationScore],
        settings: dict[str, Any],
    ) -> Result:
        total, runs = merged_by_run((frame for frame, _ in pairs), scores, self._new)
        frames = [
            FrameScore(frame.sequence, frame.stamp, score.accuracy, frame, file)
            for (frame, file), score in zip(pairs, scores, strict=True)
        ]
        shares = total.counts.sum(axis=1)[total.scored] / (total.counts[total.scored].sum() or np.nan)
        classes = {
            name: {"iou": iou, "share": share} for (name, iou), share in zip(total.iou.items(), shares, strict=True)
        }
        tables, settings = {"class": classes, "run": runs}, settings | {"ids": self._ids or "classes"}
        result = submission.result(total.protocol, total.compute(), settings, tables, Ranking("accuracy", True, frames))
        unpredicted = int(total.counts[total.scored, -1].sum())
        result.details |= {
            "absent_classes": total.absent,
            "classes": total.names,
            "confusion": total.confusion,
            "unpredicted": unpredicted,
        }
        result.plotted["classes"] = self._classes
        if total.absent:
            result.notes.append(f"In neither truth nor prediction, so left out of the mean: {', '.join(total.absent)}.")
        if unpredicted:
            result.notes.append(f"{unpredicted} predictions are 255, and count as misses.")
        if self._ids is None:
            self._check_for_raw_ids(total, result)
        return result

    def _check_for_raw_ids(self, total: SegmentationScore, result: Result) -> None:
        """Raw ids below the number of classes are valid classes too, but each lands on the wrong one."""
        counts, names = total.counts, total.names
        moved = [(true, raw) for true, raw in enumerate(self._classes.raw_ids) if true != raw and raw < len(names)]
        confused = [(true, raw) for true, raw in moved if 2 * counts[true, raw] > counts[true].sum()]
        if not confused or 20 * sum(counts[true, true] for true, _ in moved) > sum(counts[pair] for pair in confused):
            return
        evidence = "; ".join(f"{names[true]} (class {true}) is mostly predicted as {raw}" for true, raw in confused)
        message = (
            f"{result.coverage['predictions']}: the predictions look like the files' raw ids: {evidence}. "
            "Pass --ids raw if they are, and --ids classes if not."
        )
        if len(confused) > 1:
            raise PredictionError(message)
        result.warnings.append(message)
