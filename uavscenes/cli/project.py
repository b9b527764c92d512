from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .shared import Calibration, Interval, Quiet, Scheduler, Sequences, Workers, exit_on


def project(
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree with scans and masks.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The root to write under.  [default: ROOT]")] = None,
    sequence: Sequences = None,
    interval: Interval = None,
    calibration: Calibration = None,
    deskew: Annotated[
        bool, Option("--deskew", help="Undo the motion during each sweep first. Needs npy scans and poses.")
    ] = False,
    color: Annotated[bool, Option("--color", "--colour", help="Also write `R G B` labels.")] = False,
    ply: Annotated[bool, Option("--ply", help="Also write each scan as a PLY in its labels' colours.")] = False,
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Replace labels that exist. The released ones were corrected by hand."),
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Give each LiDAR point the id of its nearest mask pixel, or 0 outside the image."""
    from ..jobs.project import project_tree

    reports = project_tree(
        root,
        out=out,
        sequences=sequence,
        interval=interval,
        calibration=calibration,
        deskew=deskew,
        color=color,
        ply=ply,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
        progress=not quiet,
    )
    for report in reports:
        print(f"{report.run}: {report.written} scans labelled")
        if report.written or report.kept:
            print(f"  the labels are in {report.folder}")
        if report.kept:
            print(f"  {report.kept} have labels already and were kept; --overwrite replaces them")
        if report.skipped:
            print(f"  {report.skipped} frames lack a scan or a mask and were skipped")
    exit_on([error for report in reports for error in report.errors])
