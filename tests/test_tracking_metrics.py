"""Tracking: the text formats, the box geometry and the accumulator."""

import math

import numpy as np
import pytest
from got10k.utils.metrics import center_error, rect_iou
from hypothesis import given
from hypothesis import strategies as st

from uavscenes import FormatError, UsageError
from uavscenes.formats.number_rows import parse_rows
from uavscenes.formats.tracks import SCENARIOS, decode_attributes, decode_boxes
from uavscenes.metrics.boxes import closeness
from uavscenes.metrics.tracking import after_occlusion, nearest_bins
from uavscenes.tracking import TrackingScore

NAN = math.nan
BOX = [10, 10, 20, 20]
CELLS = st.builds(
    str.format,
    st.sampled_from(["{:.0f}", "{:.1f}", "{:.3f}", "{:.6f}", "{!r}", "{:.18e}"]),
    st.floats(-1e8, 1e8) | st.floats(0, 2000) | st.just(NAN),
)
ROWS = st.lists(st.lists(CELLS, min_size=4, max_size=4), min_size=1, max_size=5)
BOXES = st.tuples(*[st.integers(-200, 200).map(lambda n: n / 4)] * 2, *[st.integers(1, 400).map(lambda n: n / 4)] * 2)


@given(st.lists(st.tuples(ROWS, st.sampled_from(",\t "), st.sampled_from(["\n", "\r\n"]), st.booleans()), min_size=1))
def test_both_readers_give_pythons_floats(files):
    texts = [(end.join(map(gap.join, rows)) + end * closed).encode() for rows, gap, end, closed in files]
    for (rows, *_), text, fast in zip(files, texts, parse_rows(texts, 4), strict=True):
        expected = [[float(cell) for cell in row] for row in rows]
        np.testing.assert_array_equal(fast, expected)
        np.testing.assert_array_equal(decode_boxes(text), expected)


@given(st.text("0123456789" * 3 + '...--+e/:,; \t\n\r\0nulaNifé[]"', max_size=10), st.integers(0, 3))
def test_the_fast_reader_declines_what_is_not_a_number_and_spares_its_neighbours(cell, place):
    cells = ["1", "2", "3"]
    cells.insert(place, cell)
    before, fast, after = parse_rows([b"1,2,3,4", text := ",".join(cells).encode(), b"5,6,-7,8\n"], 4)
    assert (before.tolist(), after.tolist()) == ([[1, 2, 3, 4]], [[5, 6, -7, 8]])
    if fast is not None:
        np.testing.assert_array_equal(fast, decode_boxes(text))


@pytest.mark.parametrize("cell", ["", ".", "1.2.3", "1-2", "1/2", "1:2", "null", "true", "inf", "1e999", "é", "[1]"])
def test_neither_reader_takes(cell):
    text = f"1,2,3,4\n1,{cell},3,4\n".encode()
    assert parse_rows([text], 4) == [None]
    with pytest.raises(FormatError, match="line 2, column y"):
        decode_boxes(text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffx,y,w,h\r\n1.5,2,3,4\r\n5,6,7,8\r\n\r\n",
        "1,5;2;3;4\n5;6;7;8\n;;;\n",
        "1,5\t2\t3\t4\n5\t6\t7\t8",
        "My results\n\nFrame,Height,Width,Top,Left\n1,4,3,2,1.5\n2,8,7,6,5\n",
        "# boxes\n  1.5   2  3 4\n\n  5 6 7 8 \n",
        "1.5,2,3,4\n5\t6\t7\t8\n",
        "1.5, 2, 3, 4,\r5, 6, 7, 8,\r",
    ],
)
def test_boxes_as_people_save_them(text):
    for truth in (None, np.ones((2, 4))):
        assert decode_boxes(text.encode(), truth).tolist() == [[1.5, 2, 3, 4], [5, 6, 7, 8]]


def test_empty_rows_are_frames_only_where_the_length_needs_them():
    def widths(text, true_widths):
        truth = np.array([[1, 1, width, width] for width in true_widths])
        return decode_boxes(text.replace("B", "1,1,5,5").encode(), truth)[:, 2].tolist()

    assert widths("B\n\nB\n", [5, 5]) == [5, 5]
    assert widths("x,y,w,h\nB\n\nB\n\n\n", [5, 5, 5]) == [5, 0, 5]
    assert widths("B\n\n\n", [5, 5, 5]) == [5, 0, 0]
    assert widths("B\n\n", [5, 0]) == [5, 0]
    with pytest.raises(FormatError, match=r"2 frames.*found 1, and 1 empty line.*write 0,0,0,0"):
        widths("B\n\n", [5, 5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"x1,y1,x2,y2\n1,2,3,4\n", "line 1: expected numbers, or a header that names x, y, w, h"),
        (b'990,2,3,4\n"1,010",2,3,4\n', "line 2: 1.010 may mean 1010"),
        (b"1.010;2;3;4\n", "line 1: 1.010 may mean 1010"),
    ],
)
def test_corners_and_thousands_are_not_misread(text, message):
    with pytest.raises(FormatError, match=message):
        decode_boxes(text)


