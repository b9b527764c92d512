"""A result as one HTML page that needs no other file and no network, or as pictures of its plots."""

import base64
import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import simplejpeg

from ..arrays import UInt8
from ..errors import UAVScenesError, warn
from ..evaluation import display
from ..evaluation.published import PUBLISHED
from ..evaluation.result import FrameScore, Result
from ..files import StrPath, check_writable, write_atomic
from ..formats.stamps import format_stamp
from .plots import plots

__all__ = ["write_plots", "write_report"]

_EXAMPLES = 3


def write_report(result: Result, path: StrPath, *, overwrite: bool = False) -> None:
    """Tables, plots, the best and worst frames, and the paper's figures. It reads those frames' files again."""
    check_writable(Path(path), overwrite=overwrite)
    ranked, published = result.ranking.best_first if result.ranking else [], PUBLISHED.get(result.task)
    best = ranked[: min(_EXAMPLES, len(ranked) // 2)]
    worst = ranked[len(best) :][::-1][:_EXAMPLES]
    classes = result.plotted.get("classes")
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("page.html").render(
        result=result,
        headline=display.headline(result),
        cards=[(display.label(name), display.number(name, value)) for name, value in result.metrics.items()],
        grids=display.grids(result),
        published=published,
        comparisons=_comparisons(result) if published else [],
        plots=[(title, _embedded("svg+xml", svg)) for title, svg in plots(result, "svg").values()],
        legend=list(zip(classes.names, classes.colors, strict=True)) if classes else [],
        examples={"Worst": [_example(result, at) for at in worst], "Best": [_example(result, at) for at in best]},
        stored=json.dumps(result.to_dict() | {"confusion": "see the plot"} if classes else result.to_dict(), indent=1),
    )
    write_atomic(Path(path), page.encode(errors="replace"))


def write_plots(result: Result, folder: StrPath, *, overwrite: bool = False) -> list[Path]:
    """Each of the report's plots as a PNG file."""
    pictures = {Path(folder, f"{name}.png"): png for name, (_, png) in plots(result, "png").items()}
    for path in pictures:
        check_writable(path, overwrite=overwrite)
    for path, png in pictures.items():
        write_atomic(path, png)
    return list(pictures)


def _comparisons(result: Result) -> list[list[list[str]]]:
    """Tables whose first row is this result, and whose others are the paper's methods."""
    published, ours = PUBLISHED[result.task], next(iter(result.tables.values()))
    parts: dict[str, tuple[Any, Any]] = {"Overall": (result.metrics, published.methods)}
    if "class" not in result.tables:  # classes are compared in a plot
        for part in (part for part in ours if any(part in table for table in published.tables.values())):
            parts[part] = ours[part], {method: table[part] for method, table in published.tables.items()}
    tables = []
    for heading, (own, methods) in parts.items():
        if names := list(next(iter(methods.values()))):
            theirs = [
                [f"{method}, from the paper", *(f"{display.shown(name, row[name]):g}" for name in names)]
                for method, row in methods.items()
            ]
            tables.append(display.grid(heading, {"This result": {name: own.get(name) for name in names}}) + theirs)
    return tables


def _example(result: Result, at: FrameScore) -> dict[str, Any]:
    from .panels import panels  # which loads all that reads a tree

    assert result.ranking
    metric = result.ranking.metric
    caption = f"{at.run} {format_stamp(at.stamp)}: {display.label(metric)} {display.number(metric, at.value)}"
    try:
        return {"caption": caption, "panels": [(title, _jpeg(pixels)) for title, pixels in panels(result, at).items()]}
    except UAVScenesError as error:  # a file that scoring did not need
        warn(f"the report lacks a picture: {error}")
        return {"caption": f"{caption}. No picture: {error}", "panels": []}


def _jpeg(pixels: UInt8) -> str:
    return _embedded("jpeg", simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 88))


def _embedded(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
