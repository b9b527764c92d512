from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .shared import Calibration, Interval, MeasuredOnly, Quiet, Scheduler, Sequences, Workers, exit_on, table, valued


def fuse(
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree with scans, point labels and poses.")],
    out: Annotated[Path, valued("FILE", "The PLY to write.")],
    sequence: Sequences = None,
    voxel_size: Annotated[float, valued("METRES", "The map's spacing.")] = 0.25,
    without: Annotated[
        list[str] | None, valued("CLASS", "Leave out its points; repeatable.  [default: sedan, truck]")
    ] = None,
    min_votes: Annotated[int, Option(min=1, metavar="N", help="Leave out voxels whose class has fewer.")] = 1,
    measured_only: MeasuredOnly = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Join labelled scans into one semantic map, by majority vote in each voxel."""
    from ..jobs import fuse as job
    from ..release.tree import UAVScenes

    report = job.fuse(
        UAVScenes(root, interval=interval, calibration=calibration),
        out,
        sequences=sequence,
        voxel_size=voxel_size,
        without=without or None,
        min_votes=min_votes,
        measured_only=measured_only,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
        progress=not quiet,
    )
    print(f"{report.path}: {sum(report.voxels.values()):,} voxels from {report.scans} scans")
    print(*table([(name, f"{count:,}") for name, count in report.voxels.items()], right=[1]), sep="\n")
    exit_on(report.errors)
