import dataclasses
import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import MissingDataError, UAVScenesError, UsageError, listed
from .info_tree import tree_lines
from .shared import Quiet, Scheduler, Sequences, Workers, exit_on, printable, table

if TYPE_CHECKING:
    from ..bags.summary import BagSummary, Choice
    from ..release.tree import UAVScenes


def info(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Bags, or trees. The parts of a recording are joined.")
    ],
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each recording or tree.")] = False,
    classes: Annotated[bool, Option("--classes", help="Trees: count each class's pixels and points.")] = False,
    sequence: Sequences = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """List a bag's topics, with their rates and gaps; or a tree's runs, with what their frames have."""
    from ..bags.bag import Bag
    from ..bags.parts import recordings
    from ..bags.summary import summarise

    errors, trees = [], {path: tree for path in paths if (tree := _tree_at(path)) is not None}
    if (classes or sequence) and not trees:
        raise UsageError(f"--classes and --sequence are for trees, and no run is found in {listed(paths)}")
    for tree in trees.values():
        from ..jobs.census import take_census

        census, failed = take_census(
            tree, sequence, classes=classes, workers=workers, scheduler=scheduler, progress=not quiet
        )
        print(json.dumps(dataclasses.asdict(census)) if as_json else "\n".join(tree_lines(census)))
        errors += failed
    bags = [path for path in paths if path not in trees]
    for recording in recordings(bags) if bags else ():
        try:
            with Bag(recording.paths) as bag:
                summary = summarise(bag)
        except UAVScenesError as error:
            errors.append(error)
            continue
        print(json.dumps(dataclasses.asdict(summary)) if as_json else "\n".join(_lines(summary)))
    exit_on(errors)


def _tree_at(path: Path) -> UAVScenes | None:
    """A folder with bags in it is those bags."""
    from ..bags.parts import files_of
    from ..release.tree import UAVScenes

    if not (path := path.expanduser()).is_dir():
        return UAVScenes(path) if path.suffix.lower() == ".zip" else None
    try:
        files_of(path)
    except MissingDataError:
        with suppress(MissingDataError):
            return UAVScenes(path)
    return None


def _lines(summary: BagSummary) -> Iterator[str]:
    from ..formats.stamps import format_range, format_stamp

    if summary.start is None:
        yield f"{summary.source}: the bag is empty"
        return
    since = format_stamp(summary.start)
    yield f"{summary.source}: {summary.messages} messages in {summary.duration_s:.1f} s, from {since}"
    rows: list[tuple[str, ...]] = [("Topic", "Type", "Messages", "Hz", "Gaps")]
    for topic in summary.topics:
        gaps = f"{topic.gaps}, longest {topic.longest_gap_s:.2f} s" if topic.gaps else ""
        rows.append(
            (topic.name, topic.type, str(topic.messages), f"{topic.rate_hz:.1f}" if topic.rate_hz else "", gaps)
        )
    yield from table(rows, right=(2, 3))
    rows = [("extract takes", "Topic", "Stamps")]
    rows += [
        (choice.sensor, _taken(choice), format_range(choice.clock[:2]) if choice.clock else "")
        for choice in summary.extract
    ]
    yield from table(rows)
    for choice in summary.extract:
        if choice.candidates and not choice.topic:
            yield f"  {choice.option} can be {listed(map(printable, choice.candidates))} or none."
    clocks = [(choice.sensor, choice.clock) for choice in summary.extract if choice.clock]
    for (first, a), (second, b) in itertools.combinations(clocks, 2):
        apart = a.is_apart_from(b)
        if apart or a.offset_to(b):
            fix = "--image-time-offset or " * ((first, second) == ("camera", "LiDAR"))
            problem = "do not overlap" if apart else "differ"
            yield f"  The clocks of {first} and {second} {problem}; extract needs {fix}--record-time."


def _taken(choice: Choice) -> str:
    if choice.topic or not choice.candidates:
        return choice.topic or "none"
    return f"choose with {choice.option}"
