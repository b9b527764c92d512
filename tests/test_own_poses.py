"""Poses from COLMAP and TUM files, geotags, and `calibrate`, on synthetic flights and on the real frames."""

import shutil
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from scipy.spatial.transform import Rotation

from uavscenes import FormatError, MissingDataError, UAVScenes, UsageError, calibrate, export, import_poses, write_tum
from uavscenes.formats.calibration import encode_calibration
from uavscenes.formats.poses import encode_poses
from uavscenes.formats.stamps import format_stamp
from uavscenes.simulation import Flight, write_release
from uavscenes.simulation.flight import ENU_ORIGIN

from .helpers import encoded, files, pixels, python, run_folder
from .test_real_data import epipolar_errors, matched

POSES = "sampleinfos_interpolated.json"


@pytest.fixture(scope="module")
def survey():
    """A third of the loop, with key frames 12 m apart."""
    return Flight(name="mine", frames=76, width=612, speed=24, start=20)


@pytest.fixture(scope="module")
def surveyed(survey, tmp_path_factory):
    return write_release(survey, tmp_path_factory.mktemp("survey"), interval=5)


@pytest.fixture
def root(surveyed, tmp_path):
    return shutil.copytree(surveyed, tmp_path / "mine")


@pytest.fixture
def bare(root):
    (run_folder(root) / POSES).unlink()
    return root


def model_of(flight, stamps, kind="OPENCV"):
    model, lens = pycolmap.Reconstruction(), flight.camera
    centre = [lens.cx + 0.5, lens.cy + 0.5]
    values = {"OPENCV": [lens.fx, lens.fy, *centre, *lens.distortion[:4]], "SIMPLE_RADIAL": [lens.fx, *centre, -0.05]}
    values |= {"FULL_OPENCV": [*values["OPENCV"], 0.1, 0.2, 0.3, 0.4], "OPENCV_FISHEYE": values["OPENCV"]}
    camera = pycolmap.Camera(camera_id=7, model=kind, width=lens.width, height=lens.height, params=values[kind])
    model.add_camera_with_trivial_rig(camera)
    for number, (stamp, pose) in enumerate(zip(stamps[::-1], flight.world_from_camera(stamps[::-1]), strict=True), 1):
        features = np.ones((number % 3 * 2, 2))
        image = pycolmap.Image(f"my images/{format_stamp(stamp)}.jpg", features, camera_id=7, image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(np.linalg.inv(pose)[:3]))
    return model


def saved(model, folder, form="write_binary"):
    (folder / "sparse" / "0").mkdir(parents=True)
    getattr(model, form)(folder / "sparse" / "0")
    return folder


@pytest.mark.parametrize("form", ["write_binary", "write_text"])
@pytest.mark.parametrize("kind", ["OPENCV", "SIMPLE_RADIAL", "FULL_OPENCV"])
def test_a_model_that_colmap_wrote(form, kind, bare, survey, tmp_path):
    model = model_of(survey, survey.image_stamps[::10], kind)
    report = import_poses(bare, saved(model, tmp_path / "model", form))
    run = UAVScenes(bare)["mine"].having("pose")
    assert report.checked and len(run) == 15 and [frame.pose_measured for frame in run] == [True, False] * 7 + [True]
    errors = np.abs(run.poses - survey.world_from_camera(run.stamps)).max(axis=(1, 2))
    assert errors[::2].max() < 1e-9 and errors.max() < 1.1
    points = np.random.default_rng(0).uniform((-0.5, -0.5, 1), (0.5, 0.5, 2), (20, 3))
    assert np.allclose(run.map_camera.project(points) + 0.5, model.cameras[7].img_from_cam(points))


