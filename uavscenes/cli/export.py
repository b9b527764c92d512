from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .shared import Calibration, Interval, Quiet, Scheduler, Sequences, Workers, exit_on, parse_size, valued

_FORMATS = "colmap, nerfstudio, semantickitti, pointcept, mmseg, coco, ace, geo-localisation, tum or geotags."


def export(
    format: Annotated[str, Argument(metavar="FORMAT", help=_FORMATS)],
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree, in folders or zips.")],
    out: Annotated[Path, valued("DIR", "The folder to write into.")],
    sequence: Sequences = None,
    test: Annotated[
        list[str] | None, valued("RUN", "A run of the test split, in place of the paper's splits; repeatable.")
    ] = None,
    scheme: Annotated[str | None, valued("NAME", "Segmentation: the splits, paper (default) or rgb-height.")] = None,
    up: Annotated[
        tuple[float, float, float] | None,
        valued("X Y Z", "Scans without a pose: which way is up in the LiDAR's frame."),
    ] = None,
    size: Annotated[str | None, valued("N|HxW", "colmap, nerfstudio, ace: resize, as the datasets do.")] = None,
    centre: Annotated[
        bool | None,
        Option(
            "--centre/--no-centre",
            "--center/--no-center",
            help="Crop so that the principal point is in the middle, as 3DGS assumes.  [default: colmap only]",
        ),
    ] = None,
    cloud: Annotated[bool | None, Option(help="colmap, nerfstudio: add a cloud to start from.  [default: yes]")] = None,
    voxel_size: Annotated[float | None, valued("METRES", "The spacing of that cloud.  [default: 0.5]")] = None,
    interpolated: Annotated[
        bool | None, Option(help="Also take frames whose pose was not measured.  [default: tum only]")
    ] = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="coco: a class; repeatable.  [default: sedan, truck]")
    ] = None,
    copy: Annotated[bool, Option("--copy", help="Copy unchanged images, in place of linking to them.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the export that DIR holds.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Write a tree as another tool reads it, with the paper's splits."""
    from ..jobs.export import job
    from ..release.tree import UAVScenes

    given: dict[str, Any] = {"scheme": scheme, "up": up, "size": parse_size(size), "centre": centre, "cloud": cloud}
    given |= {"voxel_size": voxel_size, "interpolated": interpolated, "classes": classes or None}
    report = job.export(
        format,
        UAVScenes(root, interval=interval, calibration=calibration),
        out,
        sequences=sequence or None,
        test=test,
        copy=copy,
        overwrite=overwrite,
        workers=workers,
        scheduler=scheduler,
        progress=not quiet,
        **{name: value for name, value in given.items() if value is not None},
    )
    splits = ", ".join(f"{count} {split}" for split, count in report.splits.items() if split != "all")
    print(f"{sum(report.splits.values())} frames in {report.folder}" + f": {splits}" * bool(splits))
    if report.kept:
        print(f"  {report.kept} were there already and were kept; --overwrite renews them")
    for path in report.index_files:
        print(f"  {path}")
    for note in report.notes:
        print(f"note: {note}")
    exit_on(report.errors)
