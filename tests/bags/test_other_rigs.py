"""`Bag`, `extract` and `info` on recordings unlike MARS-LVIG's."""

import dataclasses
import io
import json
import re
import shutil
from functools import partial

import numpy as np
import pytest

from uavscenes import (
    Bag,
    FormatError,
    MissingDataError,
    UAVScenes,
    UAVScenesWarning,
    UsageError,
    extract_bag,
    project_tree,
)
from uavscenes.formats.scan_npy import decode_scan
from uavscenes.release.layout import Modality
from uavscenes.simulation import write_bag, write_release

from ..helpers import contents, encoded, files, python, run_folder
from .writing import LIVOX_PACKAGES, PERIOD, START, Ros, write_mcap, write_ros1, write_ros2

JPEG = encoded(np.full((256, 306, 3), 99, np.uint8), "JPEG")
ROS1 = Ros()


def rig(ros=ROS1, count=8, lidar_clock=0, package="livox_ros_driver", camera="/cam/image_raw/compressed"):
    """Scan i has x = i + 1, and is taken 10 ms before image i."""
    records = []
    for i in range(count):
        time = START + i * PERIOD
        rows = [(0, i + 1, 2, 3, 40, 0x10, 1), (5, 0, 0, 0, 0, 0, 0), (9, i + 1, 5, 6, 41, 0x11, 2)]
        records += [
            ros.record(time - 10**7, "/points", ros.livox(time - 10**7 + lidar_clock, rows, package)),
            ros.record(time, camera, ros.compressed(time, JPEG)),
            ros.record(time + 1, "/gps", ros.fix(time + 1, 22.4 + i * 1e-5)),
        ]
    return records


def frames(root):
    (sequence,) = UAVScenes(root).values()
    return [(round((frame.stamp - START) / PERIOD), int(frame.points()[0, 0]) - 1) for frame in sequence]


def paired(numbers):
    return [(number, number) for number in numbers]


@pytest.mark.parametrize("package", LIVOX_PACKAGES)
@pytest.mark.parametrize(
    ("wire", "write"),
    [
        ("ros1", partial(write_ros1, codec="BZ2")),
        ("ros1", partial(write_mcap, encoding="ros1", codec="LZ4")),
        ("cdr", partial(write_mcap, codec="ZSTD", chunk_size=10**6)),
        ("cdr", write_ros2),
        ("cdr", partial(write_ros2, mode="MESSAGE")),
        ("cdr", partial(write_ros2, storage="MCAP", mode="FILE")),
    ],
)
def test_every_container_and_package_extracts_the_same(tmp_path, wire, write, package):
    extract_bag(write_ros1(tmp_path / "run.bag", rig()), tmp_path / "plain")
    assert not extract_bag(write(tmp_path / "run", rig(Ros(wire), package=package)), tmp_path / "out").errors
    assert contents(tmp_path / "out") == contents(tmp_path / "plain") and frames(tmp_path / "out") == paired(range(8))


def test_parts_number_their_frames_as_one(tmp_path):
    parts = [write_ros1(tmp_path / f"flight_{n}.bag", rig()[part]) for n, part in enumerate((np.s_[:10], np.s_[10:]))]
    assert python("tools/extract_bag.py", *parts[::-1], "--out", tmp_path / "out", "--interval", 3).returncode == 0
    assert list(UAVScenes(tmp_path / "out")) == ["flight"] and frames(tmp_path / "out") == paired([0, 3, 6])


def test_a_cut_bag_extracts_and_a_damaged_one_also_fails(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig())
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(JPEG) + 9])
    result = python("tools/extract_bag.py", path, "--out", tmp_path / "cut")
    assert result.returncode == 0 and f"warning: {path}: the recording is cut short" in result.stderr
    assert frames(tmp_path / "cut") == paired(range(7))
    at = data.rindex(b"op=\5", 0, data.rindex(JPEG))
    path.write_bytes(data[:at] + bytes(9) + data[at + 9 :])
    result = python("tools/extract_bag.py", path, "--out", tmp_path / "hole")
    assert (
        result.returncode == 1 and "messages at byte" in result.stderr and frames(tmp_path / "hole") == paired(range(7))
    )


