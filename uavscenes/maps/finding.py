"""The 3D maps under a root, in folders or zips, and which belongs to a run."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..release import catalogue
from ..release.discovery import folders_under, is_litter, modality_of, run_name
from ..release.layout import BLOCKS, MAP_CLOUD, MAP_MESH, MAP_METADATA
from ..release.storage import File


@dataclass
class MapFiles:
    """What is there of one map. `blocks` together are a more accurate surface than `mesh`."""

    folder: Path
    cloud: File | None = None
    mesh: File | None = None
    blocks: list[File] = field(default_factory=list)
    metadata: File | None = None

    @property
    def surface(self) -> list[File]:
        """The best of the three."""
        return self.blocks or [file for file in (self.mesh, self.cloud) if file][:1]

    @property
    def all(self) -> list[File]:
        return [file for file in (self.cloud, self.mesh, *self.blocks) if file]


def maps_under(root: Path) -> dict[str, MapFiles]:
    """By their folders' names. Of two copies, the unzipped and outermost is taken."""
    found: dict[tuple[bool, int, Path], MapFiles] = {}
    for folder in folders_under(root):
        parts = folder.path.parts
        if any(map(is_litter, folder.path.relative_to(root).parts)) or modality_of(folder.path.name)[1]:
            continue
        depth = next((up for up in (1, 2) if parts[-up:][0] == BLOCKS), 0)
        home = Path(*parts[: len(parts) - depth])
        files = found.setdefault((folder.zipped, len(home.parts), home), MapFiles(home))
        for position, name in sorted(enumerate(map(os.fsdecode, folder.names)), key=lambda entry: entry[1]):
            if name == MAP_METADATA and depth < 2:
                files.metadata = folder.file(position)
            elif depth and name.lower().endswith(".ply") and not is_litter(name):
                files.blocks.append(folder.file(position))
            elif name in (MAP_CLOUD, MAP_MESH):
                setattr(files, "cloud" if name == MAP_CLOUD else "mesh", folder.file(position))
    return {run_name(found[key].folder.name): found[key] for key in sorted(found, reverse=True) if found[key].all}


def map_of(run: str, maps: dict[str, MapFiles]) -> MapFiles | None:
    """The one named after the run, as in the run's own folder, or after its site."""
    return maps.get(run) or maps.get(catalogue.site_of(run))
