"""The steps of a download, in order."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ...errors import FormatError, UAVScenesError, UsageError, one_of
from ...files import StrPath, writing_into
from ...names import chosen_names
from ...release import catalogue, layout
from .. import runner
from ..outcomes import attempt
from . import archives, transfer
from .archives import Archive
from .members import Listing, Member
from .remote import RemoteFile, open_session
from .transfer import Transfer

_CONNECTIONS = 4


@dataclass
class Part:
    """A modality or a whole zip: the `files` to fetch, their bytes on the wire and on disk, and how many are `kept`."""

    files: int = 0
    transfer: int = 0
    size: int = 0
    kept: int = 0


@dataclass
class DownloadReport:
    root: Path
    parts: dict[str, Part] = field(default_factory=dict)
    needed: int = 0
    free: int = 0
    errors: list[UAVScenesError] = field(default_factory=list)


Work = Callable[[Transfer], list[UAVScenesError]]


def download(
    root: StrPath,
    *,
    sequences: Iterable[str] | None = None,
    modalities: Iterable[str] | None = None,
    limit: int | None = None,
    zips: bool = False,
    mirror: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
    announce: Callable[[DownloadReport], object] | None = None,
) -> DownloadReport:
    """Fetch what `root` lacks. The arguments are those of `uavscenes download`; `announce` gets the sizes first."""
    report, connections = DownloadReport(Path(root).expanduser().absolute()), workers or _CONNECTIONS
    chosen = [one_of(name, archives.MODALITIES, "a modality") for name in chosen_names(modalities, archives.USUAL)]
    runs = [one_of(name, catalogue.RELEASED, "a run") for name in chosen_names(sequences, ())]
    if zips and (runs or limit is not None):
        raise UsageError("a whole zip has every run and frame, so --zips cannot go with --sequence or --limit")
    if limit is not None and limit < 1:
        raise UsageError(f"--limit is a number of frames, from 1; got {limit}")
    nearest = next(folder for folder in (report.root, *report.root.parents) if folder.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file; name a folder to download into")
    wanted = [archive for archive in archives.ARCHIVES if set(archive.modalities) & set(chosen)]
    with open_session(connections) as session:

        def remote(archive: Archive) -> RemoteFile:
            return RemoteFile(session, archives.url_of(archive, mirror))

        if zips:
            work = _plan_zips(report, wanted, remote, overwrite)
        else:
            listing = Listing(report.root, {archive.name: remote(archive) for archive in wanted})
            work = _plan_members(report, _members(listing, runs, chosen, limit), overwrite)
        report.free = shutil.disk_usage(nearest).free
        if announce:
            announce(report)
        if dry_run:
            return report
        if report.needed > report.free:
            raise UsageError(
                f"{report.root}: the download needs {report.needed:,} bytes, and {report.free:,} are free. "
                "Take less with --sequence, --modality or --limit."
            )
        total = sum(part.transfer for part in report.parts.values())
        with runner.progress_bar(total, "download", "B", progress) as bar:
            report.errors += work(Transfer(connections, lambda size: bar.update(min(size, total - bar.n))))
    return report


def _members(listing: Listing, runs: list[str], modalities: list[str], limit: int | None) -> list[Member]:
    # A run's images and scans are of little use without its poses, which are small.
    extras = list(layout.RUN_FIELDS) if {"image", "points"} & set(modalities) else []
    found: dict[Path, Member] = {}
    for name in runs or [name for name in catalogue.RELEASED if name in listing.runs] or catalogue.RELEASED:
        members = list(listing.of_run(name, modalities + extras, limit))
        members += listing.of_map(catalogue.RUNS[name].map) if archives.MAP in modalities else []
        if runs:
            listing.check_found(members, name, modalities)
        found |= {member.destination: member for member in members}
    listing.check_found(list(found.values()), "any run", modalities)
    return list(found.values())


def _plan_members(report: DownloadReport, members: list[Member], overwrite: bool) -> Work:
    missing = []
    for member in members:
        part = report.parts.setdefault(member.modality, Part())
        if member.local and not (overwrite and member.is_changed):
            part.kept += 1
            continue
        missing.append(member)
        part.files += 1
        part.transfer += member.end - member.start
        part.size += member.info.file_size
    report.needed = sum(part.size for part in report.parts.values()) + transfer.spare_room(missing)

    def work(mover: Transfer) -> list[UAVScenesError]:
        with writing_into(member.destination.parent for member in missing):
            return mover.members(missing)

    return work


def _plan_zips(
    report: DownloadReport, wanted: list[Archive], remote: Callable[[Archive], RemoteFile], overwrite: bool
) -> Work:
    missing = []
    for archive in wanted:
        path = report.root / archive.name
        if path.exists() and path.stat().st_size == archive.size and transfer.sha256_of(path) == archive.sha256:
            report.parts[archive.name] = Part(kept=1)
            continue
        if path.exists() and not overwrite:
            raise FormatError(f"{path} fails its SHA-256; it may be unfinished. --overwrite replaces it.")
        if (source := remote(archive)).size != archive.size:
            raise FormatError(f"{source.name}: {source.size:,} bytes, and the release's zip has {archive.size:,}")
        begun = transfer.partial_of(path, archive.sha256[:8])
        report.needed += archive.size - (begun.stat().st_size if begun.exists() else 0)
        report.parts[archive.name] = Part(1, archive.size, archive.size)
        missing.append((source, archive))

    def work(mover: Transfer) -> list[UAVScenesError]:
        report.root.mkdir(parents=True, exist_ok=True)
        outcomes = (attempt(partial(mover.whole, *each), report.root / each[1].name) for each in missing)
        return [error for _, error in outcomes if error]

    return work
