"""Which members of the zips are wanted, and where each goes."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from ...errors import FormatError, MissingDataError, NetworkError, listed
from ...release import catalogue, layout
from ...release.discovery import RunSources, discover, is_litter, runs_in
from ...release.index import FileIndex
from ...release.layout import RunLayout
from ...release.storage import DiskFile, File, content_id
from ...release.zips import ZipMember, listed_folders
from ..output import Output
from .archives import FRAME_FILES, MAP
from .remote import RemoteFile, SeekableFile

_LONGEST_HEADER = 30 + 2 * 0xFFFF


@dataclass(frozen=True)
class Member:
    """Its header and data lie in `remote` from `start` to at most `end`. `local` is the copy that is here."""

    remote: RemoteFile
    info: zipfile.ZipInfo
    end: int
    modality: str
    destination: Path
    local: File | None

    @property
    def start(self) -> int:
        return self.info.header_offset

    def remove_other_copy(self) -> None:
        """One under another name, such as an npy scan, would be found beside the release's file."""
        if isinstance(self.local, DiskFile) and Path(self.local.path) != self.destination:
            Path(self.local.path).unlink(missing_ok=True)

    @property
    def is_changed(self) -> bool:
        """Whether there is a copy, and it is not the release's file."""
        size, crc = self.info.file_size, self.info.CRC
        return bool(self.local and (self.local.size() != size or self.local.content_id() != content_id(size, crc)))


class Listing:
    """The zips' directories, read as a tree under `root`."""

    def __init__(self, root: Path, remotes: dict[str, RemoteFile]) -> None:
        self._root, self._remotes = root, {root / name: remote for name, remote in remotes.items()}
        infos = {archive: _directory(remote) for archive, remote in self._remotes.items()}
        self._infos = {archive: {info.header_offset: info for info in found} for archive, found in infos.items()}
        self._offsets = {
            archive: np.array([*sorted(self._infos[archive]), self._remotes[archive].size]) for archive in infos
        }
        self._folders = [folder for archive, found in infos.items() for folder in listed_folders(archive, found)]
        self.runs = runs_in(root, self._folders)
        self._present = discover(root) if root.is_dir() else {}

    def of_run(self, name: str, modalities: list[str], limit: int | None) -> Iterator[Member]:
        offered, present = self.runs.get(name, RunSources()), self._present.get(name, RunSources())
        run = RunLayout(self._root, name, catalogue.PAPER_INTERVAL)
        kinds = {modality: FRAME_FILES[modality] for modality in modalities if modality in FRAME_FILES}
        indexes = {modality: FileIndex(kind, offered.folders[kind]) for modality, kind in kinds.items()}
        stamps = sorted({stamp for index in indexes.values() for stamp in index.stamps.tolist()})[:limit]
        for modality, index in indexes.items():
            output = Output(run, kinds[modality], present, nested=False)
            for stamp in stamps:
                if file := index.file(stamp):
                    yield self._member(file, modality, output.folder, output.existing.file(stamp))
        for modality, file_name in layout.RUN_FIELDS.items():
            if modality in modalities and offered.files[file_name]:
                here = (file for source, file in present.files[file_name] if source.interval in (run.interval, None))
                folder = run.run_file(file_name).parent
                yield self._member(offered.files[file_name][0][1], modality, folder, next(here, None))

    def of_map(self, name: str) -> Iterator[Member]:
        for folder in self._folders:
            parts = folder.path.relative_to(folder.archive).parts
            if folder.archive.stem == layout.MAPS and name in parts and not any(map(is_litter, parts)):
                home = self._root.joinpath(layout.MAPS, *parts[parts.index(name) :])
                for file in map(folder.file, range(len(folder.names))):
                    if not is_litter(Path(file.path).name):
                        local = home / Path(file.path).name
                        yield self._member(file, MAP, home, DiskFile(str(local)) if local.exists() else None)

    def check_found(self, members: list[Member], name: str, modalities: list[str]) -> None:
        if lacking := set(modalities) - {member.modality for member in members}:
            zips = listed(remote.name for remote in self._remotes.values())
            raise MissingDataError(f"{zips}: no {listed(sorted(lacking))} for {name}; found {listed(self.runs)}")

    def _member(self, file: File, modality: str, folder: Path, local: File | None) -> Member:
        assert isinstance(file, ZipMember)
        info, offsets = self._infos[file.archive][file.entry[0]], self._offsets[file.archive]
        following = int(offsets[offsets.searchsorted(info.header_offset, "right")])
        end = min(following, info.header_offset + _LONGEST_HEADER + info.compress_size)
        destination = (Path(local.path).parent if isinstance(local, DiskFile) else folder) / Path(file.path).name
        return Member(self._remotes[file.archive], info, end, modality, destination, local)


def _directory(remote: RemoteFile) -> list[zipfile.ZipInfo]:
    if not remote.ranged:
        raise NetworkError(
            f"{remote.name}: the server ignores range requests, so it cannot send single files. "
            "Use another --mirror, or take whole zips with --zips."
        )
    try:
        with zipfile.ZipFile(SeekableFile(remote)) as reader:
            infos: list[zipfile.ZipInfo] = reader.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FormatError(f"{remote.name}: not a readable zip ({error})") from None
    for info in infos:
        path = PureWindowsPath(info.filename)
        if path.anchor or any(part == ".." or ":" in part for part in path.parts):
            raise FormatError(f"{remote.name}: not the release's zip; {info.filename!r} would lie outside the root")
        if not 0 <= info.header_offset < remote.size:
            raise FormatError(f"{remote.name}: the zip is damaged; {info.filename!r} lies outside it")
    return infos
