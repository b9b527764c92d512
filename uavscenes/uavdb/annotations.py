"""The images and objects of a split, from what `label` wrote or from the published layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Float64
from ..errors import MissingDataError, UsageError, listed, one_of, warn
from ..files import StrPath
from ..formats import coco, footage, yolo
from ..names import as_list
from ..release.run import read_image_size
from ..release.storage import DiskFile
from .catalogue import SPLITS
from .records import Label, read_records


class Target(NamedTuple):
    """`category` counts from 1, as in COCO. `mask` is an RLE."""

    category: int
    box: Float64
    mask: coco.Rle | None


class Annotated(NamedTuple):
    """`label` is there for an image that `label` wrote."""

    id: int
    path: Path
    video: str
    width: int
    height: int
    targets: list[Target]
    label: Label | None


def image_folders(root: Path) -> dict[str, Path]:
    """By split, those that have images."""
    places = ((split, root / at) for split in SPLITS for at in (split, f"{split}/images", f"images/{split}"))
    return {split: path for split, path in places if any(f.suffix.lower() in footage.PICTURES for f in path.glob("*"))}


def read_split(root: StrPath, split: str, videos: Iterable[str] | None = None) -> list[Annotated]:
    """In the order of the files' names. Boxes are the YOLO files', so that corrections to those count."""
    top, one_split = Path(root).expanduser(), one_of(split, (*SPLITS, "all"), "split") != "all"
    folders = image_folders(top)
    if not folders or (one_split and split not in folders):
        raise MissingDataError(f"{top}: no images in images/{split} or {split}; the splits there: {listed(folders)}")
    known = {label.stem: (record.name, label) for record in read_records(top) for label in record.labels}
    files = [(name, path) for name, folder in folders.items() for path in footage.files_in(folder, footage.PICTURES)]
    first_id, items, unlabelled = max((label.id for _, label in known.values()), default=0) + 1, [], []
    for number, (name, path) in enumerate(files, first_id):
        if name == split or not one_split:
            video, label = known.get(path.stem, (path.stem.rpartition("_")[0] or path.stem, None))
            text = _label_path(top, path)
            unlabelled += [path.name] * (not (has_text := text.exists()))
            items.append(_read(label.id if label else number, path, video, text if has_text else None, label))
    if len(unlabelled) == len(items):
        raise MissingDataError(
            f"{top}: no image of {split} has a label file, such as {_label_path(top, items[0].path)}"
        )
    if unlabelled:
        warn(f"{len(unlabelled)} image(s) in {top} have no label file, and count as empty: {listed(unlabelled, 10)}")
    if videos is None:
        return items
    wanted, found = set(as_list(videos)), sorted({item.video for item in items})
    if unknown := wanted - set(found):
        raise UsageError(f"{top}: {split} has no video {listed(sorted(unknown))}; it has {listed(found)}")
    return [item for item in items if item.video in wanted]


def as_coco(items: list[Annotated]) -> dict[str, Any]:
    """`file_name` is within the split's folder of images."""
    images, annotations = [], list[dict[str, Any]]()
    for item in items:
        images.append({"id": item.id, "file_name": item.path.name, "width": item.width, "height": item.height})
        images[-1] |= {"video": item.video} | ({"frame": item.label.frame} if item.label else {})
        for category, box, mask in item.targets:
            entry: dict[str, Any] = {
                "id": len(annotations) + 1,
                "image_id": item.id,
                "category_id": category,
                "iscrowd": 0,
            }
            entry |= {
                "bbox": box.round(3).tolist(),
                "area": coco.area(mask) if mask else round(float(box[2] * box[3]), 3),
            }
            entry |= {"segmentation": mask} if mask else {}
            if (label := item.label) and _is_unchanged(label, box):
                entry |= {"point": label.point, "certainty": label.certainty}
                entry |= {"mask_bbox": label.mask_box, "mask_failed": label.mask_failed} if mask else {}
            annotations.append(entry)
    numbers = sorted({1, *(entry["category_id"] for entry in annotations)})
    categories = [{"id": number, "name": "drone" if number == 1 else f"class {number - 1}"} for number in numbers]
    return {"images": images, "annotations": annotations, "categories": categories}


def _label_path(top: Path, picture: Path) -> Path:
    folders = ("labels" if part == "images" else part for part in picture.parent.relative_to(top).parts)
    return Path(top, *folders, f"{picture.stem}.txt")


def _read(number: int, path: Path, video: str, text: Path | None, label: Label | None) -> Annotated:
    width, height = read_image_size(DiskFile(str(path)))
    targets = []
    for found in DiskFile(str(text)).decode(lambda data: yolo.decode_objects(data, width, height)) if text else []:
        if found.outline is not None:
            mask = coco.from_polygons([found.outline.ravel().tolist()], width, height)
        elif (
            label and label.mask and _is_unchanged(label, found.box) and (width, height) == (label.width, label.height)
        ):
            mask = {"size": [height, width], "counts": label.mask}
        else:
            mask = None
        targets.append(Target(found.category + 1, found.box, mask))
    return Annotated(number, path, video, width, height, targets, label)


def _is_unchanged(label: Label, box: Float64) -> bool:
    """A label tool rounds the boxes that it saves again."""
    return bool(np.abs(box - label.box).max() < 1)
