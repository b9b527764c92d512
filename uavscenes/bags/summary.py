"""What a bag holds, from its index and a few messages."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Int64
from ..errors import UsageError
from ..geometry.timeline import SECOND, median_period
from . import kinds
from .bag import Bag
from .clocks import Clock, clock_of
from .kinds import Kind

# Fast topics reach the recorder in bursts, so a shorter pause says nothing.
_SHORTEST_GAP = SECOND // 20


@dataclass(frozen=True)
class TopicSummary:
    """By record times. A gap is a pause of more than 1.75 usual periods."""

    name: str
    type: str
    messages: int
    rate_hz: float | None
    gaps: int
    longest_gap_s: float


@dataclass(frozen=True)
class Choice:
    """The topic that `extract` takes for a sensor, with its clock; or those it cannot choose among."""

    sensor: str
    option: str
    topic: str | None
    candidates: list[str]
    clock: Clock | None = None


@dataclass(frozen=True)
class BagSummary:
    source: str
    start: int | None
    duration_s: float
    messages: int
    topics: list[TopicSummary]
    extract: list[Choice]
    losses: list[str]


def summarise(bag: Bag) -> BagSummary:
    topics, ends = [], []
    for topic in bag.topics.values():
        times = bag.records(topic.name).record_times
        topics.append(TopicSummary(*topic, *_pace(times)))
        ends += times[:1].tolist() + times[-1:].tolist()
    choices = [_choice(bag, kind) for kind in (kinds.IMAGES, kinds.SCANS, kinds.FIXES)]
    info = bag.camera_info_topic(choices[0].topic) if choices[0].topic else None
    choices.append(Choice(kinds.CAMERA_INFO.noun, kinds.CAMERA_INFO.option, info, bag.topics_of(kinds.CAMERA_INFO)))
    duration = (max(ends) - min(ends)) / SECOND if ends else 0.0
    messages = sum(topic.messages for topic in topics)
    return BagSummary(bag.source, min(ends, default=None), duration, messages, topics, choices, bag.losses)


def _pace(times: Int64) -> tuple[float | None, int, float]:
    if len(times) < 2 or times[-1] == times[0]:
        return None, 0, 0.0
    steps = np.diff(times)
    gaps = steps[steps > max(1.75 * median_period(np.unique(times)), _SHORTEST_GAP)]
    return len(steps) * SECOND / int(times[-1] - times[0]), len(gaps), int(gaps.max(initial=0)) / SECOND


def _choice(bag: Bag, kind: Kind[Any]) -> Choice:
    topic = None
    with suppress(UsageError):
        topic = bag.default_topic(kind)
    return Choice(
        kind.noun, kind.option, topic, bag.topics_of(kind), clock_of(bag.stream(kind, topic)) if topic else None
    )
