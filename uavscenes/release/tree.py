"""A copy of UAVScenes, or any tree in its layout."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..errors import MissingDataError, listed
from ..files import StrPath
from . import catalogue
from .discovery import RunSources, discover
from .layout import Modality
from .run import RunData
from .sequence import Sequence


class UAVScenes(Mapping[str, Sequence]):
    """The runs under `root` by name, from folders or from zips read in place.

    `interval` keeps only that interval. By default a run that is there in several is read at 5, as in
    the paper. `calibration` replaces every run's with a YAML file or a built-in one, such as "HK_GNSS";
    "published" takes the built-in ones exactly as MARS-LVIG published them.
    """

    def __init__(
        self,
        root: StrPath,
        *,
        interval: int | None = None,
        calibration: StrPath | None = None,
    ) -> None:
        # Not resolve(): the name of a link can be a run's name.
        self.root = Path(os.path.abspath(Path(root).expanduser()))  # noqa: PTH100
        if not self.root.exists():
            raise MissingDataError(f"{self.root}: no such folder or zip")
        published = calibration == catalogue.PUBLISHED
        chosen = None if calibration is None or published else catalogue.named_calibration(calibration)
        found = discover(self.root)
        self._by_interval = {
            name: {
                number: Sequence(RunData(self.root, name, number, sources, chosen, published=published))
                for number in _intervals(sources)
                if interval in (None, number)
            }
            for name, sources in found.items()
        }
        self._sequences = {name: next(iter(runs.values())) for name, runs in self._by_interval.items() if runs}
        if found and not self._sequences:
            present = sorted({number for sources in found.values() for number in _intervals(sources)})
            raise MissingDataError(f"{self.root}: no run at interval {interval}; found interval {listed(present)}")
        if not self._sequences:
            contents = sorted(path.name for path in self.root.glob("*"))
            raise MissingDataError(
                f"{self.root}: no runs found. Expected the release's zips, or folders such as "
                f"interval5_CAM_LIDAR/interval5_AMtown01/interval5_CAM; it holds: {listed(contents, 10)}"
            )

    def intervals(self, name: str) -> dict[int, Sequence]:
        """A run at each interval that is on disk."""
        return dict(self._by_interval[self[name].name])

    def __getitem__(self, name: str) -> Sequence:
        if name not in self._sequences:
            raise UnknownRunError(f"{self.root}: no run named {name!r}; found {listed(self)}")
        return self._sequences[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sequences)

    def __len__(self) -> int:
        return len(self._sequences)

    def __repr__(self) -> str:
        return f"UAVScenes({str(self.root)!r}: {listed(self)})"


class UnknownRunError(MissingDataError, KeyError):
    """A `KeyError` too, as a mapping's must be."""

    __str__ = Exception.__str__  # KeyError's would quote and escape the message


def _intervals(sources: RunSources) -> list[int]:
    """Best first: those with images, then those with scans, and among equals the paper's."""
    numbers = [source.interval for found in sources.files.values() for source, _ in found]
    kinds: dict[int, set[Modality]] = {number: set() for number in numbers if number is not None}
    for modality, folders in sources.folders.items():
        for number in (source.interval for source in folders if source.interval is not None):
            kinds.setdefault(number, set()).add(modality)
    return sorted(
        kinds,
        key=lambda n: (
            Modality.IMAGE not in kinds[n],
            Modality.SCAN not in kinds[n],
            not kinds[n],
            n != catalogue.PAPER_INTERVAL,
            n,
        ),
    )