def test_a_model_of_arbitrary_scale_is_refused_until_it_is_aligned(bare, survey, tmp_path):
    model = model_of(survey, survey.image_stamps[::5])
    turn = pycolmap.Rotation3d(Rotation.from_rotvec((1, 2, 0.3)).as_matrix())
    model.transform(move := pycolmap.Sim3d(0.03, turn, np.array([1.0, 2, 3])))
    with pytest.raises(FormatError, match=r"is 0\.03 units.*--align rtk"):
        import_poses(bare, saved(model, tmp_path / "model"))
    result = python("-m", "uavscenes", "poses", bare, tmp_path / "model", "--align=rtk", "--origin", *ENU_ORIGIN)
    run = UAVScenes(bare)["mine"]
    assert np.abs(run.poses - survey.world_from_camera(run.stamps)).max() < 0.05
    assert np.abs(np.loadtxt(result.stdout.splitlines()[-4:])[:3] - move.inverse().matrix()).max() < 0.05


def test_an_odometry_of_the_lidar(bare, survey, tmp_path):
    stamps = np.delete(survey.stamps_at(20), np.s_[50:90])
    write_tum(path := tmp_path / "lio.txt", stamps, survey.world_from_camera(stamps) @ survey.camera_from_lidar.matrix)
    with pytest.raises(FormatError, match="--frame camera or --frame lidar"):
        import_poses(bare, path)
    (report,) = import_poses(bare, path, frame="lidar").runs
    run = UAVScenes(bare)["mine"].having("pose")
    assert (report.frames, report.posed) == (16, 12) and run.map_camera == run.camera
    assert np.abs(run.poses - survey.world_from_camera(run.stamps)).max() < 5e-3
    with pytest.raises(UsageError, match="--overwrite"):
        import_poses(bare, path, frame="camera")


def test_sources_that_cannot_be_used(bare, survey, tmp_path):
    stamps, poses = survey.image_stamps, survey.world_from_camera(survey.image_stamps)
    write_tum(path := tmp_path / "poses.tum", stamps - stamps[0], poses)
    with pytest.raises(MissingDataError, match="same clock"):
        import_poses(bare, path)
    write_tum(path, stamps, np.linalg.inv(poses[0]) @ poses)
    with pytest.raises(FormatError, match=r"17\d degrees from straight up"):
        import_poses(bare, path)
    write_tum(path, stamps[:7], np.linalg.inv(poses[0]) @ poses[:7])
    with pytest.raises(FormatError, match="degrees upwards"):
        import_poses(bare, path)
    with pytest.raises(FormatError, match=r"cameras\.bin: the camera model is OPENCV_FISHEYE"):
        import_poses(bare, saved(model_of(survey, stamps, "OPENCV_FISHEYE"), tmp_path / "model"))
    (images := tmp_path / "model/sparse/0/images.bin").write_bytes(images.read_bytes()[:-5])
    with pytest.raises(FormatError, match=r"images\.bin: the file is cut short"):
        import_poses(bare, tmp_path / "model", keep_camera=True)
    assert not (run_folder(bare) / POSES).exists()


def test_a_real_users_model(real_data, tmp_path):
    released = UAVScenes(real_data / "uavscenes" / "release")["AMtown02"]
    shutil.copytree(files(released.run.root, "CAM")[0].parent, tmp_path / "interval5_AMtown02" / "interval5_CAM")
    import_poses(tmp_path, real_data / "uavscenes" / "colmap")
    assert np.abs(UAVScenes(tmp_path)["AMtown02"].poses - released.poses).max() < 1e-6


def test_geotags(surveyed, survey, tmp_path):
    export("geotags", surveyed, tmp_path)
    truth = survey.track(survey.image_stamps[::5]).positions[:, :3]
    layouts = {"colmap.txt": (0, None, (1, 2, 3)), "geo.txt": (1, None, (2, 1, 3)), "geotags.csv": (1, ",", (1, 2, 3))}
    for name, (skipped, separator, columns) in layouts.items():
        rows = np.loadtxt(tmp_path / "mine" / name, str, skiprows=skipped, delimiter=separator)
        assert list(rows[:, 0]) == [path.name for path in files(surveyed, "CAM")]
        assert (np.abs(rows[:, columns].astype(float) - truth) < (1e-6, 1e-6, 0.01)).all()


