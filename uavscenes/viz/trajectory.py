"""Flights from above."""

import io
import math
import warnings
from collections import defaultdict
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from ..arrays import Float64
from ..errors import MissingDataError, listed
from ..formats.tum import read_tum
from ..release.catalogue import site_of
from ..release.layout import POSES, RTK
from ..release.sequence import Sequence


def draw_trajectories(runs: list[Sequence], predictions: Path | None = None) -> Image.Image:
    """A plot for each site, whose runs share a world frame. A run without poses is drawn from its RTK positions."""
    plots: dict[tuple[str, bool], list[Sequence]] = defaultdict(list)
    for run in runs:
        if (posed := bool(run.run.run_file(POSES))) or run.run.run_file(RTK):
            plots[site_of(run.name), posed].append(run)
    if not plots:
        raise MissingDataError(f"{runs[0].run.root}: no poses or RTK positions in {listed(run.name for run in runs)}")
    paths = {run.name: predictions / run.name / "poses.tum" for run in runs if predictions}
    estimates = {name: read_tum(path).matrices[:, :2, 3] for name, path in paths.items() if path.exists()}
    if predictions and not estimates:
        raise MissingDataError(f"{listed(paths.values(), 3)}: missing")
    columns = math.ceil(len(plots) ** 0.5)
    rows, stream = math.ceil(len(plots) / columns), io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((6 * columns, 5 * rows), layout="constrained")
        for number, ((site, posed), group) in enumerate(plots.items(), 1):
            axes = figure.add_subplot(rows, columns, number, title=site if posed else f"{site}, by RTK")
            _draw(axes, group, posed, estimates if posed else {})
        figure.savefig(stream, format="png", dpi=130)
    return Image.open(stream).convert("RGB")


def _draw(axes: Axes, runs: list[Sequence], posed: bool, estimates: dict[str, Float64]) -> None:
    origin, shown = 0 if posed else runs[0].run.rtk.positions[0, 3:], []
    for number, run in enumerate(runs):
        path = (run.run.poses.trajectory.matrices[:, :2, 3] if posed else run.run.rtk.positions[:, 3:]) - origin
        length, colour = np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), f"C{number % 10}"
        (line,) = axes.plot(*path.T, "o-", color=colour, linewidth=1.2, markevery=[0])
        shown.append((line, f"{run.name}, {length:,.0f} m"))
        if run.name in estimates:
            (marks,) = axes.plot(*estimates[run.name].T, "x", color=colour, markersize=3.5, markeredgewidth=0.7)
            shown.append((marks, f"{run.name}, predicted"))
    axes.set(xlabel="East m", ylabel="North m")
    axes.axis("equal")
    axes.grid(color="0.9")
    axes.legend(*zip(*shown, strict=True), title="A dot marks the start", loc="best")
