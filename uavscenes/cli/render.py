from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import UsageError, listed
from .shared import (
    Calibration,
    Interval,
    MeasuredOnly,
    Quiet,
    Scheduler,
    Sequences,
    Workers,
    exit_on,
    printable,
    valued,
)


class Kind(StrEnum):
    depth = "depth"
    labels = "labels"


def render(
    kind: Annotated[Kind, Argument(metavar="depth|labels", help="What to render.")],
    root: Annotated[Path, Argument(metavar="ROOT", help="A tree with poses.")],
    map: Annotated[
        list[Path] | None,
        valued("PATH", "A mesh, a cloud or a map's folder; repeatable for tiles.  [default: the run's map under ROOT]"),
    ] = None,
    field: Annotated[str | None, valued("NAME", "labels: the map's column, if it has no usual name.")] = None,
    ids: Annotated[str | None, valued("KIND", "labels: that column has raw ids (default) or classes.")] = None,
    polygons: Annotated[
        Path | None, valued("DIR", "labels: LabelMe or X-AnyLabeling files.  [default: those beside the images]")
    ] = None,
    rename: Annotated[
        list[str] | None, valued("OLD=NEW", "labels: the class for a polygon's label; OLD= drops it. Repeatable.")
    ] = None,
    color: Annotated[bool, Option("--color", "--colour", help="labels: also write masks in colour.")] = False,
    width: Annotated[int | None, valued("PIXELS", "Render at this width.  [default: the images']")] = None,
    out: Annotated[Path | None, valued("DIR", "The root to write under.  [default: ROOT]")] = None,
    sequence: Sequences = None,
    measured_only: MeasuredOnly = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that exist, the released masks too.")] = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Render a 3D map into each frame: dense depth, or masks from its labels."""
    from ..jobs.render.job import render_depth, render_labels
    from ..release.tree import UAVScenes

    if wrong := [text for text in rename or () if "=" not in text]:
        raise UsageError(f"--rename is OLD=NEW; got {wrong[0]!r}")
    names = dict(text.rpartition("=")[::2] for text in rename or ())
    given = {"field": field, "ids": ids, "polygons": polygons, "rename": names, "color": color}
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    if options and kind is Kind.depth:
        raise UsageError(f"only `render labels` takes {listed(f'--{name}' for name in options)}")
    options |= {"map": map or None, "out": out, "sequences": sequence, "width": width, "overwrite": overwrite}
    options |= {"measured_only": measured_only, "workers": workers, "scheduler": scheduler, "progress": not quiet}
    data = UAVScenes(root, interval=interval, calibration=calibration)
    reports = render_depth(data, **options) if kind is Kind.depth else render_labels(data, **options)
    for report in reports:
        print(f"{printable(report.run)}: {report.written} frames rendered, in {report.folder}")
        if report.classes:
            print(f"  the map has {printable(listed(report.classes))}")
        if report.kept:
            print(f"  {report.kept} were there already and were kept; --overwrite replaces them")
        if report.skipped:
            print(f"  {report.skipped} frames have no {'measured ' * measured_only}pose and were skipped")
    exit_on([error for report in reports for error in report.errors])