def test_header_stamps_count_unless_they_are_zero(tmp_path):
    records = [ROS1.record(START + 9 * PERIOD + i, "/gps", ROS1.fix(stamp)) for i, stamp in enumerate((START, 0))]
    path = write_ros1(tmp_path / "a.bag", records)
    with Bag(path) as bag, Bag(path, record_time=True) as by_recorder:
        assert [fix.stamp for fix in bag.fixes()] == [START, records[1].time]
        assert [fix.stamp for fix in by_recorder.fixes()] == [record.time for record in records]


def test_a_clock_from_power_on_is_reported_with_its_fix(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig(lidar_clock=77 * 10**9 - START))
    with pytest.raises(UsageError, match=r"1658137057\.641204937 to .*76\.990000000 to 77\.690000000") as caught:
        extract_bag(path, tmp_path / "out")
    assert "do not overlap" in python("-m", "uavscenes", "info", path).stdout
    option = re.search(r"--image-time-offset \S+", str(caught.value))[0].split()
    assert python("tools/extract_bag.py", path, "--out", tmp_path / "out", *option).returncode == 0
    extract_bag(path, tmp_path / "recorder", record_time=True)
    assert frames(tmp_path / "out") == frames(tmp_path / "recorder") == paired(range(8))


def test_positions_on_another_clock_or_without_a_fix_are_reported(tmp_path):
    fixes = [ROS1.fix(10**9, 0, 0), ROS1.fix(2 * 10**9, status=-1), ROS1.fix(3 * 10**9, np.nan), ROS1.fix(4 * 10**9)]
    path = write_ros1(tmp_path / "a.bag", rig() + [ROS1.record(START, "/rtk", fix) for fix in fixes])
    with pytest.raises(UsageError, match=r"/gps, /rtk.*--rtk-topic"):
        extract_bag(path, tmp_path / "out")
    with (
        pytest.warns(UAVScenesWarning, match="3 of 4"),
        pytest.warns(UAVScenesWarning, match=r"4\.000000000.*--record-time"),
    ):
        assert extract_bag(path, tmp_path / "out", rtk_topic="/rtk").fixes == 1


def test_an_image_time_offset_changes_the_pairing_and_no_stamp(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig())
    report = extract_bag(path, tmp_path / "out", image_time_offset=-0.1)
    assert frames(tmp_path / "out") == [(i, i - 1) for i in range(1, 8)]
    assert (report.unpaired_images, report.unpaired_scans) == (1, 1)
    with pytest.raises(UsageError, match=r"-0\.100000000"):
        extract_bag(path, tmp_path / "out", image_time_offset=-0.11)
    extract_bag(path, tmp_path / "out", overwrite=True)
    assert frames(tmp_path / "out") == paired(range(8))
    assert UAVScenes(tmp_path / "out")["run"].run.image_time_offset == 0


@pytest.mark.parametrize("origin", [0, START / 1e9])
def test_start_and_end(tmp_path, origin):
    path = write_ros1(tmp_path / "run.bag", rig())
    report = extract_bag(path, tmp_path / "out", start=origin + 0.15, end=origin + 0.65, interval=2)
    assert frames(tmp_path / "out") == paired([2, 4, 6]) and report.unpaired_images == report.unpaired_scans == 0
    with pytest.raises(UsageError, match=r"which is 0\.7 s"):
        extract_bag(path, tmp_path / "none", start=origin + 5)


def test_a_sensor_can_be_left_out_and_added_later(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig())
    extract_bag(path, tmp_path / "out", lidar_topic="none", rtk_topic="none")
    assert len(contents(tmp_path / "out")) == 8
    extract_bag(path, tmp_path / "out")
    assert frames(tmp_path / "out") == paired(range(8))
    with pytest.raises(MissingDataError, match=r"no topic /typo.*/points"):
        extract_bag(path, tmp_path / "out", lidar_topic="/typo")
    with pytest.raises(UsageError, match="holds sensor_msgs/NavSatFix"):
        extract_bag(path, tmp_path / "out", lidar_topic="/gps")


