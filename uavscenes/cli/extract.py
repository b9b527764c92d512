from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from ..errors import UAVScenesError, UsageError, listed
from .shared import Calibration, Quiet, Scheduler, Workers, exit_on

if TYPE_CHECKING:
    from ..jobs.extract.job import ExtractReport

Topic = Annotated[str | None, Option(metavar="TOPIC", help="The topic to take, or 'none'.")]
ScanFormat = StrEnum("ScanFormat", ["txt", "npy"])
Noise = StrEnum("Noise", ["likely", "any"])


def extract(
    context: Context,
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Files or folders. Each recording becomes a run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The root to write under.")],
    name: Annotated[
        str | None, Option(metavar="RUN", help="The name of the one run that all BAGs make.  [default: the bag's]")
    ] = None,
    start: Annotated[float | None, Option(metavar="SECONDS", help="From this long after the first frame.")] = None,
    end: Annotated[float | None, Option(metavar="SECONDS", help="Until this long after the first frame.")] = None,
    skip: Annotated[int, Option(min=0, metavar="N", help="Drop N frames at each end.")] = 0,
    interval: Annotated[int | None, Option(min=1, metavar="N", help="Keep every Nth frame.  [default: 1]")] = None,
    like: Annotated[Path | None, Option(metavar="ROOT", help="Keep exactly the frames of this run in ROOT.")] = None,
    image_topic: Topic = None,
    lidar_topic: Topic = None,
    rtk_topic: Topic = None,
    camera_info_topic: Topic = None,
    calibration: Calibration = None,
    image_time_offset: Annotated[
        float | None, Option(metavar="SECONDS", help="Add this to an image's stamp to put it on the LiDAR's clock.")
    ] = None,
    record_time: Annotated[bool, Option("--record-time", help="Use the recorder's times, not the headers'.")] = False,
    max_gap: Annotated[
        float | None,
        Option(min=0, metavar="SECONDS", help="How far an image's scan may be.  [default: 0.55 scan periods]"),
    ] = None,
    scan_format: Annotated[ScanFormat, Option(help="npy keeps reflectivity, time, tag and line.")] = ScanFormat.txt,
    drop_noise: Annotated[Noise | None, Option(help="Drop points that a Livox tags as noise.")] = None,
    navigation: Annotated[
        bool, Option("--navigation", help="Also write IMU, attitude, GPS, RTK quality and heading as CSV.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Write a bag's images, scans and RTK positions in the release's layout."""
    from ..bags.parts import Recording, recordings
    from ..jobs.extract.job import extract_recordings

    options = {key: value for key, value in context.params.items() if key not in ("bags", "out", "name", "quiet")}
    found = recordings(bags) if name is None else [Recording(name, bags)]
    names = [recording.name for recording in found]
    if clashing := [recording.paths[0] for recording in found if names.count(recording.name) > 1]:
        raise UsageError(
            f"{listed(clashing)} start recordings that do not follow on in time, and would get the same name. If a "
            "part is missing between them, join them with --name; otherwise extract each with its own --name."
        )
    errors: list[UAVScenesError] = []

    def done(report: ExtractReport) -> None:
        errors.extend(report.errors)
        _print(report)

    failed = extract_recordings(found, out, done, progress=not quiet, **options)
    exit_on(errors + failed)


def _print(report: ExtractReport) -> None:
    print(f"{report.run}: {report.written} frames written, {report.kept} already there, in {report.folder}")
    print(f"  unpaired: {report.unpaired_images} images, {report.unpaired_scans} scans; {report.fixes} position fixes")
    print(f"  topics: {listed(report.topics)}")
