"""The packs in the cache, a folder for each root: locking, listing and clearing."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...cache import digest, make_cache_folder
from ...files import StrPath
from . import pack_folder, packs_folder

ROOT_FILE = "root"


class PackInfo(NamedTuple):
    """`sizes` has the bytes of each field, such as `image@224`."""

    root: str
    folder: Path
    sizes: dict[str, int]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer at a time. A killed one's lock goes with it."""
    from filelock import FileLock, Timeout

    make_cache_folder(folder.parent)
    lock = FileLock(f"{folder}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        print(f"waiting for another process that is writing {folder}", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield


def list_packs(root: StrPath | None = None) -> list[PackInfo]:
    """Those of all roots, or of one."""
    folders = (
        packs_folder().glob("[0-9a-f]" * len(digest(""))) if root is None else [pack_folder(Path(root).expanduser())]
    )
    return sorted(map(_described, filter(Path.is_dir, folders)))


def clear_packs(root: StrPath | None = None) -> list[PackInfo]:
    """Delete them. Datasets that are open go on, from what they have mapped and then from the source files."""
    packs = list_packs(root)
    for pack in packs:
        with locked(pack.folder), suppress(FileNotFoundError):
            shutil.rmtree(pack.folder)
    return packs


def _described(folder: Path) -> PackInfo:
    root, sizes = "an unknown root", dict[str, int]()
    with suppress(OSError):
        root = os.fsdecode((folder / ROOT_FILE).read_bytes())
    for path in sorted(folder.glob("*/*/*")):
        with suppress(OSError):  # a writer may be at work
            name = path.parent.name
            sizes[name] = sizes.get(name, 0) + path.stat().st_size
    return PackInfo(root, folder, sizes)
