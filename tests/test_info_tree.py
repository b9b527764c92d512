import json

import numpy as np

from .helpers import files, pixels, python, run_folder, zip_tree


def info(*arguments):
    return python("-m", "uavscenes", "info", *arguments)


def test_the_real_frames_against_the_catalogue(real_data):
    census = json.loads(info(real_data / "uavscenes" / "release", "--json").stdout)
    (run,) = census["runs"]
    assert (run["name"], run["frames"], run["released_frames"], len(census["absent_runs"])) == (
        "AMtown02",
        23,
        1380,
        19,
    )
    assert run["fields"] == {"image": 23, "mask": 0, "points": 0, "point_labels": 0, "pose": 23, "rtk": 0}


def test_classes_are_counted_as_the_files_hold_them(tree, tmp_path):
    census = json.loads(info(zip_tree(tree, tmp_path / "zips"), "--classes", "--json").stdout)
    assert census["classes"]["green field"] == {
        "pixels": sum(int((pixels(path) == 13).sum()) for path in files(tree, "CAM_label_id")),
        "points": sum(int((np.loadtxt(path) == 13).sum()) for path in files(tree, "LIDAR_label_id")),
    }
    assert census["classes"]["green field"]["points"] > 0


def test_damage_is_named_and_the_rest_is_listed(tree, bag):
    files(tree, "LIDAR")[0].unlink()
    (mask := files(tree, "CAM_label_id")[1]).write_bytes(b"no")
    (run_folder(tree) / "sampleinfos_interpolated.json").write_text("[{")
    done = info(tree, bag, "--classes")
    assert done.returncode == 1 and mask.name in done.stderr and "sampleinfos_interpolated.json" in done.stderr
    assert ["AMtown01", "1", "12", "12", "12", "11", "12", "12"] in map(str.split, done.stdout.splitlines())
    assert "green field" in done.stdout and "/livox/lidar" in done.stdout
    assert "for trees" in info(bag, "--classes").stderr
