"""Which runs train a model, which choose its epoch, and which test it."""

from collections.abc import Iterable
from itertools import combinations

from ..errors import UsageError, listed
from ..names import as_list
from ..release.catalogue import SPLITS, site_of, split_runs
from ..release.tree import UAVScenes

Runs = list[str] | None
"""None stands for the split as it is."""


def chosen_runs(
    data: UAVScenes, task: str, scheme: str, site: str | None, named: dict[str, Iterable[str] | None]
) -> dict[str, Runs]:
    """For `train`, `val` and `test`. A run that is `named` for one of them is taken out of the others' splits."""
    given = {part: as_list(runs) for part, runs in named.items() if runs is not None}
    if unknown := [name for runs in given.values() for name in runs if name not in data]:
        raise UsageError(f"{data.root}: no run named {listed(unknown)}; found {listed(data)}")
    for first, second in combinations(given, 2):
        # Places train on the first half of a run, and are scored on the second.
        if (both := set(given[first]) & set(given[second])) and (task, first) != ("place", "train"):
            raise UsageError(f"{listed(sorted(both))} cannot be in both {first} and {second}")
    taken, chosen = {name for runs in given.values() for name in runs}, dict[str, Runs]()
    for part in named:
        usual = split_runs(task, part, scheme) if part != "val" or part in SPLITS["paper"][task] else ()
        free = [name for name in usual if name not in taken and site in (None, site_of(name))]
        if part in given or not (part == "train" or any(name in data for name in free)):
            chosen[part] = given.get(part, [])
        else:
            chosen[part] = None if len(free) == len(usual) else free
    return chosen
