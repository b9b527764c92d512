"""Other people's recordings, against rosbags and mcap."""

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags import rosbag1, rosbag2

from uavscenes import Bag, UAVScenes, UsageError, extract_bag

from ..helpers import files, python, run_folder
from .writing import store

READABLE = [
    *("empty_definition.bag", "example-bz2.bag", "example-unsorted-chunks.bag", "husky_gps.bag", "no-messages.bag"),
    *("spot_compressed.bag", "spot_compressed_depth.bag", "spot_raw.bag", "velodyne_lz4.bag"),
    *("ouster_ros1_profile.mcap", "ros2_db3_no_definitions", "ros2_split_mcap"),
]


def their_messages(path):
    if path.suffix == ".mcap":
        with path.open("rb") as stream:
            found = make_reader(stream).iter_messages()
            return [(c.topic, s.name.replace("/", "/msg/"), m.log_time, m.data) for s, c, m in found]
    with (rosbag2.Reader if path.is_dir() else rosbag1.Reader)(path) as reader:
        return [(c.topic, c.msgtype, time, bytes(data)) for c, time, data in reader.messages()]


def check_cloud(scan, cloud):
    codes = " ", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"
    rows = cloud.data.reshape(-1, cloud.point_step)
    columns = {
        field.name: rows[:, field.offset : field.offset + int(codes[field.datatype][1])]
        .copy()
        .view(codes[field.datatype])[:, 0]
        for field in cloud.fields
    }
    xyz = np.column_stack([columns.pop(axis) for axis in "xyz"])
    keep = np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)
    assert keep.sum() > 10_000 and np.array_equal(scan.points, xyz[keep])
    assert all(np.array_equal(scan.fields[name], values[keep]) for name, values in columns.items())
    assert np.array_equal(scan.times, columns["t"][keep] if "t" in columns else None)


def check_image(image, message):
    if hasattr(message, "format"):
        pixels = cv2.imdecode(message.data[12 * ("Depth" in message.format) :], cv2.IMREAD_UNCHANGED)
        pixels = pixels[..., ::-1] if pixels.ndim == 3 else pixels
    else:
        pixels = message.data.view("u2" if "16" in message.encoding else "u1").reshape(
            message.height, message.width, -1
        )
    assert np.abs(image.pixels().astype(int) - pixels.squeeze()).max() <= ("jpeg" in image.encoding)
    assert image.image().shape == (*pixels.shape[:2], 3)


def check_fix(fix, message):
    assert fix[1:] == (message.latitude, message.longitude, message.altitude, message.status.status)


def check_imu(imu, m):
    vectors = (getattr(vector, axis) for vector in (m.angular_velocity, m.linear_acceleration) for axis in "xyz")
    assert imu[1:] == (*(getattr(m.orientation, axis) for axis in "xyzw"), *vectors)


CHECKS = {
    "PointCloud2": (Bag.scans, check_cloud),
    "Image": (Bag.images, check_image),
    "CompressedImage": (Bag.images, check_image),
    "NavSatFix": (Bag.fixes, check_fix),
    "Imu": (Bag.imu, check_imu),
}


@pytest.mark.parametrize("name", READABLE)
def test_real_bags_decode_to_what_rosbags_or_mcap_reads(real_data, name):
    theirs = their_messages(real_data / "bags" / name)
    with Bag(real_data / "bags" / name) as bag:
        topics = [bag.records(topic) for topic in bag.topics]
        ours = [(r.topic, int(r.record_times[i]), bytes(r.data(i))) for r in topics for i in range(len(r))]
        assert sorted(ours) == sorted((topic, time, data) for topic, _, time, data in theirs)
        for topic, kind in {(topic, kind) for topic, kind, _, _ in theirs}:
            assert bag.topics[topic].type == kind.replace("/msg/", "/")
            if kind.startswith("sensor_msgs"):
                read, check = CHECKS[kind.rpartition("/")[2]]
                messages = [store("ros1").deserialize_ros1(data, kind) for name, _, _, data in theirs if name == topic]
                for decoded, message in zip(read(bag, topic), messages, strict=True):
                    assert decoded.stamp == message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                    check(decoded, message)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("not_ros.mcap", "not a ROS bag"),
        ("no-messages.bag", "the bag is empty"),
        ("example-bz2.bag", "no camera, LiDAR"),
    ],
)
def test_the_others_get_one_line(real_data, tmp_path, name, reason):
    result = python("tools/extract_bag.py", real_data / "bags" / name, "--out", tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and name in line and reason in line and not any(tmp_path.iterdir())


def test_real_bags_with_only_some_sensors_extract_those(real_data, tmp_path):
    bags = real_data / "bags"
    reports = [
        extract_bag(bags / f"{name}.bag", tmp_path) for name in ("velodyne_lz4", "husky_gps", "spot_compressed_depth")
    ]
    assert [(report.written, report.fixes, report.errors) for report in reports] == [
        (1, 0, []),
        (0, 989, []),
        (1, 0, []),
    ]
    data = UAVScenes(tmp_path)
    assert len(data["husky_gps"]) == 0 and data["spot_compressed_depth"][0].image().shape == (240, 424, 3)
    with Bag(bags / "velodyne_lz4.bag") as bag:
        assert np.allclose(data["velodyne_lz4"][0].points(), next(bag.scans()).points, rtol=0, atol=1e-6)
    assert len((reports[1].folder / "navigation" / "imu_data.csv").read_text().splitlines()) == 1 + 11865


def test_the_real_ouster_recording(real_data, tmp_path):
    path = real_data / "bags" / "ouster_ros1_profile.mcap"
    with pytest.raises(UsageError, match=r"several camera topics: .*noise_image.*--image-topic"):
        extract_bag(path, tmp_path)
    extract_bag(path, tmp_path, image_topic="/img_node/range_image", scan_format="npy")
    assert [file.suffix for file in files(run_folder(tmp_path), "CAM")] == [".png"] * 2
    scan = UAVScenes(tmp_path)["ouster_ros1_profile"][1].scan()
    assert 0.09e9 < np.ptp(scan.times) < 0.11e9 and scan.line.max() == 63 and scan.tag is None
