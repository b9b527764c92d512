import pickle
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uavscenes import Camera, FormatError, UAVScenesError
from uavscenes.bags.messages import navigation
from uavscenes.bags.messages.camera_info import decode_camera_info
from uavscenes.bags.messages.images import decode_compressed_image, decode_raw_image
from uavscenes.bags.messages.livox import decode_livox
from uavscenes.bags.messages.point_cloud import decode_point_cloud
from uavscenes.formats import image as image_format

from ..helpers import encoded
from .writing import START, Ros

encodings = st.sampled_from(["ros1", "cdr", "cdr>"]).map(Ros)
frames = st.text("abc_/é", max_size=17)
generators = st.integers(0, 2**32).map(np.random.default_rng)
coordinates = st.sampled_from([0.0, -0.0, float("nan")]) | st.floats(width=32)
byte = st.integers(0, 255)
OFFSETS = np.arange(50) * 2_000_000
XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]


def is_return(x, y, z):
    return bool(np.isfinite([x, y, z]).all() and (x or y or z))


@given(
    encodings,
    frames,
    st.lists(st.tuples(st.integers(0, 10**8), coordinates, coordinates, coordinates, byte, byte, byte), max_size=9),
)
def test_livox_equals_rosbags(ros, frame, rows):
    data = ros.serialize(message := ros.livox(START, rows, frame=frame))
    theirs = (ros.store.deserialize_ros1 if ros.encoding == "ros1" else ros.store.deserialize_cdr)(
        data, message.__msgtype__
    )
    kept = [p for p in theirs.points if is_return(p.x, p.y, p.z)]
    for padding in range(1 if ros.encoding == "ros1" else 4):  # ROS 2 pads a message to a multiple of four
        scan = ros.decode(decode_livox, data + bytes(padding))
        assert (scan.stamp, scan.points.dtype, scan.points.shape) == (START, np.float32, (len(kept), 3))
        assert scan.points.tolist() == [[p.x, p.y, p.z] for p in kept]
        columns = scan.times, scan.reflectivity, scan.tag, scan.line
        assert list(zip(*columns, strict=True)) == [(p.offset_time, p.reflectivity, p.tag, p.line) for p in kept]


def test_livox_from_before_it_had_tags():
    ros = Ros()
    message = ros.livox(START, [(5, 1, 2, 3, 9, 4), (6, 4, 5, 6, 8, 2)], "old_livox")
    scan = ros.decode(decode_livox, message, ros.store.generate_msgdef(message.__msgtype__)[0])
    assert (scan.points.tolist(), scan.line.tolist(), scan.tag) == ([[1, 2, 3], [4, 5, 6]], [4, 2], None)


@pytest.mark.parametrize(
    ("recorded", "timebase", "expected"),
    [
        pytest.param(
            np.roll(OFFSETS - 8_000_000, -4), START, np.roll(OFFSETS - 8_000_000, -4), id="a packet before the timebase"
        ),
        pytest.param(OFFSETS - 8_000_000, START, OFFSETS - 8_000_000, id="the first packet before the timebase"),
        *(
            pytest.param(OFFSETS + base, START, OFFSETS, id=f"driver2 1.2, {base}")
            for base in (10**8, 21 * 10**8, 425 * 10**7, 30 * 10**9)
        ),
        pytest.param(OFFSETS[40:], START, OFFSETS[40:], id="returns only late in the sweep"),
        pytest.param(OFFSETS, START - 5000, OFFSETS - 5000, id="a header later than the timebase"),
        pytest.param(OFFSETS, 77 * 10**9, OFFSETS, id="a timebase from power-on"),
        pytest.param(OFFSETS * 300, START, None, id="nonsense"),
    ],
)
def test_livox_times(recorded, timebase, expected):
    ros = Ros()
    scan = ros.decode(
        decode_livox, ros.livox(START, [(int(t) % 2**32, 1, 2, 3, 0, 0, 0) for t in recorded], timebase=timebase)
    )
    assert np.array_equal(scan.times, expected)