@pytest.mark.parametrize("gap", ["\n", "\r\n", ",", ", ", "\t", ";"])
def test_attributes_in_a_column_or_a_row(gap):
    values = [1, 0] * 7 + [2, 1, 0]
    assert decode_attributes(gap.join(map(str, values)).encode()).ravel().tolist() == values


@given(st.lists(st.tuples(BOXES, BOXES), min_size=1, max_size=8))
def test_geometry_equals_got10k_and_the_formula(pairs):
    boxes, truth = np.array(pairs).transpose(1, 0, 2)
    ours = closeness(boxes.T, truth.T)
    assert ours["iou"].tolist() == rect_iou(boxes, truth).tolist()
    assert ours["distance"].tolist() == center_error(boxes, truth).tolist()
    for at, ((x, y, w, h), (tx, ty, tw, th)) in enumerate(pairs):
        dx, dy, overlap = x + w / 2 - tx - tw / 2, y + h / 2 - ty - th / 2, ours["iou"][at]
        diagonal = math.hypot(max(x + w, tx + tw) - min(x, tx), max(y + h, ty + th) - min(y, ty))
        v = (2 / math.pi * (math.atan2(tw, th) - math.atan2(w, h))) ** 2
        complete = overlap - (math.hypot(dx, dy) / diagonal) ** 2 - (v and v * v / (1 - overlap + v))
        assert ours["complete_iou"][at] == pytest.approx(max(complete, 0), abs=1e-9)
        assert ours["relative_distance"][at] == pytest.approx(math.hypot(dx / tw, dy / th), abs=1e-9)


def scored(prediction, truth, protocol="webuav-3m"):
    score = TrackingScore(protocol)
    score.update(prediction, truth)
    return score.compute()


def test_a_sequence_worked_by_hand():
    # Frame 1 is replaced, except in mAcc. Frame 2 has IoU 1/2, centres 5 px or 1/4 box apart, and complete IoU 0.457.
    # Frame 3 is exactly 20 px off, and frame 4 is further.
    prediction = [[90, 90, 5, 5], [10, 10, 10, 20], [30, 10, 20, 20], [31, 10, 20, 20]]
    assert scored(prediction, [BOX] * 4) == pytest.approx(
        {"auc": (20 + 10) / 84, "pre": 3 / 4, "npre": (51 + 26) / 204, "cauc": (20 + 10) / 84, "macc": 0.5 / 4}
    )
    assert scored(prediction, [BOX] * 4, "101-thresholds")["auc"] == pytest.approx((1 + 0.505 + 0.005 + 0.005) / 4)
    assert scored([BOX], [BOX]) == pytest.approx({"auc": 20 / 21, "pre": 1, "npre": 1, "cauc": 20 / 21, "macc": 1})


@pytest.mark.parametrize(
    ("said", "true", "pre", "macc"),
    [(0, 0, 1, 1), (NAN, 0, 0, 1), (0, NAN, 0, 1), (NAN, NAN, 0, 1), (50, 0, 0, 0), (0, 50, 0, 0), (NAN, 50, 0, 0)],
)
def test_absent_frames_stay_in_every_denominator(said, true, pre, macc):
    assert scored([BOX, [said] * 4], [BOX, [true] * 4]) == pytest.approx(
        {"auc": 10 / 21, "pre": (1 + pre) / 2, "npre": (1 + pre) / 2, "cauc": 10 / 21, "macc": (1 + macc) / 2}
    )


def test_sequences_weigh_alike_and_merge():
    short, long = TrackingScore(), TrackingScore()
    assert all(map(math.isnan, short.compute().values()))
    short.update([BOX], [BOX])
    long.update([BOX] + [[99, 99, 5, 5]] * 9, [BOX] * 10)
    assert short.merge(long).compute()["pre"] == pytest.approx(0.55)
    assert short.curves["auc"].tolist() == pytest.approx([0.55] * 20 + [0])
    for prediction, message in (([BOX] * 2, "N x 4"), ([[math.inf] * 4], "infinite")):
        with pytest.raises(UsageError, match=message):
            short.update(prediction, [BOX])


@pytest.mark.parametrize("centres", SCENARIOS.values(), ids=SCENARIOS)
def test_the_nearest_bin(centres):
    spread = np.random.default_rng(0).uniform(-centres[-1], 2 * centres[-1], 500)
    values = np.concatenate([centres, (centres[1:] + centres[:-1]) / 2, spread, [NAN, math.inf]])
    assert nearest_bins(values, centres).tolist() == [np.abs(centres - value).argmin() for value in values]


def test_the_frames_after_an_occlusion():
    counter = np.array([0, 1, 2, 3, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1])
    assert after_occlusion(counter).tolist() == [0, 0, 0, 0, 3, 3, 0, 1, 1, 1, 1, 1, 0, 0]
