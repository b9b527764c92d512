"""Place recognition's database and queries, and where their frames were taken."""

from collections.abc import Iterable

import numpy as np

from ..errors import UsageError, listed, one_of
from ..geometry.geodesy import on_ellipsoid
from ..names import as_list
from . import catalogue
from .selection import Selection

_FIELDS = {"camera": ("image",), "lidar": ("points",), "both": ("image", "points")}


def modality_fields(modality: str) -> tuple[str, ...]:
    return _FIELDS[one_of(modality, _FIELDS, "modality")]


class Places:
    """`database` and `queries` are indices into the selection. For training, both are all its frames.

    The database is the runs named, else the paper's, else the first run.
    """

    def __init__(self, selection: Selection, database: Iterable[str] | None = None) -> None:
        names = [sequence.name for sequence in selection.sequences]
        rtk = np.concatenate([sequence.rtk for sequence in selection.sequences])
        self.utm = rtk[:, 3:]
        # Not UTM, in which the runs of one split lie in different zones.
        self.positions = on_ellipsoid(rtk[:, 0], rtk[:, 1])
        if database is None and selection.split == "train":
            self.database = self.queries = np.arange(len(selection))
            return
        if database is None:
            chosen = [name for name in names if name in catalogue.PLACE_DATABASE]
            chosen = chosen if chosen or selection.is_standard else names[:1]
        elif unknown := set(chosen := as_list(database)) - set(names):
            raise UsageError(f"the database's run {listed(sorted(unknown))} is not among these: {listed(names)}")
        in_database = np.repeat([name in chosen for name in names], np.diff(selection.starts))
        self.database, self.queries = np.flatnonzero(in_database), np.flatnonzero(~in_database)
