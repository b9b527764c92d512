"""Synthetic runs, read back by the consumer's library or, where that cannot be installed, as its source reads."""

import json
import runpy
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pycolmap
import pyproj
import pytest
import yaml
from pycocotools.coco import COCO
from scipy import ndimage

from uavscenes import FormatError, MissingDataError, UAVScenes, UAVScenesWarning, UsageError, evaluate, export
from uavscenes.formats.ply import encode_cloud
from uavscenes.formats.poses import encode_poses
from uavscenes.jobs.export.job import FORMATS

from .helpers import contents, encoded, files, pixels, python, run_folder, zip_tree


def on_the_ground(flight, points):
    return np.median(np.abs(points[:, 2] - flight.world.ground_height(points[:, 0], points[:, 1]))) < 0.15


def seen_as_simulated(flight, image, matrix, world_from_camera):
    """Whether the world looks like the image, through a pinhole whose first pixel's centre is (0.5, 0.5)."""
    rows, columns = np.indices(image.shape[:2])[:, 8:-8, 8:-8].reshape(2, -1)

    def difference(dx, dy):
        rays = np.column_stack([columns + 0.5 + dx, rows + 0.5 + dy, np.ones(len(rows))]) @ np.linalg.inv(matrix).T
        truth = flight.world.cast(world_from_camera[:3, 3], rays @ world_from_camera[:3, :3].T).colours
        return np.square(truth - image[rows, columns].astype(float)).mean()

    return difference(0, 0) < min(difference(*step) for step in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)))


def set_poses(tree, flight, camera, offset=(0, 0, 0)):
    poses = flight.world_from_camera(flight.image_stamps)
    poses[:, :3, 3] += offset
    content = encode_poses(flight.name, flight.image_stamps, poses, camera)
    (run_folder(tree) / "sampleinfos_interpolated.json").write_bytes(content)


def test_colmap(sites, flights, tmp_path):
    flight = flights["AMtown01"]
    report = export("colmap", sites, tmp_path, sequences="AMtown01")
    model = pycolmap.Reconstruction(tmp_path / "sparse" / "0")
    (camera,), views = model.cameras.values(), sorted(model.images.values(), key=lambda view: view.name)
    assert [int(view.name.split(".")[0]) for view in views] == list(flight.image_stamps[::5])
    assert camera.model.name == "PINHOLE"
    assert np.abs(camera.params[2:] - (camera.width / 2, camera.height / 2)).max() <= 0.25
    for view in views[::4]:
        pose = np.vstack([view.cam_from_world().inverse().matrix(), (0, 0, 0, 1)])
        assert seen_as_simulated(flight, pixels(tmp_path / "images" / view.name), camera.calibration_matrix(), pose)
    assert (tmp_path / "sparse/0/test.txt").read_text().split() == [view.name for view in views[::5]]
    assert report.splits == {"train": 9, "test": 3}
    points, colours = (np.array([getattr(p, part) for p in model.points3D.values()]) for part in ("xyz", "color"))
    truth = flight.world.cast(points + np.array([0, 0, 50]), np.tile((0, 0, -1.0), (len(points), 1))).colours
    assert on_the_ground(flight, points) and np.median(np.abs(truth - colours.astype(int))) < 10


def test_views_rendered_from_the_colmap_export_can_be_scored(sites, tmp_path):
    export("colmap", sites, scene := tmp_path / "scene", sequences="AMtown01", cloud=False)
    (tmp_path / "AMtown01").mkdir()
    for name in (scene / "sparse/0/test.txt").read_text().split():
        (tmp_path / "AMtown01" / name).with_suffix(".png").write_bytes(encoded(pixels(scene / "images" / name)))
    result = evaluate("novel-view", sites, tmp_path, sequences=["AMtown01"], lpips="none")
    assert result.metrics["psnr"] > 38 and "centred crop" in "".join(result.notes)


