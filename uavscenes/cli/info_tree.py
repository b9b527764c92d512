"""`info` for a tree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import listed
from .shared import printable, table

if TYPE_CHECKING:
    from ..jobs.census import Census

_HEADINGS = ("Run", "Interval", "Frames", "Released", "Images", "Masks", "Scans", "Labels", "Poses", "RTK")


def tree_lines(census: Census) -> Iterator[str]:
    yield f"{printable(census.root)}: {len({run.name for run in census.runs})} run(s)"
    rows = [
        (run.name, *map(_cell, (run.interval, run.frames, run.released_frames, *run.fields.values())))
        for run in census.runs
    ]
    yield from table([_HEADINGS, *rows], right=range(1, len(_HEADINGS)))
    if census.absent_runs:
        yield f"\n  Not here, of the release's runs: {listed(census.absent_runs)}"
    if census.classes:
        totals = {unit: sum(row[unit] for row in census.classes.values()) for unit in ("pixels", "points")}
        shares = [
            (name, *(f"{100 * row[unit] / total:.2f}" if total else "" for unit, total in totals.items()))
            for name, row in census.classes.items()
        ]
        yield from table([("Class", "Pixels %", "Points %"), *shares], right=(1, 2))


def _cell(count: int | None) -> str:
    return "" if count is None else str(count)
