import dataclasses
import math

import cv2
import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyquaternion import Quaternion
from scipy.spatial.transform import Rotation, Slerp

from uavscenes import Camera, Pose, UsageError, project_labels, sparse_depth
from uavscenes.geometry.geodesy import GeoTrack
from uavscenes.geometry.timeline import nearest
from uavscenes.geometry.trajectory import Trajectory
from uavscenes.release.catalogue import CALIBRATIONS, PUBLISHED_CALIBRATIONS

generators = st.integers(0, 2**32).map(np.random.default_rng)
IDENTITY = Pose(np.eye(4))
RATIONAL = Camera(600, 610, 640, 360, 1280, 720, (0.5, -2.6, 0.001, -0.0005, 1.5, 0.4, -2.4, 1.45))
cameras = st.sampled_from([c.lens for c in (*CALIBRATIONS.values(), PUBLISHED_CALIBRATIONS["AMtown"])] + [RATIONAL])


def random_pose(random):
    return Pose.from_rotation(Rotation.from_rotvec(random.normal(size=3)).as_matrix(), random.normal(size=3) * 100)


def points_in_field(random, camera, count=200):
    radius, angle = random.uniform(0, 0.98 * min(camera.fold_radius, 1.3), count), random.uniform(0, 7, count)
    rays = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), np.ones(count)])
    return rays * random.uniform(0.5, 300, (count, 1))


@given(generators)
def test_poses_chain_and_invert_as_matrices_do(random):
    a, b, points = random_pose(random), random_pose(random), random.normal(size=(5, 3))
    assert np.allclose((a @ b).matrix, a.matrix @ b.matrix)
    assert np.allclose(a.inverse().matrix, np.linalg.inv(a.matrix))
    assert np.allclose(a @ points, (a.matrix @ np.column_stack([points, np.ones(5)]).T).T[:, :3])
    q = a.quaternion
    assert np.allclose(Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), a.rotation)
    assert np.allclose(Pose.from_quaternion(q, a.translation).matrix, a.matrix)


def test_a_published_rotation_is_kept_and_still_inverts():
    pose = CALIBRATIONS["HK_GNSS"].camera_from_lidar
    assert pose.rotation[0, 1] == -0.999819
    assert np.allclose((pose.inverse() @ pose).matrix, np.eye(4), atol=1e-12)
    assert isinstance(pose.quaternion, Quaternion)


@pytest.mark.parametrize(
    "matrix", [np.zeros((4, 4)), np.diag([1, 1, -1, 1]), np.diag([2, 2, 2, 1]), np.eye(3), np.full((4, 4), np.nan)]
)
def test_what_is_not_a_pose_is_refused(matrix):
    with pytest.raises(UsageError):
        Pose(matrix)


def test_a_pose_cannot_be_changed_from_outside():
    pose = Pose(np.eye(4))
    pose.matrix[0, 3] = 5
    assert pose == IDENTITY


@given(generators, cameras)
def test_projection_equals_opencv_inside_the_valid_field(random, camera):
    pose = random_pose(random)
    points = pose.inverse() @ points_in_field(random, camera)
    rotation = Rotation.from_matrix(pose.rotation).as_rotvec()
    expected, _ = cv2.projectPoints(points, rotation, pose.translation, camera.matrix, np.array(camera.distortion))
    assert np.abs(camera.project(points, pose) - expected[:, 0]).max() < 1e-6


def test_points_behind_or_past_the_fold_get_no_pixel():
    camera = PUBLISHED_CALIBRATIONS["AMtown"].lens
    folded = np.array([[math.tan(math.radians(60)), 0, 1]])
    (x, y), mask = (
        cv2.projectPoints(folded, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0][0, 0],
        np.ones((2048, 2448), np.uint8),
    )
    assert 0 < x < 2448 and 0 < y < 2048, "OpenCV puts it in the image"
    points = np.vstack([folded, [[0, 0, -5], [0, 0, 0], [1, 1, 0], [np.nan, 0, 1], [0, 0, np.inf], [np.inf, 0, 1]]])
    assert np.isnan(camera.project(points)).all()
    assert not project_labels(points, mask, camera, IDENTITY).any()
    assert not sparse_depth(points, camera, IDENTITY).any()


def test_the_fold_has_its_closed_form():
    assert Camera(1, 1, 0, 0, 9, 9, (-0.12, 0, 0, 0)).fold_radius == pytest.approx(math.sqrt(1 / 0.36))
    assert Camera(1, 1, 0, 0, 9, 9, (0.1, 0, 0, 0)).fold_radius == math.inf


