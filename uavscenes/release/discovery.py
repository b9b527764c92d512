"""Finds the runs under a root, however users have wrapped, merged or left them zipped."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import FormatError, warn
from .catalogue import RUNS
from .layout import BLOCKS, MAP_CLOUD, MAP_MESH, MAP_METADATA, RUN_FILES, WRAPPER, Modality
from .storage import DiskFolder, File, Folder
from .zips import zip_folders

_MAX_DEPTH = 7
_MODALITIES = {modality.folder: modality for modality in Modality}
_PREFIXED = re.compile(r"interval(\d+)_(.+)")
# What Google Drive and file managers append: -007, -20250101T120000Z-1-001, " (1)", " 2".
_COPY_SUFFIX = re.compile(r"((-\d{8}T\d{6}Z(-\d+)?)?-\d{3})?( ?\(\d+\)| \d+)?$")
_damaged_zips: ContextVar[list[FormatError] | None] = ContextVar("damaged_zips", default=None)


@contextmanager
def skipping_damaged_zips() -> Iterator[list[FormatError]]:
    """Inside the block, the search goes on past a zip that cannot be listed, and notes its error."""
    token = _damaged_zips.set(errors := list[FormatError]())
    try:
        yield errors
    finally:
        _damaged_zips.reset(token)


@dataclass(frozen=True)
class Source:
    """A folder of one run. `tree` is where its layout starts: the root, or a side folder such as `backup`."""

    folder: Folder
    interval: int | None
    tree: Path


@dataclass
class RunSources:
    """Everything found for one run's name. Of two copies of a file, the first is read."""

    folders: dict[Modality, list[Source]] = field(default_factory=lambda: defaultdict(list))
    files: dict[str, list[tuple[Source, File]]] = field(default_factory=lambda: defaultdict(list))

    @property
    def home(self) -> Path | None:
        """The outermost tree that has the run's images or scans."""
        trees = [source.tree for kind in (Modality.IMAGE, Modality.SCAN) for source in self.folders[kind]]
        return min(trees, key=lambda tree: (len(tree.parts), tree), default=None)

    def sort(self) -> None:
        home = self.home

        def rank(source: Source) -> tuple[bool, int, bool, int, Path]:
            path = source.folder.path
            return source.tree != home, len(source.tree.parts), source.folder.zipped, len(path.parts), path

        for sources in self.folders.values():
            sources.sort(key=rank)
        for files in self.files.values():
            files.sort(key=lambda found: rank(found[0]))


def discover(root: Path) -> dict[str, RunSources]:
    """The runs under an absolute `root`. The folders that hold frames are not listed yet."""
    return runs_in(root, folders_under(root))


def runs_in(root: Path, folders: Iterable[Folder]) -> dict[str, RunSources]:
    runs: dict[str, RunSources] = defaultdict(RunSources)
    named = set()
    for folder in folders:
        below_root = folder.path.relative_to(root).parts
        if any(is_litter(name) for name in below_root):
            continue
        interval, modality = modality_of(folder.path.name)
        run_folder = _run_folder(folder.path.parent if modality else folder.path)
        foreign = [i + 1 for i, part in enumerate(below_root) if not _PREFIXED.match(part) and part != run_folder]
        tree, name = root.joinpath(*below_root[: max(foreign, default=0)]), run_name(run_folder)
        if modality:
            runs[name].folders[modality].append(Source(folder, interval, tree))
            named.add(name)
            continue
        prefix = _PREFIXED.fullmatch(run_folder)
        source = Source(folder, int(prefix[1]) if prefix else None, tree)
        for file_name in RUN_FILES:
            for position in (folder.names == file_name.encode()).nonzero()[0]:
                runs[name].files[file_name].append((source, folder.file(position)))
                if prefix:  # a run may have no frames, as from a bag with positions alone
                    named.add(name)
    for run in runs.values():
        run.sort()
    return {name: runs[name] for name in sorted(named)}


def folders_under(path: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Folder]:
    """Those that may hold frames, a run's files or a map."""
    if path.is_file():
        try:
            yield from zip_folders(path)
        except FormatError as error:
            if (damaged := _damaged_zips.get()) is not None:
                damaged.append(error)
            elif not ancestors or _PREFIXED.match(path.name):
                raise
            else:
                warn(f"skipped {error}")
        return
    if modality_of(path.name)[1]:
        yield DiskFolder(path)
        return
    real = path.resolve()
    if real in ancestors or len(ancestors) > _MAX_DEPTH:
        return
    try:
        with os.scandir(path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        if path.name != "lost+found":
            warn(f"skipped {path}: {error.strerror}")
        return
    if BLOCKS in path.parts[-2:] or any(
        entry.name in (*RUN_FILES, MAP_CLOUD, MAP_MESH, MAP_METADATA) for entry in entries
    ):
        yield DiskFolder(path)
    for entry in entries:
        if not is_litter(entry.name) and (entry.is_dir() or entry.name.lower().endswith(".zip")):
            yield from folders_under(path / entry.name, (*ancestors, real))


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information")


def modality_of(name: str) -> tuple[int | None, Modality | None]:
    match = _PREFIXED.fullmatch(name)
    return (int(match[1]), _MODALITIES.get(match[2])) if match else (None, None)


def _run_folder(path: Path) -> str:
    return next((name for name in reversed(path.parts) if not WRAPPER.fullmatch(name)), "")


def run_name(folder: str) -> str:
    """The name under which a run's folder or zip is found."""
    name = folder.removesuffix(".zip")
    name = match[2] if (match := _PREFIXED.fullmatch(name)) else name
    # Only for known runs: a user's flight-001 and flight-002 are two runs.
    plain = _COPY_SUFFIX.sub("", name)
    return plain if plain in RUNS else name
