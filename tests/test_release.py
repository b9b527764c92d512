import json
import pickle
import re
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from uavscenes import FormatError, MissingDataError, UAVScenes, UAVScenesWarning
from uavscenes.release import catalogue
from uavscenes.release.layout import Modality
from uavscenes.simulation import write_release

from .helpers import contents, files, pixels, run_folder, zip_tree

RAW_IDS = [0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 20, 24]


def classes_of(raw):
    return np.vectorize(RAW_IDS.index)(raw)


def snapshot(sequence):
    reads = "image", "mask", "points", "point_labels"
    return [(f.stamp, f.world_from_lidar, f.rtk, *(getattr(f, read)().tobytes() for read in reads)) for f in sequence]


def naming(path):
    return pytest.raises(FormatError, match=re.escape(str(path)))


def test_a_frame_equals_its_files(release, flight):
    sequence = UAVScenes(release)["AMtown01"]
    frame = sequence[3]
    assert [f.stamp for f in sequence] == flight.image_stamps.tolist()
    assert type(frame.stamp) is int and frame.scan_stamp == flight.scan_stamps[3]
    assert np.array_equal(frame.image(), pixels(files(release, "CAM")[3]))
    assert np.array_equal(frame.mask(), classes_of(pixels(files(release, "CAM_label_id")[3])))
    assert np.array_equal(frame.points(), np.loadtxt(files(release, "LIDAR")[3], np.float32))
    assert np.array_equal(frame.point_labels(), classes_of(np.loadtxt(files(release, "LIDAR_label_id")[3], int)))
    arrays = frame.image(), frame.mask(), frame.points(), frame.point_labels(), frame.depth()
    assert [array.dtype for array in arrays] == ["u1", "u1", "f4", "u1", "f4"]
    assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays)


def test_geometry_agrees_with_the_simulated_truth(release, flight):
    sequence = UAVScenes(release)["AMtown01"]
    assert [frame.pose_measured for frame in sequence][:11] == [index % 5 == 0 for index in range(11)]
    assert np.allclose(sequence[5].world_from_camera.matrix, flight.world_from_camera(sequence[5].stamp)[0], atol=1e-12)
    for frame in sequence:
        truth = flight.world_from_camera(frame.scan_stamp)[0] @ flight.camera_from_lidar.matrix
        assert np.abs(frame.world_from_lidar.matrix - truth).max() < 0.04
    assert np.allclose(sequence.rtk, flight.track(sequence.stamps).positions, rtol=0, atol=0.01)
    assert sequence[2].rtk.latitude == pytest.approx(flight.track(sequence.stamps).positions[2, 0], abs=1e-7)
    depth = sequence[0].depth()
    assert (depth > 0).sum() > 1000
    assert np.median(np.abs(depth - flight.picture(0).depth)[depth > 0]) < 0.05


def test_sequences_index_and_slice(release):
    data = UAVScenes(release)
    sequence = data["AMtown01"]
    assert (list(data), "AMtown01" in data, "other" in data, len(sequence)) == (["AMtown01"], True, False, 12)
    assert list(sequence[2:9:3]) == [sequence[2], sequence[5], sequence[-4]]
    assert sequence[1:].camera == sequence.camera
    assert sequence.at(sequence[4].stamp) == sequence[4]
    assert np.array_equal(pickle.loads(pickle.dumps(sequence[4])).points(), sequence[4].points())
    with pytest.raises(IndexError):
        sequence[12]
    with pytest.raises(MissingDataError, match="found AMtown01"):
        data["AMtown1"]


def doubled(tree):
    for top in list(tree.iterdir()):
        top.rename(tree / "moving")
        top.mkdir()
        (tree / "moving").rename(top / top.name)


def merged(tree, name="interval1_AMtown01"):
    for top in list(tree.iterdir()):
        shutil.copytree(top / "interval1_AMtown01", tree / name, dirs_exist_ok=True)
        shutil.rmtree(top)
    return tree / name


