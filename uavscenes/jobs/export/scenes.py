"""COLMAP and nerfstudio: each run as a scene of pinhole images, poses and a cloud."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bytes, Float64
from ...errors import UsageError, warn
from ...formats import colmap, jpeg_crop, ply, png
from ...geometry.camera import Camera
from ...geometry.view import WHOLE, Region, Size, View, checked_size
from ...geometry.voxels import checked_voxel_size
from ...maps.finding import map_of, maps_under
from ...release.parts import part_of
from ...release.pinhole import centred, pinhole_view
from ...release.sequence import Sequence
from ..cloud import Cloud, cloud_of_map, coloured_cloud
from . import images
from .base import Content, Format, Item, Request, local_origin, shifted, stem


@dataclass
class _Scene:
    """`lens` is the camera at the chosen size, and `camera` that of the exported `region` of its undistorted image."""

    run: Sequence
    folder: str
    lens: Camera
    camera: Camera
    region: Region
    origin: Float64


class _Scenes(Format):
    def __init__(
        self, request: Request, size: Size, centre: bool, interpolated: bool, voxel_size: float, cloud: bool
    ) -> None:
        super().__init__(request)
        if request.test:
            raise UsageError("a scene's test views are every fifth of its own run, so this format takes no --test")
        self._size, self._voxel_size, self._with_cloud = checked_size(size), checked_voxel_size(voxel_size), cloud
        runs = request.runs("image", "pose", interpolated=interpolated)
        self._scenes: dict[str, _Scene] = {}
        self.items = []
        for run in runs:
            lens = View.of(*run.run.image_size, self._size).camera(run.map_camera)
            camera, region = centred(lens) if centre else (lens.undistorted(), WHOLE)
            folder, suffix = f"{run.name}/" * (len(runs) > 1), images.suffix_of(run)
            self._scenes[run.name] = _Scene(run, folder, lens, camera, region, local_origin([run]))
            held_out = set(part_of(request.data[run.name], "novel-view", "test", (), False)[0].stamps.tolist())
            self.items += [
                Item(frame, "test" if frame.stamp in held_out else "train", (f"{folder}images/{stem(frame)}.{suffix}",))
                for frame in run
            ]
        self.basis = tuple(scene.lens for scene in self._scenes.values())

    def frame_files(self, item: Item) -> tuple[Iterable[Content], None]:
        scene, (path,) = self._scenes[item.frame.sequence], item.paths
        size = scene.lens.width, scene.lens.height
        if not (any(scene.lens.distortion) or self._size) and (file := images.unchanged(item.frame, size, path)):
            if scene.camera == scene.lens:
                return [file], None
            if path.endswith("jpg") and (lossless := jpeg_crop.cropped(file.read(), *scene.region)):
                return [lossless], None
        pixels = pinhole_view(item.frame, self._size or size[::-1])[scene.region]
        return [images.encoded(np.ascontiguousarray(pixels), path)], None

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        for name, scene in self._scenes.items():
            if items := [item for item, _ in done if item.frame.sequence == name]:
                frames = scene.run.where(np.isin(scene.run.stamps, [item.frame.stamp for item in items]))
                names = {item.paths[0].rpartition("/")[2]: item.split for item in items}
                cloud = self._cloud(scene, frames.where(np.array(list(names.values())) == "train") or frames)
                for path, content in self._describe(scene, names, shifted(frames.poses, scene.origin), cloud):
                    yield scene.folder + path, content

    def _cloud(self, scene: _Scene, frames: Sequence) -> Cloud:
        """From the training views alone, so that nothing of the held-out ones leaks in."""
        if self._with_cloud and (scanned := frames.having("points")):
            cloud, errors = coloured_cloud(scanned, self._voxel_size, scene.origin, **self._request.spread)
            self._request.errors += errors
            return cloud
        if self._with_cloud and (found := map_of(frames.name, maps_under(self._request.data.root))):
            return cloud_of_map([found.cloud] if found.cloud else found.surface, frames, self._voxel_size, scene.origin)
        if self._with_cloud:
            warn(f"{frames.name} has neither scans nor a map, so its scene has no cloud to start from")
        return Cloud(np.empty((0, 3), np.float32), np.empty((0, 3), np.uint8))

    @abstractmethod
    def _describe(
        self, scene: _Scene, names: dict[str, str], poses: Float64, cloud: Cloud
    ) -> Iterator[tuple[str, Bytes]]:
        """`names` gives each image's split."""


class Colmap(_Scenes):
    def __init__(
        self,
        request: Request,
        size: Size = None,
        centre: bool = True,
        interpolated: bool = False,
        voxel_size: float = 0.5,
        cloud: bool = True,
    ) -> None:
        super().__init__(request, size, centre, interpolated, voxel_size, cloud)
        made = "frames.bin", "rigs.bin", "points3D.ply"
        self.derived = tuple(f"{scene.folder}sparse/0/{name}" for scene in self._scenes.values() for name in made)

    def _describe(
        self, scene: _Scene, names: dict[str, str], poses: Float64, cloud: Cloud
    ) -> Iterator[tuple[str, Bytes]]:
        yield "sparse/0/cameras.bin", colmap.encode_cameras(scene.camera)
        yield "sparse/0/images.bin", colmap.encode_images(list(names), poses)
        yield "sparse/0/points3D.bin", colmap.encode_points(*cloud)
        yield "sparse/0/test.txt", "".join(f"{name}\n" for name in names if names[name] == "test").encode()


class Nerfstudio(_Scenes):
    def __init__(
        self,
        request: Request,
        size: Size = None,
        centre: bool = False,
        interpolated: bool = False,
        voxel_size: float = 0.5,
        cloud: bool = True,
    ) -> None:
        super().__init__(request, size, centre, interpolated, voxel_size, cloud)

    def _describe(
        self, scene: _Scene, names: dict[str, str], poses: Float64, cloud: Cloud
    ) -> Iterator[tuple[str, Bytes]]:
        camera, valid = scene.camera, scene.lens.undistorted_valid()[scene.region]
        fields: dict[str, Any] = {"camera_model": "OPENCV", "w": camera.width, "h": camera.height}
        fields |= {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx + 0.5, "cy": camera.cy + 0.5}
        fields |= dict.fromkeys(("k1", "k2", "p1", "p2"), 0.0)
        mask = {} if valid.all() else {"mask_path": "mask.png"}
        if mask:
            yield mask["mask_path"], png.encode_pixels(valid * np.uint8(255))
        if len(cloud.points):
            fields["ply_file_path"] = "sparse_pc.ply"
            yield fields["ply_file_path"], ply.encode_cloud(*cloud, normals=True)
        for key, split in {"train": "train", "val": "test", "test": "test"}.items():
            fields[f"{key}_filenames"] = [f"images/{name}" for name in names if names[name] == split]
        fields["frames"] = [
            {"file_path": f"images/{name}", "transform_matrix": matrix, **mask}
            for name, matrix in zip(names, (poses * (1, -1, -1, 1) + 0.0).tolist(), strict=True)  # to OpenGL's axes
        ]
        yield "transforms.json", json.dumps(fields, indent=1).encode()
