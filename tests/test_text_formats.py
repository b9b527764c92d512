import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from uavscenes import Camera, FormatError, UAVScenesError, read_calibration
from uavscenes.formats.calibration import decode_calibration, encode_calibration
from uavscenes.formats.classes import decode_classes
from uavscenes.formats.point_text import decode_ids, decode_scan, encode_rows, encode_scan
from uavscenes.formats.point_track import decode_point_track
from uavscenes.formats.poses import decode_poses, encode_poses
from uavscenes.formats.rtk import decode_rtk
from uavscenes.formats.stamps import format_stamp, parse_stamp
from uavscenes.formats.tracks import decode_boxes
from uavscenes.release.catalogue import CALIBRATIONS

SCAN = "40.251999 12.596000 -10.090000\n-0.500000 0.000000 3.000000\n"
POINTS = np.array([[40.251999, 12.596, -10.09], [-0.5, 0, 3]], np.float32)
RTK = (
    "scenename,headerstamp,lat,lon,alt,easting,northing\n"
    "AMtown01,1658137057.641204937,39.92,44.83,1154.1,485472.3,4418891.5\n"
    "AMtown01,1658137057.841204937,39.93,44.84,1154.2,485473.3,4418892.5\n"
)
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip(),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "comment": lambda text: "# a, note\n" + text,
    "tabs": lambda text: text.replace(",", "\t").replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ", "),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(" ", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(" ", "\t").replace(".", ","),
    "quoted": lambda text: "".join(
        '"' + line.replace(" ", ",").replace(",", '","') + '"\n' for line in text.splitlines()
    ),
}


def savetxt(values, form):
    stream = io.BytesIO()
    np.savetxt(stream, values, fmt=form)
    return stream.getvalue()


@given(
    st.sampled_from([1.0, 512.0, 2.0**30, 2.0**100]).flatmap(
        lambda limit: arrays(
            np.float32, st.tuples(st.integers(1, 12), st.just(3)), elements=st.floats(-limit, limit, width=32)
        )
    )
)
def test_scans_equal_savetxt_and_loadtxt(points):
    text = savetxt(points, "%.6f")
    assert bytes(encode_scan(points)) == text
    assert decode_scan(text).tobytes() == np.loadtxt(io.BytesIO(text), ndmin=2).astype(np.float32).tobytes()


def test_ties_round_to_even_as_in_printf():
    points = (np.arange(-3000, 3000).reshape(-1, 3) / 128).astype(np.float32)
    assert bytes(encode_scan(points)) == savetxt(points, "%.6f")


@given(arrays(np.uint16, st.integers(1, 40)))
def test_labels_equal_savetxt_and_loadtxt(ids):
    assert bytes(encode_rows(ids)) == savetxt(ids, "%d")
    assert np.array_equal(decode_ids(savetxt(ids, "%d")), ids)
    assert np.array_equal(decode_ids(savetxt(ids, "%.18e")), ids)
    palette = np.arange(3 * 65536).reshape(-1, 3) % 256
    assert bytes(encode_rows(ids, palette)) == savetxt(palette[ids], "%d")


@pytest.mark.parametrize(("text", "decode"), [(SCAN * 2, decode_scan), ("13\n0\n255\n1\n", decode_ids)])
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 120), st.integers(0, 3), st.text("0123456789.- \n\0x", max_size=3)), max_size=3
    )
)
def test_damaged_text_is_read_as_loadtxt_reads_it_or_refused(text, decode, edits):
    for at, length, insert in edits:
        at %= len(text) + 1
        text = text[:at] + insert + text[at + length :]
    try:
        values = decode(text.encode())
    except FormatError:
        return
    assert values.ravel().tolist() == np.array(text.split(), float).astype(values.dtype).tolist()


@pytest.mark.parametrize("decode", [decode_scan, decode_ids, decode_rtk, decode_poses, decode_classes])
@given(data=st.binary(max_size=60) | st.text('0123456789.-,;\t \r\n"[]{}:', max_size=60).map(str.encode))
def test_arbitrary_bytes_raise_only_our_error(decode, data):
    try:
        assert decode(data) is not None
    except UAVScenesError as error:
        assert str(error)


