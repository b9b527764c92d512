"""The paper's pipeline on a synthetic flight: map to masks to point labels to a map again."""

import base64
import json
import shutil
from collections import Counter, defaultdict
from dataclasses import replace

import cv2
import numpy as np
import open3d
import pytest
import torch

from uavscenes import (
    DepthDataset,
    FormatError,
    MissingDataError,
    UAVScenes,
    UsageError,
    extract_bag,
    fuse,
    import_poses,
    project_tree,
    render_depth,
    render_labels,
    verify,
    write_tum,
)
from uavscenes.formats import ply
from uavscenes.maps import votes
from uavscenes.release.catalogue import CLASSES
from uavscenes.simulation import write_bag, write_map
from uavscenes.simulation.scene_map import labelled_mesh

from .helpers import contents, encoded, files, pixels, python


@pytest.fixture(scope="module")
def mesh(flight, tmp_path_factory):
    return write_map(flight, tmp_path_factory.mktemp("map"))


@pytest.fixture(scope="module")
def coarse(flight, tmp_path_factory):
    return write_map(flight, tmp_path_factory.mktemp("map"), step=4)


@pytest.fixture(scope="module")
def cloud(flight, tmp_path_factory):
    """50 points a square metre, strewn over the mesh, also where nothing sees them."""
    vertices, triangles, ids = labelled_mesh(flight, 0.25)
    corners, random = vertices[triangles], np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    faces = np.repeat(np.arange(len(ids)), random.poisson(50 * areas))
    points = np.einsum("ni,nij->nj", random.dirichlet((1, 1, 1), len(faces)), corners[faces]).astype(np.float32)
    columns = dict(zip("xyz", points.T, strict=True)) | {"scalar_Constant": ids[faces].astype(np.float32)}
    (path := tmp_path_factory.mktemp("map") / "cloud.ply").write_bytes(
        ply.encode_header(columns, len(points)) + ply.encode_rows(columns)
    )
    return path


@pytest.fixture(scope="module")
def sharp(flight):
    """At the usual tests' width, a pixel is 0.4 m, and that alone mislabels 2% of the points."""
    return replace(flight, width=918)


@pytest.fixture(scope="module")
def sharp_bag(sharp, tmp_path_factory):
    return write_bag(sharp, tmp_path_factory.mktemp("bag") / "AMtown01.bag")


@pytest.fixture
def own(sharp_bag, flight, tmp_path):
    """Extracted with point times, and given its true poses."""
    extract_bag(sharp_bag, tmp_path / "own", scan_format="npy", progress=False)
    stamps = flight.stamps_at(50)
    write_tum(tmp_path / "poses.tum", stamps, flight.world_from_camera(stamps))
    import_poses(tmp_path / "own", tmp_path / "poses.tum")
    return tmp_path / "own"


@pytest.fixture
def unlabelled(tree):
    for folder in tree.glob("*_label"):
        shutil.rmtree(folder)
    return tree


