"""The report's plots."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..evaluation import display
from ..evaluation.published import PUBLISHED
from ..evaluation.result import Curves, Ranking, Result

# Names are users' text: never mathematics, and left to the browser's fonts.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "uavscenes", "font.size": 8}
_MOST_POINTS = 1500
_MOST_CURVES = 20


def plots(result: Result, kind: str) -> dict[str, tuple[str, bytes]]:
    """The title and the `svg` or `png` file of each, by name."""
    draws: dict[str, Callable[[Axes], str]] = {name: partial(_curves, curves=of) for name, of in result.curves.items()}
    draws |= {name: partial(draw, result=result) for name, draw in _OF_TASK.get(result.task, {}).items()}
    if ranking := result.ranking:
        draws |= {"frames": partial(_over_time, ranking=ranking), "spread": partial(_distribution, ranking=ranking)}
    drawn = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, draw in draws.items():
            figure, stream = Figure((5.3, 4.4 if name in _BY_CLASS else 3.2), layout="constrained"), io.BytesIO()
            title = draw(figure.subplots())
            if kind == "svg":  # the page gives it a caption
                figure.savefig(stream, format=kind, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
            else:
                figure.suptitle(title)
                figure.savefig(stream, format=kind, dpi=200)
            drawn[name] = title, stream.getvalue()
    return drawn


def _curves(axes: Axes, curves: Curves) -> str:
    for rank, (legend, shares) in enumerate(list(curves.lines.items())[:_MOST_CURVES]):
        short = legend if len(legend) <= 36 else f"{legend[:16]}…{legend[-19:]}"
        axes.plot(curves.x, shares, "-" if rank < 10 else "--", color=f"C{rank % 10}", linewidth=1.2, label=short)
    axes.set(xlabel=curves.x_label, ylabel=curves.y_label, xlim=curves.x[[0, -1]], ylim=(0, 1.01))
    axes.grid(color="0.9")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=7, labelspacing=0.25, borderpad=0)
    return curves.title + f", the best {_MOST_CURVES} of {len(curves.lines)}" * (len(curves.lines) > _MOST_CURVES)


def _class_iou(axes: Axes, result: Result) -> str:
    classes, published = result.tables["class"], PUBLISHED[result.task]
    rows, ours = np.arange(len(classes)), np.array([row["iou"] for row in classes.values()])
    axes.barh(rows, 100 * np.nan_to_num(ours), 0.6, label="This result")
    best = max(published.methods, key=lambda method: published.methods[method]["miou"])
    theirs = np.array([published.tables[best].get(name, {}).get("iou", np.nan) for name in classes])
    if not np.isnan(theirs).all():
        axes.plot(100 * theirs, rows, "k|", markersize=9, label=f"{best}, from the paper")
    axes.set_yticks(rows, [name + " (absent)" * bool(np.isnan(iou)) for name, iou in zip(classes, ours, strict=True)])
    axes.set(xlim=(0, 100), ylim=(len(rows), -1), xlabel="IoU %")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return "IoU by class"


def _confusion(axes: Axes, result: Result) -> str:
    counts, names = result.details["confusion"], result.details["classes"]
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none"), shrink=0.7)
    axes.set_xticks(range(len(names)), names, rotation=90)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    return "Where each class's scored truth went, in %"


def _tracks(axes: Axes, result: Result) -> str:
    truths, estimates = zip(*result.plotted["tracks"].values(), strict=True)
    # Each site has its own frame, so they are laid side by side.
    widths = np.array([1.2 * np.ptp(truth[:, 0]) for truth in truths])
    for name, truth, estimate, left in zip(
        result.plotted["tracks"], truths, estimates, widths.cumsum() - widths, strict=True
    ):
        origin = truth.min(axis=0) - (left, 0)
        axes.plot(*(truth - origin).T, "k", linewidth=0.8)
        axes.plot(*(estimate - origin)[:: 1 + len(estimate) // _MOST_POINTS].T, ".", color="C3", markersize=2)
        axes.annotate(name, (left, 0), (0, -10), textcoords="offset points")
    axes.set(xlabel="East m", ylabel="North m")
    axes.axis("equal")
    return "The true path in black and the estimates in red"


def _found(axes: Axes, result: Result) -> str:
    """Sites can be far apart, so this shows the one that has the first query."""
    assert result.ranking
    origin, radius = result.plotted["queries"][0], result.settings["radius"]
    misses = np.array([frame.value for frame in result.ranking.frames])
    for places, colour, name in (
        (result.plotted["database"], "0.7", "Database"),
        (result.plotted["queries"][misses <= radius], "C0", "Found first"),
        (result.plotted["queries"][~(misses <= radius)], "C3", "Missed"),
    ):
        near = places[np.abs(places - origin).max(axis=1) < 5000] - origin
        axes.plot(*near[:: 1 + len(near) // _MOST_POINTS].T, ".", color=colour, markersize=3, label=name)
    axes.set(xlabel="East m", ylabel="North m")
    axes.axis("equal")
    axes.legend()
    return f"Queries around {result.ranking.frames[0].run}"


def _over_time(axes: Axes, ranking: Ranking) -> str:
    label, runs = display.label(ranking.metric), dict.fromkeys(frame.run for frame in ranking.frames)
    for run in runs:
        stamps, values = np.array([(frame.stamp, frame.value) for frame in ranking.frames if frame.run == run]).T
        axes.plot(
            (stamps - stamps[0]) / 1e9,
            display.shown(ranking.metric, values),
            "-" if len(values) > 50 else ".-",
            linewidth=0.7,
        )
    axes.set(xlabel="Seconds into the run", ylabel=label)
    axes.legend(axes.lines, list(runs))
    return "Each frame's score"


def _distribution(axes: Axes, ranking: Ranking) -> str:
    label = display.label(ranking.metric)
    values = display.shown(ranking.metric, np.sort([frame.value for frame in ranking.best_first]))
    axes.step(values, 100 * np.arange(1, len(values) + 1) / max(len(values), 1), where="post")
    axes.set(xlabel=label, ylabel="Frames at or below, %", ylim=(0, 101))
    axes.grid(color="0.9")
    return "How the frames' scores are spread"


_BY_CLASS: dict[str, Callable[..., str]] = {"class_iou": _class_iou, "confusion": _confusion}
_OF_TASK: dict[str, dict[str, Callable[..., str]]] = {
    "image-seg": _BY_CLASS,
    "lidar-seg": _BY_CLASS,
    "place": {"queries": _found},
    "pose": {"paths": _tracks},
}
