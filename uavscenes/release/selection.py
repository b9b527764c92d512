"""From a split to its frames, for datasets and scoring alike."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

from ..errors import MissingDataError, UsageError, listed, warn
from ..files import StrPath
from ..formats.classes import Classes
from ..names import as_list, chosen_names
from . import catalogue
from .frame import Frame
from .layout import FRAME_FIELDS, RUN_FIELDS
from .parts import CUTS, part_of, without_interpolated
from .sequence import Sequence
from .tree import UAVScenes

Root = StrPath | UAVScenes


def as_tree(root: Root) -> UAVScenes:
    return root if isinstance(root, UAVScenes) else UAVScenes(root)


def posed_runs(data: UAVScenes, names: Iterable[str] | None, *fields: str, measured_only: bool) -> list[Sequence]:
    """Of each run that has any, the frames with a pose and the `fields`. A run that is named must have some."""
    runs = [data[name] for name in dict.fromkeys(chosen_names(names or None, data))]
    usable = [(without_interpolated(run) if measured_only else run).having("pose", *fields) for run in runs]
    needs = " and ".join(["a pose", *fields])
    if empty := [run.name for run in usable if not run]:
        advice = "" if all(run.having("pose") for run in runs) else " `uavscenes poses` imports poses."
        if names or not any(usable):
            raise MissingDataError(f"{data.root}: no frames with {needs} in {listed(empty)}.{advice}")
        warn(f"{data.root}: left out for want of {needs}: {listed(empty)}")
    return [run for run in usable if run]


def check_one_world(runs: list[Sequence], *, named: bool) -> None:
    """Runs of different sites have different origins. Users who name their own runs vouch that these do not."""
    sites = {catalogue.site_of(run.name) for run in runs if not named or run.name in catalogue.RUNS}
    if len(sites) > 1:
        raise UsageError(
            f"{listed(sorted(sites))} are different sites, whose poses one map cannot hold. "
            "Name the runs that share an origin with --sequence."
        )


def shared_classes(runs: list[Sequence]) -> Classes:
    if others := [run.name for run in runs if run.classes.names != runs[0].classes.names]:
        raise UsageError(f"{listed(others)} and {runs[0].name} have different classes")
    return runs[0].classes


class Selection:
    """The frames of a task's split that have the `fields`, by run and then by time.

    Fields in `if_present` are required only of runs that have any. `sequences` replaces the split's runs;
    what the split takes of each run stays the same. `measured_only` leaves out interpolated poses.
    """

    def __init__(
        self,
        root: Root,
        task: str,
        split: str,
        fields: Iterable[str],
        *,
        sequences: Iterable[str] | None = None,
        scheme: str = "paper",
        if_present: Iterable[str] = (),
        measured_only: bool = False,
        site: str | None = None,
    ) -> None:
        self.data = data = as_tree(root)
        self.task, self.split, self.scheme, self.fields = task, split, scheme, tuple(fields)
        self.is_standard = sequences is None and split != "all"
        wanted = self._wanted_runs(sequences, site)
        parts = {name: part_of(data[name], task, split, self.fields, measured_only) for name in wanted if name in data}
        complete = {
            name: part.having(*self.fields, *(field for field in if_present if data[name].having(field)))
            for name, (part, _) in parts.items()
        }
        self.sequences: list[Sequence] = [sequence for sequence in complete.values() if sequence]
        self.missing_runs = [name for name in wanted if not complete.get(name)]
        """The split's runs that are not on disk, or lack what is needed."""
        gaps = {sequence.name: parts[sequence.name][1] - len(sequence) for sequence in self.sequences}
        self.missing_frames = sum(gaps.values())
        self._report(wanted, gaps, "the choice of runs" if sequences is not None else f"the {split} split", if_present)
        self.starts = [0, *itertools.accumulate(map(len, self.sequences))]

    @property
    def partial(self) -> bool:
        """Whether a score on these frames covers less than the whole split."""
        return bool(self.missing_runs or self.missing_frames)

    @property
    def rows(self) -> list[range]:
        """Each run's indices."""
        return list(itertools.starmap(range, itertools.pairwise(self.starts)))

    def classes(self) -> Classes:
        """The class table, which all the runs must share."""
        return shared_classes(self.sequences)

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        run = bisect.bisect(self.starts, index) - 1
        return self.sequences[run][index - self.starts[run]]

    def __iter__(self) -> Iterator[Frame]:
        return (frame for sequence in self.sequences for frame in sequence)

    def _wanted_runs(self, sequences: Iterable[str] | None, site: str | None) -> list[str]:
        names = None if sequences is None else as_list(sequences)
        if self.split == "all":
            wanted = list(self.data)
        else:
            # A task that takes whole runs has no use for the split once the runs are named.
            named = names is not None and self.split == "val" and self.task not in CUTS
            wanted = list(catalogue.split_runs(self.task, "test" if named else self.split, self.scheme))
        wanted = wanted if names is None else list(dict.fromkeys(names))
        if site is not None and site not in (sites := dict.fromkeys(map(catalogue.site_of, wanted))):
            raise UsageError(f"{self.data.root}: no site named {site!r} among these runs; there is {listed(sites)}")
        return [name for name in wanted if site in (None, catalogue.site_of(name))]

    def _report(self, wanted: list[str], gaps: dict[str, int], selection: str, if_present: Iterable[str]) -> None:
        data, needs = self.data, " and ".join(self.fields)
        if not self.sequences:
            raise MissingDataError(
                f"{data.root}: no frames with {needs} for {selection} ({listed(wanted)}). "
                f"Found {listed(map(self._describe, data))}. "
                "Choose runs with sequences=[...] or --sequence, or the split 'all'."
            )
        if unknown := [name for name in wanted if name not in data and name not in catalogue.RUNS]:
            raise UsageError(f"{data.root}: no run named {listed(unknown)}; found {listed(data)}")
        causes = [f"{listed(map(self._describe, self.missing_runs))} missing"] * bool(self.missing_runs)
        if self.missing_frames:
            short, needs = listed(name for name in gaps if gaps[name]), " or ".join([*self.fields, *if_present])
            causes.append(f"{self.missing_frames} frame(s) of {short} left out for want of {needs}")
        if causes:
            warn(f"{data.root}: {selection} is partial: {'; '.join(causes)}")

    def _describe(self, name: str) -> str:
        if name not in self.data:
            return name
        run = self.data[name]
        places = [
            f"interval{run.interval}_{FRAME_FIELDS[field].folder}" if field in FRAME_FIELDS else RUN_FIELDS[field]
            for field in self.fields
            if not run.having(field)
        ]
        return f"{name} (no frames in {listed(places)})" if places else name