def test_a_scan_cut_inside_a_line_is_an_error():
    for end in [0, *range(SCAN.index("\n") + 2, len(SCAN) - 1)]:
        with pytest.raises(FormatError, match=r"cut short in line 2|empty"):
            decode_scan(SCAN[:end].encode())


def test_a_scan_without_points_survives():
    assert decode_scan(encode_scan(POINTS[:0])).shape == (0, 3)
    assert decode_ids(encode_rows(np.empty(0, np.uint8))).shape == (0,)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_text_as_users_save_it(save):
    assert np.array_equal(decode_scan(save(SCAN).encode()), POINTS)
    assert np.array_equal(decode_scan(save("X Y Z\n" + SCAN).encode()), POINTS)
    assert decode_ids(save("13\n0\n24\n").encode()).tolist() == [13, 0, 24]
    track = decode_rtk(save(RTK).encode())
    assert track.stamps.tolist() == [1658137057641204937, 1658137057841204937]
    assert track.positions[1].tolist() == [39.93, 44.84, 1154.2, 485473.3, 4418892.5]


def test_a_header_decides_which_column_is_which():
    assert decode_scan(b"Flight 7\n,z,intensity,x [m],y\n0,3,77,1,2\n").tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n4 5\n", "line 2: expected 3 columns"),
        ("1 2 3 4\n", "line 1: expected 3 columns"),
        ("1 2 3\n4 nan 6\n", "line 2, column y"),
        ("garbled first line\n1 2 3\n", "line 1"),
        ("1 2 1e60\n", "line 1"),
    ],
)
def test_a_bad_scan_names_its_line(text, cause):
    with pytest.raises(FormatError, match=cause):
        decode_scan(text.encode())


@given(st.integers(0, 2**63 - 1))
def test_stamps_keep_every_nanosecond(stamp):
    assert parse_stamp(format_stamp(stamp)) == stamp


@pytest.mark.parametrize(
    "text", ["1658137057.641", "1658137057641000000", "1658137057641000", "1658137057641", "1.658137057641e+09"]
)
def test_stamps_in_any_unit(text):
    assert parse_stamp(text) == 1658137057641000000


def test_rtk_that_a_spreadsheet_or_a_cut_ruined_is_refused():
    rows = "".join(f"a,1.66E+09,39.9{i},44.8,1,2,3\n" for i in range(5))
    with pytest.raises(FormatError, match="lost its decimals"):
        decode_rtk(rows.encode())
    with pytest.raises(FormatError, match="cut short"):
        decode_rtk(RTK[:-5].encode())


def test_a_calibration_survives_writing():
    built_in = CALIBRATIONS["HKisland"]
    read = decode_calibration(encode_calibration(built_in.lens, built_in.extrinsics), "x")
    assert (read.lens, read.extrinsics, read.sized) == (built_in.lens, built_in.extrinsics, True)


def test_a_calibration_as_users_type_it():
    text = (
        "\ufeffcamera_intrinsic:\r\n\t[[100, 0, 50],\t[0, 100, 40], [0, 0, 1]]\r\ncamera_dist_coeffs: [1e-3, 0, 0, 0]"
    )
    calibration = decode_calibration(text.encode(), "mine.yaml")
    assert calibration.camera(width=100, height=80) == Camera(100, 100, 50, 40, 100, 80, (0.001, 0, 0, 0, 0))
    with pytest.raises(FormatError, match=r"mine\.yaml.*another size"):
        calibration.camera(width=50, height=40)
    with pytest.raises(UAVScenesError, match="camera_ext_R"):
        _ = calibration.camera_from_lidar


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("camera_dist_coeffs", "dist", "camera_dist_coeffs is missing"),
        ("1444.43", "1444,43", "expected 9 numbers, found 10"),
        ("1444.43,", "1444.43", "separated by commas"),
        ("height: 2048", "width: 3", "line 3.*duplicate"),
        ("height: 2048", "", "height is missing"),
        ("-0.0111803", "-0.111803", "not a rotation"),
    ],
)
def test_a_bad_calibration_names_file_and_cause(tmp_path, old, new, cause):
    built_in, path = CALIBRATIONS["HKisland"], tmp_path / "mine.yaml"
    path.write_text(encode_calibration(built_in.lens, built_in.extrinsics).decode().replace(old, new))
    with pytest.raises(FormatError, match=rf"mine\.yaml.*{cause}"):
        read_calibration(path)


