import os
import shutil
import subprocess
import sys
from collections import defaultdict

import cv2
import numpy as np
import pytest

from uavscenes import MissingDataError, UAVScenes, export
from uavscenes.formats.stamps import format_stamp

from .helpers import encoded, files, pixels, python


def show(*arguments):
    return python("-m", "uavscenes", "show", *arguments)


def panel(picture, number, width=420, height=351):
    return np.asarray(picture)[26 : 26 + height, 8 + number * (width + 8) :][:, :width]


def test_a_plot_has_the_panels_that_the_frame_has_files_for(tree):
    frame = UAVScenes(tree)["AMtown01"][0]
    picture = frame.plot(width=306)
    assert picture.width == 8 + 4 * 314 and picture._repr_png_()
    assert np.array_equal(panel(picture, 0, 306, 256), frame.image())
    assert np.array_equal(mask := panel(picture, 1, 306, 256), frame.classes.colorize(frame.mask()))
    dotted = frame.depth() > 0
    assert (panel(picture, 2, 306, 256)[dotted] == mask[dotted]).all(axis=1).mean() > 0.85
    for kind, panels in (("CAM_label_id", 3), ("CAM", 2), ("LIDAR_label_id", 1)):
        shutil.rmtree(files(tree, kind)[0].parent)
        assert UAVScenes(tree)["AMtown01"][0].plot().width == 8 + panels * 428
    with pytest.raises(MissingDataError, match="no mask"):
        UAVScenes(tree)["AMtown01"][0].plot("mask")


def test_a_picture_is_chosen_by_stamp_and_replaces_nothing(release, tmp_path):
    frame, out = UAVScenes(release)["AMtown01"][7], tmp_path / "new" / "a.png"
    assert show(release, "--frame", format_stamp(frame.stamp)[:-6], "--out", out).returncode == 0
    assert np.array_equal(pixels(out), frame.plot())
    assert "--overwrite" in show(release, "--out", out).stderr
    assert "12 frames" in show(release, "--frame", 12, "--out", out, "--overwrite").stderr
    assert np.array_equal(pixels(out), frame.plot())


def test_a_video_survives_gaps_and_damage(tree, tmp_path):
    files(tree, "CAM_label_id")[3].unlink()
    (damaged := files(tree, "CAM")[5]).write_bytes(b"cut")
    result = show(tree, "--out", tmp_path / "a.mp4", "--width", 201)
    assert result.returncode == 1 and str(damaged) in result.stderr and "11 frame(s)" in result.stdout
    video = cv2.VideoCapture(tmp_path / "a.mp4")
    frames = [frame for _ in range(12) if (frame := video.read()[1]) is not None]
    expected = UAVScenes(tree)["AMtown01"][-1].image((168, 201))
    assert len(frames) == 11 and np.abs(panel(frames[-1][..., ::-1], 0, 201, 168) - expected.astype(int)).mean() < 6


@pytest.mark.parametrize("task", ["image-seg", "lidar-seg", "depth", "novel-view"])
def test_predictions_stand_beside_the_truth(release, tmp_path, task):
    frame = UAVScenes(release)["AMtown01"][2]
    (path := tmp_path / "AMtown01" / format_stamp(frame.stamp)).parent.mkdir()
    if task in ("image-seg", "novel-view"):
        picture = frame.image() if task == "novel-view" else np.ones_like(frame.mask())
        path.with_name(f"{path.name}.png").write_bytes(encoded(picture))
    else:
        np.save(path, np.ones(len(frame.points()), int) if task == "lidar-seg" else np.full((5, 6), 500.0))
    assert show(release, "--predictions", tmp_path, "--out", tmp_path / "a.png").returncode == 0
    picture, segmented = pixels(tmp_path / "a.png"), task.endswith("seg")
    assert picture.shape[1] == 8 + (3 + segmented) * 428
    if segmented:
        assert (panel(picture, 2) == frame.classes.colors[1]).all(axis=2).mean() > 0.02
        assert (panel(picture, 3) == (215, 25, 28)).all(axis=2).mean() > 0.02
    else:
        assert (panel(picture, 2) != panel(picture, 2)[0, 0]).any() == (task == "novel-view")


def test_trajectories_get_a_plot_for_each_site(sites, tmp_path):
    export("tum", sites, tmp_path, sequences="AMtown03")
    assert show(sites, "--trajectory", "--predictions", tmp_path, "--out", tmp_path / "a.png").returncode == 0
    assert pixels(tmp_path / "a.png").shape == (1300, 1560, 3)


def test_view_saves_every_frame_in_the_world(release, tmp_path):
    import rerun

    assert python("-m", "uavscenes", "view", release, "--save", tmp_path / "a.rrd").returncode == 0
    logged, run = defaultdict(dict), UAVScenes(release)["AMtown01"]
    for chunk in rerun.chunk.RrdReader(tmp_path / "a.rrd").stream():
        if not chunk.is_static:
            table = chunk.to_record_batch()
            for name in table.schema.names:
                column = table[name].cast("int64") if name.endswith("time") else table[name]
                logged[name] |= dict(zip(table["frame"].to_pylist(), column.to_pylist(), strict=True))
    assert len(logged["EncodedImage:blob"]) == len(logged["SegmentationImage:buffer"]) == 12
    for number, frame in enumerate(run):
        assert logged["time"][number] == frame.stamp
        assert np.allclose(logged["Points3D:positions"][number], frame.world_from_lidar @ frame.points(), atol=1e-4)
        assert np.array_equal(logged["Points3D:class_ids"][number], frame.point_labels())
        assert np.allclose(logged["Transform3D:translation"][number], frame.world_from_camera.translation)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_view_without_a_display_names_the_way_out(release):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    result = subprocess.run([sys.executable, "-m", "uavscenes", "view", release], env=bare, capture_output=True)
    assert result.returncode == 1 and b"--save" in result.stderr


@pytest.mark.parametrize("lacking", ["calibration.yaml", "sampleinfos_interpolated.json", "*.*"])
def test_a_run_of_ones_own_is_drawn_with_what_it_has(lacking, tree, tmp_path):
    for run in list(tree.glob("*/interval1_AMtown01")):
        for path in run.rename(run.with_name("interval1_mine")).glob(lacking):
            path.unlink()
    assert show(tree, "--out", tmp_path / "frame.png").returncode == 0
    assert pixels(tmp_path / "frame.png").shape[1] > 4 * 420
    result = python("-m", "uavscenes", "view", tree, "--save", tmp_path / "run.rrd")
    assert result.returncode == 0 and "12 frame" in result.stdout