def test_nerfstudio_has_a_scene_for_each_run(sites, flights, tmp_path):
    export("nerfstudio", sites, tmp_path)
    assert {path.parent.name for path in tmp_path.glob("*/transforms.json")} == set(flights)
    scene = json.loads((folder := tmp_path / "AMtown01").joinpath("transforms.json").read_text())
    matrix = np.array([[scene["fl_x"], 0, scene["cx"]], [0, scene["fl_y"], scene["cy"]], [0, 0, 1]])
    for view in scene["frames"][::4]:
        pose = np.array(view["transform_matrix"]) @ np.diag([1, -1, -1, 1])
        assert seen_as_simulated(flights["AMtown01"], pixels(folder / view["file_path"]), matrix, pose)
    names = [view["file_path"] for view in scene["frames"]]
    assert scene["test_filenames"] == scene["val_filenames"] == names[::5]
    assert sorted(scene["train_filenames"] + scene["test_filenames"]) == names
    header, _, body = (folder / scene["ply_file_path"]).read_bytes().partition(b"end_header\n")
    assert b"nx" in header and on_the_ground(flights["AMtown01"], np.frombuffer(body, "3f4,3f4,3u1")["f0"])


def test_a_map_gives_the_cloud_of_a_run_without_scans(tree, tmp_path):
    shutil.rmtree(files(tree, "LIDAR")[0].parent)
    with pytest.warns(UAVScenesWarning, match="neither scans nor a map"):
        export("colmap", tree, tmp_path / "bare")
    below = UAVScenes(tree)["AMtown01"].poses[5, :3, 3] * (1, 1, 0)
    points = np.array([below, below + np.array([5000, 0, 0])], np.float32)
    (folder := tree / "terra_3dmap_pointcloud_mesh" / "AMtown").mkdir(parents=True)
    (folder / "cloud_merged.ply").write_bytes(encode_cloud(points, np.array([(1, 2, 3), (4, 5, 6)], np.uint8)))
    export("colmap", zip_tree(tree, tmp_path / "zips"), tmp_path / "out")
    (point,) = pycolmap.Reconstruction(tmp_path / "out/sparse/0").points3D.values()
    assert np.allclose(point.xyz, below) and list(point.color) == [1, 2, 3]


def test_poses_in_utm_are_moved_to_where_float32_holds_them(tree, flight, tmp_path):
    set_poses(tree, flight, flight.camera, offset=(500_000, 4_400_000, 0))
    with pytest.warns(UAVScenesWarning, match=r"origin is at \[500000.0, 4400100.0, 100.0\]"):
        export("colmap", tree, tmp_path / "out")
    points = np.array([point.xyz for point in pycolmap.Reconstruction(tmp_path / "out/sparse/0").points3D.values()])
    assert on_the_ground(flight, points + np.array([0, 100, 100]))


def test_semantickitti(sites, flights, tmp_path):
    export("semantickitti", sites, tmp_path)
    config = yaml.safe_load((tmp_path / "uavscenes.yaml").read_text())
    assert config["split"] == {"train": [0, 9], "valid": [8], "test": [2]}
    assert config["color_map"][1] == [32, 11, 119] and config["labels"][18] == "truck"
    assert all(config["learning_map"][config["learning_map_inv"][number]] == number for number in range(19))
    assert config["learning_map"][255] == 0 and [n for n, off in config["learning_ignore"].items() if off] == [0]
    assert sum(config["content"].values()) == pytest.approx(1) and config["min_volume_space"][2] < -100
    folder, run = tmp_path / "sequences" / "02", UAVScenes(sites)["AMtown03"]
    assert (folder / "calib.txt").read_text().split()[1:] == list(map(str, np.eye(4)[:3].ravel()))
    assert np.loadtxt(folder / "times.txt") == pytest.approx(np.arange(12) / 2, abs=1e-3)
    for number, (frame, pose) in enumerate(zip(run, np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4), strict=True)):
        points = np.fromfile(folder / "velodyne" / f"{number:06d}.bin", np.float32).reshape(-1, 4)[:, :3]
        assert np.array_equal(np.fromfile(folder / "labels" / f"{number:06d}.label", np.uint32), frame.point_labels())
        assert on_the_ground(flights["AMtown03"], points @ pose[:, :3].T + pose[:, 3])
        assert pose[2, :3] == pytest.approx((0, 0, 1), abs=1e-3)
        assert (points >= config["min_volume_space"]).all() and (points <= config["max_volume_space"]).all()


