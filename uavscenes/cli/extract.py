from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import UAVScenesError, UsageError
from .shared import Calibration, Quiet, Workers, exit_on


def extract(
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Each becomes a run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The root to write under.")],
    name: Annotated[str | None, Option(metavar="RUN", help="The run's name.  [default: the bag's]")] = None,
    interval: Annotated[int | None, Option(min=1, metavar="N", help="Keep every Nth frame.  [default: 1]")] = None,
    skip: Annotated[int, Option(min=0, metavar="N", help="Drop N frames at each end first.")] = 0,
    like: Annotated[Path | None, Option(metavar="ROOT", help="Keep exactly the frames of this run in ROOT.")] = None,
    calibration: Calibration = None,
    max_gap: Annotated[
        float | None,
        Option(
            min=0,
            max=1e9,
            metavar="SECONDS",
            help="How far an image's scan may be.  [default: 0.55 scan periods]",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Write a bag's images, scans and RTK positions in the release's layout."""
    from ..jobs.extract.job import extract_bag

    if len({bag.stem if name is None else name for bag in bags}) < len(bags):
        raise UsageError("several bags would get the same run name; extract them one by one, each with its --name")
    errors: list[UAVScenesError] = []
    for bag in bags:
        try:
            report = extract_bag(
                bag,
                out,
                name=name,
                interval=interval,
                skip=skip,
                like=like,
                calibration=calibration,
                max_gap=max_gap,
                overwrite=overwrite,
                workers=workers,
                progress=not quiet,
            )
        except UAVScenesError as error:
            errors.append(error)
            continue
        errors += report.errors
        print(f"{report.run}: {report.written} frames written, {report.kept} already there, in {report.folder}")
        print(f"  unpaired: {report.unpaired_images} images, {report.unpaired_scans} scans; {report.fixes} RTK fixes")
    exit_on(errors)
