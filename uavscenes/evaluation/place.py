"""`place`: `descriptors.npy`, a row for each of the run's frames in the split."""

from collections.abc import Iterable
from statistics import mode

import numpy as np

from ..arrays import Array
from ..errors import FormatError, MissingDataError, UsageError, listed
from ..formats import npy
from ..metrics.place import NO_POSITIVE, PlaceScore, checked_descriptors
from ..release.catalogue import PLACE_RADIUS
from ..release.places import Places, modality_fields
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission


def score(
    submission: TreeSubmission,
    radius: float = PLACE_RADIUS,
    modality: str | None = None,
    database: Iterable[str] | None = None,
) -> Result:
    if submission.split == "train" and database is None:
        raise UsageError("in the train split each query is in the database, and would find itself; pass --database RUN")
    fields, if_present = (modality_fields(modality), ()) if modality else ((), ("image",))
    selection = submission.select("place", (*fields, "rtk"), if_present=if_present)
    places, names = Places(selection, database), [sequence.name for sequence in selection.sequences]
    if not len(places.database) or not len(places.queries):
        raise MissingDataError(
            f"{selection.data.root}: scoring needs a run for the database and another for the queries, and "
            f"{listed(names)} gives no {'queries' if len(places.database) else 'database'}. "
            "Choose them with --sequence and --database."
        )
    spans = {name: slice(*selection.starts[i : i + 2]) for i, name in enumerate(names)}
    files = submission.run_files("descriptors.npy")

    def read(name: str) -> Array:
        rows = files[name].decode(lambda data: checked_descriptors(npy.decode_array(data)))
        if len(rows) != (expected := spans[name].stop - spans[name].start):
            raise FormatError(
                f"{files[name].path}: {len(rows)} rows for the {expected} frames that the {selection.split} split "
                f"takes of this run's {len(selection.data[name])}; write one for each sample of PlaceRecognitionDataset"
            )
        return rows

    descriptors = dict(zip(files, submission.run(read, list(files), "run"), strict=True))
    usual = mode(rows.shape[1] for rows in descriptors.values())
    submission.problems += [
        f"{files[name].path}: descriptors of length {rows.shape[1]}, and others have {usual}"
        for name, rows in descriptors.items()
        if rows.shape[1] != usual
    ]
    submission.stop_on_problems()
    in_database = [name for name in names if spans[name].start in places.database]
    total = PlaceScore(
        np.concatenate([descriptors[name] for name in in_database]), places.positions[places.database], radius
    )
    runs = {}
    for name in (name for name in names if name not in in_database):
        total.update(descriptors[name], places.positions[spans[name]])
        runs[name] = total.recall(total.ranks[-len(descriptors[name]) :])
    matches, frames = places.database[total.matches], list(selection)
    misses = np.linalg.norm(places.positions[matches] - places.positions[places.queries], axis=1)
    misses[total.ranks == NO_POSITIVE] = np.nan
    scores = [
        FrameScore(frames[query].sequence, frames[query].stamp, miss, frames[query], frames[match])
        for query, match, miss in zip(places.queries.tolist(), matches.tolist(), misses.tolist(), strict=True)
    ]
    settings = {"radius": radius, "modality": modality, "database": in_database, "descriptor_length": usual}
    ranking = Ranking("nearest_match_m", False, scores)
    result = submission.result(f"within-{radius:g}m", total.compute(), settings, {"run": runs}, ranking)
    hopeless = int(np.isnan(misses).sum())
    result.details |= {"database": len(places.database), "queries": len(misses), "queries_without_positive": hopeless}
    result.notes.append(f"{len(misses)} queries against {len(places.database)} frames of {listed(in_database)}.")
    if hopeless:
        result.notes.append(f"{hopeless} queries have no database frame within {radius:g} m, and count as misses.")
    result.plotted |= {"database": places.utm[places.database], "queries": places.utm[places.queries]}
    return result