def test_empty_slots_show_that_late_returns_belong_to_a_slow_sweep():
    ros, rows = Ros(), [(2 * int(t), float(t > 55e6), 0, 0, 0, 0, 0) for t in OFFSETS]
    assert np.array_equal(ros.decode(decode_livox, ros.livox(START, rows)).times, 2 * OFFSETS[28:])


def test_noise_tags():
    ros, tags = Ros(), [0x00, 0x10, 0x11, 0x12, 0x14, 0x18, 0x23]
    scan = ros.decode(decode_livox, ros.livox(START, [(tag, 1, 1, tag, 0, tag, 0) for tag in tags]))
    likely = scan.without_noise()
    assert (
        likely.tag.tolist() == likely.times.tolist() == likely.points[:, 2].tolist() == [0x00, 0x10, 0x12, 0x18, 0x23]
    )
    assert scan.without_noise("any").tag.tolist() == [0x00, 0x10]


@given(encodings, frames, generators, st.sampled_from("<>"), st.sampled_from(["f4", "f8", "i2"]), st.booleans())
def test_clouds_in_any_layout(ros, frame, random, order, position_type, usual_order):
    fields = [*((axis, position_type) for axis in "xyz"), ("intensity", "f4"), ("ring", "u2"), ("normal", "3f4")]
    fields = fields if usual_order else [fields[i] for i in random.permutation(6)]
    sizes = [np.dtype(kind).itemsize + (0 if usual_order else random.integers(0, 5)) for _, kind in fields]
    offsets, listed = np.cumsum([random.integers(0, 3), *sizes]), random.permutation(6)
    dtype = np.dtype(
        {
            "names": [fields[i][0] for i in listed],
            "formats": [np.dtype(fields[i][1]).newbyteorder(order) for i in listed],
            "offsets": offsets[listed].tolist(),
            "itemsize": int(offsets[-1] + random.integers(0, 9)),
        }
    )
    slots = np.zeros(random.integers(1, 6, 2), dtype)
    for name in dtype.names:
        slots[name] = random.integers(0, 3, slots[name].shape)
    slots["y"][random.random(slots.shape) < 0.2] = 0 if position_type == "i2" else np.nan
    scan = ros.decode(decode_point_cloud, ros.cloud(START, slots, random.integers(0, 9), frame))
    kept = [slot for slot in slots.ravel() if is_return(slot["x"], slot["y"], slot["z"])]
    assert scan.points.dtype == np.float32 and scan.points.tolist() == [[slot[axis] for axis in "xyz"] for slot in kept]
    for values, name in ((scan.reflectivity, "intensity"), (scan.line, "ring"), (scan.fields["normal"], "normal")):
        assert values.dtype.isnative and values.tolist() == [slot[name].tolist() for slot in kept]
    assert scan.times is None


