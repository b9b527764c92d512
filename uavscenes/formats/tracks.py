"""The text files of WebUAV-3M and OTB: a box, a time or a scenario's indicators for each frame, and attributes.

Each decoder is the tolerant reader of one file. `number_rows` reads the plain ones faster.
"""

import re

import numpy as np

from ..arrays import Bytes, Float64
from ..errors import FormatError
from .table import Table, is_blank, parse_number, read_table, text_lines

_BOX = ("x", "y", "w", "h")
_ALIASES = {
    **dict.fromkeys(("left", "x1", "xmin", "x_min"), "x"),
    **dict.fromkeys(("top", "y1", "ymin", "y_min"), "y"),
    "width": "w",
    "height": "h",
    # Known, so that a comment with them is refused as a header is.
    **dict.fromkeys(("x2", "xmax", "x_max", "right"), "right"),
    **dict.fromkeys(("y2", "ymax", "y_max", "bottom"), "bottom"),
    **{name: name for name in ("cx", "cy")},
}
_NAN = re.compile(r"[+-]?nan", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[+-]?(nan|inf)", re.IGNORECASE)
_FOUR_CELLS = re.compile(r'\s*([^\s,;"]+(\s*,\s*|\s+)){3}[^\s,;"]+\s*')
_LONE_MARK = re.compile(r'\s*"?(0(\.0*)?(e\+0+)?|(?P<nan>nan))"?[\s,;]*', re.IGNORECASE)

_FLAGS = (
    "Low_resolution Partial_occlusion Full_occlusion Out_of_view Fast_motion Camera_motion Viewpoint_change Rotation "
    "Deformation Background_clutters Scale_variation Aspect_ratio_variation Illumination_variation Motion_blur"
)
_GRADES = {"Complexity": "easy medium hard", "Size": "small medium large", "Length": "short medium long"}
_ATTRIBUTE_NAMES = [*_FLAGS.split(), *_GRADES]
ATTRIBUTES = {name: (place, 1) for place, name in enumerate(_FLAGS.split())} | {
    f"{name}_{grade}": (_ATTRIBUTE_NAMES.index(name), value)
    for name, grades in _GRADES.items()
    for value, grade in enumerate(grades.split())
}
"""Each subset of sequences, with the place in `attributes.txt` and the value there that select it."""

SCENARIOS = {
    "Low_light": np.linspace(0, 225, 51),
    "Long-term_occlusion": np.linspace(0, 50, 51),
    "Small_targets": np.linspace(0, 500, 51),
    "High-speed_motion": np.linspace(0, 0.21, 51),
    "Dual-dynamic_disturbances": np.linspace(0, 1, 51),
    "Target_distortions": np.linspace(0.2, 0.55, 51),
    "Adversarial_examples": np.linspace(0, 10000, 6),
}
"""The columns of `scenario.txt`, with the centres of their bins."""


def decode_boxes(data: Bytes, truth: Float64 | None = None) -> Float64:
    """N x 4: left, top, width, height. A row with a single 0 gives zeros, and one with a single NaN gives NaN.

    Empty rows are skipped, unless the file is a prediction that needs them to be as long as its `truth`.
    """
    lines = text_lines(data) if len(data) else []
    marks = {number: mark for number, line in enumerate(lines, 1) if (mark := _LONE_MARK.fullmatch(line))}
    table = _box_table(["" if number in marks else line for number, line in enumerate(lines, 1)])
    boxes = np.zeros((len(lines) + 1, 4))
    boxes[table.lines] = table.numbers(_BOX, lambda cell: np.nan if _NAN.fullmatch(cell) else parse_number(cell))
    boxes[[number for number, mark in marks.items() if mark["nan"]]] = np.nan
    filled = sorted([*table.lines, *marks])
    if truth is not None:
        return boxes[_frame_lines(filled, [number for number, line in enumerate(lines, 1) if is_blank(line)], truth)]
    if not filled:
        raise FormatError("the file has no box; expected a row of left, top, width, height for each frame")
    return boxes[filled]


def _box_table(lines: list[str]) -> Table:
    text = "\n".join(lines)
    if all(_FOUR_CELLS.fullmatch(line) or not line.strip() for line in lines):
        text = text.replace(",", " ")  # the first box is often pasted in with another separator
    table = read_table(text.encode(), _BOX, aliases=_ALIASES)
    table.refuse_digit_grouping(text)
    return table


def _frame_lines(filled: list[int], empty: list[int], truth: Float64) -> list[int]:
    inner = [number for number in empty if filled and filled[0] < number < filled[-1]]
    # Editors leave a blank last line, which must not make up for a lost row.
    stray = len(empty) == 1 and not inner and truth[-1, 2] > 0
    for absent in ([], inner, inner if stray else empty):
        if len(filled) + len(absent) == len(truth):
            return sorted(filled + absent)
    advice = f", and {len(empty)} empty line(s). Where one means that the target is absent, write 0,0,0,0"
    raise FormatError(
        f"expected a row for each of the {len(truth)} frames, the first included; found {len(filled)}"
        + advice * bool(empty)
    )


def encode_boxes(boxes: Float64) -> bytes:
    return "".join(f"{x:.3f},{y:.3f},{w:.3f},{h:.3f}\n" for x, y, w, h in boxes.tolist()).encode()


def decode_times(data: Bytes) -> Float64:
    """N x 1 seconds."""
    return read_table(data, ["time"], aliases={"seconds": "time"}).numbers(["time"], _parse_any)


def encode_times(seconds: Float64) -> bytes:
    return "".join(f"{time:.8f}\n" for time in seconds).encode()


def decode_scenario(data: Bytes) -> Float64:
    """N x 7, in the order of `SCENARIOS`."""
    names = [name.lower() for name in SCENARIOS]
    return read_table(data, names).numbers(names, _parse_any)


def decode_attributes(data: Bytes) -> Float64:
    """17 x 1, from a column or from one row."""
    names = [name.lower() for name in _ATTRIBUTE_NAMES]
    in_a_row = any(len(re.findall(r"\d[,;\s\"]+(?=\d)", line)) > 5 for line in text_lines(data))
    columns = names if in_a_row else ["attribute"]
    return read_table(data, columns).numbers(columns).reshape(-1, 1)


def check_attributes(values: Float64) -> None:
    if len(values) != len(_ATTRIBUTE_NAMES):
        raise FormatError(f"expected WebUAV-3M's {len(_ATTRIBUTE_NAMES)} attributes, found {len(values)}")
    for name, value in zip(_ATTRIBUTE_NAMES, values.ravel().tolist(), strict=True):
        if value not in (0, 1) and not (value == 2 and name in _GRADES):
            raise FormatError(f"expected {'0, 1 or 2' if name in _GRADES else '0 or 1'} for {name}, found {value:g}")


def _parse_any(cell: str) -> float:
    return float(cell) if _NOT_FINITE.fullmatch(cell) else parse_number(cell)
