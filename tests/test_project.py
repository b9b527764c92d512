import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from uavscenes import MissingDataError, UAVScenes, UAVScenesWarning, UsageError, project_tree

from .helpers import contents, files, kill_when, pixels, python, run_folder, zip_tree


@pytest.fixture
def unlabelled(tree):
    shutil.rmtree(tree / "interval1_LIDAR_label")
    return tree


def opencv_labels(flight, scan, mask):
    camera, pose = flight.camera.resize(width=mask.shape[1], height=mask.shape[0]), flight.camera_from_lidar
    points = np.loadtxt(scan) @ pose.rotation.T + pose.translation
    found, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))
    x, y = np.rint(found[:, 0]).astype(int).T
    return np.pad(mask, 1)[(y + 1).clip(0, mask.shape[0] + 1), (x + 1).clip(0, mask.shape[1] + 1)]


def test_labels_equal_opencvs_and_agree_with_the_truth(unlabelled, release, flight):
    result = python("tools/project_labels.py", unlabelled)
    assert result.returncode == 0 and "12 scans labelled" in result.stdout and "12/12" in result.stderr
    kinds = "LIDAR", "CAM_label_id", "LIDAR_label_id"
    for scan, mask, labels in zip(*(files(unlabelled, kind) for kind in kinds), strict=True):
        assert labels.read_text() == "".join(f"{label}\n" for label in opencv_labels(flight, scan, pixels(mask)))
        assert (np.loadtxt(labels) == np.loadtxt(release / labels.relative_to(unlabelled))).mean() > 0.93
    assert not files(unlabelled, "LIDAR_label_color")


def test_existing_labels_are_kept_and_give_the_colours(tree, release):
    shutil.rmtree(files(tree, "LIDAR_label_color")[0].parent)
    files(tree, "LIDAR_label_id")[-1].unlink()
    (report,) = project_tree(tree, color=True, ply=True)
    assert (report.written, report.kept) == (1, 11)
    for kind in ("LIDAR_label_id", "LIDAR_label_color"):
        assert [p.read_bytes() for p in files(tree, kind)[:-1]] == [p.read_bytes() for p in files(release, kind)[:-1]]
    header, _, body = files(tree, "LIDAR_label_ply")[0].read_bytes().partition(b"end_header\n")
    types = {"float": "<f4", "uchar": "u1", "int": "<i4"}
    properties = [line.split() for line in header.decode().splitlines() if line.startswith("property")]
    vertices = np.frombuffer(body, [(name, types[kind]) for _, kind, name in properties])
    assert f"element vertex {len(vertices)}\n".encode() in header
    for names, kind in (
        (["x", "y", "z"], "LIDAR"),
        (["red", "green", "blue"], "LIDAR_label_color"),
        ("label", "LIDAR_label_id"),
    ):
        assert np.allclose(vertices[names].tolist(), np.loadtxt(files(release, kind)[0]))


def test_overwrite_renews_labels_and_their_colours(tree):
    Image.new("L", (306, 256), 24).save(files(tree, "CAM_label_id")[0])
    project_tree(tree, overwrite=True)
    assert set(files(tree, "LIDAR_label_id")[0].read_text().splitlines()) - {"0"} == {"24"}
    assert set(files(tree, "LIDAR_label_color")[0].read_text().splitlines()) - {"0 0 0"} == {"0 0 70"}


def test_labels_in_a_zip_count_as_existing(release, tmp_path):
    zips = zip_tree(release, tmp_path / "zips")
    before = contents(zips)
    assert project_tree(zips)[0].kept == project_tree(zips, out=zips)[0].kept == 12
    assert project_tree(zips, out=tmp_path / "out")[0].written == 12
    assert contents(zips) == before


def test_new_labels_join_a_merged_folder(tree):
    folder = files(tree, "LIDAR_label_id")[0].parent
    folder = folder.rename(run_folder(tree) / folder.name)
    files(tree, "LIDAR_label_id")[3].unlink()
    assert project_tree(tree)[0].written == 1 and len(list(folder.iterdir())) == 12


