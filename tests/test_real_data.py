"""Checks on other people's real files, which share no code with this package."""

import functools
import itertools
import json
import shutil

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from uavscenes import FormatError, UAVScenes, export, project_labels, project_tree, read_calibration
from uavscenes.formats.poses import decode_poses, encode_poses
from uavscenes.formats.stamps import parse_stamp
from uavscenes.release import catalogue

from .helpers import files, pixels


@pytest.fixture(scope="module")
def amtown(real_data):
    return UAVScenes(real_data / "uavscenes" / "release")["AMtown02"]


@pytest.fixture(scope="module")
def matches(amtown):
    return matched([frame.image() for frame in amtown], amtown.poses[:, :3, 3])


def matched(images, positions):
    """Feature matches of overlapping frames, filtered with no use of poses or calibration."""
    sift = cv2.SIFT_create(3000)
    features = functools.cache(lambda i: sift.detectAndCompute(cv2.cvtColor(images[i], cv2.COLOR_RGB2GRAY), None))
    found = []
    for i, j in itertools.combinations(range(len(images)), 2):
        if np.linalg.norm(positions[i] - positions[j]) < 70:
            pairs = cv2.BFMatcher().knnMatch(features(i)[1], features(j)[1], k=2)
            good = [best for best, second in pairs if best.distance < 0.7 * second.distance]
            if len(good) >= 40:
                first = np.array([features(i)[0][match.queryIdx].pt for match in good])
                found.append((i, j, first, np.array([features(j)[0][match.trainIdx].pt for match in good])))
    return found


def epipolar_errors(sequence, camera, matches):
    errors = []
    for i, j, first, second in matches:
        relative = sequence[j].world_from_camera.inverse() @ sequence[i].world_from_camera
        lines = np.cross(relative.translation, camera.rays(first) @ relative.rotation.T)
        errors.append(np.abs((lines * camera.rays(second)).sum(axis=1)) / np.hypot(lines[:, 0], lines[:, 1]))
    return np.concatenate(errors) * camera.fx * 2448 / camera.width


def test_real_frames_load_with_their_poses(amtown, real_data):
    (path,) = (real_data / "uavscenes" / "release").rglob("*.json")
    records = {record["OriginalImageName"]: record for record in json.loads(path.read_text())}
    images = files(path.parent, "CAM")
    assert len(amtown) == len(images) == 23
    for frame, image in zip(amtown, images, strict=True):
        assert frame.stamp == int(image.stem.replace(".", ""))
        assert frame.image().shape == (1024, 1224, 3)
        assert np.array_equal(frame.world_from_camera.matrix, records[image.name]["T4x4"])
        assert frame.pose_measured
    assert amtown.map_camera.cx == pytest.approx((1174.0027077275518 + 0.5) / 2 - 0.5)
    assert (amtown.camera.fx, amtown.camera.distortion[0]) == (1453.72 / 2, -0.055)


def test_real_features_lie_on_their_epipolar_lines(amtown, matches):
    published = UAVScenes(amtown.run.root, calibration="published")["AMtown02"].camera
    ours, of_map, of_published = (
        epipolar_errors(amtown, c, matches) for c in (amtown.camera, amtown.map_camera, published)
    )
    print(len(matches), "pairs", len(ours), "matches", [np.nanmedian(e) for e in (ours, of_map, of_published)])
    assert len(ours) > 1000
    assert np.median(ours) < 3 and np.median(of_map) < 3
    assert np.median(ours) < np.nanmedian(of_published)


