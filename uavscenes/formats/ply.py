"""PLY clouds and meshes, read a block at a time, since a map can be larger than the memory to spare."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ..arrays import Array, Float64, Int64, UInt8
from ..errors import FormatError, listed
from ..jit import kernel
from .number_stream import number_blocks

CORNERS = "corners"
BLOCK = 1 << 24
_LONGEST_HEADER, _MOST_LISTS = 1 << 16, 1 << 17
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_TYPES = {name: code for code, old in _NAMES.items() for name in (old, np.dtype(code).name)}

Columns = dict[str, Array]


class _Property(NamedTuple):
    name: str
    type: np.dtype[np.generic]
    length: np.dtype[np.generic] | None
    """The type of a list's count."""


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def encode_cloud(points: Array, rgb: UInt8, labels: Array | None = None, *, normals: bool = False) -> bytes:
    """`normals` are zeros, for readers that insist on them."""
    columns = cloud_columns(points, rgb, labels, normals=normals)
    return encode_header(columns, len(points)) + encode_rows(columns)


def encode_mesh(vertices: Array, triangles: Array, labels: Array) -> bytes:
    """With a label for each triangle."""
    columns = dict(zip("xyz", vertices.T, strict=True))
    faces = np.empty(len(triangles), [("count", "u1"), (CORNERS, "<i4", 3), ("label", "<i4")])
    faces["count"], faces[CORNERS], faces["label"] = 3, triangles, labels
    more = f"element face {len(faces)}", "property list uchar int vertex_indices", "property int label"
    return b"".join([encode_header(columns, len(vertices), *more), encode_rows(columns), faces.tobytes()])


def cloud_columns(points: Array, rgb: UInt8, labels: Array | None = None, *, normals: bool = False) -> Columns:
    columns = dict(zip("xyz", points.T, strict=True))
    columns |= dict.fromkeys(("nx", "ny", "nz") * normals, np.zeros(len(points), np.float32))
    columns |= dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    return columns if labels is None else columns | {"label": labels.astype(np.int32)}


def encode_header(columns: Columns, count: int, *more: str) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    lines += [f"property {_NAMES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    return "\n".join([*lines, *more, "end_header\n"]).encode()


def encode_rows(columns: Columns) -> bytes:
    rows = np.empty(len(columns["x"]), [(name, values.dtype.newbyteorder("<")) for name, values in columns.items()])
    for name, values in columns.items():
        rows[name] = values
    return rows.tobytes()


def read_blocks(stream: IO[bytes]) -> Iterator[tuple[str, Columns]]:
    """Each element's name with some of its rows, in the file's order.

    Faces come as triangles, whose vertex numbers are the N x 3 column `CORNERS`. Other lists are skipped.
    """
    is_text, elements, lines = _read_header(stream)
    blocks: Iterator[Array] = (
        number_blocks(stream, lines, BLOCK)
        if is_text
        else (np.frombuffer(block, np.uint8) for block in iter(lambda: stream.read(BLOCK), b""))
    )
    held: Array = np.empty(0, np.float64 if is_text else np.uint8)
    for element in elements:
        left = element.rows
        while left:
            columns, rows, used = _take_rows(held, element, left)
            held, left = held[used:], left - rows
            if rows:
                yield element.name, columns
            elif (block := next(blocks, None)) is None:
                raise FormatError(f"the PLY is cut short: {left} of its {element.rows} {element.name} rows are missing")
            else:
                held = np.concatenate([held, block]) if len(held) else block
    if is_text and (len(held) or any(map(len, blocks))):
        raise FormatError("the PLY has more numbers than its header announces")


def checked_blocks(stream: IO[bytes]) -> Iterator[tuple[Float64 | Int64, Columns]]:
    """Blocks of N x 3 float64 positions and then of N x 3 integer corners, each with its columns."""
    vertices = 0
    for element, rows in read_blocks(stream):
        if element == "vertex":
            vertices += len(points := positions(rows))
            yield points, rows
        elif element == "face" and len(corners := rows.get(CORNERS, np.empty(0))):
            if corners.dtype.kind == "f" or not 0 <= corners.min() <= corners.max() < vertices:
                raise FormatError(f"a face of the PLY names a vertex that is not among its {vertices}")
            yield corners, rows


def positions(vertices: Columns) -> Float64:
    if not {"x", "y", "z"} <= set(vertices):
        raise FormatError(f"the PLY's vertices need x, y and z; they have {listed(vertices)}")
    points = np.empty((len(vertices["x"]), 3))
    with np.errstate(invalid="ignore"):
        for number, axis in enumerate("xyz"):
            points[:, number] = vertices[axis]
    if not np.isfinite(points).all():
        raise FormatError("a vertex is not finite")
    return points


def colours(vertices: Columns, otherwise: int) -> UInt8:
    found = np.full((len(vertices["x"]), 3), otherwise, np.uint8)
    for number, name in enumerate(("red", "green", "blue")):
        if (values := vertices.get(name, vertices.get(f"diffuse_{name}"))) is not None:
            found[:, number] = (
                values if values.itemsize == 1 else values.clip(0, 1) * 255 if values.dtype.kind == "f" else values >> 8
            )
    return found


def _read_header(stream: IO[bytes]) -> tuple[bool, list[_Element], int]:
    if stream.readline(16).removeprefix(b"\xef\xbb\xbf").strip().lower() != b"ply":
        raise FormatError("expected a PLY file, which starts with the word ply")
    elements: list[_Element] = []
    form = ""
    for number in range(2, _LONGEST_HEADER):
        line = stream.readline(_LONGEST_HEADER)
        match line.decode("latin-1").split():
            case ["format", name, _] if name in _ORDERS:
                form = name
            case ["element", name, rows] if form and rows.isascii() and rows.isdigit() and len(rows) < 12:
                elements.append(_Element(name, int(rows), []))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, np.dtype(_ORDERS[form] + _TYPES[kind]), None))
            case ["property", "list", count, kind, name] if elements and kind in _TYPES and _is_whole(count):
                types = (np.dtype(_ORDERS[form] + _TYPES[each]) for each in (kind, count))
                elements[-1].properties.append(_Property(name, *types))
            case ["end_header"] if form:
                return form == "ascii", [element for element in elements if element.properties], number
            case ["comment" | "obj_info", *_] | [] if line:
                pass
            case _:
                raise FormatError(f"line {number}: the PLY's header is damaged or cut short: {line[:60]!r}")
    raise FormatError("the PLY's header has no end")


