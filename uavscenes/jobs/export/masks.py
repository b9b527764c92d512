"""mmsegmentation and COCO: images with their masks."""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import msgspec
import numpy as np

from ...arrays import Array, Bytes
from ...errors import one_of
from ...formats import coco, png
from ...names import chosen_names
from ...release.catalogue import VEHICLES
from ...release.selection import shared_classes
from . import images
from .base import Content, Format, Item, Request, python_config, stem

_DESCRIPTION = (
    "Each instance is a connected component of a semantic mask, not an annotated object: "
    "touching objects are one, and an object cut by something above it is two."
)
_CROP = 768


class _Masks(Format):
    def __init__(self, request: Request, scheme: str) -> None:
        super().__init__(request)
        runs = request.runs("image", "mask")
        self._runs, self._classes = request.splits(runs, "segmentation", scheme), shared_classes(runs)
        self._suffix, self.basis = images.suffix_of(*runs), (self._classes,)

    def _items(self, *patterns: str) -> list[Item]:
        return [
            Item(frame, split, tuple(pattern.format(split, f"{run.name}_{stem(frame)}") for pattern in patterns))
            for run, split in self._runs
            for frame in run
        ]


class Mmseg(_Masks):
    def __init__(self, request: Request, scheme: str = "paper") -> None:
        super().__init__(request, scheme)
        self.items = self._items(f"img_dir/{{}}/{{}}.{self._suffix}", "ann_dir/{}/{}.png")

    def frame_files(self, item: Item) -> tuple[Iterable[Content], None]:
        return [images.as_it_is(item.frame, item.paths[0]), png.encode_pixels(item.frame.mask())], None

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        metainfo = {"classes": self._classes.names, "palette": list(map(list, self._classes.colors))}
        folders = self._request.configured(self._runs)

        def loader(split: str, *steps: dict[str, Any]) -> dict[str, Any]:
            training, split = split == "train", folders[split]
            loading = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations"}]
            dataset = {
                "type": "BaseSegDataset",
                "data_root": str(self._request.out),
                "data_prefix": {"img_path": f"img_dir/{split}", "seg_map_path": f"ann_dir/{split}"},
                "img_suffix": f".{self._suffix}",
                "metainfo": metainfo,
                "pipeline": [*loading, *steps, {"type": "PackSegInputs"}],
            }
            sampler = {"type": "InfiniteSampler" if training else "DefaultSampler", "shuffle": training}
            return {"batch_size": 4 if training else 1, "num_workers": 4, "sampler": sampler, "dataset": dataset}

        crop, flip = {"type": "RandomCrop", "crop_size": (_CROP, _CROP)}, {"type": "RandomFlip", "prob": 0.5}
        values: dict[str, Any] = {"crop_size": (_CROP, _CROP), "train_dataloader": loader("train", crop, flip)}
        for split in ("val", "test"):
            values |= {f"{split}_dataloader": loader(split), f"{split}_evaluator": {"type": "IoUMetric"}}
        comment = f"List this file in a configuration's _base_, and give the model {len(self._classes)} classes."
        yield "uavscenes_config.py", python_config(comment, values)


class Coco(_Masks):
    SURVEYS = True

    def __init__(self, request: Request, scheme: str = "paper", classes: Iterable[str] = VEHICLES) -> None:
        super().__init__(request, scheme)
        self._names = [one_of(name, self._classes.names, "a class") for name in chosen_names(classes, ())]
        self.items = self._items(f"images/{{}}/{{}}.{self._suffix}")

    def frame_files(self, item: Item) -> tuple[Iterable[Content], Any]:
        mask = item.frame.mask()
        found = [
            {"category_id": category, **instance}
            for category, name in enumerate(self._names, 1)
            for instance in _components(mask, self._classes.names.index(name))
        ]
        return [images.as_it_is(item.frame, item.paths[0])], (mask.shape, found)

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        categories = [{"id": number, "name": name} for number, name in enumerate(self._names, 1)]
        for split in dict.fromkeys(item.split for item, _ in done):
            pictures: list[dict[str, Any]] = []
            instances: list[dict[str, Any]] = []
            for number, (item, ((height, width), found)) in enumerate(done, 1):
                if item.split == split:
                    name = item.paths[0].rpartition("/")[2]
                    pictures.append({"id": number, "file_name": name, "width": width, "height": height})
                    first = len(instances) + 1
                    instances += [{"id": own, "image_id": number, **each} for own, each in enumerate(found, first)]
            content = {"info": {"description": _DESCRIPTION}, "categories": categories, "images": pictures}
            yield f"annotations/instances_{split}.json", msgspec.json.encode(content | {"annotations": instances})


def _components(mask: Array, number: int) -> Iterator[dict[str, Any]]:
    """Vehicles are small, so only the bands of rows that have any are searched."""
    inside = (mask == number).view(np.uint8)
    edges = np.flatnonzero(np.diff(inside.max(axis=1), prepend=0, append=0)).tolist()
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        shift, _, across, _ = cv2.boundingRect(inside[start:stop])
        _, labels, stats, _ = cv2.connectedComponentsWithStats(inside[start:stop, shift : shift + across])
        for label, (left, top, width, height, area) in enumerate(stats.tolist()[1:], 1):
            window, box = labels[top : top + height, left : left + width], [shift + left, start + top, width, height]
            segmentation = coco.encode_window(window == label, box[0], box[1], mask.shape[1], mask.shape[0])
            yield {"bbox": box, "area": area, "iscrowd": 0, "segmentation": segmentation}
