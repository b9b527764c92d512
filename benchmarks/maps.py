"""Rendering a mesh of five million faces, and fusing scans."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import open3d

from uavscenes import SceneMap
from uavscenes.arrays import Array
from uavscenes.formats.ply import encode_cloud
from uavscenes.simulation.scene_map import labelled_mesh

from .inputs import Inputs
from .measure import Row, duration, in_turns, limit_row, one_core, peak_megabytes, python, ratio_row, seconds
from .tools import median_of_three

_BASELINE = "-m", "benchmarks.baselines.maps"


def rendering(inputs: Inputs) -> Iterator[Row]:
    flight, mesh, out = replace(inputs.flight, frames=300, speed=8), inputs.folder / "Mesh.ply", inputs.folder / "out"
    vertices, triangles, ids = labelled_mesh(flight, 0.225)
    _write_text(mesh, vertices, triangles)
    name, camera = f"{len(triangles) / 1e6:.1f}M faces", flight.camera
    pose = flight.world_from_camera(flight.image_stamps[100])[0]
    bare, scene = open3d.t.geometry.RaycastingScene(), SceneMap(mesh, threads=1)
    bare.add_triangles(vertices.astype(np.float32), triangles.astype(np.uint32))
    directions = camera.pixel_rays() @ pose[:3, :3].T
    rays = open3d.core.Tensor(np.hstack([np.broadcast_to(pose[:3, 3], directions.shape), directions]).astype("f4"))
    with one_core():
        yield Row(f"{name}: parsing the text, and the index", "", duration(seconds(scene.load)), "", "", True)
        yield Row(f"{name}: from the cache", "", duration(seconds(SceneMap(mesh, threads=1).load)), "", "", True)
        before, after = in_turns(lambda: bare.cast_rays(rays, 1), lambda: scene.depth(camera, pose))
        yield ratio_row(f"{name}: a frame, against a bare cast", before, after, round(1 / 1.3, 2))
    for frames in (6, 60):
        command = "-m", "uavscenes", "render", "depth", inputs.tree(frames), "--map", mesh, "--out", out
        with one_core():
            before = python(*_BASELINE, "depth", inputs.tree(frames), inputs.parameters, out, mesh)
            yield ratio_row(f"render depth, {frames} frames", before, median_of_three(out, *command))
    shutil.rmtree(out, ignore_errors=True)
    mesh.touch()
    yield limit_row("render depth, parsing the text: memory", peak_megabytes(*command) / 1000, 4, "GB")
    centres = vertices[triangles].mean(axis=1).astype(np.float32)
    (cloud := inputs.folder / "cloud.ply").write_bytes(encode_cloud(centres, np.zeros(centres.shape, np.uint8), ids))
    scene = SceneMap(cloud)
    with one_core():
        (spent,) = in_turns(lambda: scene.labels(camera, pose))
    yield Row(f"{len(centres) / 1e6:.1f}M points: a frame's labels", "", duration(spent), "", "", True)


def fusing(inputs: Inputs) -> Iterator[Row]:
    out = inputs.folder / "fused"
    for frames in (60, 600):
        command = "-m", "uavscenes", "fuse", inputs.tree(frames), "--out", out / "map.ply"
        with one_core():
            before = python(*_BASELINE, "fuse", inputs.tree(frames), inputs.parameters, out)
            yield ratio_row(
                f"fuse, {frames} frames", before, median_of_three(out, *command), 2 if frames > 60 else None
            )
    for frames in (600, 6000):
        command = "-m", "uavscenes", "fuse", inputs.tree(frames), "--out", out / "map.ply"
        yield limit_row(f"fuse, {frames} frames: memory", peak_megabytes(*command, "--overwrite"), 1000, "MB")


def _write_text(path: Path, vertices: Array, triangles: Array) -> None:
    mesh = open3d.geometry.TriangleMesh(
        *(open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(triangles))
    )
    open3d.io.write_triangle_mesh(str(path), mesh, write_ascii=True)