@given(generators, cameras)
def test_rays_undo_projection(random, camera):
    points = points_in_field(random, camera) * (0.95, 0.95, 1)
    assert np.abs(camera.rays(camera.project(points)) - points / points[:, 2:]).max() < 1e-6


@given(generators, cameras, st.integers(1, 4000), st.integers(1, 4000))
def test_resize_and_crop_follow_the_pixel_convention(random, camera, width, height):
    points = points_in_field(random, camera)
    before, scale = camera.project(points), np.array([width / camera.width, height / camera.height])
    assert np.allclose(camera.resize(width=width, height=height).project(points), scale * (before + 0.5) - 0.5)
    assert np.allclose(camera.crop(left=7, top=11, width=width, height=height).project(points), before - (7, 11))


def test_undistort_equals_opencv():
    camera = CALIBRATIONS["AMvalley"].camera(width=306, height=256)
    image = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (256, 306, 3), np.uint8), (0, 0), 2)
    expected = cv2.undistort(image, camera.matrix, np.array(camera.distortion))
    assert np.abs(camera.undistort(image).astype(int) - expected)[8:-8, 8:-8].max() <= 1
    pincushion = dataclasses.replace(camera, distortion=(0.2, 0, 0, 0))
    mask = pincushion.undistort(np.full((256, 306), 3, np.uint8), nearest=True, fill=255)
    assert set(np.unique(mask)) == {3, 255}


def test_labels_come_from_the_nearest_pixel():
    camera, mask = Camera(1, 1, 0, 0, 3, 2), np.array([[1, 2, 3], [4, 5, 600]], np.uint16)
    pixels = [(-0.51, 0), (-0.49, -0.49), (0.49, 0), (0.51, 0), (2.49, 1.49), (2.51, 1), (0, 1.51), (0, -0.51)]
    assert project_labels([(x, y, 1) for x, y in pixels], mask, camera, IDENTITY).tolist() == [0, 1, 1, 2, 600, 0, 0, 0]
    assert project_labels(np.empty((0, 3)), mask, camera, IDENTITY).shape == (0,)
    with pytest.raises(UsageError, match="resize"):
        project_labels([(0, 0, 1)], mask.T, camera, IDENTITY)


def test_depth_is_along_the_axis_and_the_nearest_return_wins():
    points = [(20, 0, 20), (5, 0, 5), (9, 0, 9), (0, 0, 7)]
    assert sparse_depth(points, Camera(1, 1, 0, 0, 3, 1), IDENTITY).tolist() == [[7, 5, 0]]


@given(generators)
def test_trajectories_interpolate_as_slerp_does(random):
    poses, start = [random_pose(random) for _ in range(2)], 1658137057641204937
    trajectory = Trajectory(np.array([start, start + 10**8]), np.array([pose.matrix for pose in poses]))
    between = trajectory.at(start + 3 * 10**7)
    expected = Slerp([0, 1], Rotation.from_matrix([pose.rotation for pose in poses]))(0.3)
    assert np.allclose(between.rotation, expected.as_matrix())
    assert np.allclose(between.translation, 0.7 * poses[0].translation + 0.3 * poses[1].translation)
    assert np.allclose(
        trajectory.at(start - 10**7).translation, 1.1 * poses[0].translation - 0.1 * poses[1].translation
    )
    assert trajectory.at(start + 10**9) is None


@given(st.sets(st.integers(0, 60), min_size=1), st.integers(-5, 65))
def test_nearest_stamp_equals_a_search(stamps, query):
    stamps, start = np.array(sorted(stamps)), 1658137057641204937
    assert nearest(stamps + start, np.array([query + start]))[0] == np.abs(stamps - query).argmin()


@pytest.mark.parametrize(
    ("latitude", "longitudes", "epsg"),
    [(39.92, (44.83, 44.84), 32638), (22.4, (114.001, 113.999), 32650), (-33.9, (18.4, 18.5), 32734)],
)
def test_utm_equals_proj_and_keeps_its_zone(latitude, longitudes, epsg):
    track = GeoTrack.from_fixes(np.arange(2), np.array([(latitude, longitude, 9) for longitude in longitudes]))
    expected = pyproj.Transformer.from_crs(4326, epsg).transform([latitude] * 2, longitudes)
    assert np.abs(track.positions[:, 3:].T - expected).max() < 0.005
