"""What scoring gives, and its stored form."""

import json
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import __version__
from ..arrays import Array
from ..metrics.base import Metrics

if TYPE_CHECKING:
    from ..release.frame import Frame
    from ..release.storage import File

VERSION = 1


class FrameScore(NamedTuple):
    """`frame` is None where the truth is only a trajectory. `evidence` is the prediction, or the frame retrieved."""

    run: str
    stamp: int
    value: float
    frame: Frame | None = None
    evidence: File | Frame | None = None


class Ranking(NamedTuple):
    """The frames that have a score, by the metric that tells the best from the worst."""

    metric: str
    higher_is_better: bool
    frames: list[FrameScore]

    @property
    def best_first(self) -> list[FrameScore]:
        scored = [frame for frame in self.frames if not math.isnan(frame.value)]
        return sorted(scored, key=lambda frame: frame.value, reverse=self.higher_is_better)


class Shown(NamedTuple):
    """A table for people. With a `metric`, the columns are names, and every cell is that metric."""

    heading: str
    rows: dict[str, Metrics]
    metric: str | None = None


class Curves(NamedTuple):
    """A plot of shares against a threshold. `lines` has each one's legend."""

    title: str
    x_label: str
    y_label: str
    x: Array
    lines: dict[str, Array]


@dataclass(repr=False)
class Result:
    task: str
    protocol: str
    metrics: Metrics
    coverage: dict[str, Any]
    """What was scored: the split, its runs and frames, and what was missing or surplus."""
    settings: dict[str, Any]
    tables: dict[str, dict[str, Metrics]]
    """The metrics by `class`, `run`, `site` and the like."""
    ranking: Ranking | None = None
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    plotted: dict[str, Any] = field(default_factory=dict)
    """Arrays for the report, which are not stored."""
    scope: str = ""
    """What the frames are of, for the headline."""
    shown: list[Shown] = field(default_factory=list)
    """What the terminal and the report show in place of `tables`."""
    curves: dict[str, Curves] = field(default_factory=dict)
    """Plots, by the name of their file."""

    @property
    def partial(self) -> bool:
        return bool(self.coverage["partial"])

    def to_dict(self) -> dict[str, Any]:
        """Plain values. What is not finite is None, since JSON has no such numbers."""
        head = {"task": self.task, "protocol": self.protocol, "metrics": self.metrics}
        tables = {f"per_{name}": rows for name, rows in self.tables.items()}
        rest = {"settings": self.settings, "notes": self.notes, "warnings": self.warnings}
        return _plain(
            head | self.coverage | tables | self.details | rest | {"version": VERSION, "uavscenes": __version__}
        )

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def __repr__(self) -> str:
        return f"Result({self.task!r}, {self.protocol!r}, {self.metrics}{', partial' * self.partial})"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
