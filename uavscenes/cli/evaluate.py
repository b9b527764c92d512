from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..errors import PredictionError, UsageError, listed
from .shared import (
    Calibration,
    Interval,
    Quiet,
    Scheduler,
    Sequences,
    Workers,
    exit_on,
    parse_size,
    printable,
    table,
    valued,
)

if TYPE_CHECKING:
    from ..evaluation import Result

AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Split = Annotated[str, Option(metavar="NAME", help="train, val, test or all.")]
_TASKS = "image-seg, lidar-seg, depth, place, pose, novel-view, tracking or detection."


def evaluate(
    task: Annotated[str, Argument(metavar="TASK", help=_TASKS)],
    root: Annotated[
        Path,
        Argument(
            metavar="ROOT",
            help="The truth: a tree. pose: or a TUM file. tracking: a folder of sequences. "
            "detection: a labelled folder, or a COCO file.",
        ),
    ],
    predictions: Annotated[
        list[Path],
        valued(
            "DIR",
            "Holds a folder for each run. With a TUM file as ROOT, a TUM file. "
            "tracking: holds <sequence>.txt, or a folder for each tracker; repeatable. detection: a JSON file.",
        ),
    ],
    split: Split = "test",
    sequence: Sequences = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, valued("FILE", "Also write an HTML page.")] = None,
    plots: Annotated[Path | None, valued("DIR", "Also write the plots as PNG files.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the page and the plots if they exist.")] = False,
    protocol: Annotated[
        str | None,
        valued(
            "NAME",
            "Segmentation: paper (default) or all-classes. depth: uncapped (default) or monodepth2. "
            "tracking: webuav-3m (default) or 101-thresholds.",
        ),
    ] = None,
    align: Annotated[
        str | None,
        valued("NAME", "depth: median, least-squares or inverse-least-squares. pose: se3 or sim3. By default none."),
    ] = None,
    scheme: Annotated[str | None, valued("NAME", "Segmentation: the splits, paper (default) or rgb-height.")] = None,
    ids: Annotated[str | None, valued("KIND", "Segmentation: predictions are classes (default) or raw ids.")] = None,
    size: Annotated[
        str | None, valued("N|HxW", "image-seg, novel-view: the dataset's size, if it is not a usual one.")
    ] = None,
    centre_square: Annotated[
        bool, Option("--centre-square", help="depth: predictions show only the image's centre square.")
    ] = False,
    radius: Annotated[float | None, valued("METRES", "place: how near a match must be.  [default: 25]")] = None,
    database: Annotated[list[str] | None, valued("RUN", "place: a run of the database; repeatable.")] = None,
    modality: Annotated[str | None, valued("NAME", "place: the dataset's, camera, lidar or both.")] = None,
    site: Annotated[str | None, valued("NAME", "pose: only this site's runs.")] = None,
    max_gap: Annotated[
        float | None, valued("SECONDS", "pose: how far from its frame a pose may be.  [default: 0.01]")
    ] = None,
    missing: Annotated[
        str | None, valued("WHAT", "pose: frames without one are an error (default), or they fail, or skip them.")
    ] = None,
    interpolated: Annotated[
        bool, Option("--interpolated", help="pose, novel-view: also score frames whose pose was not measured.")
    ] = False,
    lpips: Annotated[str | None, valued("NAME", "novel-view: 3dgs (default), nerfstudio or none.")] = None,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Score predictions for one of the benchmarks' tasks."""
    from .. import evaluation
    from ..files import check_writable

    given = {
        "protocol": protocol,
        "align": align,
        "scheme": scheme,
        "ids": ids,
        "size": parse_size(size),
        "centre_square": centre_square or None,
        "radius": radius,
        "database": database or None,
        "modality": modality,
        "site": site,
        "max_gap": max_gap,
        "missing": missing,
        "interpolated": interpolated or None,
        "lpips": lpips,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    foreign = [name for name in options if name not in evaluation.task_options(task)]
    of_tree = [name for name, value in (("interval", interval), ("calibration", calibration)) if value]
    if foreign := foreign + of_tree * (task not in evaluation.TREE_TASKS):
        raise UsageError(f"{task} does not take {listed('--' + name.replace('_', '-') for name in foreign)}")
    if report:
        check_writable(report, overwrite=overwrite)
    tree: Any = root
    if of_tree:
        from ..release.tree import UAVScenes

        tree = UAVScenes(root, interval=interval, calibration=calibration)
    try:
        result = evaluation.evaluate(
            task,
            tree,
            predictions,
            split,
            sequences=sequence or None,
            workers=workers,
            scheduler=scheduler,
            progress=not quiet,
            **options,
        )
    except PredictionError as error:
        return exit_on(error.problems)
    print_result(result, as_json)
    if report or plots:
        from ..report import write_plots, write_report

        if plots:
            write_plots(result, plots, overwrite=overwrite)
        if report:
            write_report(result, report, overwrite=overwrite)
    return None


def print_result(result: Result, as_json: bool) -> None:
    from ..evaluation import display

    if as_json:
        print(result.to_json())
        return
    print(*map(printable, [display.headline(result), *result.notes]), sep="\n")
    for grid in display.grids(result):
        print("\n".join(table(grid, right=range(1, len(grid[0])))))
