"""The 3D maps under a root, in folders or zips, and which belongs to a run."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import MissingDataError, UsageError, listed
from ..files import StrPath
from ..formats.map_metadata import decode_origin
from ..geometry.geodesy import EnuOrigin
from ..release import catalogue
from ..release.discovery import folders_under, is_litter, modality_of, run_name
from ..release.layout import BLOCKS, MAP_CLOUD, MAP_MESH, MAP_METADATA, MAPS
from ..release.storage import DiskFile, File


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

    @property
    def name(self) -> str:
        """For messages."""
        return self.surface[0].path if len(self.surface) == 1 else str(self.folder)

    @property
    def origin(self) -> EnuOrigin | None:
        return self.metadata.decode(decode_origin) if self.metadata else released_origin(_name(self.folder))


def released_origin(site: str) -> EnuOrigin | None:
    origins = (run.enu_origin for run in catalogue.RUNS.values() if run.map == site)
    return next((EnuOrigin(*origin) for origin in origins if origin), None)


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
    return {_name(found[key].folder): found[key] for key in sorted(found, reverse=True) if found[key].all}


def _name(folder: Path) -> str:
    """A project of DJI Terra keeps its map in models/pc/0."""
    return run_name(folder.parents[2].name if folder.match("*/models/pc/*") else folder.name)


def map_of(run: str, maps: dict[str, MapFiles]) -> MapFiles | None:
    """The one named after the run, as in the run's own folder, or after its site."""
    return maps.get(run) or maps.get(catalogue.site_of(run))


def map_for(run: str, root: Path) -> MapFiles:
    if found := map_of(run, maps := maps_under(root)):
        return found
    advice = " `uavscenes download --modality map` fetches it." * (run in catalogue.RELEASED)
    raise MissingDataError(
        f"{root}: no map for {run}, such as {MAPS}/{catalogue.site_of(run)}/{MAP_MESH}; found {listed(maps)}. "
        f"Name a file with --map.{advice}"
    )


def map_at(source: StrPath | Iterable[StrPath]) -> MapFiles:
    """Files that together are a map, or a folder or zip that holds one."""
    given = [source] if isinstance(source, str | os.PathLike) else list(source)
    paths = [Path(os.path.abspath(Path(path).expanduser())) for path in given]  # noqa: PTH100
    if absent := [path for path in paths if not path.exists()]:
        raise MissingDataError(f"{absent[0]}: no such map")
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() == ".zip"):
        if len(maps := maps_under(paths[0])) != 1:
            raise UsageError(
                f"{paths[0]}: expected one map, with {MAP_MESH}, {MAP_CLOUD} or {BLOCKS}; found {listed(maps)}. "
                "Name the file itself."
            )
        return next(iter(maps.values()))
    if not paths:
        raise UsageError("a map needs at least one file")
    home = next((folder.parent for folder in paths[0].parents[:2] if folder.name == BLOCKS), paths[0].parent)
    metadata = (DiskFile(str(path)) for path in (home / BLOCKS / MAP_METADATA, home / MAP_METADATA) if path.is_file())
    return MapFiles(home, blocks=[DiskFile(str(path)) for path in paths], metadata=next(metadata, None))
