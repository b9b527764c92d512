"""Where a job writes a run's files, given what is there already."""

from pathlib import Path

from ..arrays import Bytes
from ..errors import UsageError
from ..files import StrPath, write_atomic
from ..release.discovery import RunSources, discover
from ..release.index import FileIndex
from ..release.layout import Modality, RunLayout
from ..release.sequence import Sequence
from ..release.storage import DiskFile


class Output:
    """One modality of one run. New files join the folder that has their kind; a zip is never changed.

    `sources` is what the destination holds of the run. Other trees inside the destination are never
    written to, and count as existing files only if `nested`.
    """

    def __init__(self, run: RunLayout, modality: Modality, sources: RunSources, *, nested: bool) -> None:
        found = [source for source in sources.folders[modality] if source.interval == run.interval]
        own = [source for source in found if source.tree == run.root]
        self.existing = FileIndex(modality, found if nested else own)
        self.folder = own[0].folder.path if own and not own[0].folder.zipped else run.folder(modality)

    def write(self, stamp: int, name: str, content: Bytes) -> None:
        """Write a frame's file. Its old one goes first if that has another name, or both would be found."""
        path, old = self.folder / name, self.existing.file(stamp)
        if old and (old_path := Path(old.path)) != path and old_path.parent == self.folder:
            old_path.unlink(missing_ok=True)
        write_atomic(path, content)


class Destination:
    """The root that a job on the tree `root` writes under: `out`, or by default that tree."""

    def __init__(self, root: Path, out: StrPath | None) -> None:
        self._root = root if out is None else Path(out).expanduser().absolute()
        if self._root.is_file():
            raise UsageError(f"{self._root}: nothing can be written into a file. Pass a folder as --out.")
        self._in_place = self._root.exists() and self._root.samefile(root)
        self._present = discover(self._root) if self._root.exists() and not self._in_place else {}

    def output(self, run: Sequence, modality: Modality) -> Output:
        if self._in_place:
            return Output(_beside_frames(run), modality, run.run.sources, nested=True)
        sources = self._present.get(run.name, RunSources())
        return Output(RunLayout(self._root, run.name, run.interval), modality, sources, nested=False)


def run_file_path(run: Sequence, name: str) -> Path:
    """Where one of a run's own files goes: over the one that is read now, or else beside its frames."""
    if isinstance(file := run.run.run_file(name, borrow=False), DiskFile):
        return Path(file.path)
    if run.run.root.is_file():
        raise UsageError(f"{run.run.root}: nothing can be written into a zip. Pass the folder that holds it.")
    sources = (source for kind in (Modality.IMAGE, Modality.SCAN) for source in run.run.index(kind).sources)
    folder = next((source.folder.path.parent for source in sources if not source.folder.zipped), None)
    return folder / name if folder and folder.is_relative_to(run.run.root) else _beside_frames(run).run_file(name)


def _beside_frames(run: Sequence) -> RunLayout:
    home = run.run.sources.home
    return RunLayout(home if home and home.is_dir() else run.run.root, run.name, run.interval)