def pose_file(key_frames, count, turn=0.0):
    """Random measured poses, with the others interpolated entry by entry as in the release."""
    stamps, random = 1658137057641204937 + np.arange(count) * 100_000_123, np.random.default_rng(0)
    keys = np.tile(np.eye(4), (len(key_frames), 1, 1))
    keys[:, :3, :3] = Rotation.from_rotvec(np.outer(np.arange(len(keys)), (0, 0, turn))).as_matrix()
    keys[:, :3, 3] = random.normal(size=(len(keys), 3))
    matrices = np.stack([np.interp(range(count), key_frames, entry) for entry in keys.reshape(-1, 16).T], axis=1)
    return encode_poses("run", stamps, matrices.reshape(-1, 4, 4), CALIBRATIONS["AMtown"].lens)


@pytest.mark.parametrize("key_frames", [[0, 5, 10, 15, 20], [0, 5, 8, 13, 18, 20], list(range(21))])
def test_measured_poses_are_found_whatever_their_phase(key_frames):
    assert np.flatnonzero(decode_poses(pose_file(key_frames, 21)).measured).tolist() == key_frames


def test_on_a_straight_line_every_fifth_pose_counts_as_measured():
    assert np.flatnonzero(decode_poses(pose_file([0, 20], 21)).measured).tolist() == [0, 5, 10, 15, 20]


def test_matrices_shrunk_by_interpolation_become_rotations_and_zeros_do_not():
    records = json.loads(pose_file([0, 4], 5, turn=np.radians(43)))
    records[3]["T4x4"] = np.zeros((4, 4)).tolist()
    poses = decode_poses(json.dumps(records[::-1]).encode())
    assert poses.rigid.tolist() == [True, True, True, False, True]
    assert np.allclose(poses.matrices[2, :3, :3], Rotation.from_rotvec((0, 0, np.radians(21.5))).as_matrix())


def test_own_classes():
    classes = decode_classes(b"classes:\n- {id: 40, name: no, colour: '#ff0001'}\n- {id: 700, name: tree}\n")
    assert (classes.names, classes.colors[0]) == (("no", "tree"), (255, 0, 1))
    assert classes.from_raw(np.array([700, 40, 255, 0], np.uint16)).tolist() == [1, 0, 255, 255]
    with pytest.raises(FormatError, match="unknown class id 41"):
        classes.from_raw(np.array([40, 41], np.uint8))
    with pytest.raises(FormatError, match="more than once"):
        decode_classes(b"[{id: 1, name: a}, {id: 1, name: b}]")


@pytest.mark.parametrize("rewrite", [lambda values: values.round(4), lambda values: values.astype(np.float32)])
def test_rounded_poses_still_show_which_were_measured(rewrite):
    records = json.loads(pose_file([0, 5, 8, 13, 33, 38], 39))
    for record in records:
        matrix = np.array(record["T4x4"])
        matrix[:3, 3] = rewrite(matrix[:3, 3] + 600)
        record["T4x4"] = matrix.tolist()
    assert np.flatnonzero(decode_poses(json.dumps(records).encode()).measured).tolist() == [0, 5, 8, 13, 20, 25, 33]


def test_labels_cut_inside_the_last_id_are_refused():
    with pytest.raises(FormatError, match="cut short"):
        decode_ids(b"13\n13\n1")
    assert decode_ids(b"13\n13\n1\n").tolist() == [13, 13, 1]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#NAME?", "#WERT!"])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_row_that_starts_with_a_spreadsheet_error_is_not_a_comment(error, row):
    lines = ["1,2,3"] * 3
    lines[row] = f"{error},2,3"
    with pytest.raises(FormatError, match=f"line {row + 1}"):
        decode_scan("\n".join(lines).encode())
    with pytest.raises(FormatError, match=f"line {row + 1}"):
        decode_ids("\n".join(line.split(",")[0] for line in lines).encode())


