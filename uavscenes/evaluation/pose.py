"""`pose`: `poses.tum` for each run. One TUM file can also be scored against another."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Float64, Int64
from ..errors import FormatError, UsageError, listed, naming, one_of
from ..formats.stamps import format_stamp
from ..formats.tum import decode_tum
from ..geometry.alignment import aligned
from ..geometry.timeline import SECOND, nearest
from ..geometry.trajectory import Trajectory
from ..metrics.pose import PoseScore
from ..release.catalogue import site_of
from ..release.storage import DiskFile, File
from ..release.tree import UAVScenes
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission


class _Match(NamedTuple):
    """The rows of the truth that have an estimate, those estimates, and the stamps left over on either side."""

    rows: Int64
    estimates: Float64
    scale: float
    missing: Int64
    surplus: Int64


def score(
    submission: TreeSubmission,
    align: str = "none",
    max_gap: float = 0.01,
    missing: str = "error",
    interpolated: bool = False,
    site: str | None = None,
) -> Result:
    one_of(align, ("none", "se3", "sim3"), "align")
    one_of(missing, ("error", "fail", "skip"), "missing")
    if not 0 <= max_gap < 1e6:
        raise UsageError(f"max_gap is in seconds, from 0; got {max_gap}")
    truths, files = _inputs(submission, interpolated, site)

    def match(name: str) -> _Match:
        estimate = files[name].decode(decode_tum)
        with naming(files[name].path):
            return _matched(estimate, truths[name], align, max_gap, missing)

    matches = dict(zip(files, submission.run(match, list(files), "run"), strict=True))
    total, frames, tracks, selection = PoseScore(), [], {}, submission.selection
    runs = {sequence.name: list(sequence) for sequence in selection.sequences} if selection else {}
    for name, found in matches.items():
        truth, place = truths[name], site_of(name) if runs else name
        errors = total.update(found.estimates, truth.matrices[found.rows], place)
        total.add_failures(len(found.missing) * (missing == "fail"), place)
        frames += [
            FrameScore(name, stamp, error, runs[name][row] if runs else None)
            for row, stamp, error in zip(
                found.rows.tolist(), truth.stamps[found.rows].tolist(), errors[:, 0].tolist(), strict=True
            )
        ]
        tracks[name] = truth.matrices[:, :2, 3], found.estimates[:, :2, 3]
        submission.surplus += [f"{files[name].path} at {format_stamp(stamp)}" for stamp in found.surplus.tolist()]
    settings = {"align": align, "max_gap": max_gap, "missing": missing, "interpolated": interpolated, "site": site}
    protocol, ranking = "absolute" if align == "none" else align, Ranking("position_m", False, frames)
    result = submission.result(protocol, total.compute(), settings, {"site": total.sites}, ranking)
    lacking = [f"{name}/{format_stamp(stamp)}" for name, found in matches.items() for stamp in found.missing.tolist()]
    result.details |= {"scales": {name: found.scale for name, found in matches.items()}, "missing_poses": lacking}
    result.plotted["tracks"] = tracks
    counts = {name: len(found.rows) + len(found.missing) * (missing == "fail") for name, found in matches.items()}
    result.coverage |= {"frames": sum(counts.values()), "runs": counts} | (
        {} if runs else {"root": str(submission.root)}
    )
    if lacking:
        result.coverage["partial"] |= missing == "skip"
        fate = "are left out" if missing == "skip" else "count as failures"
        result.warnings.append(f"{len(lacking)} frame(s) have no pose, and {fate}: {listed(lacking, 10)}")
    return result


def _inputs(
    submission: TreeSubmission, interpolated: bool, site: str | None
) -> tuple[dict[str, Trajectory], dict[str, File]]:
    root = submission.root
    if not isinstance(root, UAVScenes) and Path(root).is_file() and Path(root).suffix.lower() != ".zip":
        if submission.sequences is not None or submission.split != "test" or site or interpolated:
            raise UsageError(f"{root} is one trajectory, which has no runs, sites or splits to choose from")
        name = Path(root).stem
        return {name: DiskFile(str(root)).decode(decode_tum)}, {name: DiskFile(str(submission.predictions))}
    selection = submission.select("pose", ("pose",), if_present=("image",), measured_only=not interpolated, site=site)
    truths = {sequence.name: Trajectory(sequence.stamps, sequence.poses) for sequence in selection.sequences}
    return truths, submission.run_files("poses.tum")


def _matched(estimate: Trajectory, truth: Trajectory, align: str, max_gap: float, missing: str) -> _Match:
    """Each pose of the shorter trajectory goes with the nearest in time of the other, as in evo."""
    rows, taken = np.arange(len(truth.stamps)), nearest(estimate.stamps, truth.stamps)
    gaps = np.abs(estimate.stamps[taken] - truth.stamps) / SECOND
    if len(estimate.stamps) < len(rows):
        rows = np.unique(nearest(truth.stamps, estimate.stamps))
    rows = rows[gaps[rows] <= max_gap]
    lacking = np.delete(truth.stamps, rows)
    if not len(rows) or (len(lacking) and missing == "error"):
        advice = f"The nearest are a median {np.median(np.delete(gaps, rows)):.3g} s away; see --max-gap"
        if len(rows) == len(estimate.stamps):
            advice = f"The file has only {len(rows)} poses"
        raise FormatError(
            f"no pose for {len(lacking)} of the {len(gaps)} frames: {listed(map(format_stamp, lacking.tolist()), 10)}. "
            f"{advice}. To score the rest, pass --missing fail or --missing skip."
        )
    estimates, scale = estimate.matrices[taken[rows]], 1.0
    if align != "none":
        estimates, scale = aligned(estimates, truth.matrices[rows], with_scale=align == "sim3")
    return _Match(rows, estimates, scale, lacking, np.delete(estimate.stamps, taken[rows]))
