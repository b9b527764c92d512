"""The one tolerant reader for tables of numbers, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..arrays import Bytes, Float64
from ..errors import FormatError, listed

_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_NUMBER_CHARACTERS = re.compile(r"[0-9eE+.-]*")
_DECIMAL_COMMAS = re.compile(r"[+-]?\d+(,\d+)?( +[+-]?\d+(,\d+)?)+")
# A row that starts with a spreadsheet's error value, such as #N/A or #DIV/0!, is damaged and not a comment.
COMMENT = re.compile(r'\s*(#(?!(N/[AD]|NV|[^\s,;a-z]+[!?])([,;\s]|$))|"#[^"]*"[,;\s]*$)')
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
_AROUND_NAMES = re.compile(r'\([^()]*\)|\[[^][]*]|[#"]|\b(columns|fields|format):')
_THOUSANDS = re.compile(r"-?[1-9]\.\d{3}")


@dataclass(frozen=True)
class Table:
    """The wanted columns as text, with each row's line number for messages."""

    columns: dict[str, list[str]]
    lines: list[int]
    header: list[str]

    def convert[T](self, name: str, parse: Callable[[str], T]) -> list[T]:
        """Parse one column, adding the line to a `FormatError`."""
        values = []
        for line, cell in zip(self.lines, self.columns[name], strict=True):
            try:
                values.append(parse(cell))
            except FormatError as error:
                raise FormatError(f"line {line}, column {name}: {error}") from None
        return values

    def numbers(self, names: Sequence[str], parse: Callable[[str], float] | None = None) -> Float64:
        """Rows x len(names) finite numbers. `parse` replaces `parse_number`, and may accept more."""
        return np.array([self._numbers(name, parse or parse_number) for name in names], np.float64).T

    def refuse_digit_grouping(self, text: str) -> None:
        """Among whole pixels, in `text` that a spreadsheet saved, 1,010 or 1.010 may be a thousand and ten."""
        if not (";" in text or '"' in text or ("\t" in text and "," in text)):
            return
        columns = [list(zip(self.lines, column, strict=True)) for column in self.columns.values()]
        for cells in [*columns, [cell for column in columns for cell in column]]:
            pointed = [(line, cell) for line, cell in cells if "." in cell and _NUMBER.fullmatch(cell)]
            if 0 < len(pointed) < len(cells) and all(_THOUSANDS.fullmatch(cell) for _, cell in pointed):
                line, cell = pointed[0]
                raise FormatError(
                    f"line {line}: {cell} may mean {cell.replace('.', '')}. Save it without digit grouping."
                )

    def _numbers(self, name: str, parse: Callable[[str], float]) -> Float64:
        # With only these characters, float() accepts what parse_number does, in a fifth of the time.
        if _NUMBER_CHARACTERS.fullmatch("".join(self.columns[name])):
            with suppress(ValueError):
                if np.isfinite(values := np.fromiter(map(float, self.columns[name]), np.float64)).all():
                    return values
        return np.array(self.convert(name, parse), np.float64)


def parse_number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or not abs(value := float(text.replace(",", "."))) < float("inf"):
        raise FormatError(f"expected a finite number, found {text[:40]!r}")
    return value