@pytest.mark.parametrize(
    ("name", "kind", "values", "expected"),
    [
        pytest.param("t", "u4", OFFSETS, OFFSETS, id="Ouster"),
        pytest.param("t", "u4", OFFSETS // 1000, OFFSETS // 1000, id="Ouster, a short sweep"),
        pytest.param("time", "f4", OFFSETS / 1e9, OFFSETS, id="Velodyne"),
        pytest.param("time", "f4", OFFSETS / 1e9 - 0.1, OFFSETS - 10**8, id="Velodyne, stamped at the end"),
        pytest.param("timestamp", "f8", (START + OFFSETS) / 1e9, OFFSETS, id="Hesai"),
        pytest.param("timestamp", "f8", START + OFFSETS, OFFSETS, id="Livox driver2"),
        pytest.param("timestamp", "f8", (START + OFFSETS + 7000) / 1e3, OFFSETS + 7000, id="absolute microseconds"),
        pytest.param("timestamp", "f8", 5e12 + OFFSETS, OFFSETS, id="a clock from power-on"),
        pytest.param("time", "f4", OFFSETS / 1e6, OFFSETS, id="milliseconds"),
        pytest.param("time", "u4", OFFSETS // 1000, OFFSETS, id="microseconds"),
        pytest.param("time", "f4", 0 * OFFSETS, None, id="unset"),
        pytest.param("time", "f4", (START + OFFSETS) / 1e9, None, id="absolute in float32"),
    ],
)
def test_point_times_come_in_one_unit(name, kind, values, expected):
    ros, slots = Ros("cdr"), np.ones(50, [*XYZ, (name, kind)])
    slots[name] = values
    times = ros.decode(decode_point_cloud, ros.cloud(START, slots)).times
    assert times is None if expected is None else times.dtype == np.int64 and np.abs(times - expected).max() < 300


RGB = np.broadcast_to(np.array([200, 120, 40], np.uint8), (16, 24, 3)) + np.arange(24, dtype=np.uint8)[:, None] // 8


def mosaic(pattern, rgb=RGB):
    channel = np.tile(np.reshape(["rgb".index(letter) for letter in pattern], (2, 2)), (8, 12))
    return np.take_along_axis(rgb, channel[..., None], axis=2)[..., 0]


def rgb_of_file(image):
    return image_format.decode_rgb(image.file()).astype(int)


ALPHA, DEEP = np.full((16, 24, 1), 255, np.uint8), RGB.astype(np.uint16) * 256 + 17
RAW = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": np.dstack([RGB, ALPHA]),
    "bgra8": np.dstack([RGB[..., ::-1], ALPHA]),
    "rgb16": DEEP,
    "bgr16": DEEP[..., ::-1].astype(">u2"),
    "bayer_grbg16": mosaic("grbg", DEEP).astype(">u2"),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("encoding", RAW)
@pytest.mark.parametrize(("wire", "padding"), [("ros1", 0), ("cdr", 5)])
def test_raw_images_have_the_right_colours(encoding, wire, padding):
    ros = Ros(wire)
    image = ros.decode(decode_raw_image, ros.image(START, RAW[encoding], encoding, padding))
    assert image.image().dtype == np.uint8 and image.image().flags.writeable
    assert np.abs(image.image().astype(int) - RGB).max() <= ("bayer" in encoding)
    assert np.array_equal(rgb_of_file(image), image.image())


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", [1, 0, 2, 0]), ("yuv422_yuy2", [0, 1, 0, 2])])
def test_yuv(encoding, order):
    ros, red = Ros(), np.array([81, 90, 240], np.uint8)  # in BT.601
    image = ros.decode(decode_raw_image, ros.image(START, np.tile(red[order], (4, 2)).reshape(4, 4, 2), encoding))
    assert np.abs(image.image().astype(int) - (255, 0, 0)).max() <= 2


@pytest.mark.parametrize(("encoding", "kind"), [("mono8", "u1"), ("mono16", ">u2"), ("16UC1", "<u2")])
def test_grey_images_keep_their_depth(encoding, kind):
    ros, grey = Ros(), (RGB if kind == "u1" else DEEP)[..., 0].astype(kind)
    image = ros.decode(decode_raw_image, ros.image(START, grey, encoding, 3))
    assert np.array_equal(image.pixels(), grey) and np.array_equal(image.image(), RGB[..., [0, 0, 0]])
    assert np.array_equal(cv2.imdecode(np.frombuffer(image.file(), np.uint8), cv2.IMREAD_UNCHANGED), grey)


@pytest.mark.parametrize(
    ("form", "stored", "kind", "untouched"),
    [
        ("rgb8; jpeg compressed bgr8", RGB, "JPEG", True),
        ("jpg", RGB, "JPEG", True),
        ("bgr8; png compressed bgr8", RGB, "PNG", True),
        ("bayer_rggb8; jpeg compressed bgr8", RGB, "JPEG", True),
        ("rgb8; jpeg compressed rgb8", RGB, "JPEG", True),
        ("bayer_rggb8; jpeg compressed ", mosaic("rggb"), "JPEG", False),
        ("bayer_gbrg8; png compressed ", mosaic("gbrg"), "PNG", False),
    ],
)
def test_compressed_images_have_the_right_colours(form, stored, kind, untouched):
    ros, data = Ros("cdr"), encoded(np.ascontiguousarray(stored), kind, quality=100)
    image = ros.decode(decode_compressed_image, ros.compressed(START, data, form))
    assert np.abs(image.image().astype(int) - RGB).max() <= 3 and np.abs(rgb_of_file(image) - RGB).max() <= 3
    assert (pickle.loads(pickle.dumps(image)).file() == data) == untouched


def test_compressed_depth_in_metres():
    ros, inverse = Ros(), np.array([[0, 1100, 2100]], np.uint16)
    data = struct.pack("<iff", 0, 4000, 100) + encoded(inverse)
    image = ros.decode(decode_compressed_image, ros.compressed(START, data, "32FC1; compressedDepth png"))
    assert np.array_equal(image.pixels(), [[np.nan, 4, 2]], equal_nan=True)
    with pytest.raises(FormatError, match="origin: this is a depth map"):
        image.file()


@given(encodings, frames)
def test_navigation_messages(ros, frame):
    assert ros.decode(navigation.decode_fix, ros.fix(START, 1.5, -2.5, -1, frame)) == (START, 1.5, -2.5, 80.5, -1)
    header, turn = ros.header(START, frame), ros("geometry_msgs/Quaternion", x=0.1, y=0.2, z=0.3, w=0.9)
    attitude = ros.decode(navigation.decode_attitude, ros("geometry_msgs/QuaternionStamped", header, turn))
    assert list(attitude.quaternion) == [0.9, 0.1, 0.2, 0.3]
    spin, push, spread = ros("geometry_msgs/Vector3", 1, 2, 3), ros("geometry_msgs/Vector3", 4, 5, 6), np.full(9, 7.0)
    imu = ros.decode(navigation.decode_imu, ros("sensor_msgs/Imu", header, turn, spread, spin, spread, push, spread))
    assert (imu[:5], imu.angular_velocity, imu.linear_acceleration) == (attitude, (1, 2, 3), (4, 5, 6))


@given(encodings, st.sampled_from([(0.1, -0.2, 0.01, 0.02, 0.3), (0.1, -0.2, 0.01, 0.02, 0.3, 0.4, 0.5, 0.6)]))
def test_camera_info(ros, distortion):
    camera = Camera(500, 510, 320, 240, 640, 480, distortion)
    info = ros.decode(decode_camera_info, ros.camera_info(camera, "rational_polynomial"))
    assert (info.camera(), info.camera(rectified=True)) == (camera, Camera(450, 459, 288, 216, 640, 480))
    binned = ros.decode(decode_camera_info, ros.camera_info(camera, binning=2, region=(20, 40, 200, 400))).camera()
    assert binned == Camera(250, 255, 149.75, 99.75, 200, 100, distortion)
    with pytest.raises(FormatError, match="equidistant"):
        ros.decode(decode_camera_info, ros.camera_info(camera, "equidistant")).camera()


@pytest.mark.parametrize("wire", ["ros1", "cdr"])
def test_cut_messages_are_refused_and_damaged_ones_raise_only_our_error(wire):
    ros, random = Ros(wire), np.random.default_rng(0)
    cases = [
        (decode_livox, ros.livox(START, [(1, 2, 3, 4, 5, 6, 7)] * 3), lambda scan: scan.times),
        (
            decode_point_cloud,
            ros.cloud(START, np.ones((2, 2), [*XYZ, ("t", "f8")])),
            lambda s: (s.times, dict(s.fields)),
        ),
        (decode_raw_image, ros.image(START, RGB[:4, :4, 0], "bayer_rggb8"), lambda image: image.file()),
        (decode_camera_info, ros.camera_info(Camera(5, 5, 3, 2, 6, 4)), lambda info: info.camera()),
        (navigation.decode_fix, ros.fix(START), str),
    ]
    for decoder, message, use in cases:
        data = ros.serialize(message)
        for end in range(len(data) - 1):  # the last byte is a flag that nothing needs
            with pytest.raises(FormatError):
                ros.decode(decoder, data[:end])
        for at in np.repeat(range(len(data)), 4):
            try:
                use(ros.decode(decoder, data[:at] + bytes([random.choice([0, 1, 8, 127, 255])]) + data[at + 1 :]))
            except UAVScenesError as error:
                assert str(error)
