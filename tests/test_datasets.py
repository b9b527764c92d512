"""The datasets other than ImageSegDataset, mostly against the simulator's truth."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pyproj
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyquaternion import Quaternion
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import uavscenes
from uavscenes import (
    Camera,
    DepthDataset,
    LidarSegDataset,
    MissingDataError,
    MultiModalDataset,
    NovelViewDataset,
    PlaceRecognitionDataset,
    PoseDataset,
    UAVScenes,
    UAVScenesWarning,
    UsageError,
)
from uavscenes.geometry.ground import heights_above_ground
from uavscenes.geometry.upright import upright_rotation
from uavscenes.geometry.voxels import sample_voxels
from uavscenes.release.catalogue import CLASSES
from uavscenes.simulation import Flight, World, write_release

from .helpers import files, run_folder, zip_tree

ONE = {"sequences": ["AMtown01"]}
PLACES = {"sequences": ["HKairport03", "HKairport_GNSS01"]}


@pytest.fixture(scope="module")
def hover(tmp_path_factory):
    """So slow that a sweep is one instant, with a full scan, over steep ground."""
    flight = Flight(World(1, slope=0.2), name="AMtown01", frames=1, width=612, speed=0.01, start=110, altitude=100)
    return flight, write_release(flight, tmp_path_factory.mktemp("hover"))


def moved(matrix, points):
    matrix = np.asarray(matrix)
    return np.asarray(points, np.float64) @ matrix[:3, :3].T + matrix[:3, 3]


def off_surface(flight, origin, points):
    """How far each world point is, along its ray, from the true surface."""
    return np.abs(flight.world.cast(origin, points - origin).distance - 1) * np.linalg.norm(points - origin, axis=1)


def camera_of(sample):
    height, width = sample["image"].shape[1:]
    return Camera.from_matrix(sample["intrinsics"], width=width, height=height, distortion=sample["distortion"].numpy())


def test_lidar_samples_are_the_files(release):
    sample = LidarSegDataset(release, **ONE)[3]
    assert np.array_equal(sample["points"], np.loadtxt(files(release, "LIDAR")[3], np.float32))
    raw = np.loadtxt(files(release, "LIDAR_label_id")[3], int)
    assert sample["labels"].tolist() == [CLASSES.raw_ids.index(value) for value in raw]
    assert (sample["points"].dtype, sample["labels"].dtype) == (torch.float32, torch.int64)


@pytest.mark.parametrize("options", [{"upright": True}, {"upright": True, "augment": True}, {"augment": True}])
def test_turned_scans_keep_the_true_vertical_and_lead_back(hover, options):
    (flight, root), mirrored = hover, set()
    samples = LidarSegDataset(root, **ONE, **options)
    world_from_lidar = flight.world_from_camera(flight.scan_stamps)[0] @ flight.camera_from_lidar.matrix
    up = np.array([0, 0, 1]) if options.get("upright") else world_from_lidar[2, :3]
    torch.manual_seed(0)
    for sample in (samples[0] for _ in range(6)):
        world_from_points = world_from_lidar @ sample["lidar_from_points"].numpy()
        in_world = moved(world_from_points, sample["points"])
        assert np.median(off_surface(flight, world_from_lidar[:3, 3], in_world)) < 0.05
        assert np.abs(world_from_points[:2, :3] @ up).max() < 2e-3 and world_from_points[2, :3] @ up > 0.94
        mirrored.add(np.linalg.det(world_from_points) < 0)
    assert mirrored == {False, options.get("augment", False)}


def test_without_poses_the_mounting_is_the_vertical(tree):
    (run_folder(tree) / "sampleinfos_interpolated.json").unlink()
    with pytest.warns(UAVScenesWarning, match="AMtown01.*up="):
        sample = LidarSegDataset(tree, **ONE, upright=True)[0]
    x, y, z = LidarSegDataset(tree, **ONE)[0]["points"].T
    assert torch.equal(sample["points"], torch.stack([z, y, -x], dim=1))
    assert torch.equal(LidarSegDataset(tree, **ONE, upright=True, up=(0, 0, 1))[0]["points"][:, 2], z)


@given(st.tuples(*[st.integers(-9, 9)] * 3).filter(any))
def test_the_upright_rotation_is_one(up):
    rotation = upright_rotation(up)
    assert np.allclose(rotation @ up, [0, 0, np.linalg.norm(up)]) and np.allclose(rotation @ rotation.T, np.eye(3))
    assert np.linalg.det(rotation) > 0


@given(st.integers(0, 2**32), st.integers(0, 300), st.floats(0.05, 30))
def test_voxels_equal_numpys_unique(seed, count, size):
    points = np.random.default_rng(seed).normal(0, 10, (count, 3)).astype(np.float32)
    cells, voxels = np.floor(points.astype(float) / size), sample_voxels(points, size)
    assert len(voxels.kept) == len(np.unique(cells, axis=0))
    assert np.array_equal(voxels.coordinates[voxels.inverse], cells)
    assert np.array_equal(voxels.inverse[voxels.kept], np.arange(len(voxels.kept)))


def test_a_batch_of_voxels_maps_back_to_all_points(release):
    whole, thin = LidarSegDataset(release, **ONE), LidarSegDataset(release, **ONE, voxel_size=3, color=True)
    batch = next(iter(DataLoader(thin, batch_size=3, collate_fn=thin.collate, num_workers=1)))
    everything = uavscenes.collate([whole[i] for i in range(3)])
    assert len(batch["points"]) == len(batch["colors"]) == batch["offset"][-1] < len(everything["points"])
    assert torch.equal(batch["voxels"][batch["inverse"]], (everything["points"].double() / 3).floor().int())
    assert torch.equal(batch["batch"][batch["inverse"]], everything["batch"])
    assert torch.equal(batch["all_labels"], everything["labels"])
    assert torch.equal(batch["inverse_offset"], everything["offset"])


def test_a_scan_without_points_is_a_sample_too(tree):
    for kind in ("LIDAR", "LIDAR_label_id"):
        files(tree, kind)[0].write_text("\n")
    fields = ("image", "depth", "height", "point_labels", "point_colors", "point_pixels")
    samples = MultiModalDataset(tree, **ONE, fields=fields, voxel_size=1, augment=True)
    batch = samples.collate([samples[0], samples[1]])
    assert batch["offset"][0] == 0 and not batch["depth"][0].any() and not batch["height_valid"][0].any()


def test_point_colours_are_the_worlds(hover):
    flight, root = hover
    sample, pose = LidarSegDataset(root, **ONE, color=True)[0], UAVScenes(root)["AMtown01"][0].world_from_lidar
    true = flight.world.cast(pose.translation, sample["points"].numpy() @ pose.rotation.T).colours
    assert sample["seen"].all() and np.median(np.abs(255 * sample["colors"].numpy() - true)) < 6
    colors, seen = UAVScenes(root)["AMtown01"][0].point_colors(np.array([[80, 0, 0], [80, 90, 0], [-80, 0, 0]], "f4"))
    assert seen.tolist() == colors.any(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize(
    "options",
    [{}, {"size": 300}, {"size": None, "crop": 256}, {"size": (200, 400), "crop": 300}, {"size": (333, 500)}],
)
def test_depth_lands_on_the_true_surface_after_resize_crop_and_flip(hover, options):
    flight, root = hover
    samples, mirrors = DepthDataset(root, **ONE, augment=True, **options), set()
    world_from_lidar = samples.frame(0).world_from_lidar.matrix
    torch.manual_seed(1)
    for sample in (samples[0] for _ in range(10)):
        rows, columns = np.nonzero(sample["depth"].numpy())
        in_camera = (
            camera_of(sample).rays(np.column_stack([columns, rows])) * sample["depth"].numpy()[rows, columns, None]
        )
        world_from_camera = world_from_lidar @ np.linalg.inv(sample["camera_from_lidar"].numpy())
        errors = off_surface(flight, world_from_camera[:3, 3], moved(world_from_camera, in_camera))
        assert len(errors) > 1000 and np.median(errors) < 0.05 and np.percentile(errors, 90) < 0.15
        mirrors.add(sample["camera_from_lidar"].numpy().round().tobytes())
    assert len(mirrors) >= 3


def test_depth_is_projected_at_the_output_size_and_the_nearest_wins(hover):
    samples = DepthDataset(hover[1], **ONE)
    sample, points = samples[0], samples.frame(0).points()
    in_camera = moved(sample["camera_from_lidar"], points)
    lens = sample["intrinsics"].numpy(), sample["distortion"].numpy()
    columns, rows = np.rint(cv2.projectPoints(in_camera, np.zeros(3), np.zeros(3), *lens)[0][:, 0]).astype(int).T
    expected = np.zeros((448, 448), np.float32)
    for i in np.argsort(-in_camera[:, 2]):
        if 0 <= rows[i] < 448 and 0 <= columns[i] < 448:
            expected[rows[i], columns[i]] = in_camera[i, 2]
    assert sample["image"].shape == (3, 448, 448) and np.allclose(sample["depth"], expected)


@pytest.mark.parametrize(
    "options", [{"size": None}, {"size": 224, "augment": True}, {"size": None, "crop": 520, "augment": True}]
)
def test_all_fields_are_aligned_and_height_is_true_on_ground_and_roofs(hover, options):
    flight, root = hover
    fields = ("image", "mask", "depth", "height", "camera", "map_camera", "pose", "rtk", "point_labels", "point_pixels")
    torch.manual_seed(3)
    sample = MultiModalDataset(root, **ONE, fields=fields, **options)[0]
    rows, columns = np.nonzero(sample["height_valid"].numpy())
    assert torch.allclose(sample["map_intrinsics"], sample["intrinsics"])  # the simulator has one camera
    pose, mask = sample["world_from_camera"].numpy(), sample["mask"].numpy()
    rays = camera_of(sample).rays(np.column_stack([columns, rows])) @ pose[:3, :3].T
    hits = flight.world.cast(pose[:3, 3], rays)
    x, y, z = (pose[:3, 3] + hits.distance[:, None] * rays).T
    errors = np.abs(sample["height"].numpy()[rows, columns] - (z - flight.world.ground_height(x, y)))
    assert (CLASSES.from_raw(hits.ids) == mask[rows, columns]).mean() > 0.97
    assert (roofs := hits.ids == 1).sum() > 500 and np.median(errors[roofs]) < 0.5 and np.median(errors[~roofs]) < 0.1
    assert 0.6 < sample["height_valid"].float().mean() < 1 and not sample["height"][~sample["height_valid"]].any()
    at = sample["point_pixels"].round().long()
    inside = ((at >= 0) & (at < torch.tensor(mask.shape[::-1]))).all(dim=1)
    assert (sample["mask"][at[inside, 1], at[inside, 0]] == sample["point_labels"][inside]).float().mean() > 0.95
    in_world = moved(sample["world_from_lidar"] @ sample["lidar_from_points"], sample["points"])
    assert np.median(off_surface(flight, pose[:3, 3], in_world)) < 0.05


@given(st.integers(0, 2**32), st.floats(-0.6, 0.6), st.floats(0, 8))
def test_height_over_a_closed_form_hillside(seed, slope, relief):
    random = np.random.default_rng(seed)
    x, y = random.uniform(-60, 60, (2, 12_000))
    ground, (left, top) = slope * x + relief * np.sin(y / 30), random.uniform(-60, 35, 2)
    roof = (x > left) & (x < left + 25) & (y > top) & (y < top + 14)
    z = np.where(roof, ground[roof].max() + 4, ground) + random.normal(0, 0.03, len(x))
    z[:10] -= 40  # false returns
    errors = np.abs(heights_above_ground(np.column_stack([x, y, z - 100]).astype("f4")) - (z - ground))
    assert np.median(errors[~roof]) < 0.1 and np.median(errors[roof]) < 0.5


@pytest.mark.parametrize(("rise", "width"), [(20, 35), (15, 25)])
def test_a_hill_with_buildings_on_its_flanks_is_ground(rise, width):
    x, y = np.random.default_rng(0).uniform(-60, 60, (2, 24_000))
    ground = rise * np.exp(-(x**2 + y**2) / (2 * width**2))
    z = ground.copy()
    for left, top in ((15, 15), (-35, 10), (-30, -35), (20, -30), (-8, 35)):
        roof = (x > left) & (x < left + 16) & (y > top) & (y < top + 14)
        z[roof] = ground[roof].max() + 4
    errors = np.abs(heights_above_ground(np.column_stack([x, y, z - 100]).astype("f4")) - (z - ground))
    assert np.percentile(errors[z == ground], 95) < 0.3 and np.median(errors[z > ground]) < 0.5


def test_torchvision_moves_every_raster(release):
    options = {**ONE, "fields": ("image", "mask", "depth", "height")}
    plain, flipped = (
        MultiModalDataset(release, **options, transform=step)[0] for step in (None, v2.RandomHorizontalFlip(1))
    )
    for key in ("image", "mask", "depth", "height", "height_valid"):
        assert torch.equal(flipped[key], plain[key].flip(-1))


def test_the_place_split_and_its_positives(sites, flights):
    with pytest.warns(UAVScenesWarning, match="HKisland03"):
        samples = PlaceRecognitionDataset(sites, "test", modality="both")
    assert [samples[i]["stamp"] for i in samples.database] == flights["HKairport03"].image_stamps[30::5].tolist()
    assert {samples[i]["sequence"] for i in samples.queries} == {"HKairport_GNSS01"}
    assert {"image", "points"} <= set(samples[0]) and samples[-1]["index"] == 11
    fixes = [samples.frame(i).rtk for i in range(12)]
    for query in samples.queries:
        here = fixes[query].longitude, fixes[query].latitude
        metres = [pyproj.Geod(ellps="WGS84").inv(*here, fixes[i].longitude, fixes[i].latitude)[2] for i in range(6)]
        assert samples.positives(query).tolist() == np.flatnonzero(np.array(metres) <= 25).tolist() != []


def test_equal_utm_numbers_in_different_zones_are_not_one_place(sites, tmp_path):
    root = shutil.copytree(sites, tmp_path / "data")
    (table,) = root.glob("*/interval5_HKairport03/*.csv")
    rows = [line.split(",") for line in table.read_text().splitlines()]
    table.write_text(
        "\n".join(",".join([*r[:3], str(float(r[3]) + 72) if i else r[3], *r[4:]]) for i, r in enumerate(rows))
    )
    samples = PlaceRecognitionDataset(root, "all", **PLACES)
    assert len(samples.queries) == 12 and not any(len(samples.positives(query)) for query in samples.queries)


def test_training_tuples(sites):
    samples = PlaceRecognitionDataset(sites, "train", **PLACES, modality="lidar")
    tuples = samples.tuples(2)
    assert len(samples.database) == len(samples.queries) == 12 and len(tuples) > 6
    batch = next(iter(DataLoader(tuples, batch_size=len(tuples), collate_fn=tuples.collate)))
    positions, members = batch["position"].view(-1, 4, 2), batch["index"].view(-1, 4)
    metres = (positions[:, 1:] - positions[:, :1]).norm(dim=2)
    assert (metres[:, 0] < 10.01).all() and (metres[:, 1:] > 24.9).all()
    assert all(len(set(row)) == 4 for row in members.tolist()) and len(batch["offset"]) == members.numel()
    with pytest.raises(MissingDataError, match="50 beyond"):
        samples.tuples(50)


def test_poses_are_the_measured_ones_unless_asked(release, flight):
    samples = PoseDataset(release, **ONE)
    assert [sample["stamp"] for sample in samples] == flight.image_stamps[::5].tolist() and not samples.partial
    assert len(PoseDataset(release, **ONE, measured_only=False)) == 12
    sample, truth = samples[1], flight.world_from_camera(flight.image_stamps[5])[0]
    assert sample["image"].shape == (3, 480, 573) and sample["site"] == "AMtown"
    assert np.allclose(sample["world_from_camera"], truth) and np.allclose(sample["position"], truth[:3, 3])
    assert np.allclose(Quaternion(sample["quaternion"].numpy()).rotation_matrix, truth[:3, :3], atol=1e-6)
    assert camera_of(sample) == flight.camera.resize(width=573, height=480)


def test_pose_statistics_are_per_site(sites):
    with pytest.warns(UAVScenesWarning, match="AMvalley03, HKisland03 missing"):
        both = PoseDataset(sites, "test")
    with pytest.raises(UsageError, match="AMtown, HKairport"):
        both.statistics()
    town = PoseDataset(sites, "test", site="AMtown")
    positions, statistics = torch.stack([sample["position"] for sample in town]), town.statistics()
    targets = statistics.normalize(positions)
    assert torch.equal(statistics.mean, both.statistics("AMtown").mean) and not town.partial
    assert targets.mean(dim=0).abs().max() < 1e-6 and targets[:, :2].std(dim=0, correction=0).sub(1).abs().max() < 1e-6
    assert torch.allclose(statistics.denormalize(targets), positions, atol=1e-4)
    assert (torch.stack([sample["quaternion"] for sample in town]).diff(dim=0).norm(dim=1) < 0.2).all()


def test_the_hold_out(sites, flights, tmp_path):
    flight, stamps = flights["AMtown01"], flights["AMtown01"].image_stamps
    every_frame = write_release(replace(flight, width=40, firings=10), tmp_path)
    for root in (sites, every_frame):
        train, test = (NovelViewDataset(root, split, **ONE).sequences[0].stamps for split in ("train", "test"))
        assert test.tolist() == stamps[::25].tolist() and sorted([*train, *test]) == stamps[::5].tolist()
    train = NovelViewDataset(every_frame, **ONE, measured_only=False).sequences[0].stamps
    assert len(train) == 60 - 13 and np.abs(train[:, None] - test).min() > 0.25e9


@pytest.mark.parametrize("size", [None, (256, 306), 200])
def test_novel_views_are_pinhole_images_of_the_world(hover, size):
    flight, root = hover
    sample = NovelViewDataset(root, "all", size=size)[0]
    pose, (rows, columns) = sample["world_from_camera"].numpy(), np.nonzero(sample["valid"].numpy())
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])

    def difference(shift):
        rays = (pixels + np.array([*shift, 0])) @ np.linalg.inv(sample["intrinsics"].numpy()).T @ pose[:3, :3].T
        return np.square(
            255 * sample["image"].numpy()[:, rows, columns].T - flight.world.cast(pose[:3, 3], rays).colours
        ).mean()

    assert sample["valid"].float().mean() > 0.99
    assert difference((0, 0)) < min(100, *map(difference, [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]))


def test_the_initial_cloud_is_on_the_surface_and_never_sees_a_test_view(sites, flights, tmp_path):
    root, world = shutil.copytree(sites, tmp_path / "data"), flights["AMtown01"].world
    test = NovelViewDataset(root, "test", **ONE)
    for path in (path for sample in test for path in root.rglob(f"*{sample['stamp'] % 10**9:09d}*")):
        path.write_text("not to be read")
    points, colors = test.point_cloud(voxel_size=1)
    hits = world.cast(points + np.array([0, 0, 50]), np.tile([0.0, 0, -1], (len(points), 1)))
    assert len(points) == len(np.unique(np.floor(points), axis=0)) > 5000
    assert np.median(np.abs(hits.distance - 50)) < 0.2 and np.median(np.abs(colors - hits.colours.astype(int))) < 10


def test_lost_frames_are_counted_and_do_not_move_the_splits(sites, tmp_path):
    root, kinds = (
        shutil.copytree(sites, tmp_path / "data"),
        (NovelViewDataset, PlaceRecognitionDataset, LidarSegDataset),
    )
    for kind in ("CAM", "LIDAR"):
        for path in files(root, kind)[1:3]:
            path.unlink()
    for kind in kinds[:2]:
        assert np.array_equal(*(kind(at, "test", **ONE).sequences[0].stamps for at in (root, sites)))
    for kind in kinds:
        with pytest.warns(UAVScenesWarning, match="2 frame"):
            assert kind(root, "train", **ONE).partial


@pytest.mark.filterwarnings("ignore:.*is partial")
def test_real_frames_without_scans_or_masks(real_data):
    root = real_data / "uavscenes" / "release"
    with pytest.warns(UAVScenesWarning, match="1357 frame"):
        test, posed = NovelViewDataset(root, "test", sequences=["AMtown02"]), PoseDataset(root, "all")
    assert (len(test), len(posed)) == (5, 23) and posed[0]["intrinsics"][0, 0] == pytest.approx(
        1469.5 * 573 / 2448, rel=0.01
    )
    assert np.array_equal((test[0]["image"] * 255).round().permute(1, 2, 0), test.frame(0).image())
    with pytest.raises(MissingDataError, match="interval5_LIDAR"):
        test.point_cloud()
    with pytest.raises(MissingDataError, match=r"rtk_positions_raw\.csv"):
        PlaceRecognitionDataset(root)


def test_every_dataset_from_zips_under_spawned_workers(sites, tmp_path):
    kinds = LidarSegDataset, DepthDataset, PlaceRecognitionDataset, PoseDataset, NovelViewDataset, MultiModalDataset
    zips = zip_tree(sites, tmp_path)
    zipped, plain = (
        torch.utils.data.ConcatDataset([kind(root, "test", **ONE) for kind in kinds]) for root in (zips, sites)
    )
    for sample, expected in zip(
        DataLoader(zipped, None, num_workers=1, multiprocessing_context="spawn"), plain, strict=True
    ):
        assert all(np.array_equal(sample[key], expected[key]) for key in expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LidarSegDataset, {"voxel_size": 0}),
        (LidarSegDataset, {"upright": True, "up": (0, 0, 0)}),
        (MultiModalDataset, {"fields": ["image", "hight"]}),
        (PlaceRecognitionDataset, {"modality": "radar"}),
        (PlaceRecognitionDataset, {"database": ["AMtown03"]}),
        (PlaceRecognitionDataset, {"split": "val"}),
        (PoseDataset, {"site": "Paris"}),
    ],
)
def test_bad_arguments(release, kind, options):
    with pytest.raises(UsageError):
        kind(release, **ONE, **options)
