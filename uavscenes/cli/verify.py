import dataclasses
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .shared import Calibration, Interval, Quiet, Scheduler, Sequences, Workers, printable, table


def verify(
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree, in folders or zips.")],
    sequence: Sequences = None,
    agreement: Annotated[
        bool, Option("--agreement", help="Also compare the point labels with the masks, through each calibration.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the report as one JSON object.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Decode every file, and name each that is damaged. Exits with 1 if there is one."""
    from ..jobs import verify as job

    report = job.verify(
        root,
        sequences=sequence or None,
        agreement=agreement,
        interval=interval,
        calibration=calibration,
        workers=workers,
        scheduler=scheduler,
        progress=not quiet,
    )
    lines = [f"missing: {gap}" for gap in report.missing] + [f"damaged: {fault}" for fault in report.damaged]
    lines.append(f"{report.root}: {report.files} files read, {len(report.damaged) or 'none'} damaged")
    if report.agreement:
        rows = [
            (
                of.run,
                str(of.interval),
                of.calibration + " (in use)" * of.in_use,
                str(of.points),
                f"{100 * of.share:.2f}",
            )
            for of in report.agreement
        ]
        lines += table([("Run", "Interval", "Calibration", "Points in view", "Agree %"), *rows], right=(1, 3, 4))
    elif agreement:
        lines.append("no frame has a mask, a scan, point labels and a calibration to compare")
    print(json.dumps(dataclasses.asdict(report)) if as_json else "\n".join(map(printable, lines)))
    raise Exit(bool(report.damaged))
