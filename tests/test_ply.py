import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uavscenes import FormatError
from uavscenes.formats import ply
from uavscenes.formats.number_stream import number_blocks

ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": ""}
POINTS = st.lists(st.tuples(*[st.integers(-(10**6), 10**6).map(lambda value: value / 64)] * 3), min_size=1, max_size=9)
FACES = st.lists(st.lists(st.integers(0, 8), min_size=1, max_size=6), max_size=9)


def written(form, points, faces, count="uchar", newline="\n"):
    header = f"""ply
format {form} 1.0
comment é
element vertex {len(points)}
property double x
property float y
property float32 z
element face {len(faces)}
property short label
property list {count} int vertex_indices
property list uchar float texcoord
end_header
""".replace("\n", newline).encode()
    rows = [("dff", point) for point in points]
    length = {"uchar": "B", "int": "i"}[count]
    rows += [(f"h{length}{len(face)}iB2f", (n, len(face), *face, 2, 0.5, 1)) for n, face in enumerate(faces)]
    if form == "ascii":
        return header + "".join(" ".join(map(str, row)) + newline for _, row in rows).encode()
    return header + b"".join(struct.pack(ORDERS[form] + layout, *row) for layout, row in rows)


def read(data):
    blocks = list(ply.checked_blocks(io.BytesIO(data)))
    faces = [
        (*corners, label)
        for of, rows in blocks
        if "label" in rows
        for corners, label in zip(of.tolist(), rows["label"], strict=True)
    ]
    return [tuple(point) for of, rows in blocks if "x" in rows for point in of.tolist()], faces


@given(
    st.sampled_from(list(ORDERS)),
    POINTS,
    FACES,
    st.sampled_from(["uchar", "int"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 200),
)
def test_every_form_gives_the_same_triangles_at_any_block_size(form, points, faces, count, newline, block):
    faces = [[corner % len(points) for corner in face] for face in faces]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ply, "BLOCK", block)
        found = read(written(form, points, faces, count, newline))
    assert found == (points, [(f[0], f[i], f[i + 1], n) for n, f in enumerate(faces) for i in range(1, len(f) - 1)])


@given(st.sampled_from(list(ORDERS)), st.data())
def test_damage_is_a_format_error_and_a_cut_is_never_missed(form, data):
    whole = written(form, [(0, 0, 1.5), (1, 0, 2), (0, 1, 3)], [[0, 1, 2], [2, 1, 0, 1]])
    with pytest.raises(FormatError):
        read(whole[: data.draw(st.integers(0, len(whole) - 3))])
    spoilt = bytearray(whole)
    for _ in range(3):
        spoilt[data.draw(st.integers(0, len(whole) - 1))] = data.draw(st.sampled_from(b"\0\xff -9e.n\n"))
    try:
        blocks = list(ply.checked_blocks(io.BytesIO(spoilt)))
    except FormatError:
        return
    assert all(np.isfinite(values).all() for values, _ in blocks)


def numbers(text):
    return np.concatenate([[], *number_blocks(io.BytesIO(text.encode()), 0, 50)]).tolist()


@given(
    st.lists(st.floats(-1e30, 1e30).filter(lambda value: not 0 < abs(value) < 1e-200)),
    st.sampled_from(["r", ".6f", "g", "+.3E", ".25f"]),
)
def test_numbers_equal_floats(values, form):
    cells = [repr(value) if form == "r" else format(value, form) for value in values]
    assert numbers("\n".join(cells)) == pytest.approx(list(map(float, cells)), rel=1e-15, abs=0)


@given(st.text("0123456789+-.eEnaif", min_size=1, max_size=6))
def test_only_what_float_takes_is_a_number(cell):
    try:
        expected = float(cell)
    except ValueError:
        with pytest.raises(FormatError, match="line 2: expected a number"):
            numbers(f"1\n{cell}")
    else:
        assert numbers(cell) == [pytest.approx(expected, rel=1e-15, abs=1e-300, nan_ok=True)]
