from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import UsageError
from .shared import Calibration, Interval, Quiet, Sequences, Workers, exit_on, printable, table, valued

if TYPE_CHECKING:
    from ..jobs.calibrate.job import CalibrationReport


def calibrate(
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree with images and poses.")],
    sequence: Sequences = None,
    pairs: Annotated[int, Option(min=3, metavar="N", help="Pairs of images to match.")] = 40,
    out: Annotated[Path | None, valued("FILE", "Write here.  [default: map_camera.yaml in the run's folder]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only report.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier fit.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Refine the camera that goes with the poses, from feature matches."""
    from ..jobs.calibrate import job
    from ..jobs.outcomes import attempt
    from ..release.selection import posed_runs
    from ..release.tree import UAVScenes

    data, errors = UAVScenes(root, interval=interval, calibration=calibration), []
    names = [run.name for run in posed_runs(data, sequence, "image", measured_only=True)]
    if out and len(names) > 1:
        raise UsageError("--out holds one run's camera; name the run with --sequence")

    def fit(name: str) -> CalibrationReport:
        return job.calibrate(
            data, name, pairs=pairs, out=out, dry_run=dry_run, overwrite=overwrite, workers=workers, progress=not quiet
        )

    for report, error in (attempt(fit, name) for name in names):
        errors += [error] if error else report.errors
        if report:
            _print(report)
    exit_on(errors)


def _print(report: CalibrationReport) -> None:
    from ..jobs.calibrate.job import IN_USE

    size = f"{report.camera.width} x {report.camera.height}"
    print(f"{printable(report.run)}: {report.matches:,} matches in {report.pairs} pairs. Epipolar errors at {size}:")
    rows = [
        (name, f"{median:.2f}", f"{high:.2f}", *(f"{n:.1f}" for n in (c.fx, c.cx, c.cy)), f"{c.distortion[0]:.4f}")
        for name, (c, median, high) in report.scores.items()
    ]
    print(*table([("", "Median px", "90% px", "fx", "cx", "cy", "k1"), *rows], right=range(1, 7)), sep="\n")
    focal = "comes from the LiDAR's depths" if report.used_depth else "was held near its start, for want of scans"
    print(f"\nThe fit's errors are on pairs that it did not see. Its focal length {focal}.")
    if report.best == IN_USE:
        print("No camera is clearly better than the one in use, so nothing is written.", flush=True)
    elif report.path:
        print(f"The row {report.best!r} is written to {report.path}.")
        print("As map_camera.yaml in the run's folder, it is used from now on; render or export again.", flush=True)