@pytest.mark.parametrize("centre", [True, False])
def test_real_features_lie_on_the_colmap_exports_epipolar_lines(amtown, tmp_path, centre):
    import pycolmap

    export("colmap", amtown.run.root, tmp_path, centre=centre, cloud=False)
    model = pycolmap.Reconstruction(tmp_path / "sparse" / "0")
    (camera,), views = model.cameras.values(), sorted(model.images.values(), key=lambda view: view.name)
    images = [pixels(tmp_path / "images" / view.name) for view in views]
    assert len(views) == 23 and {image.shape for image in images} == {(camera.height, camera.width, 3)}
    top = 32 * centre  # the crop loses nothing but the chroma's neighbours at its edge
    assert np.array_equal(images[0][2:-2, :-2], amtown[0].image()[top + 2 :][: camera.height - 4, : camera.width - 2])
    errors = []
    for i, j, first, second in matched(images, [view.projection_center() for view in views]):
        essential = pycolmap.essential_matrix_from_pose(views[j].cam_from_world() * views[i].cam_from_world().inverse())
        a, b = (np.column_stack([camera.cam_from_img(found + 0.5), np.ones(len(found))]) for found in (first, second))
        lines = a @ essential.T
        errors += list(2 * camera.focal_length_x * np.abs((lines * b).sum(axis=1)) / np.hypot(*lines[:, :2].T))
    print(len(errors), "matches, median", np.median(errors))
    assert len(errors) > 1000 and np.median(errors) < 3


def test_the_real_trajectory_shows_which_poses_were_measured(real_data):
    rows = [
        line.split() for line in (real_data / "uavscenes" / "amtown02_poses_interval1.tum").read_text().splitlines()
    ]
    values, matrices = np.array(rows, float), np.tile(np.eye(4), (len(rows), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_quat(values[:, 4:]).as_matrix(), values[:, 1:4]
    stamps = np.array([parse_stamp(row[0]) for row in rows])
    # Numbered from the third pose, so that the numbers point at the wrong ones.
    poses = decode_poses(encode_poses("AMtown02", stamps[2:], matrices[2:], catalogue.CALIBRATIONS["AMtown"].lens))
    assert np.array_equal(poses.measured[1:-1], np.arange(3, len(rows) - 1) % 5 == 0)


@pytest.mark.parametrize("name", catalogue.PUBLISHED_CALIBRATIONS)
def test_built_in_calibrations_equal_the_published_files(real_data, name):
    (path,) = (real_data / "uavscenes" / "calibration").glob(f"{name}*.yaml")
    read, built_in = read_calibration(path), catalogue.PUBLISHED_CALIBRATIONS[name]
    assert read.camera(width=2448, height=2048) == built_in.lens
    assert read.camera_from_lidar == built_in.camera_from_lidar


def test_the_published_file_with_a_typo_is_refused(real_data):
    with pytest.raises(FormatError, match=r"HKairport\.yaml: camera_ext_R.*not a rotation"):
        read_calibration(real_data / "uavscenes" / "calibration" / "HKairport.yaml")


def test_rellis_points_agree_with_their_labels(real_data, tmp_path):
    source = real_data / "rellis"
    points = np.fromfile(source / "scan.bin", np.float32).reshape(-1, 4)[:, :3]
    truth, mask = np.fromfile(source / "scan.label", np.uint32) & 0xFFFF, pixels(source / "mask.png")
    calibration = read_calibration(source / "calibration.yaml")
    camera = calibration.camera(width=mask.shape[1], height=mask.shape[0])
    labels = project_labels(points, mask, camera, calibration.camera_from_lidar, outside=255)
    assert ((labels != 255).sum(), (labels == truth).sum()) == (7429, 5740)

    run = tmp_path / "interval1_rellis"
    for folder in ("CAM", "LIDAR", "CAM_label_id"):
        (run / f"interval1_{folder}").mkdir(parents=True)
    shutil.copyfile(source / "image.jpg", run / "interval1_CAM" / "1.5.jpg")
    shutil.copyfile(source / "mask.png", run / "interval1_CAM_label_id" / "1.5.png")
    np.savetxt(run / "interval1_LIDAR" / "image1.5_lidar1.5.txt", points, fmt="%.6f")
    project_tree(tmp_path, calibration=source / "calibration.yaml", progress=False)
    assert np.array_equal(np.loadtxt(files(tmp_path, "LIDAR_label_id")[0]), np.where(labels == 255, 0, labels))
