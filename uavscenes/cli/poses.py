from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .shared import Calibration, Interval, Sequences, printable, valued


def poses(
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree.")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="A COLMAP model's folder, or a TUM file.")],
    sequence: Sequences = None,
    frame: Annotated[str | None, valued("SENSOR", "Whose poses a TUM file has: camera (default) or lidar.")] = None,
    max_gap: Annotated[float, valued("SECONDS", "Interpolate between poses that are at most this far apart.")] = 1.5,
    align: Annotated[
        str | None, valued("rtk|none", "Move the poses onto the RTK track, or take them without a check against it.")
    ] = None,
    origin: Annotated[
        tuple[float, float, float] | None,
        valued("LAT LON HEIGHT", "With --align rtk.  [default: the site's map's, or the first fix]"),
    ] = None,
    keep_camera: Annotated[bool, Option("--keep-camera", help="Do not take the model's camera as map_camera.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the poses that a run has.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
) -> None:
    """Give runs the poses of a COLMAP model or a TUM file, at their frames' times."""
    from ..jobs.poses.job import import_poses
    from ..release.tree import UAVScenes

    report = import_poses(
        UAVScenes(root, interval=interval, calibration=calibration),
        source,
        sequences=sequence,
        frame=frame,
        max_gap=max_gap,
        align=align,
        origin=origin,
        keep_camera=keep_camera,
        overwrite=overwrite,
    )
    for run in report.runs:
        print(f"{printable(run.run)}: poses for {run.posed} of {run.frames} frames, {run.measured} of them measured")
        print(f"  {run.path}")
    if moved := report.georeference:
        print("The poses are now east, north and up from {:.9f} {:.9f} {:.3f},".format(*moved.origin))
        print(f"a median {moved.error:.2f} m from the RTK track. A map from the same source needs this transformation:")
        print(*(" ".join(f"{value:.9f}" for value in row) for row in moved.enu_from_source), sep="\n")
    elif not report.checked:
        print("No RTK track confirmed that the poses are in metres with z up, as scans and depth need.")