@given(st.integers(0, 2**32), st.integers(0, 12_000), st.sampled_from("x,\0"))
def test_a_long_scan_is_checked_in_every_block(seed, at, wrong):
    text = savetxt(np.random.default_rng(seed).normal(0, 80, (450, 3)), "%.6f")
    assert np.array_equal(decode_scan(text), np.loadtxt(io.BytesIO(text), np.float32))
    if text[at : at + 1].isdigit() and text[at - 1 : at].isdigit():
        with pytest.raises(FormatError, match=f"line {text[:at].count(10) + 1}"):
            decode_scan(text[:at] + wrong.encode() + text[at + 1 :])


@pytest.mark.parametrize("comment", ["z y x", "Z,Y,X", "made by me\n# columns: z (m) y (m) x (m)"])
def test_a_header_that_savetxt_wrote_as_a_comment_decides_too(comment):
    assert decode_scan(f"# {comment}\n1 2 3\n".encode()).tolist() == [[3, 2, 1]]


@pytest.mark.parametrize(
    "comment",
    [
        "x y image coordinates",
        "u, v image coordinates",
        "box: top left, width, height",
        "top left, width, height",
        "origin is top left",
        "w, h in pixels",
        "width 1920 height 1080",
        "rotation order z y x",
        "x y z in metres",
    ],
)
def test_prose_is_no_header(comment):
    above = f"# {comment}\n".encode()
    assert decode_point_track(above + b"1,9.375,200\n").points == {1: (9.375, 200)}
    assert decode_boxes(above + b"1 2 3 4\n").tolist() == [[1, 2, 3, 4]]
    assert decode_scan(above + b"1 2 3\n").tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(("comments", "cause"), [("z y x in metres", "line 1"), ("x y z\n# z y x", "lines 1, 2")])
def test_comments_that_leave_the_order_in_doubt_are_refused(comments, cause):
    with pytest.raises(FormatError, match=cause):
        decode_scan(f"# {comments}\n1 2 3\n".encode())


def test_a_comment_may_name_more_columns_but_not_wrong_ones():
    assert decode_scan(b"# z is up, y left and x forward\n# three columns here\n1 2 3\n# z y x\n").tolist() == [
        [1, 2, 3]
    ]
    assert decode_scan(b"# id x y z\n0 1 2 3\n").tolist() == [[1, 2, 3]]
    assert decode_boxes(b"# x y size size\n1 2 3 4\n").tolist() == [[1, 2, 3, 4]]
    for names in b"x1 y1 x2 y2", b"cx cy w h":
        with pytest.raises(FormatError, match="line 1: expected a header that names x, y, w, h"):
            decode_boxes(b"# %s\n1 2 3 4\n" % names)


@pytest.mark.parametrize("ending", [b" ", b"\n# the end", b"\n "])
def test_a_whole_scan_without_a_last_newline_is_not_cut(ending):
    assert decode_scan(b"1.000000 2.000000 3.000000\n4.000000 5.000000 6.000000" + ending).sum() == 21


@pytest.mark.parametrize(
    ("decode", "text"),
    [
        (decode_point_track, b'frame,x,y\n1,"1,100",500\n2,900,500\n'),
        (decode_point_track, b"b.png;900;500,5\na.png;1.100;500\n"),
        (decode_boxes, b"900\t20\t40\t60\n1,100\t20\t40\t60\n"),
    ],
)
def test_digit_grouping_is_refused(decode, text):
    with pytest.raises(FormatError, match=r"line 2: 1\.100 may mean 1100"):
        decode(text)


def test_bad_json_names_its_line():
    with pytest.raises(FormatError, match="line 3"):
        decode_poses(b'[\n{"OriginalImageName": "1.jpg",\n "T4x4" [] }]')
