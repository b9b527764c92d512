"""Where a job writes a run's files, given what is there already."""

from pathlib import Path

from ..arrays import Bytes
from ..files import write_atomic
from ..release.discovery import RunSources
from ..release.index import FileIndex
from ..release.layout import Modality, RunLayout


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