def test_images_that_cannot_be_read_are_never_a_success(tmp_path):
    records = [ROS1.record(START + i, "/video", ROS1.compressed(START + i, b"\0\0\0\1video", "h264")) for i in range(3)]
    result = python("tools/extract_bag.py", write_ros1(tmp_path / "a.bag", records), "--out", tmp_path / "out")
    assert result.returncode == 1 and "0 frames written" in result.stdout and "expected a JPEG or PNG" in result.stderr


def test_camera_info_gives_the_intrinsics(flight, tmp_path):
    other = dataclasses.replace(flight.camera, fx=1)
    infos = [
        ROS1.record(START, topic, ROS1.camera_info(camera))
        for topic, camera in (("/cam/camera_info", flight.camera), ("/a/camera_info", other))
    ]
    path = write_ros1(tmp_path / "run.bag", rig() + infos)
    extract_bag(path, tmp_path / "out")
    assert UAVScenes(tmp_path / "out")["run"].camera == flight.camera
    with pytest.raises(MissingDataError, match="camera_ext_R"):
        UAVScenes(tmp_path / "out")["run"][0].depth()
    with (run_folder(tmp_path / "out") / "calibration.yaml").open("a") as file:
        file.write("camera_ext_R: [0, -1, 0, 0, 0, -1, 1, 0, 0]\ncamera_ext_t: [0, 0, 0]\n")
    extract_bag(path, tmp_path / "out", overwrite=True)
    assert UAVScenes(tmp_path / "out")["run"][7].depth().max() == 8
    extract_bag(path, tmp_path / "given", calibration="HKisland")
    assert UAVScenes(tmp_path / "given")["run"].camera.distortion[0] == -0.053


def test_a_camera_info_that_cannot_be_used_costs_only_the_calibration(flight, tmp_path):
    info = ROS1.record(START, "/cam/camera_info", ROS1.camera_info(flight.camera, "equidistant"))
    with pytest.warns(UAVScenesWarning, match="no calibration is written.*equidistant"):
        report = extract_bag(write_ros1(tmp_path / "run.bag", [*rig(), info]), tmp_path / "out")
    assert report.written == 8 and not (report.folder / "calibration.yaml").exists()


def test_navigation_topics(bag, flight, tmp_path):
    with Bag(bag) as recording:
        assert {quality.solution for quality in recording.rtk_qualities()} == {"fixed"}
        heading, attitude = next(recording.rtk_headings()), next(recording.attitudes())
        east, north, _ = attitude.quaternion.rotate([1, 0, 0])
        assert heading.heading == pytest.approx(np.degrees(np.arctan2(east, north)) % 360, abs=1)
        assert next(recording.imu()).az == pytest.approx(9.8, abs=0.5)
        assert next(recording.imu("/livox/imu")).ax == pytest.approx(-1, abs=0.05)
        assert np.array_equal(list(recording.scans())[5].points, flight.sweep(5).points)
    folder = extract_bag(bag, tmp_path, navigation=True).folder / "navigation"
    assert len(list(folder.iterdir())) == 7
    header, first, *_ = (folder / "dji_osdk_ros_attitude.csv").read_text().splitlines()
    assert header == "stamp,qx,qy,qz,qw" and [float(cell) for cell in first.split(",")[1:]] == list(attitude[1:])


def test_npy_scans_keep_what_the_sensor_said(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig())
    assert python("tools/extract_bag.py", path, "--out", tmp_path / "out", "--scan-format", "npy").returncode == 0
    rows = np.load(files(tmp_path / "out", "LIDAR")[0])
    assert rows.dtype.names == ("x", "y", "z", "reflectivity", "time", "tag", "line")
    assert rows.tolist() == [(1, 2, 3, 40, 0, 0x10, 1), (1, 5, 6, 41, 9, 0x11, 2)]
    scan = UAVScenes(tmp_path / "out")["run"][0].scan()
    assert (scan.stamp, scan.times.tolist(), scan.reflectivity.tolist()) == (START - 10**7, [0, 9], [40, 41])
    with pytest.raises(UsageError, match="another --scan-format"):
        extract_bag(path, tmp_path / "out")
    assert (
        python(
            "tools/extract_bag.py", path, "--out", tmp_path / "out", "--overwrite", "--drop-noise", "likely"
        ).returncode
        == 0
    )
    assert [file.read_text() for file in files(tmp_path / "out", "LIDAR")] == [
        f"{i + 1}.000000 2.000000 3.000000\n" for i in range(8)
    ]


