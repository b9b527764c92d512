"""SemanticKITTI and Pointcept: scans with z up, and configurations for what a drone sees."""

import io
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...arrays import Array, Bytes, Float32, Float64, Int64
from ...errors import listed, warn
from ...formats.classes import IGNORE
from ...formats.npy import encode_array
from ...formats.stamps import format_stamp
from ...geometry.upright import turned
from ...release import catalogue
from ...release.frame import Frame
from ...release.selection import shared_classes
from ...release.sequence import Sequence
from ...release.vertical import Vertical
from .base import Content, Format, Item, Request, local_origin, number_lines, python_config, shifted, stem

_GRID = 0.25  # metres; from 100 m up, a scan's points are about twice that apart


class _Scans(Format):
    def __init__(self, request: Request, scheme: str = "paper", up: ArrayLike | None = None) -> None:
        super().__init__(request)
        runs = [run.having("point_labels") or run for run in request.runs("points")]
        if short := [run.name for run in runs if len(run) < len(request.data[run.name].having("points"))]:
            warn(f"{request.data.root}: scans of {', '.join(short)} are left out for want of point_labels")
        splits = request.splits(runs, "segmentation", scheme)
        self._runs = [(run, split if run[0].has("point_labels") else "test") for run, split in splits]
        if unlabelled := [run.name for run, _ in self._runs if not run[0].has("point_labels")]:
            request.notes.append(f"without point labels, and in test for inference: {listed(unlabelled)}")
        self._classes, self._vertical = shared_classes(runs), Vertical(runs, up)
        posed = [run for run in runs if run.having("pose")]
        self.basis = self._classes, *(run.poses for run in posed), *(run.camera_from_lidar for run in posed)
        self.items = [item for run, split in self._runs for item in self._items(run, split)]

    @abstractmethod
    def _items(self, run: Sequence, split: str) -> Iterator[Item]: ...

    def _read(self, frame: Frame) -> tuple[Float32, Float32, Array | None]:
        """The points, their strength from 0 to 1, and their classes."""
        scan = frame.scan()
        points = turned(scan.points, self._vertical.upright_from_lidar(frame))
        strength = np.zeros(len(points)) if scan.reflectivity is None else (scan.reflectivity / 255).clip(0, 1)
        return points, strength.astype(np.float32), frame.point_labels(points) if frame.has("point_labels") else None


class _Survey(NamedTuple):
    counts: Int64
    bounds: Float64
    pose: Float64 | None


class SemanticKitti(_Scans):
    SURVEYS = True

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """The release's runs keep their numbers, whichever of them are exported."""
        order = list(dict.fromkeys([*catalogue.RELEASED, *sorted(run.name for run, _ in self._runs)]))
        return {run.name: order.index(run.name) for run, _ in self._runs}

    def _items(self, run: Sequence, split: str) -> Iterator[Item]:
        kinds = ["velodyne/{:06d}.bin", *["labels/{:06d}.label"] * run[0].has("point_labels")]
        for number, frame in enumerate(run):
            yield Item(frame, split, tuple(self._folder(run) + kind.format(number) for kind in kinds))

    def frame_files(self, item: Item) -> tuple[Iterable[Content], _Survey]:
        points, strength, labels = self._read(frame := item.frame)
        rows, pose = np.empty((len(points), 4), "<f4"), None
        rows[:, :3], rows[:, 3] = points, strength
        if frame.has("pose"):
            pose = frame.world_from_lidar.matrix.copy()
            pose[:3, :3] = pose[:3, :3] @ self._vertical.upright_from_lidar(frame).T
        bounds = np.array([(axis.min(initial=np.inf), axis.max(initial=-np.inf)) for axis in points.T], np.float64)
        survey = _Survey(np.bincount([] if labels is None else labels, minlength=256), bounds, pose)
        return [rows.tobytes(), *([] if labels is None else [labels.astype("<u4").tobytes()])], survey

    def index(self, done: list[tuple[Item, _Survey]]) -> Iterator[tuple[str, Bytes]]:
        for run, _ in self._runs:
            poses = [survey.pose for item, survey in done if item.frame.sequence == run.name]
            # Readers pair these files' lines with the scans by position, so a gap would shift them.
            if len(poses) < len(run):
                warn(f"{run.name} gets no poses.txt, calib.txt or times.txt until its damaged frames are mended")
                continue
            stamps = [frame.scan_stamp for frame in run]
            yield f"{self._folder(run)}times.txt", "".join(f"{format_stamp(s - stamps[0])}\n" for s in stamps).encode()
            yield f"{self._folder(run)}calib.txt", b"Tr: " + number_lines(np.eye(4)[:3].reshape(1, 12))
            if all(pose is not None for pose in poses):
                local = shifted(np.array(poses), local_origin([run]))
                yield f"{self._folder(run)}poses.txt", number_lines(local[:, :3].reshape(-1, 12))
            elif run.having("pose"):
                warn(f"{run.name} gets no poses.txt, since some of its frames have no pose")
        if done:
            yield "uavscenes.yaml", self._configuration([survey for _, survey in done])

    def _folder(self, run: Sequence) -> str:
        return f"sequences/{self._numbers[run.name]:02d}/"

    def _configuration(self, surveys: list[_Survey]) -> bytes:
        from ruamel.yaml import YAML

        classes, counts = self._classes, np.sum([survey.counts for survey in surveys], axis=0)
        # Their class 0 is never scored, like our background.
        scored = [number for number, raw_id in enumerate(classes.raw_ids) if raw_id]
        inverse = dict(enumerate([classes.raw_ids.index(0) if 0 in classes.raw_ids else IGNORE, *scored]))
        labels, bounds = [*range(len(classes)), IGNORE], np.array([survey.bounds for survey in surveys])
        splits = {"train": "train", "valid": "val", "test": "test"}
        fields = {
            "name": "uavscenes",
            "labels": dict(zip(labels, [*classes.names, "unlabeled"], strict=True)),
            "color_map": dict(zip(labels, classes.colorize(np.array(labels))[:, ::-1].tolist(), strict=True)),
            "content": dict(zip(labels, (counts[labels] / max(int(counts.sum()), 1)).tolist(), strict=True)),
            "learning_map": dict.fromkeys(labels, 0) | {label: number for number, label in inverse.items()},
            "learning_map_inv": inverse,
            "learning_ignore": {number: number == 0 for number in inverse},
            "split": {
                key: [self._numbers[run.name] for run, its in self._runs if its == splits[key]] for key in splits
            },
            "sequence_names": {number: name for name, number in self._numbers.items()},
            "min_volume_space": np.floor(bounds[:, :, 0].min(axis=0)).tolist(),
            "max_volume_space": np.ceil(bounds[:, :, 1].max(axis=0)).tolist(),
            "voxel_size": _GRID,
        }
        writer = YAML(typ="safe", pure=True)
        writer.version = 1, 1  # their PyYAML would take a class named "no" for false
        writer.dump(fields, stream := io.BytesIO())
        return stream.getvalue()


