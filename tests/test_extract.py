import csv
import dataclasses
import shutil

import numpy as np
import pyproj
import pytest
from rosbags.highlevel import AnyReader

from uavscenes import FormatError, UAVScenes, UAVScenesError, UAVScenesWarning, UsageError, extract_bag
from uavscenes.release.layout import Modality
from uavscenes.simulation import bag as ros
from uavscenes.simulation import write_release

from .helpers import contents, files, kill_when, python, run_folder, zip_tree


def stamps(root, **options):
    (sequence,) = UAVScenes(root, **options).values()
    return [(frame.stamp, frame.scan_stamp) for frame in sequence]


def expected_stamps(flight, selection=slice(None)):
    return list(zip(flight.image_stamps[selection].tolist(), flight.scan_stamps[selection].tolist(), strict=True))


@pytest.fixture(scope="module")
def records(flight):
    jpeg, slots = flight.picture(0).jpeg(), flight.sweep(0).slots
    images = [ros.image_record(stamp, jpeg) for stamp in flight.image_stamps.tolist()]
    return images, [ros.scan_record(stamp, slots) for stamp in flight.scan_stamps.tolist()]


def test_files_equal_what_rosbags_and_savetxt_give(bag, tmp_path):
    result = python("tools/extract_bag.py", bag, "--out", tmp_path / "out")
    assert result.returncode == 0 and "12 frames written" in result.stdout and "12/12" in result.stderr
    run, topics = tmp_path / "out/interval1_CAM_LIDAR/interval1_AMtown01", {}
    with AnyReader([bag]) as reader:
        for connection, _, raw in reader.messages():
            topics.setdefault(connection.topic, []).append(reader.deserialize(raw, connection.msgtype))

    def name(message):
        return f"{message.header.stamp.sec}.{message.header.stamp.nanosec:09d}"

    for image, scan in zip(topics["/left_camera/image/compressed"], topics["/livox/lidar"], strict=True):
        assert (run / "interval1_CAM" / f"{name(image)}.jpg").read_bytes() == image.data.tobytes()
        np.savetxt(tmp_path / "scan.txt", [(p.x, p.y, p.z) for p in scan.points if p.x or p.y or p.z], fmt="%.6f")
        written = run / "interval1_LIDAR" / f"image{name(image)}_lidar{name(scan)}.txt"
        assert written.read_bytes() == (tmp_path / "scan.txt").read_bytes()
    header, *rows = csv.reader((run / "rtk_positions_raw.csv").read_text().splitlines())
    assert header == ["scenename", "headerstamp", "lat", "lon", "alt", "easting", "northing"]
    to_utm = pyproj.Transformer.from_crs(4326, 32638).transform
    for row, fix in zip(rows, topics["/dji_osdk_ros/rtk_position"], strict=True):
        assert [*row[:2], *map(float, row[2:5])] == ["AMtown01", name(fix), fix.latitude, fix.longitude, fix.altitude]
        assert np.allclose(np.array(row[5:], float), to_utm(fix.latitude, fix.longitude), rtol=0, atol=0.002)
    assert len(contents(tmp_path / "out")) == 25
    assert UAVScenes(tmp_path / "out")["AMtown01"][0].depth().shape == (256, 306)


def test_interval_counts_from_the_first_frame_kept(bag, flight, tmp_path):
    extract_bag(bag, tmp_path, name="my run", interval=5, skip=1)
    assert stamps(tmp_path) == expected_stamps(flight, slice(1, -1, 5))
    assert run_folder(tmp_path) == tmp_path / "interval5_CAM_LIDAR" / "interval5_my run"


@pytest.mark.parametrize("modalities", [[Modality.IMAGE, Modality.SCAN], [Modality.MASK], [Modality.POINT_LABELS]])
def test_like_keeps_a_released_runs_stamps(bag, flight, tmp_path, modalities):
    like = write_release(flight, tmp_path / "like", interval=5, modalities=modalities)
    for path in [*like.rglob(f"*1700000000.{flight.image_stamps[0] % 10**9:09d}*")]:
        path.unlink()
    extract_bag(bag, tmp_path / "out", like=zip_tree(like, tmp_path / "zips"))
    assert stamps(tmp_path / "out", interval=5) == expected_stamps(flight, slice(5, None, 5))


def test_like_follows_the_releases_pairing_and_refuses_another_flight(bag, flight, tree, tmp_path):
    first, second = files(tree, "LIDAR")[:2]
    first.rename(first.with_name(first.name.split("_")[0] + "_" + second.name.split("_")[1]))
    with pytest.warns(UAVScenesWarning, match="those of AMtown01"):
        extract_bag(bag, tmp_path / "out", like=tree, name="renamed")
    assert stamps(tmp_path / "out")[0] == (flight.image_stamps[0], flight.scan_stamps[1])
    other = write_release(dataclasses.replace(flight, traversal=1, frames=2), tmp_path / "other")
    with pytest.raises(UsageError, match=r"AMtown01\.bag.*2 of the 2 frames"):
        extract_bag(bag, tmp_path / "none", like=other)
    assert not (tmp_path / "none").exists()


def test_unpaired_frames_are_counted_and_reported(records, flight, tmp_path):
    images, scans = records
    path = ros.write_records(tmp_path / "gaps.bag", images[:8] + images[9:], scans[:3] + scans[5:])
    result = python("-m", "uavscenes", "extract", path, "--out", tmp_path / "out")
    assert result.returncode == 0 and "unpaired: 2 images, 1 scans" in result.stdout
    assert stamps(tmp_path / "out") == expected_stamps(flight, [0, 1, 2, 5, 6, 7, 9, 10, 11])