def decode_text(data: Bytes) -> str:
    try:
        return str(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(
            f"byte {error.start} is not UTF-8 text. The file is damaged, or must be saved as UTF-8."
        ) from None


def text_lines(data: Bytes) -> list[str]:
    return decode_text(data).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def is_blank(line: str) -> bool:
    """Also a spreadsheet's row of empty cells."""
    return not line.strip(' \t,;"\xa0')


def read_table(
    data: Bytes, layout: Sequence[str], wanted: Sequence[str] | None = None, aliases: Mapping[str, str] | None = None
) -> Table:
    """Read the `wanted` columns (default: all) of a table that has the columns `layout`.

    Cells are separated by commas, semicolons, tabs or spaces. A header may name the columns, in any
    order and among others, also by their `aliases`, and also as a `#` comment. Blank lines, other comments and titles
    above the header are skipped.
    """
    wanted = layout if wanted is None else wanted
    numbered = [(number, line) for number, line in enumerate(text_lines(data), 1) if not is_blank(line)]
    body = [(number, line) for number, line in numbered if "#" not in line or not COMMENT.match(line)]
    split = _splitter(re.sub('"[^"]*"', "_", body[-1][1]) if body else "", len(layout))
    rows = [(number, split(line)) for number, line in body]
    header, rows = _take_header(rows, wanted, aliases or {})
    if not header and rows:
        comments = numbered[: numbered.index(body[0])]
        header = _header_in(comments, len(rows[0][1]), layout, wanted, aliases or {})
    header = header or list(layout)
    for number, cells in rows:
        while len(cells) > len(header) and not cells[-1]:
            cells.pop()
        if len(cells) != len(header):
            raise FormatError(
                f"line {number}: expected {len(header)} columns ({listed(header)}), found {len(cells)}. "
                + ("The file may be cut short." if len(cells) < len(header) else "Name them in a header.")
            )
    places = {name: header.index(name) for name in wanted}
    columns = {name: _decimal_points([cells[place] for _, cells in rows]) for name, place in places.items()}
    return Table(columns, [number for number, _ in rows], header)


def _splitter(sample: str, column_count: int) -> Callable[[str], list[str]]:
    """A comma separates cells only where nothing else does, since it may be a decimal comma."""
    spaced = _DECIMAL_COMMAS.fullmatch(sample.strip()) and len(sample.split()) == column_count
    if ";" in sample:
        delimiter = ";"
    elif "\t" in sample.strip() and " " in sample.strip() and len(sample.split("\t")) == column_count:
        delimiter = "\t"
    elif "," in sample and not spaced and not re.search(r"[^,\s]\s*\t", sample.strip()):
        delimiter = ","
    else:
        return lambda line: [cell.strip('"') for cell in line.split()] if '"' in line else line.split()

    def split(line: str) -> list[str]:
        if '"' not in line:
            return list(map(str.strip, line.split(delimiter)))
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
        except csv.Error:
            return [line]

    return split


def _take_header(
    rows: list[tuple[int, list[str]]], wanted: Sequence[str], aliases: Mapping[str, str]
) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The column names, if any, and the data rows.

    Only a line with the right names is a header: any other may be a damaged row, and must not vanish.
    """
    for position, (number, cells) in enumerate(rows):
        # CloudCompare starts its header with two slashes.
        names = [_UNIT.sub("", cell.removeprefix("//")).lower() for cell in cells if not _UNIT.fullmatch(cell)]
        names = [aliases.get(name, name) for name in names]
        if set(wanted) <= set(names):
            if repeated := [name for name in wanted if names.count(name) > 1]:
                raise FormatError(f"line {number}: the header has two columns named {repeated[0]}")
            while not names[-1]:
                names.pop()
            return names, rows[position + 1 :]
        if cells and all(_NUMBER.fullmatch(cell) for cell in cells[1:] or cells):
            break
    if rows and not any(_NUMBER.fullmatch(cell) for cell in rows[0][1]):
        raise FormatError(
            f"line {rows[0][0]}: expected numbers, or a header that names {listed(wanted)}; "
            f"found {' '.join(rows[0][1])[:60]!r}"
        )
    return [], rows


def _header_in(
    comments: list[tuple[int, str]],
    width: int,
    layout: Sequence[str],
    wanted: Sequence[str],
    aliases: Mapping[str, str],
) -> list[str]:
    """The comment that is a name for each of so many columns and no more, as `np.savetxt` writes a header."""
    headers, doubtful, known = {}, [], {*layout, *aliases.values()}
    for number, line in comments:
        text = _AROUND_NAMES.sub(" ", line.lower()).strip(" \t,;")
        words = re.split(r"\s*[,;]\s*" if "," in text or ";" in text else r"\s+", text)
        names = [aliases.get(word, word) for word in words]
        names_other_columns = len(names) == width and known >= set(names) and names != list(layout)
        start = words[: len(layout)]
        starts_in_another_order = sorted(start) == sorted(layout) and start != list(layout)
        if len(names) == width and all(names.count(name) == 1 for name in wanted):
            headers[tuple(map(names.index, wanted))] = number, names
        elif names_other_columns or starts_in_another_order:
            doubtful.append(f"line {number}: expected a header that names {listed(wanted)}; found {line[:60]!r}")
    if len(headers) > 1:
        raise FormatError(f"lines {listed(number for number, _ in headers.values())} name the columns differently")
    if doubtful and not headers:
        raise FormatError(doubtful[0])
    return next((names for _, names in headers.values()), [])


def _decimal_points(cells: list[str]) -> list[str]:
    if "," not in "".join(cells):
        return cells
    return [cell.replace(",", ".") if _NUMBER.fullmatch(cell) else cell for cell in cells]