def flat_beside_labels(tree):
    run_folder(tree).rename(tree / "interval1_AMtown01")


def littered(tree):
    for path in files(tree, "CAM") + files(tree, "CAM_label_id"):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5")
        junk = tree / "__MACOSX" / path.relative_to(tree)
        junk.parent.mkdir(parents=True, exist_ok=True)
        junk.write_bytes(b"\0\5")
    (run_folder(tree) / "interval1_CAM" / "Thumbs.db").touch()


def linked(tree):
    (links := tree.parent / "links").mkdir()
    for top in tree.iterdir():
        (links / top.name).symlink_to(top)
    (links / "loop").symlink_to(links)
    return links


def zip_of_one_run(tree):
    run = merged(tree)
    return shutil.make_archive(str(tree.parent / "interval1_AMtown01-004"), "zip", run)


def half_unzipped(tree):
    zip_tree(tree, tree.parent / "zips")
    for path in files(tree, "CAM")[::2] + files(tree, "LIDAR_label_id")[3:]:
        path.unlink()
    shutil.copytree(tree.parent / "zips", tree, dirs_exist_ok=True)


LAYOUTS = {
    "doubled wrappers": doubled,
    "labels merged in": lambda tree: merged(tree).parent,
    "the run's own folder": merged,
    "no prefix": lambda tree: merged(tree, "AMtown01").parent,
    "Drive suffix": lambda tree: merged(tree, "interval1_AMtown01-007").parent,
    "Drive suffix as a wrapper": lambda tree: merged(tree, "interval1_AMtown01-007/interval1_AMtown01").parents[1],
    "flat beside labels": flat_beside_labels,
    "a level down": lambda tree: tree.parent,
    "litter": littered,
    "links": linked,
    "deflated zips": lambda tree: zip_tree(tree, tree.parent / "zips"),
    "stored zips": lambda tree: zip_tree(tree, tree.parent / "zips", zipfile.ZIP_STORED),
    "littered zips": lambda tree: littered(tree) or zip_tree(tree, tree.parent / "zips"),
    "one run's zip": zip_of_one_run,
    "half unzipped": half_unzipped,
}