def test_own_ids_and_a_mask_at_another_scale(unlabelled, flight):
    mask = np.kron(np.arange(16 * 18, dtype=np.uint16).reshape(16, 18), np.ones((32, 34), np.uint16))
    Image.fromarray(mask).save(files(unlabelled, "CAM_label_id")[0])
    assert not project_tree(unlabelled, color=True, ply=True)[0].errors
    expected = opencv_labels(flight, files(unlabelled, "LIDAR")[0], mask)
    assert np.array_equal(UAVScenes(unlabelled)["AMtown01"][0].raw_point_labels(), expected) and expected.max() > 255


def test_damaged_files_are_named_and_the_rest_is_done(unlabelled):
    cut_mask, square_mask, absent_mask = files(unlabelled, "CAM_label_id")[:3]
    cut_mask.write_bytes(cut_mask.read_bytes()[:-20])
    Image.new("L", (224, 224)).save(square_mask)
    absent_mask.unlink()
    cut_scan = files(unlabelled, "LIDAR")[3]
    cut_scan.write_bytes(cut_scan.read_bytes()[:-4])
    result = python("-m", "uavscenes", "project", unlabelled, "--sequence", "AMtown01")
    assert result.returncode == 1 and "1 frames lack" in result.stdout
    assert all(f"error: {path}: " in result.stderr for path in (cut_mask, square_mask, cut_scan))
    assert len(files(unlabelled, "LIDAR_label_id")) == 8


def test_nothing_to_project_is_an_error(unlabelled, tmp_path):
    with pytest.raises(MissingDataError, match="no run named"):
        project_tree(unlabelled, sequences=["typo"])
    with pytest.raises(UsageError, match="--out"):
        project_tree(shutil.make_archive(str(tmp_path / "all"), "zip", unlabelled))
    shutil.rmtree(unlabelled / "interval1_CAM_label")
    with pytest.raises(MissingDataError, match=r"12 scans, 0 masks.*interval1_CAM_label_id"):
        project_tree(unlabelled)


def test_a_killed_projection_resumes_to_the_same_bytes(unlabelled, tmp_path):
    scan, mask = files(unlabelled, "LIDAR")[0], files(unlabelled, "CAM_label_id")[0]
    for second in range(500):
        os.link(scan, scan.with_name(f"image{second}.0_lidar{second}.0.txt"))
        os.link(mask, mask.with_name(f"{second}.0.png"))
    project_tree(unlabelled, out=tmp_path / "whole", color=True, workers=1)
    out = tmp_path / "out"
    kill_when(lambda: any(out.glob("*/*/*_id/*.txt")), "tools/project_labels.py", unlabelled, "--out", out, "--color")
    assert 0 < project_tree(unlabelled, out=out, color=True, workers=3)[0].kept < 512
    assert contents(out) == contents(tmp_path / "whole")


def test_a_backup_is_never_written_to(tree):
    (tree / "backup").mkdir()
    backup = (tree / "interval1_LIDAR_label").rename(tree / "backup" / "interval1_LIDAR_label")
    before = contents(backup)
    assert backup in project_tree(tree)[0].folder.parents
    assert project_tree(tree, overwrite=True)[0].written == 12
    assert contents(backup) == before and len(files(tree / "interval1_LIDAR_label", "LIDAR_label_id")) == 12


def test_labels_in_a_side_folder_do_not_shadow_the_released_zip(release, tmp_path):
    zip_tree(release, tmp_path / "UAVScenes")
    project_tree(tmp_path, out=tmp_path / "projected")
    with pytest.warns(UAVScenesWarning, match="differ"):
        labels = UAVScenes(tmp_path)["AMtown01"][0].point_labels()
    assert np.array_equal(labels, UAVScenes(release)["AMtown01"][0].point_labels())
