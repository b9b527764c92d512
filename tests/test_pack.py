"""The pack never changes a value, whatever happens to it or to the files."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader

import uavscenes
from uavscenes import FormatError, ImageSegDataset, MultiModalDataset, UAVScenesWarning, UsageError, pack_tree
from uavscenes.release import pack
from uavscenes.release.pack.folders import clear_packs, list_packs
from uavscenes.release.storage import File

from .conftest import REPOSITORY
from .helpers import contents, files, kill_when, pixels, python, run_folder, zip_tree

ONE = {"sequences": ["AMtown01"]}
FIELDS = ("image", "mask", "point_labels")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UAVSCENES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    """The frames' files that are decoded from now on."""
    paths, decode = [], File.decode

    def recording(file, decoder, limit=None):
        if limit is None and file.path.endswith((".jpg", ".png", ".txt")):
            paths.append(file.path)
        return decode(file, decoder, limit)

    monkeypatch.setattr(File, "decode", recording)
    return paths


def as_bytes(dataset):
    torch.manual_seed(0)
    samples = dataset.__getitems__(range(len(dataset)))
    return [
        {key: (str(np.asarray(v).dtype), np.shape(v), np.asarray(v).tobytes()) for key, v in s.items()} for s in samples
    ]


def load(root):
    return as_bytes(MultiModalDataset(root, **ONE, fields=FIELDS, size=64))