@pytest.mark.parametrize("rearrange", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_reads_the_same(release, tree, rearrange):
    data = UAVScenes(rearrange(tree) or tree)
    assert list(data) == ["AMtown01"]
    assert snapshot(data["AMtown01"]) == snapshot(UAVScenes(release)["AMtown01"])


def test_zip64(release, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 100)
        zip_tree(release, tmp_path)
    assert snapshot(UAVScenes(tmp_path)["AMtown01"]) == snapshot(UAVScenes(release)["AMtown01"])


def test_reading_writes_nothing(tree):
    before = contents(tree)
    snapshot(UAVScenes(tree)["AMtown01"])
    assert contents(tree) == before


def test_the_zip_index_cache_is_never_trusted_wrongly(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("UAVSCENES_CACHE", str(tmp_path / "cache"))
    zips = zip_tree(tree, tmp_path / "zips")
    expected = snapshot(UAVScenes(zips)["AMtown01"])
    cached = list((tmp_path / "cache").rglob("*.npz"))
    assert len(cached) == 3
    for path in cached:
        path.write_bytes(path.read_bytes().replace(b"1700000000", b"1700000007"))
    assert snapshot(UAVScenes(zips)["AMtown01"]) == expected
    for kind in ("CAM", "LIDAR"):
        files(tree, kind)[0].unlink()
    assert snapshot(UAVScenes(zip_tree(tree, zips))["AMtown01"]) == expected[1:]
    monkeypatch.setenv("UAVSCENES_CACHE", str(cached[0] / "not a folder"))
    assert len(UAVScenes(zips)["AMtown01"]) == 11


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_zip_is_named(release, tmp_path, method):
    path = zip_tree(release, tmp_path, method) / "interval1_CAM_LIDAR.zip"
    scan = files(release, "LIDAR")[0].relative_to(release)
    with zipfile.ZipFile(path) as archive:
        at = archive.getinfo(str(scan)).header_offset + 1000
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    with naming(path / scan):
        UAVScenes(tmp_path)["AMtown01"][0].points()
    path.write_bytes(data[:-5000])
    with naming(path):
        UAVScenes(tmp_path)


def test_files_join_by_stamp(release, tree):
    whole = UAVScenes(release)["AMtown01"]
    for kind, position in (("CAM", 1), ("LIDAR", 2), ("CAM_label_id", 3), ("LIDAR_label_id", 4)):
        files(tree, kind)[position].unlink()
    poses = run_folder(tree) / "sampleinfos_interpolated.json"
    poses.write_text(json.dumps(json.loads(poses.read_text())[:0:-1]))
    sequence = UAVScenes(tree)["AMtown01"]
    assert snapshot(sequence[5:]) == snapshot(whole[5:])
    assert len(sequence.having("image", "points", "mask", "point_labels", "pose", "rtk")) == 7
    for read in (lambda: sequence[0].world_from_camera, sequence[1].image, sequence[2].depth, sequence[3].mask):
        with pytest.raises(MissingDataError, match=r"frame 1700000000\.\d+ of AMtown01"):
            read()


def test_both_intervals(tree, flight):
    write_release(flight, tree, interval=5, modalities=[Modality.IMAGE, Modality.SCAN])
    sparse, dense = UAVScenes(tree)["AMtown01"], UAVScenes(tree, interval=1)["AMtown01"]
    assert (sparse.interval, sparse.stamps.tolist()) == (5, dense.stamps[::5].tolist())
    assert sparse[1].world_from_camera == dense[5].world_from_camera
    assert np.array_equal(sparse[1].mask(), dense[5].mask())
    assert not sparse[1].has("point_labels")
    with pytest.raises(MissingDataError, match="found interval 1, 5"):
        UAVScenes(tree, interval=2)


def test_labels_alone(release, tree):
    shutil.rmtree(tree / "interval1_CAM_LIDAR")
    frame, whole = UAVScenes(tree)["AMtown01"][7], UAVScenes(release)["AMtown01"][7]
    assert np.array_equal(frame.mask(), whole.mask()) and np.array_equal(frame.point_labels(), whole.point_labels())


def test_own_runs_keep_their_names_and_need_no_poses(tree):
    run = merged(tree, "interval1_vol été-001")
    (run / "sampleinfos_interpolated.json").unlink()
    (shutil.copytree(run, tree / "interval1_vol été-002") / "calibration.yaml").unlink()
    first, second = UAVScenes(tree).values()
    assert (first.name, second.name) == ("vol été-001", "vol été-002")
    assert first.map_camera == first.camera and not first[0].has("pose")
    with pytest.raises(MissingDataError, match="no poses"):
        _ = first[0].world_from_camera
    with pytest.raises(MissingDataError, match=r"calibration\.yaml"):
        second[0].depth()


def test_a_runs_calibration_wins_over_the_catalogue_and_an_argument_over_both(tree):
    path = run_folder(tree) / "calibration.yaml"
    path.write_text(path.read_text().replace("-0.055", "-0.033"))

    def k1(**options):
        return UAVScenes(tree, **options)["AMtown01"].camera.distortion[0]

    assert (k1(), k1(calibration="HKisland"), k1(calibration="published")) == (-0.033, -0.053, -0.121)
    path.unlink()
    assert (k1(), k1(calibration="published")) == (-0.055, -0.121)


def test_cameras_and_masks_follow_shrunken_images(tree, flight):
    for path in files(tree, "CAM"):
        Image.fromarray(pixels(path)).resize((153, 128)).save(path, comment=b"x" * 9000)
    sequence = UAVScenes(tree)["AMtown01"]
    assert sequence.camera == sequence.map_camera == flight.camera.resize(width=153, height=128)
    assert np.array_equal(sequence[0].mask(), classes_of(flight.picture(0).mask[1::2, 1::2]))
    assert sequence[0].depth().shape == (128, 153)
    Image.new("L", (128, 128)).save(mask := files(tree, "CAM_label_id")[1])
    with naming(mask):
        sequence[1].mask()


def test_images_in_other_proportions_are_reported(tree):
    Image.new("RGB", (256, 256)).save(files(tree, "CAM")[0])
    with pytest.warns(UAVScenesWarning, match="stretched to 256 x 256"):
        assert UAVScenes(tree)["AMtown01"].camera.width == 256


def test_raw_ids(tree):
    path, raw = files(tree, "CAM_label_id")[0], np.zeros((256, 306), np.uint8)
    raw[0, :5] = 7, 25, 24, 255, 9
    Image.fromarray(raw).save(path)
    assert UAVScenes(tree)["AMtown01"][0].mask()[0, :5].tolist() == [0, 0, 18, 255, 7]
    raw[0, 0] = 26
    Image.fromarray(raw).save(path)
    with naming(path):
        UAVScenes(tree)["AMtown01"][0].mask(8)
    (run_folder(tree) / "classes.yaml").write_text(json.dumps([{"id": i, "name": "a"} for i in (0, 26, 25, 24, 9)]))
    assert UAVScenes(tree)["AMtown01"][0].mask()[0, :5].tolist() == [1, 2, 3, 255, 4]


@pytest.mark.parametrize(
    ("kind", "read"),
    [("CAM", "image"), ("CAM_label_id", "mask"), ("LIDAR", "points"), ("LIDAR_label_id", "point_labels")],
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_file_is_named_and_costs_only_its_frame(tree, kind, read, share):
    path = files(tree, kind)[0]
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)].rstrip(b"\n")[:-1])
    sequence = UAVScenes(tree)["AMtown01"]
    with naming(path):
        getattr(sequence[0], read)()
    assert len(getattr(sequence[1], read)()) and sequence[1].depth().any()