class Pointcept(_Scans):
    def _items(self, run: Sequence, split: str) -> Iterator[Item]:
        assets = ["coord", "strength", *["segment"] * run[0].has("point_labels")]
        for frame in run:
            yield Item(frame, split, tuple(f"{split}/{run.name}_{stem(frame)}/{asset}.npy" for asset in assets))

    def frame_files(self, item: Item) -> tuple[Iterable[Content], None]:
        points, strength, labels = self._read(item.frame)
        segment = [] if labels is None else [np.where(labels == IGNORE, -1, labels.astype(np.int32))]
        return map(encode_array, [points, strength[:, None], *segment]), None

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        folders, count = self._request.configured(self._runs), len(self._classes)
        grid = {"type": "GridSample", "grid_size": _GRID, "hash_type": "fnv", "return_grid_coord": True}

        def dataset(split: str, transform: list[dict[str, Any]], **more: Any) -> dict[str, Any]:
            root = str(self._request.out)
            return {
                "type": "DefaultDataset",
                "split": folders[split],
                "data_root": root,
                "transform": transform,
                **more,
            }

        def collect(*keys: str) -> list[dict[str, Any]]:
            features = {"keys": ("coord", "grid_coord", *keys), "feat_keys": ("coord", "strength")}
            return [{"type": "ToTensor"}, {"type": "Collect", **features}]

        turn = {"type": "RandomRotate", "angle": [-1, 1], "axis": "z", "center": [0, 0, 0], "p": 1.0}
        sample = [grid | {"mode": "train"}, *collect("segment")]
        testing = {"voxelize": grid | {"mode": "test"}, "crop": None, "post_transform": collect("index")}
        backbone = {"type": "SpUNet-v1m1", "in_channels": 4, "num_classes": count}
        loss = {"type": "CrossEntropyLoss", "loss_weight": 1.0, "ignore_index": -1}
        values = {
            "_base_": ["../_base_/default_runtime.py"],
            "batch_size": 8,
            "epoch": 50,
            "eval_epoch": 50,
            "model": {"type": "DefaultSegmentor", "backbone": backbone, "criteria": [loss]},
            "optimizer": {"type": "AdamW", "lr": 0.002, "weight_decay": 0.01},
            "scheduler": {"type": "OneCycleLR", "max_lr": 0.002},
            "data": {
                "num_classes": count,
                "ignore_index": -1,
                "names": list(self._classes.names),
                "train": dataset("train", [turn, {"type": "RandomFlip", "p": 0.5}, *sample]),
                "val": dataset("val", sample),
                "test": dataset("test", [], test_mode=True, test_cfg=testing | {"aug_transform": [[]]}),
            },
        }
        comment = (
            "Copy this into Pointcept's configs/uavscenes/. No range is clipped: the ground is 80 m or more below."
        )
        yield "uavscenes_config.py", python_config(comment, values)
