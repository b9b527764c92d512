import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import PredictionError
from .evaluate import AsJson, Split, print_result
from .shared import Quiet, exit_on


def track(
    root: Annotated[Path, Argument(metavar="ROOT", help="A WebUAV-3M or OTB-style folder, or one sequence.")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets <sequence>.txt and times/.")],
    tracker: Annotated[
        str, Option(metavar="NAME", help="mil (OpenCV's), module:Class or file.py:Class, with init and update.")
    ] = "mil",
    split: Split = "test",
    sequence: Annotated[list[str] | None, Option(metavar="NAME", help="Only this sequence; repeatable.")] = None,
    pixels: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="What the tracker gets: rgb or bgr (H x W x 3 uint8), or pil.  "
            "[default: bgr for OpenCV's trackers, pil for got10k's, else rgb]",
        ),
    ] = None,
    first_frame: Annotated[
        int | None, Option(min=1, metavar="N", help="Where there are more frames than true boxes: the first box's.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Track again where there are results.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Run a tracker once through each sequence, write its results, and score them."""
    from .. import evaluation, tracking

    chosen = sequence or None
    with redirect_stdout(sys.stderr):  # trackers print, and stdout is for the result
        tracked = tracking.track(
            tracker,
            root,
            out,
            split,
            sequences=chosen,
            pixels=pixels,
            first_frame=first_frame,
            overwrite=overwrite,
            progress=not quiet,
        )
        print(f"{len(tracked.written)} sequence(s) tracked; the results are in {out}")
        if tracked.kept:
            print(f"  {len(tracked.kept)} have results already and were kept; --overwrite replaces them")
    exit_on(tracked.errors)
    try:
        print_result(evaluation.evaluate("tracking", root, out, split, sequences=chosen), as_json)
    except PredictionError as error:
        exit_on(error.problems)
