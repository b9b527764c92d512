"""`detection`: COCO results against a labelled folder or a COCO file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from ..arrays import Bytes, Float64
from ..errors import FormatError, PredictionError, UAVScenesError, UsageError, listed
from ..formats import coco
from ..formats.json_text import json_fault
from ..formats.table import decode_text
from ..release.storage import DiskFile
from ..uavdb import catalogue
from ..uavdb.annotations import as_coco, read_split
from .result import Curves, Result, Shown
from .submission import Submission

Entries = list[dict[str, Any]]

_KINDS = {"bbox": ("", "Boxes"), "segm": ("mask_", "Masks")}


class _Image(msgspec.Struct):
    id: int
    width: int
    height: int
    file_name: str = ""


class _Object(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    segmentation: coco.Segmentation | None = None
    iscrowd: int | bool = 0


class _Category(msgspec.Struct):
    id: int


class _Truth(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def score(submission: Submission) -> Result:
    if not isinstance(submission.root, str | os.PathLike):
        raise UsageError("detection takes the path of a labelled folder, or of a COCO file")
    root, file = Path(submission.root).expanduser(), _results_file(Path(submission.predictions).expanduser())
    if root.is_file():
        if submission.sequences is not None or submission.split != "test":
            raise UsageError(f"{root} is one COCO file, which has no videos or splits to choose from")
        truth, videos = DiskFile(str(root)).decode(_decode_truth), {}
    else:
        items = read_split(root, submission.split, submission.sequences)
        truth, videos = msgspec.convert(as_coco(items), _Truth), {item.id: item.video for item in items}
    if not truth.annotations:
        raise UsageError(f"{root}: there is no object to find, so there is no AP")
    try:
        found = DiskFile(str(file)).decode(
            lambda data: _matched(coco.decode_detections(data), truth, submission, not videos)
        )
    except UAVScenesError as error:
        raise PredictionError(str(error)) from None
    objects = _entries(truth.annotations, truth, str(root))
    kinds, notes = ["bbox"], []
    if any("segmentation" in entry for entry in found):
        if bare := sum("segmentation" not in entry for entry in objects):
            notes.append(f"Masks are not scored, since {bare} of the {len(objects)} true objects have none.")
        elif bare := sum("segmentation" not in entry for entry in found):
            raise PredictionError(f"{file}: {bare} of the {len(found)} detections have no segmentation")
        else:
            kinds.append("segm")
    precisions = {kind: _precisions(truth, objects, found, kind) for kind in kinds}
    metrics = {
        _KINDS[kind][0] + name: float(value.mean())
        for kind, table in precisions.items()
        for name, value in (("ap50", table[0]), ("ap50_95", table))
    }
    result = submission.result("coco", metrics, {"most_detections": 100}, {})
    result.coverage |= {
        "root": str(root),
        "frames": len(truth.images),
        "objects": len(objects),
        "detections": len(found),
    }
    result.shown, result.notes = [Shown("", {"All": metrics})], notes
    if videos:
        result.scope, names = f"of the {submission.split} split", sorted(set(videos.values()))
        lacking = [
            name
            for name, split in catalogue.SPLIT_OF.items()
            if submission.split in (split, "all") and name not in names
        ]
        lacking *= submission.sequences is None and any(name in catalogue.SPLIT_OF for name in names)
        result.coverage |= {
            "split": submission.split,
            "videos": names,
            "missing_videos": lacking,
            "partial": bool(lacking),
        }
        result.warnings += [f"{root} lacks these of the paper's videos: {listed(lacking)}"] * bool(lacking)
    for kind, table in precisions.items():
        lines = {f"[{table[row].mean():.3f}] IoU {0.5 + row / 20:g}": table[row] for row in (0, 5)}
        title = f"{_KINDS[kind][1]}: precision against recall"
        result.curves[_KINDS[kind][1].lower()] = Curves(title, "Recall", "Precision", np.linspace(0, 1, 101), lines)
    return result


def _results_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    if len(files := sorted(path.glob("predictions.json")) or sorted(path.glob("[!.]*.json"))) != 1:
        raise PredictionError(f"{path}: expected one JSON file of COCO results; found {listed(files)}")
    return files[0]


def _decode_truth(data: Bytes) -> _Truth:
    try:
        return msgspec.json.decode(text := decode_text(data), type=_Truth)
    except msgspec.DecodeError as error:
        raise FormatError(f"expected COCO's images, annotations and categories; {json_fault(error, text)}") from None


def _matched(detections: list[coco.Detection], truth: _Truth, submission: Submission, is_file: bool) -> Entries:
    """An image is named by its id, or by its file with or without the extension, as ultralytics does."""
    ids: dict[int | str, int] = {str(image.id): image.id for image in truth.images}
    ids |= {
        name: image.id for image in truth.images for name in (Path(image.file_name).stem, Path(image.file_name).name)
    }
    ids |= _by_number({at.image_id for at in detections if not at.file_name}, truth, is_file)
    kept, surplus = [], dict[str, None]()
    for detection in detections:
        key = Path(detection.file_name).name if detection.file_name else detection.image_id
        if key in ids:
            detection.image_id = ids[key]
            kept.append(detection)
        else:
            surplus[f"image {key}"] = None
    if surplus and not kept:
        example = truth.images[0]
        raise FormatError(
            f"no detection is for an image of this split: {listed(surplus, 5)}. "
            f"Expected an image_id such as {example.id} or {Path(example.file_name).stem!r}."
        )
    submission.surplus += surplus
    given, known = {detection.category_id for detection in kept}, {category.id for category in truth.categories}
    if len(given) == len(known) == 1 and given | known <= {0, 1}:  # YOLO counts from 0, and COCO from 1
        for detection in kept:
            detection.category_id = min(known)
    elif given - known:
        raise FormatError(
            f"category_id {listed(sorted(given - known))} is not among the truth's: {listed(sorted(known))}"
        )
    if kept and all(detection.bbox and max(detection.bbox) <= 1 for detection in kept):
        raise FormatError("no number in any bbox is above 1. Give them in pixels, not as shares of the image.")
    return _entries(kept, truth, None)


def _by_number(given: set[int | str], truth: _Truth, is_file: bool) -> dict[Any, int]:
    """A number is an image's id, or its name where that is one. A COCO file's own ids go first."""
    numbers = {key for key in given if isinstance(key, int)}
    by_id, stems = {image.id: image.id for image in truth.images}, (Path(at.file_name).stem for at in truth.images)
    by_name = {int(stem): number for stem, number in zip(stems, by_id, strict=False) if stem.isdecimal()}
    fits_ids, fits_names = numbers <= by_id.keys(), numbers <= by_name.keys()
    if fits_ids == fits_names and not is_file and (both := [key for key in numbers if by_name.get(key, key) != key]):
        raise FormatError(f"image_id {min(both)} may be an id, or an image's name. Give each detection a file_name.")
    return by_name if fits_names and not fits_ids else by_id


def _entries(objects: Sequence[_Object | coco.Detection], truth: _Truth, source: str | None) -> Entries:
    sizes, entries = {image.id: (image.width, image.height) for image in truth.images}, []
    for number, item in enumerate(objects, 1):
        entry: dict[str, Any] = {"id": number, "image_id": item.image_id, "category_id": item.category_id}
        entry |= (
            {"score": item.score, "iscrowd": 0} if isinstance(item, coco.Detection) else {"iscrowd": int(item.iscrowd)}
        )
        try:
            if item.image_id not in sizes:
                raise FormatError("there is no such image")
            if item.segmentation:
                entry["segmentation"] = coco.as_rle(item.segmentation, *sizes[item.image_id])
            entry["bbox"] = list(item.bbox or coco.tight_box(entry["segmentation"]))
        except FormatError as error:
            raise FormatError(f"{source + ': ' if source else ''}in image {item.image_id}: {error}") from None
        entries.append(entry | {"area": 1.0})  # it only sorts objects by size, which is not reported
    return entries


def _precisions(truth: _Truth, objects: Entries, found: Entries, kind: str) -> Float64:
    """At 10 overlaps by 101 recalls, as the mean over the classes that have objects."""
    shared = msgspec.to_builtins({"images": truth.images, "categories": truth.categories})
    scorer = COCOeval_faster(*(COCO(shared | {"annotations": part}) for part in (objects, found)), iouType=kind)
    scorer.params.areaRng, scorer.params.areaRngLbl, scorer.params.maxDets = [[0, 1e10]], ["all"], [100]
    scorer.evaluate()
    scorer.accumulate()
    table = scorer.eval["precision"][..., 0, 0]
    return table[..., table[0, 0] >= 0].mean(axis=2)