def test_a_damaged_message_costs_only_its_frame(records, flight, tmp_path):
    images, scans = map(list, records)
    images[2] = ros.image_record(int(flight.image_stamps[2]), flight.picture(0).jpeg()[:-900])
    scans[4] = scans[4]._replace(data=scans[4].data[:-7])
    result = python(
        "tools/extract_bag.py", ros.write_records(tmp_path / "a.bag", images, scans), "--out", tmp_path / "out"
    )
    assert result.returncode == 1 and result.stderr.count(f"error: {tmp_path / 'a.bag'}") == 2
    assert stamps(tmp_path / "out") == expected_stamps(flight, [0, 1, 3, *range(5, 12)])
    assert len(contents(tmp_path / "out")) == 20


def test_calibration_is_written_with_its_size(bag, flight, tmp_path, real_data):
    extract_bag(bag, tmp_path, name="mine", calibration="AMtown")
    sequence = UAVScenes(tmp_path)["mine"]
    assert (sequence.camera, sequence.camera_from_lidar) == (flight.camera, flight.camera_from_lidar)
    assert "width: 306" in (run_folder(tmp_path) / "calibration.yaml").read_text()
    with pytest.raises(UsageError, match="another calibration"):
        extract_bag(bag, tmp_path, name="mine", calibration="HKisland")
    with pytest.raises(FormatError, match="another size"):
        extract_bag(bag, tmp_path, calibration=real_data / "uavscenes/calibration/AMtown.yaml")


def test_nothing_is_replaced_without_overwrite(bag, tmp_path):
    extract_bag(bag, tmp_path)
    clean = contents(tmp_path)
    for path in (
        files(tmp_path, "CAM")[0],
        files(tmp_path, "LIDAR")[1],
        run_folder(tmp_path) / "rtk_positions_raw.csv",
    ):
        path.write_text("edited")
    edited = contents(tmp_path)
    files(tmp_path, "LIDAR")[0].unlink()
    with pytest.warns(UAVScenesWarning, match="is kept"):
        report = extract_bag(bag, tmp_path)
    assert (report.written, report.kept, contents(tmp_path)) == (1, 11, edited)
    scan = files(tmp_path, "LIDAR")[5]
    scan.rename(scan.with_stem(scan.stem.split("lidar")[0] + "lidar5.000000000"))
    with pytest.raises(UsageError, match="another scan"):
        extract_bag(bag, tmp_path)
    extract_bag(bag, tmp_path, overwrite=True)
    assert contents(tmp_path) == clean


def test_released_zips_are_not_shadowed(bag, release, tmp_path):
    assert extract_bag(bag, zip_tree(release, tmp_path)).written == 0
    assert not files(tmp_path, "LIDAR")


def test_a_killed_extraction_resumes_to_the_same_bytes(flight, tmp_path):
    jpeg, slots, times = flight.picture(0).jpeg(), flight.sweep(0).slots, range(10**18, 10**18 + 600 * 10**8, 10**8)
    path = ros.write_records(
        tmp_path / "long.bag", (ros.image_record(t, jpeg) for t in times), (ros.scan_record(t, slots) for t in times)
    )
    extract_bag(path, tmp_path / "whole", workers=1)
    whole, out = contents(tmp_path / "whole"), tmp_path / "out"
    kill_when(lambda: any(out.glob("*/*/*/*.jpg")), "tools/extract_bag.py", path, "--out", out)
    left = {name: content for name, content in contents(out).items() if not name.endswith(".part")}
    assert left.items() < whole.items()
    (run_folder(out) / "interval1_CAM" / ".uavscenes-0.part").touch()
    assert extract_bag(path, out, workers=3).written < 600
    assert contents(out) == whole


def test_one_bad_bag_does_not_stop_the_others(bag, tmp_path):
    page = tmp_path / ("a long name " * 12 + ".bag")
    page.write_text("<!DOCTYPE html><html>Quota exceeded</html>")
    result = python("tools/extract_bag.py", page, shutil.copy(bag, tmp_path / "b.bag"), "--out", tmp_path / "out")
    assert result.returncode == 1 and f"error: {page}: this is an HTML web page" in result.stderr
    assert "Traceback" not in result.stderr and list(UAVScenes(tmp_path / "out")) == ["b"]


@pytest.mark.parametrize(
    "options", [{"name": "../up"}, {"name": ""}, {"name": "CAM"}, {"skip": 6}, {"interval": 0}, {"calibration": "typo"}]
)
def test_bad_arguments_write_nothing(bag, tmp_path, options):
    with pytest.raises(UAVScenesError):
        extract_bag(bag, tmp_path, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "run"), [("AMtown01-001", "AMtown01"), ('#3; a, "b"', None), ("=1+1", None)])
def test_odd_names_resume_and_read_back(bag, tmp_path, name, run):
    assert [extract_bag(bag, tmp_path, name=name).written for _ in range(2)] == [12, 0]
    assert UAVScenes(tmp_path)[run or name][0].rtk.latitude == pytest.approx(40, abs=0.01)


def test_other_frames_in_the_run_are_refused_or_reported(bag, flight, tmp_path):
    extract_bag(bag, tmp_path, interval=5)
    with pytest.warns(UAVScenesWarning, match="also holds 3 frames"):
        extract_bag(bag, tmp_path, interval=5, skip=2)
    other = ros.write_bag(dataclasses.replace(flight, traversal=1, frames=2), tmp_path / "next day" / bag.name)
    with pytest.raises(UsageError, match="another recording"):
        extract_bag(other, tmp_path, interval=5, overwrite=True)
