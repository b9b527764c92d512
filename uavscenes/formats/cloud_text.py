"""A point cloud as text, as CloudCompare saves it: a point a line, perhaps after the columns' names and a count."""

import io
import re
from collections.abc import Iterator
from typing import IO

from ..errors import FormatError, listed
from .number_stream import LONGEST_LINE, parse_numbers
from .ply import BLOCK, Columns
from .table import COMMENT

_SEPARATORS = ',;"'


def read_blocks(stream: IO[bytes]) -> Iterator[Columns]:
    """Without a header, the columns after x, y and z are named by their numbers, from 4."""
    text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
    header, announced, lines_read, first = _preamble(text)
    # A comma separates cells only where nothing else does.
    decimal_commas = len(re.split(r"[;\s]+", re.sub(r"\s*,\s+", ",", first.strip()))) >= 3
    plain = bytes.maketrans(_SEPARATORS.encode(), b".  " if decimal_commas else b"   ")
    names, rows = _names(header, len(first.encode().translate(plain).split()), lines_read + 1), 0
    while block := first + text.read(BLOCK) + text.readline(LONGEST_LINE):
        numbers, lines_read = parse_numbers(block.encode().translate(plain), lines_read, len(names))
        first, rows = "", rows + len(numbers) // len(names)
        yield dict(zip(names, numbers.reshape(-1, len(names)).T, strict=True))
    if announced not in (None, rows):
        raise FormatError(f"it announces {announced} points, and has {rows}")


def _preamble(text: IO[str]) -> tuple[str, int | None, int, str]:
    """The header, the count, the number of lines before the first point, and that point's line."""
    header, count = "", None
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), "")):
        content = line.strip(f"{_SEPARATORS} \t\n")
        if content.isascii() and content.isdigit() and len(content) < 12 and count is None:
            count = int(content)
        elif re.match(r"[+-]?[.,]?\d", content):
            return header, count, number, line
        elif {"x", "y", "z"} <= set(map(str.lower, _cells(content))):
            header = content
        elif content and not (content.startswith("//") or COMMENT.match(content)):
            raise FormatError(f"line {number + 1}: expected a PLY file, or text with X, Y and Z; found {line[:40]!r}")
    raise FormatError("it has no points")


def _cells(header: str) -> list[str]:
    separator = next((mark for mark in ";,\t" if mark in header), None)
    return [cell.strip(' "') for cell in header.lstrip('/# "').split(separator)]


def _names(header: str, count: int, line: int) -> list[str]:
    if count < 3:
        raise FormatError(f"line {line}: expected at least x, y and z; found {count} numbers")
    if not header:
        return [*"xyz", *map(str, range(4, count + 1))]
    names = [name.lower() if name in ("X", "Y", "Z") else name for name in _cells(header)]
    if len(names) != count or len(set(names)) != count:
        raise FormatError(f"line {line}: {count} numbers, which need as many different names; found {listed(names)}")
    return names