def test_version_1_of_the_stored_formats_still_opens(tmp_path):
    run = tmp_path / "interval1_old"
    (run / "interval1_LIDAR").mkdir(parents=True)
    descr = "[(('uavscenes scan, version 1', 'x'), '<f4'), ('y', '<f4'), ('z', '<f4'), ('time', '<i8')]"
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': (1,), }}\n".encode()
    data = (
        b"\x93NUMPY\1\0"
        + len(header).to_bytes(2, "little")
        + header
        + np.float32([1, 2, 3]).tobytes()
        + (7).to_bytes(8, "little")
    )
    (run / "interval1_LIDAR" / "image1.0_lidar2.0.npy").write_bytes(data)
    (run / "extraction.json").write_text('{"version": 1, "image_time_offset_ns": -5}')
    sequence = UAVScenes(tmp_path)["old"]
    assert (sequence[0].points().tolist(), sequence[0].scan().times.tolist()) == ([[1, 2, 3]], [7])
    assert sequence.run.image_time_offset == -5
    with pytest.raises(FormatError, match="Upgrade"):
        decode_scan(data.replace(b"version 1", b"version 2"))
    for end in range(len(data)):
        with pytest.raises(FormatError):
            decode_scan(data[:end])


def test_users_own_npy_scans():
    def saved(array):
        np.save(stream := io.BytesIO(), array)
        return stream.getvalue()

    assert decode_scan(saved(np.arange(6.0).reshape(3, 2).T))[0].tolist() == [[0, 2, 4], [1, 3, 5]]
    for array in (np.ones((3, 5)), np.array([[1, 2, None]]), np.full((1, 3), np.nan)):
        with pytest.raises(FormatError):
            decode_scan(saved(array))


@pytest.mark.parametrize("lidar_clock", [0, -(10**18)])
def test_deskewing_undoes_the_motion_of_the_sweep(flight, tmp_path, lidar_clock):
    flight = dataclasses.replace(flight, speed=12, frames=7, width=612, firings=3000)
    recorded = dataclasses.replace(flight)
    vars(recorded).update(scan_stamps=flight.scan_stamps + lidar_clock, sweep=flight.sweep)
    bag = write_bag(recorded, tmp_path / "AMtown01.bag")
    root = write_release(flight, tmp_path / "out", modalities=[Modality.MASK])
    extract_bag(bag, root, scan_format="npy", image_time_offset=lidar_clock / 1e9)
    frame, sweep = UAVScenes(root)["AMtown01"][5], flight.sweep(5)
    poses = flight.world_from_camera(flight.scan_stamps[5] + frame.scan().times) @ flight.camera_from_lidar.matrix
    truth = np.einsum("nij,nj->ni", poses[:, :3, :3], sweep.points) + poses[:, :3, 3]
    world_from_lidar = frame.world_from_camera @ flight.camera_from_lidar
    skewed, deskewed = (
        np.linalg.norm(world_from_lidar @ frame.points(deskew=d) - truth, axis=1) for d in (False, True)
    )
    # What is left comes from the poses between every fifth, which are interpolated.
    assert skewed.max() > 0.7 and deskewed.max() < 0.1 and np.median(deskewed) < 0.04
    assert np.linalg.norm(frame.world_from_lidar.translation - poses[0, :3, 3]) < 0.05
    depth = frame.depth(deskew=True)
    assert np.median(np.abs(depth - flight.picture(5).depth)[depth > 0]) < 0.02
    wrong = []
    for options in ((), ("--deskew",)):
        assert python("tools/project_labels.py", root, "--overwrite", *options).returncode == 0
        wrong.append((UAVScenes(root)["AMtown01"][5].raw_point_labels() != sweep.ids).mean())
    assert wrong[1] < wrong[0] / 2


