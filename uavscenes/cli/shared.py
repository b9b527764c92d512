"""Options and printing that several commands have."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ..errors import UAVScenesError

_MOST_ERRORS = 200

Workers = Annotated[int | None, typer.Option(min=0, metavar="N", help="Threads to use.  [default: all cores]")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Calibration = Annotated[
    str | None,
    typer.Option(
        metavar="YAML",
        help="A calibration file with MARS-LVIG's keys, a built-in name such as HK_GNSS, or 'published'.",
    ),
]


def exit_on(errors: Sequence[UAVScenesError]) -> None:
    """Name each input that could not be used, and fail if there was one."""
    for error in errors[:_MOST_ERRORS]:
        print(f"error: {error}", file=sys.stderr)
    if len(errors) > _MOST_ERRORS:
        print(f"error: and {len(errors) - _MOST_ERRORS} more", file=sys.stderr)
    if errors:
        raise typer.Exit(1)
