import json
import shutil

import numpy as np
import pytest

from uavscenes import pack_tree, project_tree, verify
from uavscenes.formats.ply import encode_cloud

from .helpers import encoded, files, pixels, python, run_folder, zip_tree


def cut(data):
    return data[: len(data) // 2]


def scrambled(data):
    return data[: len(data) // 2] + b"\xff\x01" * 20 + data[len(data) // 2 + 40 :]


def one_line_less(data):
    return data.partition(b"\n")[2]


DAMAGE = [
    *(("CAM", spoil) for spoil in (cut, scrambled, lambda data: b"")),
    *(("CAM_label_id", spoil) for spoil in (cut, scrambled, lambda data: encoded(np.full((256, 306), 26, np.uint8)))),
    ("CAM_label_id", lambda data: encoded(np.zeros((306, 256), np.uint8))),
    ("CAM_label_color", cut),
    *(
        ("LIDAR", spoil)
        for spoil in (lambda data: data[:-4], scrambled, lambda data: b"nan 0 0\n" + one_line_less(data))
    ),
    *(("LIDAR_label_id", spoil) for spoil in (one_line_less, lambda data: b"26\n" + one_line_less(data))),
    *(("LIDAR_label_color", spoil) for spoil in (one_line_less, lambda data: b"0 0 256\n" + one_line_less(data))),
]


@pytest.mark.parametrize(("kind", "spoil"), DAMAGE)
def test_each_damaged_file_is_named_once(tree, kind, spoil):
    path = files(tree, kind)[0]
    path.write_bytes(spoil(path.read_bytes()))
    (fault,) = verify(tree).damaged
    assert fault.startswith(str(path))


def test_tables_and_maps_are_read_in_folders_and_zips_and_not_from_the_pack(tree, tmp_path):
    pack_tree(tree, 32)
    records = json.loads((poses := run_folder(tree) / "sampleinfos_interpolated.json").read_text())
    records[3]["T4x4"] = np.zeros((4, 4)).tolist()
    poses.write_text(json.dumps(records))
    (run_folder(tree) / "rtk_positions_raw.csv").write_text("1,2\n")
    (tree / "maps" / "AMtown").mkdir(parents=True)
    (tree / "maps/AMtown/cloud_merged.ply").write_bytes(encode_cloud(np.ones((9, 3)), np.ones((9, 3), np.uint8))[:-1])
    for root in (tree, zip_tree(tree, tmp_path / "zips")):
        names = [fault.partition(": ")[0].rpartition("/")[2] for fault in verify(root).damaged]
        assert sorted(names) == ["cloud_merged.ply", "rtk_positions_raw.csv", "sampleinfos_interpolated.json"]


def test_what_is_missing_is_told_but_is_no_damage(tree):
    files(tree, "CAM")[4].unlink()
    shutil.rmtree(files(tree, "LIDAR_label_id")[0].parent)
    result = python("-m", "uavscenes", "verify", tree)
    assert result.returncode == 0 and "62 files read, none damaged" in result.stdout
    assert "1 frames without image; no point_labels" in result.stdout and "AMtown02" in result.stdout
    files(tree, "LIDAR")[0].write_text("")
    result = python("-m", "uavscenes", "verify", tree, "--json")
    assert result.returncode == 1 and len(json.loads(result.stdout)["damaged"]) == 1


def test_agreement_finds_the_calibration_that_made_the_labels(tree):
    for path in files(tree, "CAM_label_id"):
        path.write_bytes(encoded(np.random.default_rng(0).integers(0, 7, pixels(path).shape, np.uint8)))
    project_tree(tree, calibration="published", overwrite=True, progress=False)
    best, *others = verify(tree, agreement=True).agreement
    assert (best.calibration, best.share, best.frames) == ("AMtown, as published", 1, 12)
    assert all(other.share < 0.9 for other in others) and sum(other.in_use for other in others) == 1


def test_a_cut_zip_is_named_and_the_others_are_read(tree, tmp_path):
    files(tree, "CAM")[0].write_bytes(b"no JPEG")
    root = zip_tree(tree, tmp_path / "zips")
    (cut := root / "interval1_CAM_label.zip").write_bytes(cut.read_bytes()[:-100])
    first, second = verify(root).damaged
    assert first.startswith(str(cut)) and ".jpg" in second and verify(cut).damaged == [first]


def test_one_fault_hides_no_other_and_a_zeroed_mesh_is_seen(tree):
    shutil.copy(image := files(tree, "CAM")[0], image.with_suffix(".png"))
    files(tree, "LIDAR")[1].write_bytes(b"")
    (folder := tree / "maps" / "AMtown").mkdir(parents=True)
    header = (
        b"ply\nformat binary_little_endian 1.0\nelement vertex 3\nproperty float x\nproperty float y\n"
        b"property float z\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
    )
    face = b"\3" + np.arange(3, dtype="<i4").tobytes()
    (folder / "Mesh.ply").write_bytes(header + np.eye(3, dtype="<f4").tobytes() + face + bytes(len(face)))
    (folder / "metadata.xml").write_bytes(b"")
    faults = verify(tree).damaged
    names = image.stem, files(tree, "LIDAR")[1].name, "Mesh.ply", "metadata.xml"
    assert len(faults) == 4 and all(name in fault for name, fault in zip(names, faults, strict=True))
