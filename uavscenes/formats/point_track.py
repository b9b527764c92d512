"""A target's point in each frame: `frame x y`, or `file x y` for pictures."""

import re
from typing import NamedTuple

from ..arrays import Bytes
from ..errors import FormatError
from .table import parse_number, read_table, text_lines

_COLUMNS = ("frame", "x", "y")
_ALIASES = {
    **dict.fromkeys(("frame_no", "frame_id", "frame_number", "frame_index", "frame_idx", "frameid"), "frame"),
    **dict.fromkeys(("file", "filename", "file_name", "image"), "frame"),
    **dict.fromkeys(("cx", "u", "x_px", "center_x", "centre_x", "x_center"), "x"),
    **dict.fromkeys(("cy", "v", "y_px", "center_y", "centre_y", "y_center"), "y"),
    **dict.fromkeys(("visibility", "is_visible", "exist", "exists"), "visible"),
}
_CENTRE_HEADING = re.compile(r"\b(cx|cent(er|re)_x|x_center)\b", re.IGNORECASE)
# The source trajectories' header has a space inside a name.
_FRAME_HEADING = re.compile(r"\bframe +(no\b\.?|nr\b\.?|number|id|index|#)", re.IGNORECASE)
_NO_VALUE = re.compile(r"(nan|na|n/a)?", re.IGNORECASE)
_FILE_NAME = re.compile(r".*\.(jpe?g|png)", re.IGNORECASE)

Point = tuple[float, float]


class PointTrack(NamedTuple):
    """`points` has None where the target is not visible. `disputed` frames have rows that disagree, at these lines."""

    points: dict[int | str, Point | None]
    disputed: dict[int | str, list[int]]


def decode_point_track(data: Bytes) -> PointTrack:
    text = _FRAME_HEADING.sub("frame", "\n".join(text_lines(data)))
    table = read_table(text.encode(), _COLUMNS, aliases=_ALIASES)
    table.refuse_digit_grouping(text)
    xs, ys = table.convert("x", _coordinate), table.convert("y", _coordinate)
    if {"w", "width"} & set(table.header) and not _CENTRE_HEADING.search(text):
        raise FormatError("with a width, x and y may be a box's corner. Give its centre, in columns named cx and cy.")
    if "visible" in table.header:
        shown = read_table(text.encode(), _COLUMNS, (*_COLUMNS, "visible"), _ALIASES).convert("visible", _is_visible)
        xs, ys = ([value if seen else None for value, seen in zip(each, shown, strict=True)] for each in (xs, ys))
    rows: dict[int | str, dict[Point | None, int]] = {}
    for line, frame, x, y in zip(table.lines, table.convert("frame", _frame), xs, ys, strict=True):
        if (x is None) != (y is None):
            raise FormatError(f"line {line}: the point has only one of x and y")
        point = None if x is None or y is None or (x, y) in ((0, 0), (-1, -1)) else (x, y)
        rows.setdefault(frame, {}).setdefault(point, line)
    visible = [point for found in rows.values() for point in found if point]
    if not visible:
        raise FormatError("no frame has a point; expected rows of frame, x and y")
    if max(map(max, visible)) <= 1:
        raise FormatError("no x or y is above 1. Give them in pixels, not as shares of the image.")
    if len(set(map(type, rows))) > 1:
        raise FormatError("some rows name a file and some a frame's number; use one of the two")
    return PointTrack(
        {frame: next(iter(found)) for frame, found in rows.items() if len(found) == 1},
        {frame: list(found.values()) for frame, found in rows.items() if len(found) > 1},
    )


def _coordinate(cell: str) -> float | None:
    return None if _NO_VALUE.fullmatch(cell) else parse_number(cell)


def _is_visible(cell: str) -> bool:
    word = cell.lower()
    return word in ("true", "yes") or (word not in ("false", "no", "") and parse_number(cell) > 0)


def _frame(cell: str) -> int | str:
    if _FILE_NAME.fullmatch(cell):
        return re.split(r"[/\\]", cell)[-1]
    if not (number := parse_number(cell)).is_integer() or not 0 <= number < 2**63:
        raise FormatError(f"expected a frame's whole number or a picture's name, found {cell!r}")
    return int(number)