def _is_whole(kind: str) -> bool:
    return _TYPES.get(kind, "f")[0] != "f"


def _take_rows(data: Array, element: _Element, most: int) -> tuple[Columns, int, int]:
    """The whole rows at the start of bytes or parsed numbers, their count, and how much of `data` they take."""
    is_text, properties = data.dtype == np.float64, element.properties
    # Each property's size, its count's, and where in the count the lowest byte is.
    sizes = np.array([_sizes(each, is_text) for each in properties], np.int64)
    if not sizes[:, 1].any():
        starts, step = np.cumsum([0, *sizes[:, 0]]), int(sizes[:, 0].sum())
        rows = min(most, len(data) // step)
        places = {each: slice(start, rows * step, step) for each, start in zip(properties, starts, strict=False)}
        return {each.name: _values(data, each, place) for each, place in places.items()}, rows, rows * step
    found = np.empty((min(most, _MOST_LISTS), len(sizes), 2), np.int64)
    rows, used = _walk(data, sizes, found)
    if rows < 0:
        raise FormatError(f"the PLY is damaged: a list in its {element.name} rows has an impossible length")
    return _gathered(data, properties, sizes, found[:rows]), rows, used


def _sizes(of: _Property, is_text: bool) -> tuple[int, int, int]:
    count = 0 if of.length is None else 1 if is_text else of.length.itemsize
    is_big = count > 1 and of.length is not None and of.length.str[0] == ">"
    return 1 if is_text else of.type.itemsize, count, (count - 1) * is_big


def _values(data: Array, of: _Property, places: slice | Int64) -> Array:
    if data.dtype == np.float64:
        values = data[places]
        if of.type.kind == "f":  # not narrowed, since text often has more digits than its header admits
            return values
        with np.errstate(invalid="ignore"):
            if ((whole := values.astype(of.type)) != values).any():
                raise FormatError(f"{of.name} is a {_NAMES[of.type.str[1:]]}; found {values[whole != values][0]:g}")
        return whole
    at_each_byte: Array = np.ndarray(max(len(data) - of.type.itemsize + 1, 0), of.type, data, strides=1)
    return at_each_byte[places].astype(of.type.newbyteorder("="), copy=False)


def _gathered(data: Array, properties: list[_Property], sizes: Int64, found: Int64) -> Columns:
    """A polygon becomes a fan of triangles, each with the polygon's values."""
    columns: Columns = {}
    rows: slice | Int64 = slice(None)
    for number, each in enumerate(properties):
        if each.length is not None and each.name in ("vertex_indices", "vertex_index"):
            if not found[:, number, 1].all():  # as where a copy has left zeros
                raise FormatError("the PLY is damaged: it has faces without corners")
            starts, triangles = found[:, number, 0], (found[:, number, 1] - 2).clip(0)
            corners = np.arange(3)
            if (triangles != 1).any():
                rows = np.repeat(np.arange(len(found)), triangles)
                corners = corners + np.outer(np.arange(len(rows)) - (triangles.cumsum() - triangles)[rows], (0, 1, 1))
            columns[CORNERS] = _values(data, each, starts[rows, None] + sizes[number, 0] * corners)
    scalars = ((number, each) for number, each in enumerate(properties) if each.length is None)
    return columns | {each.name: _values(data, each, found[rows, number, 0]) for number, each in scalars}


@kernel
def _walk(data: Array, sizes: Int64, found: Int64) -> tuple[int, int]:
    """Notes where each property of each row starts, and its length. Returns the whole rows, or -1, and their size."""
    at = 0
    for row in range(len(found)):
        start = at
        for number in range(len(sizes)):
            length = 1
            if sizes[number, 1]:
                if at + sizes[number, 1] > len(data):
                    return row, start
                count = data[at + sizes[number, 2]]
                if not 0 <= count <= 255 or count != int(count) or data[at : at + sizes[number, 1]].sum() != count:
                    return -1, 0
                length, at = int(count), at + sizes[number, 1]
            found[row, number, 0], found[row, number, 1] = at, length
            at += length * sizes[number, 0]
        if at > len(data):
            return row, start
    return len(found), at