def load_without_pack(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UAVSCENES_CACHE", str(root.parent / "no cache"))
        return load(root)


@pytest.mark.parametrize("zipped", [False, True])
def test_every_dataset_is_bit_identical_and_decodes_nothing(release, tmp_path, decoded, zipped):
    root = zip_tree(release, tmp_path / "zips") if zipped else release
    cases = [
        ("ImageSegDataset", {}),
        ("ImageSegDataset", {"augment": True, "crop": 100, "normalize": False}),
        ("LidarSegDataset", {"augment": True, "voxel_size": 1}),
        ("DepthDataset", {"size": (60, 70), "augment": True}),
        ("PlaceRecognitionDataset", {"modality": "both", "augment": True}),
        ("PoseDataset", {"size": (60, 70)}),
        ("NovelViewDataset", {"size": (60, 70)}),
        ("MultiModalDataset", {"augment": True}),
    ]

    def everything():
        return [as_bytes(getattr(uavscenes, name)(root, **ONE, **options)) for name, options in cases]

    before, on_disk = everything(), contents(root)
    assert [pack_tree(root, size).packed for size in (224, (60, 70), 224)] == [12, 12, 0]
    decoded.clear()
    assert everything() == before and not decoded and contents(root) == on_disk


def test_what_needs_more_pixels_or_other_fields_bypasses_it(release, decoded):
    before = as_bytes(ImageSegDataset(release, **ONE, size=None, crop=64))
    pack_tree(release, 64)
    decoded.clear()
    assert as_bytes(ImageSegDataset(release, **ONE, size=None, crop=64)) == before and len(decoded) == 24


def test_samples_can_be_changed_in_place(tree):
    pack_tree(tree, 64)
    dataset = MultiModalDataset(tree, **ONE, fields=FIELDS, size=64, normalize=False)
    before = as_bytes(dataset)
    for array in (dataset[0]["points"].numpy(), dataset.frame(0).image(64), dataset.frame(0).mask(64)):
        array[:] = 0
    assert as_bytes(dataset) == before


def swap_keeping_size_and_time(path, old, new):
    status = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def shrink_image(root):
    """The mask's file stays the same, but its centre square moves."""
    image = files(root, "CAM")[2]
    Image.fromarray(pixels(image)[::2, ::2][:, :152]).save(image)


CHANGES = {
    "an image replaced": lambda root: shutil.copy2(*files(root, "CAM")[9::-9]),
    "a mask replaced": lambda root: shutil.copy2(*files(root, "CAM_label_id")[9::-9]),
    "an image of another size": shrink_image,
    "labels edited in place": lambda root: swap_keeping_size_and_time(files(root, "LIDAR_label_id")[3], b"13", b"14"),
    "a scan edited in place": lambda root: swap_keeping_size_and_time(files(root, "LIDAR")[3], b"1", b"2"),
    "a frame removed": lambda root: [
        files(root, k)[4].unlink() for k in ("CAM", "LIDAR", "CAM_label_id", "LIDAR_label_id")
    ],
    "a frame added": lambda root: [
        shutil.copy(path, str(path).replace("1700000001", "1700000002"))
        for kind in ("CAM", "LIDAR", "CAM_label_id", "LIDAR_label_id")
        for path in files(root, kind)[-1:]
    ],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_source_is_noticed_and_packed_anew(tree, decoded, change):
    pack_tree(tree, 64)
    before = load(tree)
    CHANGES[change](tree)
    assert load(tree) == (expected := load_without_pack(tree)) != before
    assert pack_tree(tree, 64).packed == (change != "a frame removed")
    decoded.clear()
    assert load(tree) == expected and not decoded


def test_a_replaced_zip_is_noticed(tree, tmp_path):
    pack_tree(zips := zip_tree(tree, tmp_path / "zips"), 64)
    CHANGES["labels edited in place"](tree)
    assert load(zip_tree(tree, zips)) == load(tree)


def test_it_serves_files_that_were_only_touched_and_a_root_by_another_name(tree, tmp_path, decoded):
    pack_tree(tree, 64)
    before = load(tree)
    for path in tree.rglob("*"):
        path.chmod(0o555)
    (tmp_path / "link").symlink_to(tree)
    decoded.clear()
    assert load(tmp_path / "link") == before and not decoded
    for path in tree.rglob("*"):
        path.chmod(0o755)


def test_damaged_sources_are_named_and_stay_errors(tree):
    image, scan = files(tree, "CAM")[1], files(tree, "LIDAR")[2]
    image.write_bytes(image.read_bytes()[:-500])
    report = pack_tree(tree, 64)
    assert report.packed == 11 and [str(image) in str(error) for error in report.errors] == [True]
    scan.write_text("1 2 3\n")
    dataset = MultiModalDataset(tree, **ONE, fields=FIELDS, size=64)
    for index, message in ((1, "JPEG is damaged"), (2, "labels for the 1 points")):
        with pytest.raises(FormatError, match=message):
            dataset[index]


def test_scans_without_points(tree, decoded):
    for path in files(tree, "LIDAR") + files(tree, "LIDAR_label_id"):
        path.write_text("\n")
    before = load(tree)
    assert [pack_tree(tree, 64).packed for _ in range(2)] == [12, 0] and load(tree) == before


def test_other_classes_or_another_version_make_it_out_of_date(tree, monkeypatch):
    pack_tree(tree, 64)
    (run_folder(tree) / "classes.yaml").write_text("".join(f"- {{id: {i}, name: c{i}}}\n" for i in range(26)))
    with pytest.warns(UAVScenesWarning, match="out of date"):
        assert load(tree) == load_without_pack(tree)
    monkeypatch.setattr(pack, "VERSION", pack.VERSION + 1)
    assert pack_tree(tree, 64).packed == 12 and load(tree) == load_without_pack(tree)


@pytest.mark.filterwarnings("ignore::uavscenes.errors.UAVScenesWarning")
def test_a_damaged_pack_is_ignored_and_mended(tree, cache, decoded):
    expected = load(tree)
    pack_tree(tree, 64)

    @settings(max_examples=40)
    @given(
        st.integers(0, 9),
        st.floats(0, 0.999),
        st.sampled_from(["flip", "cut", "zero", "delete", "swap"]),
        st.booleans(),
    )
    def check(which, share, damage, while_open):
        dataset = MultiModalDataset(tree, **ONE, fields=FIELDS, size=64)
        dataset[0]
        paths = sorted(cache.glob("packs/*/*/*/*"))
        content = bytearray(paths[which].read_bytes())
        at = int(share * len(content))
        content[at] ^= 1
        damaged = {"cut": content[:at], "zero": bytes(len(content)), "swap": paths[which - 2].read_bytes()}
        paths[which].unlink() if damage == "delete" else paths[which].write_bytes(damaged.get(damage, content))
        assert (as_bytes(dataset) if while_open else load(tree)) == expected
        assert not pack_tree(tree, 64).errors
        decoded.clear()
        assert load(tree) == expected and not decoded

    check()


def test_damage_is_told(tree, cache):
    pack_tree(tree, 64)
    (path,) = cache.glob("packs/*/*/points/data")
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.warns(UAVScenesWarning, match="damaged.*uavscenes pack") as caught:
        load(tree)
    assert len(caught) == 1


@pytest.fixture
def long_run(tree):
    for kind in ("CAM", "LIDAR", "CAM_label_id", "LIDAR_label_id"):
        for path in files(tree, kind)[1:10]:
            for second in range(10, 50):
                os.link(path, str(path).replace("1700000000.", f"17000000{second}."))
    return tree


def test_a_killed_pack_resumes(long_run, cache):
    script = (
        "import sys, time, uavscenes, uavscenes.release.pack.shelf as shelf; add = shelf.ShelfWriter.add;"
        "shelf.ShelfWriter.add = lambda *arguments: (time.sleep(0.005), add(*arguments));"
        "uavscenes.pack_tree(sys.argv[1], 64, workers=1)"
    )
    kill_when(lambda: len(list(cache.glob("packs/*/*/*/index"))) == 5, "-c", script, long_run)
    assert load(long_run) == (expected := load_without_pack(long_run))
    report = pack_tree(long_run, 64)
    assert report.kept > 0 and report.packed > 0 and report.kept + report.packed == 372
    assert load(long_run) == expected


def test_two_at_once_share_the_work(long_run, decoded):
    command = [sys.executable, "-m", "uavscenes", "pack", long_run, "--size", "64"]
    processes = [subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    lasts = sorted(process.communicate()[0].splitlines()[-1] for process in processes)
    assert lasts == ["0 frames packed", "372 frames packed"]
    found = load(long_run)
    assert not decoded and found == load_without_pack(long_run)


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_workers(tree, start):
    expected = list(ImageSegDataset(tree, **ONE))
    pack_tree(tree)
    dataset = ImageSegDataset(tree, **ONE)
    dataset[0]
    batches = list(DataLoader(dataset, 6, num_workers=2, multiprocessing_context=start))
    for key in ("image", "mask"):
        assert torch.equal(torch.cat([batch[key] for batch in batches]), torch.stack([s[key] for s in expected]))


def test_the_space_is_stated_first_and_checked(tree, cache, monkeypatch):
    stated = []
    assert pack_tree(tree, dry_run=True).frames == 12 and not list_packs()
    pack_tree(tree, announce=lambda report: stated.append((report.size, list_packs())))
    (found,) = list_packs(tree)
    assert stated[0][1] == [] and sum(found.sizes.values()) == pytest.approx(stated[0][0], rel=0.02)
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
    with pytest.raises(UsageError, match=r"needs about .* UAVSCENES_CACHE"):
        pack_tree(tree, 300)


def test_superseded_arrays_do_not_pile_up(tree):
    for _ in range(4):
        pack_tree(tree, 64, fields=["points"])
        for path in files(tree, "LIDAR")[:8]:
            path.write_bytes(path.read_bytes() + b"1.000000 2.000000 3.000000\n")
    needed = sum(frame.points().nbytes for frame in uavscenes.UAVScenes(tree)["AMtown01"])
    assert list_packs()[0].sizes["points"] < 2 * needed


def test_listing_and_clearing(tree, release):
    for root in (tree, release):
        assert python("-m", "uavscenes", "pack", root, "--size", "60x70", "--field", "mask").returncode == 0
    listing = python("-m", "uavscenes", "pack", "--list").stdout
    assert (
        f"{tree}: " in listing and f"{release}: " in listing and "mask@60x70: " in listing and "points" not in listing
    )
    dataset = ImageSegDataset(tree, **ONE, size=(60, 70))
    assert "deleted" in python("-m", "uavscenes", "pack", tree, "--clear").stdout
    assert [found.root for found in list_packs()] == [str(release)] and dataset[0]["mask"].shape == (60, 70)
    (mine := list_packs()[0].folder.with_name("my stuff")).mkdir()
    with pytest.raises(subprocess.CalledProcessError):
        python("-m", "uavscenes", "pack", "--size", "224", "--clear").check_returncode()
    assert len(clear_packs()) == 1 and not list_packs() and mine.exists()


def test_large_tables_are_cached_until_they_change(real_data, tmp_path, cache):
    root = shutil.copytree(real_data / "uavscenes" / "release", tmp_path / "data")

    def opened():
        run = uavscenes.UAVScenes(root)["AMtown02"]
        return run.poses.tobytes(), run.map_camera, run[0].pose_measured

    first = opened()
    (stored,) = cache.glob("tables/*")
    assert opened() == first
    stored.write_bytes(stored.read_bytes()[:999] + bytes(5000) + stored.read_bytes()[5999:])
    assert opened() == first
    swap_keeping_size_and_time(next(root.rglob("*.json")), b"1174.0", b"1175.0")
    assert opened()[1].cx == pytest.approx(first[1].cx + 0.5)


def test_after_a_full_disk_it_ends_with_the_same_bytes(tree, cache):
    arguments = "pack", tree, "--field", "points"
    assert python("-m", "uavscenes", *arguments).returncode == 0
    whole = contents(cache)
    shutil.rmtree(cache / "packs")
    full = python("-m", "tests.interrupted", "full", max(map(len, whole.values())) * 2 // 5, cache, *arguments)
    assert full.returncode == 1 and "points/data" in full.stderr
    assert pack_tree(tree, fields=["points"]).kept > 0 and contents(cache) == whole


def test_a_cache_that_cannot_be_made_names_its_variable(tree, monkeypatch):
    monkeypatch.setenv("UAVSCENES_CACHE", str(files(tree, "CAM")[0]))
    with pytest.raises(UsageError, match="Set UAVSCENES_CACHE"):
        pack_tree(tree, 8)
