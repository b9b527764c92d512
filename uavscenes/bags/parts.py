"""Which files make up a recording."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from ..errors import MissingDataError, UAVScenesError
from ..files import StrPath
from ..formats.yaml_text import load_yaml
from ..geometry.timeline import SECOND
from .containers.opening import open_container

_METADATA = "metadata.yaml"
_EXTENSIONS = re.compile(r"(\.orig)?\.(bag|mcap|db3)(\.active|\.zstd)?$", re.IGNORECASE)
_PART_NUMBER = re.compile(r"(_\d{4}(-\d\d){5})?_\d+$")
_LONGEST_PAUSE = 5 * SECOND


class Recording(NamedTuple):
    name: str
    paths: list[Path]


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """A ROS 2 bag's metadata file stands for its folder."""
    given = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    return list(dict.fromkeys(path.parent if path.name == _METADATA else path for path in given))


def files_of(path: Path) -> list[Path]:
    """The file itself, or a folder's bag files along with any that its metadata lists and it lacks."""
    if not path.is_dir():
        return [path]
    names = {file.name for file in path.iterdir() if _EXTENSIONS.search(file.name) and not file.name.startswith(".")}
    # The files describe themselves, so metadata that is absent or damaged, as after a crash, does no harm.
    with suppress(OSError, UAVScenesError, TypeError, KeyError):
        listed = load_yaml((path / _METADATA).read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        names |= {PureWindowsPath(name).name for name in listed}
    if not names:
        raise MissingDataError(f"{path}: the folder has no .bag, .mcap or .db3 file")
    # Of a file and its copy, compressed or from before `rosbag reindex`, only one counts.
    versions: dict[str, Path] = {}
    for name in sorted(names, key=lambda name: (not (path / name).exists(), len(name))):
        versions.setdefault(_EXTENSIONS.sub(r".\2", name), path / name)
    return sorted(versions.values())


def name_of(paths: list[Path]) -> str:
    """The first path's name, without its extension or, for several, its part number."""
    first = min(paths).resolve() if paths[0].name in ("", "..") else min(paths)
    name = _EXTENSIONS.sub("", first.name)
    return (_PART_NUMBER.sub("", name) if len(paths) > 1 else name) or name


def recordings(paths: StrPath | Iterable[StrPath]) -> list[Recording]:
    """Files whose times follow on are one recording. Names cannot tell: `a_1` may be a second flight."""
    given = as_paths(paths)
    found = _group([path for path in given if not path.is_dir()])
    for folder in filter(Path.is_dir, given):
        groups = []
        with suppress(MissingDataError):  # opening the folder will say so
            groups = [] if (folder / _METADATA).exists() else _group(files_of(folder))
        found += groups if len(groups) > 1 else [Recording(name_of([folder]), [folder])]
    return sorted(found, key=lambda recording: recording.paths[0])


def _group(files: list[Path]) -> list[Recording]:
    spans = {file: _span(file) if len(files) > 1 else None for file in files}
    groups: list[list[Path]] = []
    ends: dict[int, int] = {}
    for (start, end), file in sorted((span, file) for file, span in spans.items() if span):
        # Recorders write a little out of order, so parts may overlap slightly. Copies overlap wholly.
        slack = min(SECOND, (end - start) // 2)
        number = next(
            (n for n, last in ends.items() if last - slack <= start <= last + _LONGEST_PAUSE and end > last), None
        )
        if number is None:
            number = len(groups)
            groups.append([])
        groups[number].append(file)
        ends[number] = end
    # A killed recorder's last part may hold nothing, and then only its name tells where it belongs.
    for file in (file for file, span in spans.items() if span is None):
        siblings = [
            group for group in groups if file.exists() and _series(file) in {_series(part) for part in group} - {None}
        ]
        if siblings:
            siblings[-1].append(file)
        else:
            groups.append([file])
    return [Recording(name_of(group), group) for group in groups]


def _series(file: Path) -> Path | None:
    name, numbered = _PART_NUMBER.subn("", _EXTENSIONS.sub("", file.name))
    return file.parent / name if numbered else None


def _span(file: Path) -> tuple[int, int] | None:
    """The times of the first and last record; None for a file that is empty or unreadable."""
    with suppress(UAVScenesError), ExitStack() as cleanup:
        container = open_container(file, cleanup)
        times = [container.locations(channel)["time"] for channel in container.channels if container.count(channel)]
        # Each part may repeat a latched message under its first time.
        if times := [each for each in times if len(each) > 1] or times:
            return int(min(map(np.min, times))), int(max(map(np.max, times)))
    return None