def test_labels_of_another_scan_are_refused(tree):
    path = files(tree, "LIDAR_label_id")[0]
    with naming(path.rename(path.with_stem(path.stem.split("lidar")[0] + "lidar5.000000000"))):
        UAVScenes(tree)["AMtown01"][0].point_labels()


def test_a_differing_second_copy_and_a_misnamed_file_are_reported(tree):
    backup = shutil.copytree(tree / "interval1_CAM_label", tree / "backup" / "interval1_CAM_label")
    original = UAVScenes(tree)["AMtown01"][0].mask()
    for path in files(backup, "CAM_label_id"):
        Image.new("L", (306, 256)).save(path)
    with pytest.warns(UAVScenesWarning, match="backup.* differ"):
        assert np.array_equal(UAVScenes(tree)["AMtown01"][0].mask(), original)
    (run_folder(tree) / "interval1_CAM" / "DJI_0001.JPG").touch()
    with pytest.warns(UAVScenesWarning, match="DJI_0001.JPG"):
        assert len(UAVScenes(tree)["AMtown01"]) == 12


def test_a_wrong_root_says_what_it_holds(tmp_path):
    (tmp_path / "photos").mkdir()
    with pytest.raises(MissingDataError, match=r"no runs found.*photos"):
        UAVScenes(tmp_path)
    with pytest.raises(MissingDataError, match="no such folder"):
        UAVScenes(tmp_path / "typo")


def test_the_catalogue_adds_up():
    def frames(runs):
        return sum(catalogue.RUNS[name].key_frames for name in runs)

    train, val, test = (catalogue.split_runs("segmentation", part) for part in ("train", "val", "test"))
    assert (len(catalogue.RELEASED), frames(catalogue.RELEASED)) == (20, 24126)
    assert (frames(train), frames(test), len(val), len({*train, *val, *test})) == (12964, 5726, 8, 20)
    assert len(catalogue.split_runs("segmentation", "train", "rgb-height")) == 13
    assert catalogue.RUNS["HKairport01"].calibration == "HK_GNSS"
    assert list(catalogue.CLASSES.raw_ids) == RAW_IDS
