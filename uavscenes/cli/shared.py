"""Options and printing that several commands have."""

import os
import re
import sys
from collections.abc import Container, Iterator, Sequence
from typing import Annotated, Any

import typer

from ..errors import UAVScenesError, UsageError

_MOST_ERRORS = 200

Workers = Annotated[int | None, typer.Option(min=0, metavar="N", help="Threads to use.  [default: all cores]")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Sequences = Annotated[list[str] | None, typer.Option(metavar="RUN", help="Only this run; repeatable.")]
Interval = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only this interval.")]
MeasuredOnly = Annotated[bool, typer.Option("--measured-only", help="Leave out frames whose pose is interpolated.")]
Calibration = Annotated[
    str | None,
    typer.Option(
        metavar="YAML",
        help="A calibration file with MARS-LVIG's keys, a built-in name such as HK_GNSS, or 'published'.",
    ),
]


def valued(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def quiet_downloads(quiet: bool) -> None:
    if quiet:
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"


def exit_on(errors: Sequence[UAVScenesError | str]) -> None:
    """Name each input that could not be used, and fail if there was one."""
    errors = list(dict.fromkeys(map(str, errors)))
    for error in errors[:_MOST_ERRORS]:
        print(f"error: {error}", file=sys.stderr)
    if len(errors) > _MOST_ERRORS:
        print(f"error: and {len(errors) - _MOST_ERRORS} more", file=sys.stderr)
    if errors:
        raise typer.Exit(1)


def parse_size(text: str | None) -> int | tuple[int, int] | None:
    """A dataset's `size`, from `224` or `480x573`."""
    if text is None:
        return None
    if not (numbers := re.fullmatch(r"\s*(\d{1,5})(?:\s*[xX,]\s*(\d{1,5}))?\s*", text)):
        raise UsageError(f"--size is a number, or height x width such as 480x573; got {text!r}")
    return (int(numbers[1]), int(numbers[2])) if numbers[2] else int(numbers[1])


def amount(size: int) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(size, "B")


def printable(name: str) -> str:
    """Names come from files, and must not reach the terminal as control codes."""
    return name if name.isprintable() else repr(name)


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for row in cells:
        yield (
            "  "
            + "  ".join(
                c.rjust(w) if i in right else c.ljust(w) for i, (c, w) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
        )
