"""From a split to its frames."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from torch.utils.data import Dataset

from ..errors import MissingDataError, UsageError, listed, warn
from ..files import StrPath
from ..release import catalogue
from ..release.frame import FILE_FIELDS, Frame
from ..release.sequence import Sequence
from ..release.tree import UAVScenes

Root = StrPath | UAVScenes
Sample = dict[str, Any]


class FrameDataset(Dataset[Sample]):
    """The frames of a split that have the `fields`, by run and then by time."""

    task: ClassVar[str]
    fields: ClassVar[tuple[str, ...]]

    def __init__(self, root: Root, split: str, sequences: Iterable[str] | None, scheme: str) -> None:
        data = root if isinstance(root, UAVScenes) else UAVScenes(root)
        self.split = split
        wanted = list(data) if split == "all" else list(catalogue.split_runs(self.task, split, scheme))
        if sequences is not None:
            wanted = list(dict.fromkeys([sequences] if isinstance(sequences, str) else sequences))
        complete = {name: data[name].having(*self.fields) for name in wanted if name in data}
        self.sequences: list[Sequence] = [sequence for sequence in complete.values() if sequence]
        self.missing_runs = [name for name in wanted if not complete.get(name)]
        """The split's runs that are not on disk, or lack what this dataset needs."""
        self.missing_frames = sum(len(data[sequence.name]) - len(sequence) for sequence in self.sequences)
        self._report(data, wanted, "sequences=" if sequences is not None else f"the {split} split")
        self._starts = np.cumsum([0, *map(len, self.sequences)])

    @property
    def partial(self) -> bool:
        """Whether a score on this dataset covers less than the whole split."""
        return bool(self.missing_runs or self.missing_frames)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def frame(self, index: int) -> Frame:
        """The frame behind sample `index`."""
        index = range(len(self))[index]
        run = int(self._starts.searchsorted(index, side="right")) - 1
        return self.sequences[run][index - int(self._starts[run])]

    def _report(self, data: UAVScenes, wanted: list[str], selection: str) -> None:
        def describe(name: str) -> str:
            lacking = [field for field in self.fields if name in data and not data[name].having(field)]
            folders = [f"interval{data[name].interval}_{FILE_FIELDS[field].folder}" for field in lacking]
            return f"{name} (no frames in {listed(folders)})" if lacking else name

        needs = " and ".join(self.fields)
        if not self.sequences:
            raise MissingDataError(
                f"{data.root}: no frames with {needs} for {selection} ({listed(wanted)}). "
                f"Found {listed(map(describe, data))}. Choose runs with sequences=[...] or split='all'."
            )
        if unknown := [name for name in wanted if name not in data and name not in catalogue.RUNS]:
            raise UsageError(f"{data.root}: no run named {listed(unknown)}; found {listed(data)}")
        gaps = [f"{listed(map(describe, self.missing_runs))} missing"] * bool(self.missing_runs)
        if self.missing_frames:
            short = [sequence.name for sequence in self.sequences if len(sequence) < len(data[sequence.name])]
            gaps.append(f"{self.missing_frames} frame(s) of {listed(short)} left out for want of {needs}")
        if gaps:
            warn(f"{data.root}: {selection} is partial: {'; '.join(gaps)}")