def draw(image, *shapes, size=(306, 256)):
    keys = "label", "shape_type", "points", "group_id", "mask"
    content = {"version": "5.5.0", "flags": {}, "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes]}
    content |= {"imagePath": image.name, "imageData": None, "imageWidth": size[0], "imageHeight": size[1]}
    image.with_suffix(".json").write_text(json.dumps(content))


@pytest.mark.parametrize("kind", ["mesh", "cloud"])
def test_map_to_masks_to_point_labels(kind, own, sharp, request):
    for number, image in enumerate(files(own, "CAM")):
        truth = sharp.picture(number).mask
        outlines = [
            (name, "polygon", np.resize(outline, (max(len(outline), 3), 2)).tolist())
            for name, raw_id in (("Sedan", 20), ("truck", 24))
            for outline in cv2.findContours((truth == raw_id).view("u1"), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        ]
        draw(image, *outlines, size=(918, 768))
    (report,) = render_labels(own, map=request.getfixturevalue(kind))
    assert report.written == 12 and "roof" in report.classes and "sedan" not in report.classes
    project_tree(own, deskew=True, progress=False)
    masks, points, vehicles = [], [], 0
    for number, frame in enumerate(UAVScenes(own)["AMtown01"]):
        masks.append(np.mean(frame.raw_mask() == sharp.picture(number).mask))
        seen = frame.camera.project(frame.points(deskew=True), frame.camera_from_lidar)
        inside = ((seen >= -0.5) & (seen < (917.5, 767.5))).all(axis=1)
        points.append(np.mean((frame.raw_point_labels() == sharp.sweep(number).ids)[inside]))
        assert np.array_equal(frame.instances() > 0, np.isin(frame.raw_mask(), (20, 24)))
        vehicles += frame.instances().any()
    print(kind, "pixels", np.mean(masks), "points", np.mean(points))
    assert np.mean(masks) > 0.98 and np.mean(points) > 0.98 and vehicles and not verify(own).damaged


def test_depth_agrees_with_the_deskewed_lidar(own, mesh):
    shutil.copytree(mesh.parents[1], own / mesh.parents[1].name)
    assert "12 frames rendered" in python("-m", "uavscenes", "render", "depth", own).stdout
    gaps = []
    for frame in UAVScenes(own)["AMtown01"]:
        sparse = frame.depth(deskew=True)
        gaps += list(np.abs(frame.dense_depth() - sparse)[sparse > 0])
    print("median", np.median(gaps))
    assert np.median(gaps) < 0.05
    assert np.allclose(pixels(files(own, "CAM_depth_cm")[-1]) / 100, frame.dense_depth())


def test_the_depth_dataset_takes_dense_depth(own, coarse):
    options = {"sequences": ["AMtown01"], "size": (128, 153), "crop": 96, "augment": True}
    with pytest.raises(MissingDataError, match="interval1_CAM_depth_cm"):
        DepthDataset(own, dense=True, **options)
    render_depth(own, map=coarse, width=153)
    for seed in range(4):
        sparse, dense = (
            DepthDataset(own, dense=each, **options)[torch.manual_seed(seed) and 3] for each in (False, True)
        )
        assert torch.equal(sparse["image"], dense["image"]) and torch.equal(sparse["intrinsics"], dense["intrinsics"])
        assert dense["depth"].all() and (dense["depth"] - sparse["depth"])[sparse["depth"] > 0].abs().median() < 0.1


def test_a_later_depth_format_is_refused(own, coarse, monkeypatch):
    render_depth(own, map=coarse, width=32)
    monkeypatch.setattr("uavscenes.formats.depth_png.VERSION", 0)
    with pytest.raises(FormatError, match=r"\.png: format version 1"):
        UAVScenes(own)["AMtown01"][0].dense_depth()


def test_shapes_and_their_instances(unlabelled, coarse):
    patch = base64.b64encode(encoded(np.eye(3, dtype=np.uint8) * 255)).decode()
    draw(
        files(unlabelled, "CAM")[0],
        ("car", "rectangle", [[40, 40], [20, 20]], 0),
        ("sedan", "polygon", [[100, 20], [120, 20], [120, 40]], 0),
        ("truck", "rotation", [[200, 100], [220, 120], [200, 140], [180, 120]], 0),
        ("Solar_Panel", "circle", [[300, 300], [300, 320]]),
        ("person", "point", [[5, 5]]),
        ("truck", "mask", [[400, 400], [404, 404]], 6, patch),
        size=(612, 512),
    )
    (report,) = render_labels(unlabelled, map=coarse)
    assert report.written == 11 and "no class is named 'car', 'person'" in str(report.errors[0])
    result = python(
        "-m", "uavscenes", "render", "labels", unlabelled, "--map", coarse, "--rename=car=sedan", "--rename=person="
    )
    assert "1 frames rendered" in result.stdout and "11 were there" in result.stdout
    frame = UAVScenes(unlabelled)["AMtown01"][0]
    at = [15, 12, 60, 150, 201, 202], [15, 58, 100, 150, 201, 200]
    assert list(frame.instances()[at]) == [1, 1, 50_001, 50_002, 7, 0]
    assert list(frame.raw_mask()[at][:5]) == [20, 20, 24, 15, 24] and (frame.instances()[:30, :30] == 1).sum() == 121


def test_masks_are_kept_unless_overwritten(tree, coarse, tmp_path):
    before = contents(tree)
    assert render_labels(tree, map=coarse)[0].kept == 12
    assert render_labels(tree, map=coarse, out=tmp_path / "out", measured_only=True)[0].written == 3
    assert contents(tree) == before
    render_labels(tree, map=coarse, overwrite=True)
    mask, coloured = (pixels(files(tree, kind)[0]) for kind in ("CAM_label_id", "CAM_label_color"))
    assert np.array_equal(mask, pixels(files(tmp_path / "out", "CAM_label_id")[0]))
    assert np.array_equal(CLASSES.raw_palette[mask], coloured)


def test_class_numbers_are_not_taken_for_raw_ids(unlabelled, flight, tmp_path):
    vertices, triangles, ids = labelled_mesh(flight, 4)
    (path := tmp_path / "map.ply").write_bytes(ply.encode_mesh(vertices, triangles, CLASSES.from_raw(ids)))
    with pytest.raises(FormatError, match=r"map\.ply: no class has the raw id .*--ids classes"):
        render_labels(unlabelled, map=path)
    render_labels(unlabelled, map=path, ids="classes")
    assert np.mean(pixels(files(unlabelled, "CAM_label_id")[0]) == flight.picture(0).mask) > 0.7


def test_a_map_in_another_frame_is_refused(unlabelled, sites, coarse, flight, tmp_path):
    vertices, triangles, ids = labelled_mesh(flight, 4)
    (path := tmp_path / "map.ply").write_bytes(ply.encode_mesh(vertices + 5000, triangles, ids))
    for render in (render_labels, render_depth):
        (report,) = render(unlabelled, map=path)
        assert not report.written and "sees none of it" in str(report.errors[0])
    with pytest.raises(UsageError, match="different sites"):
        render_depth(sites, map=coarse, out=tmp_path)


def test_fuse_gives_the_world_back(own, flight, tmp_path):
    folder = files(own, "LIDAR")[0].parent.with_name("interval1_LIDAR_label_id")
    folder.mkdir()
    for number, scan in enumerate(files(own, "LIDAR")):
        np.savetxt(folder / f"{scan.stem}.txt", flight.sweep(number).ids, "%d")
    result = python("-m", "uavscenes", "fuse", own, "--out", tmp_path / "map.ply")
    assert "from 12 scans" in result.stdout and "roof" in result.stdout
    found = open3d.t.io.read_point_cloud(str(tmp_path / "map.ply")).point
    points, ids = found.positions.numpy(), found.scalar_label.numpy().ravel()
    hits = flight.world.cast(points + np.array([0, 0, 50]), np.tile((0, 0, -1.0), (len(points), 1)))
    assert np.mean(hits.ids == ids) > 0.97 and np.median(np.abs(hits.distance - 50)) < 0.1
    assert not np.isin(ids, (20, 24)).any() and np.array_equal(found.colors.numpy(), CLASSES.raw_palette[ids])
    assert "sedan" in fuse(own, tmp_path / "all.ply", without=[]).voxels


def test_points_outside_the_image_do_not_vote_for_background(tree, tmp_path):
    for scan, labels in zip(files(tree, "LIDAR"), files(tree, "LIDAR_label_id"), strict=True):
        scan.write_text("50.0 0.0 0.0\n10.0 50.0 0.0\n")
        labels.write_text("0\n0\n")
    assert fuse(tree, tmp_path / "map.ply").voxels == {"background": 12}
    with pytest.raises(UsageError, match="--overwrite"):
        fuse(tree, tmp_path / "map.ply")


@pytest.mark.parametrize("held", [64, 1000, 1 << 22])
def test_the_vote_is_the_same_in_any_amount_of_memory(held, tmp_path, monkeypatch):
    monkeypatch.setattr(votes, "HELD", held)
    random, tally = np.random.default_rng(held), defaultdict(Counter)
    election = votes.Election(grid := votes.Grid(0.5, np.array([3, -4, 5])), tmp_path)
    for _ in range(10):
        points, classes = random.normal(0, 1, (150, 3)), random.integers(0, 4, 150, np.uint8)
        election.add(grid.ballots(points, np.eye(4), classes))
        for centre, label in zip((points // 0.5 + 0.5) * 0.5, classes, strict=True):
            tally[tuple(centre)][label] += 1
    found = [
        (tuple(centre), count, label) for part in election.winners() for centre, label, count in zip(*part, strict=True)
    ]
    assert found == sorted((centre, *max((n, label) for label, n in its.items())) for centre, its in tally.items())