def test_deskewing_names_what_it_lacks(tree):
    shutil.rmtree(tree / "interval1_LIDAR_label")
    assert "no point times" in str(project_tree(tree, deskew=True)[0].errors[0]) and not files(tree, "LIDAR_label_id")
    (run_folder(tree) / "sampleinfos_interpolated.json").unlink()
    with pytest.raises(MissingDataError, match="no poses"):
        project_tree(tree, deskew=True)


def test_info(tmp_path):
    records = [record for i, record in enumerate(rig(count=21)) if i not in (12, 15, 30)]
    records += [ROS1.record(START, topic, ROS1.fix(START)) for topic in ("/other\x1b[2J",)]
    path = write_ros1(tmp_path / "run.bag", records)
    text = python("-m", "uavscenes", "info", path).stdout
    assert re.search(r"/points +livox_ros_driver/CustomMsg +18 +8\.5 +2, longest 0\.30 s", text)
    assert re.search(r"camera +/cam/image_raw/compressed +1658137057\.641204937 to 1658137059\.641204937", text)
    assert "--rtk-topic can be /gps" in text and "\x1b" not in text
    summary = json.loads(python("-m", "uavscenes", "info", path, "--json").stdout)
    assert [choice["topic"] for choice in summary["extract"]] == ["/cam/image_raw/compressed", "/points", None, None]
    assert (summary["messages"], summary["topics"][0]["rate_hz"]) == (61, 10)


def test_clocks_that_overlap_but_differ_are_refused(tmp_path):
    path = write_ros1(tmp_path / "run.bag", rig(count=60, lidar_clock=37 * PERIOD))
    with pytest.raises(UsageError, match=r"differ. --image-time-offset 3.69"):
        extract_bag(path, tmp_path / "out")
    assert "camera and LiDAR differ" in python("-m", "uavscenes", "info", path).stdout
    extract_bag(path, tmp_path / "out", image_time_offset=3.69)
    assert frames(tmp_path / "out") == paired(range(60))
    with Bag(path, record_time=True) as bag:
        assert next(bag.scans()).times.tolist() == [0, 9]


def test_a_topic_recorded_late_is_not_on_another_clock(tmp_path):
    records = [record._replace(time=record.time + 5 * 10**9 * (record.topic == "/points")) for record in rig()]
    extract_bag(write_ros1(tmp_path / "run.bag", sorted(records)), tmp_path / "out")
    assert frames(tmp_path / "out") == paired(range(8))


def test_two_cameras_never_mix(flight, tmp_path):
    cameras = {"left": flight.camera, "right": dataclasses.replace(flight.camera, fx=90)}
    records = [*rig(camera="/left/image"), *rig(camera="/right/image")[1::3]]
    records += [
        ROS1.record(START, f"/{side}/camera_info", ROS1.camera_info(camera)) for side, camera in cameras.items()
    ]
    extract = partial(extract_bag, write_ros1(tmp_path / "run.bag", records), tmp_path / "out")
    extract(image_topic="/left/image", end=0.25)
    with pytest.raises(UsageError, match="with --image-topic /left/image"):
        extract(image_topic="/right/image")
    with pytest.raises(UsageError, match="without --drop-noise"):
        extract(image_topic="/left/image", drop_noise="any")
    extract(image_topic="/right/image", overwrite=True)
    assert UAVScenes(tmp_path / "out")["run"].camera == cameras["right"]


def test_a_camera_info_elsewhere_counts_only_if_its_size_fits(flight, tmp_path):
    def extract(name, camera):
        info = ROS1.record(START, "/elsewhere/camera_info", ROS1.camera_info(camera))
        report = extract_bag(write_ros1(tmp_path / f"{name}.bag", [*rig(), info]), tmp_path / "out")
        return (report.folder / "calibration.yaml").exists()

    assert extract("same", flight.camera)
    with pytest.warns(UAVScenesWarning, match="--camera-info-topic"):
        assert not extract("thermal", flight.camera.resize(width=153, height=128))