def test_pointcept(tree, tmp_path):
    first = files(tree, "LIDAR_label_id")[0]
    first.write_text("255\n" + first.read_text().partition("\n")[2])
    export("pointcept", tree, out := tmp_path / "it's out")
    config = runpy.run_path(out / "uavscenes_config.py")["data"]
    assert config["train"]["data_root"] == str(out) and len(config["names"]) == config["num_classes"] == 19
    for folder, frame in zip(
        sorted((out / config["train"]["split"]).iterdir()), UAVScenes(tree)["AMtown01"], strict=True
    ):
        coord, strength, segment = (np.load(folder / f"{name}.npy") for name in ("coord", "strength", "segment"))
        assert strength.shape == (len(coord), 1) and strength.dtype == coord.dtype == np.float32
        assert np.array_equal(segment, frame.point_labels().view(np.int8))
        heights = (frame.world_from_lidar @ frame.points() - frame.world_from_lidar.translation)[:, 2]
        assert coord[:, 2] == pytest.approx(heights, abs=0.05)


def test_mmseg_links_images_and_writes_classes(sites, tmp_path):
    export("mmseg", sites, tmp_path)
    config, data = runpy.run_path(tmp_path / "uavscenes_config.py"), UAVScenes(sites)
    for split, runs in {
        "train": ["AMtown01", "HKairport_GNSS01"],
        "val": ["HKairport03"],
        "test": ["AMtown03"],
    }.items():
        dataset = config[f"{split}_dataloader"]["dataset"]
        images = sorted((tmp_path / dataset["data_prefix"]["img_path"]).glob(f"*{dataset['img_suffix']}"))
        for image, frame in zip(images, [frame for run in runs for frame in data[run]], strict=True):
            assert image.is_symlink() and np.array_equal(pixels(image), frame.image())
            assert np.array_equal(
                pixels(tmp_path / dataset["data_prefix"]["seg_map_path"] / f"{image.stem}.png"), frame.mask()
            )


@pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
def test_coco_has_the_connected_components(tree, tmp_path):
    noise = np.random.default_rng(0).choice(np.array([0, 20, 24], np.uint8), (16, 18), p=(0.6, 0.2, 0.2))
    noise[-1, -1], noise[:, 3:5] = 20, 24
    files(tree, "CAM_label_id")[0].write_bytes(encoded(np.kron(noise, np.ones((16, 17), np.uint8))))
    export("coco", tree, tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations/instances_train.json")
    assert "connected component" in coco.dataset["info"]["description"] and len(coco.anns) > 40
    for picture, frame in zip(coco.dataset["images"], UAVScenes(tree)["AMtown01"], strict=True):
        assert (tmp_path / "out/images/train" / picture["file_name"]).exists()
        for category in coco.dataset["categories"]:
            truth, count = ndimage.label(frame.mask() == frame.classes.names.index(category["name"]), np.ones((3, 3)))
            found = coco.loadAnns(coco.getAnnIds(picture["id"], category["id"]))
            masks = [coco.annToMask(instance) for instance in found]
            assert sorted(m.tobytes() for m in masks) == sorted((truth == n + 1).tobytes() for n in range(count))
            assert [(i["bbox"], i["area"]) for i in found] == [(list(cv2.boundingRect(m)), m.sum()) for m in masks]


@pytest.mark.parametrize("size", [None, 200, (200, 240)])
def test_ace_has_square_pixels_and_pairs_by_order(sites, flights, tmp_path, size):
    export("ace", sites, tmp_path, size=size)
    found = {str(path.parent.relative_to(tmp_path)) for path in tmp_path.glob("*/*/rgb")}
    assert found == {"AMtown/train", "AMtown/test", "HKairport/test"}
    folders = (sorted((tmp_path / "AMtown/train" / kind).iterdir()) for kind in ("rgb", "calibration", "poses"))
    for image, calibration, pose in list(zip(*folders, strict=True))[::4]:
        assert (matrix := np.loadtxt(calibration))[0, 0] == matrix[1, 1]
        assert len(pixels(image)) == (200 if size else 256)
        assert seen_as_simulated(flights["AMtown01"], pixels(image), matrix, np.loadtxt(pose))


def test_geo_localisation(sites, tmp_path):
    root = shutil.copytree(sites, tmp_path / "data")
    for run in list(root.glob("*/interval5_AMtown03")):
        run.rename(run.with_name("interval5_AMtown02"))
    export("geo-localisation", root, out := tmp_path / "out")
    counts = {str(folder.relative_to(out / "images")): len(list(folder.iterdir())) for folder in out.glob("images/*/*")}
    assert counts == {
        f"{split}/{role}": 6 if split == "test" else 3
        for split in ("train", "val", "test")
        for role in ("database", "queries")
    }
    for path in out.glob("images/test/queries/*.jpg"):
        fields = str(path).split("@")
        fix = UAVScenes(root)["HKairport_GNSS01"].at(int(fields[13])).rtk
        expected = pyproj.Proj(proj="utm", zone=int(fields[3]))(fix.longitude, fix.latitude)
        assert len(fields) == 16 and (float(fields[1]), float(fields[2])) == pytest.approx(expected, abs=0.01)
    assert export("geo-localisation", root, tmp_path / "own", test="AMtown01").splits == {"test": 48}
    with pytest.raises(UsageError, match="without one"):
        export("geo-localisation", root, tmp_path / "me@home")


def test_tum_scores_as_its_own_truth(sites, tmp_path):
    export("tum", sites, tmp_path, sequences="AMtown03")
    rows = [line.split(" ") for line in (tmp_path / "AMtown03/poses.tum").read_text().splitlines()]
    assert [int(row[0].replace(".", "")) for row in rows] == list(UAVScenes(sites)["AMtown03"].stamps)
    metrics = evaluate("pose", sites, tmp_path, sequences=["AMtown03"]).metrics
    assert {len(row) for row in rows} == {8} and all(v < 1e-6 for name, v in metrics.items() if "median" in name)


@pytest.mark.parametrize("format", FORMATS)
def test_zips_give_the_same_files_and_a_second_export_resumes(format, tree, tmp_path):
    out, options = tmp_path / "out", {"sequences": "AMtown01"}
    export(format, zip_tree(tree, tmp_path / "zips"), out, **options)
    whole = contents(out)
    (out / max(whole)).unlink()
    export(format, tree, out, **options)
    assert contents(out) == whole
    shutil.rmtree(out)
    export(format, tree, out, **options)
    assert contents(out) == whole


def test_pinhole_images_are_linked_unless_copied(tree, flight, tmp_path):
    set_poses(tree, flight, replace(flight.camera.undistorted(), fy=flight.camera.fx))
    for format, options in {"nerfstudio": {}, "ace": {}, "colmap": {"centre": False}}.items():
        export(format, tree, tmp_path / format, **options)
        assert {path.readlink() for path in (tmp_path / format).rglob("*.jpg")} == set(files(tree, "CAM"))
    export("ace", tree, tmp_path / "copy", copy=True)
    assert not any(path.is_symlink() for path in (tmp_path / "copy").rglob("*"))


def test_nothing_is_mixed_or_replaced_without_overwrite(tree, tmp_path):
    export("nerfstudio", tree, out := tmp_path / "out", interpolated=True)
    (out / "notes.txt").write_text("mine")
    (out / "transforms.json").write_text("edited")
    with pytest.raises(UsageError, match=r"transforms\.json was edited"):
        export("nerfstudio", tree, out, interpolated=True)
    with pytest.raises(UsageError, match="other frames, options"):
        export("nerfstudio", tree, out, interpolated=True, size=(64, 76))
    before = contents(tree)
    export("mmseg", tree, out, overwrite=True)
    export("tum", tree, out, overwrite=True)
    assert (
        set(contents(out)) == {".uavscenes_export.json", "notes.txt", "AMtown01/poses.tum"} and contents(tree) == before
    )
    (out / ".uavscenes_export.json").write_text('{"version": 1, "paths": ["../out/notes.txt"]}')
    with pytest.raises(FormatError, match="outside the folder"):
        export("tum", tree, out, overwrite=True)


def test_a_damaged_frame_is_left_out_until_it_is_mended(tree, tmp_path):
    whole = (scan := files(tree, "LIDAR")[2]).read_bytes()
    scan.write_bytes(whole[:-5])
    result = python("-m", "uavscenes", "export", "pointcept", tree, "--out", tmp_path / "out")
    assert result.returncode == 1 and str(scan) in result.stderr and "11 train" in result.stdout
    assert len(list((tmp_path / "out/train").iterdir())) == 11
    scan.write_bytes(whole)
    assert export("pointcept", tree, tmp_path / "out").kept == 11


def test_refusals(sites, tmp_path):
    with pytest.raises(UsageError, match="tum has no option size"):
        export("tum", sites, tmp_path, size=224)
    with pytest.raises(MissingDataError, match="no run named 'AMtown3'"):
        export("ace", sites, tmp_path, test="AMtown3")
    with pytest.raises(UsageError, match="a class must be one of"):
        export("coco", sites, tmp_path, classes="bus")
    assert not contents(tmp_path)


@pytest.mark.parametrize("format", ["pointcept", "semantickitti"])
def test_scans_without_poses_or_labels(format, tree, tmp_path):
    (run_folder(tree) / "sampleinfos_interpolated.json").unlink()
    with pytest.warns(UAVScenesWarning, match="--up"):
        assert export(format, tree, tmp_path / "level").splits == {"train": 12}
    shutil.rmtree(tree / "interval1_LIDAR_label")
    result = python("-m", "uavscenes", "export", format, tree, "--out", tmp_path / "out", "--up", "0", "0", "1")
    assert "12 test" in result.stdout and "without point labels" in result.stdout and "warning" not in result.stderr


def test_a_config_names_only_folders_that_exist(sites, tmp_path):
    (note,) = export("mmseg", sites, tmp_path, sequences="AMtown03").notes
    config = runpy.run_path(tmp_path / "uavscenes_config.py")
    folders = {
        config[f"{split}_dataloader"]["dataset"]["data_prefix"]["img_path"] for split in ("train", "val", "test")
    }
    assert folders == {"img_dir/test"} and "--test" in note


def test_overwrite_removes_what_colmap_made_of_the_old_export(tree, flight, tmp_path):
    export("colmap", tree, tmp_path / "out", cloud=False)
    pycolmap.Reconstruction(model := tmp_path / "out/sparse/0").write(model)
    set_poses(tree, flight, flight.camera, offset=(0, 0, 500))
    export("colmap", tree, tmp_path / "out", cloud=False, overwrite=True)
    assert all(view.projection_center()[2] > 500 for view in pycolmap.Reconstruction(model).images.values())


def test_tum_from_poses_alone(tree, tmp_path):
    for folder in list(tree.glob("*/*/interval1_*")):
        shutil.rmtree(folder)
    assert export("tum", tree, tmp_path / "out").splits == {"all": 12}
    assert python("-m", "uavscenes", "show", tree, "--trajectory", "--out", tmp_path / "path.png").returncode == 0