def test_calibrate_on_the_real_frames(real_data, tmp_path):
    source = run_folder(real_data / "uavscenes" / "release")
    shutil.copytree(source, tmp_path / source.name, copy_function=shutil.copyfile).chmod(0o755)
    before = UAVScenes(tmp_path)["AMtown02"]
    report = calibrate(tmp_path, "AMtown02")
    print({name: score[1:] for name, score in report.scores.items()}, report.pairs, report.matches)
    assert report.pairs <= 8, "one pair is left out at a time"
    assert (
        report.scores["fitted"].median
        < 0.8
        < report.scores["map_camera now"].median
        < report.scores["published"].median
    )
    after = UAVScenes(tmp_path)["AMtown02"]
    assert after.camera == before.camera and abs(after.map_camera.fx / after.camera.fx - 1) < 0.003
    # Other features and another matcher, with none of the package's filters.
    matches = matched([frame.image() for frame in after], after.poses[:, :3, 3])
    errors = [np.median(epipolar_errors(run, run.map_camera, matches)) for run in (before, after)]
    print(errors)
    assert errors[1] < 0.8 < errors[0]


@pytest.mark.parametrize("with_scans", [True, False])
def test_calibrate_finds_the_simulated_lens(with_scans, root, survey):
    true = survey.camera
    wrong = replace(true, cx=true.cx + 3, cy=true.cy - 2, distortion=(-0.121, *true.distortion[1:]))
    zoom = 1.02 if with_scans else 1
    wrong = replace(wrong, fx=true.fx * zoom, fy=true.fy * zoom)
    (run_folder(root) / "calibration.yaml").write_bytes(encode_calibration(wrong, survey.camera_from_lidar))
    poses = survey.world_from_camera(survey.image_stamps)
    (run_folder(root) / POSES).write_bytes(encode_poses("mine", survey.image_stamps, poses, None))
    if not with_scans:
        shutil.rmtree(files(root, "LIDAR")[0].parent)
    result = python("-m", "uavscenes", "calibrate", root, "--pairs", "16")
    assert ("comes from the LiDAR" in result.stdout) == with_scans, result.stderr
    found, rays = UAVScenes(root)["mine"].map_camera, true.pixel_rays()
    errors = np.linalg.norm(found.project(rays) - true.project(rays), axis=1)
    print(found, np.median(errors))
    assert abs(found.fx / true.fx - 1) < 0.003 and np.median(errors) < 0.5


@pytest.mark.parametrize("seed", [0, 1])
def test_calibrate_keeps_a_true_camera_under_noisy_poses(seed, root, survey):
    poses = survey.world_from_camera(survey.image_stamps)
    poses[:, :3, 3] = 1.03 * poses[:, :3, 3] + np.random.default_rng(seed).normal(0, 0.1, (76, 3))
    (run_folder(root) / POSES).write_bytes(encode_poses("mine", survey.image_stamps, poses, None))
    report = calibrate(root, "mine", pairs=16)
    assert report.path is None and abs(report.camera.fx / survey.camera.fx - 1) < 0.01


@pytest.mark.parametrize("fault", ["few images", "blank", "one corner", "wrong poses"])
def test_calibrate_refuses_what_cannot_support_a_fit(fault, root, survey):
    for number, path in enumerate(files(root, "CAM")):
        image = pixels(path)
        image[:, {"blank": 0, "one corner": 300}.get(fault, 612) :] = 128
        path.write_bytes(encoded(image, "JPEG", quality=95))
        if fault == "few images" and number > 1:
            path.unlink()
    if fault == "wrong poses":
        poses = survey.world_from_camera(survey.image_stamps)
        poses[:, :3, :3] = (
            poses[:, :3, :3] @ Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.03, (76, 3))).as_matrix()
        )
        (run_folder(root) / POSES).write_bytes(encode_poses("mine", survey.image_stamps, poses, None))
    with pytest.raises(MissingDataError, match="mine cannot be calibrated"):
        calibrate(root, "mine", pairs=12)
    assert not list(root.rglob("map_camera.yaml"))
