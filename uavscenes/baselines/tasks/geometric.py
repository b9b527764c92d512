"""Localisation by geometry: retrieve training frames, match features that LiDAR has placed in 3D, and solve PnP."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ...arrays import Bytes, Float32, Float64, Int64, UInt8, as_array
from ...datasets.base import FrameDataset
from ...datasets.tensors import Sample
from ...errors import MissingDataError, listed, warn
from ...formats.stamps import format_stamp
from ...geometry.features import Features, depths_at, matches, pose_from_matches, root_sift, sift
from ...geometry.view import View
from ...jobs import runner
from ...release.frame import Frame
from ...release.tree import UAVScenes
from ..networks.aggregators import Vlad
from ..processes import Processes
from ..runs import Runs
from ..settings import Settings
from .pose import Localiser

_RETRIEVED = 5
_VOCABULARY_FRAMES = 100
_TOLERANCE = 3  # pixels


class Located(NamedTuple):
    world_from_camera: Float64
    solved: bool


class GeometricLocaliser(Localiser):
    """Its weights are the map: for each training frame a VLAD vector, and its features with their 3D points."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._vlad, self._map = Vlad(128), dict[str, Any]()

    def to(self, *_: Any, **__: Any) -> GeometricLocaliser:
        return self  # OpenCV's work is on the CPU

    def state_dict(self, *_: Any, **__: Any) -> dict[str, torch.Tensor]:  # type: ignore[override]
        return {name: torch.from_numpy(array) for name, array in self._map.items()} | self._vlad.state_dict()

    def load_state_dict(self, state_dict: Any, *_: Any, **__: Any) -> Any:
        self._map = {name: tensor.numpy() for name, tensor in state_dict.items() if name != "centres"}
        return self._vlad.load_state_dict({"centres": state_dict["centres"]})

    def prepare(self, dataset: FrameDataset, processes: Processes) -> None:
        selection = dataset.selection
        frames = [frame for run in selection.sequences for frame in run.having("points")]
        if lacking := set(range(len(self.settings.outputs))) - {self._site(frame.sequence) for frame in frames}:
            sites = listed(self.settings.outputs[site] for site in sorted(lacking))
            raise MissingDataError(
                f"{selection.data.root}: the training runs of {sites} have no scans to take depth from"
            )
        found = runner.run_all(self._placed, frames, label="map", progress=processes.progress)
        some = [root_sift(descriptors) for descriptors, _ in found[:: -(-len(found) // _VOCABULARY_FRAMES)]]
        self._vlad.fit(torch.from_numpy(np.concatenate(some)))
        self._map = {
            "sites": np.array([self._site(frame.sequence) for frame in frames]),
            "poses": np.stack([frame.world_from_camera.matrix for frame in frames]),
            "vectors": np.stack([self._vector(root_sift(descriptors)) for descriptors, _ in found]),
            "starts": np.cumsum([0, *(len(points) for _, points in found)]),
            "descriptors": np.concatenate([descriptors for descriptors, _ in found]),
            "points": np.concatenate([points for _, points in found]),
        }

    def inputs(self, data: UAVScenes, split: str, runs: Runs) -> FrameDataset:
        return FrameDataset(self._selection(data, split, runs), ())

    def predict(self, batch: Sample, frames: list[Frame]) -> Iterable[Located]:
        return runner.run_all(self._located, frames, label="localise", progress=False)

    def encode(self, frames: Sequence[Frame], values: list[Located]) -> Bytes:
        if lost := [format_stamp(frame.stamp) for frame, value in zip(frames, values, strict=True) if not value.solved]:
            warn(
                f"{frames[0].sequence}: {len(lost)} of {len(frames)} frames have too few matches, and get the pose of "
                f"the most similar training frame: {listed(lost, 5)}"
            )
        return super().encode(frames, [value.world_from_camera for value in values])

    def _features(self, frame: Frame) -> tuple[Features, View]:
        grey = np.asarray(cv2.cvtColor(frame.image(self.settings.size), cv2.COLOR_RGB2GRAY), np.uint8)
        return sift(grey), View.of(*frame.image_size, self.settings.size)

    def _placed(self, frame: Frame) -> tuple[UInt8, Float32]:
        """The descriptors of the features that have a depth, and their points in the camera's frame."""
        features, view = self._features(frame)
        depths = depths_at(features.pixels, frame.points(), view.camera(frame.camera), frame.camera_from_lidar)
        points = view.camera(frame.map_camera).rays(features.pixels) * depths[:, None]
        known = np.isfinite(points).all(axis=1)
        return features.descriptors[known], points[known].astype(np.float32)

    def _vector(self, units: Float32) -> Float32:
        return as_array(self._vlad(torch.from_numpy(units)[None])[0])

    def _retrieved(self, frame: Frame, units: Float32) -> Int64:
        likeness = self._map["vectors"] @ self._vector(units)
        candidates = np.flatnonzero(self._map["sites"] == self._site(frame.sequence))
        return candidates[np.argsort(-likeness[candidates], kind="stable")[:_RETRIEVED]]

    def _located(self, frame: Frame) -> Located:
        (features, view), rows, points = self._features(frame), [], []
        own = root_sift(features.descriptors)
        retrieved = self._retrieved(frame, own)
        for other in retrieved.tolist():
            span, pose = slice(*self._map["starts"][other : other + 2]), self._map["poses"][other]
            here, there = matches(own, root_sift(self._map["descriptors"][span]))
            rows.append(here)
            points.append(self._map["points"][span][there] @ pose[:3, :3].T + pose[:3, 3])
        pixels, camera = features.pixels[np.concatenate(rows)], view.camera(frame.map_camera)
        solved = pose_from_matches(pixels, np.concatenate(points), camera, _TOLERANCE)
        return Located(self._map["poses"][retrieved[0]], False) if solved is None else Located(solved.matrix, True)
