"""The cache folder. Whatever is in it can be deleted at any time."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs

from .arrays import Array
from .errors import UsageError
from .files import StrPath, atomic_path


def cache_folder() -> Path:
    return Path(os.environ.get("UAVSCENES_CACHE") or platformdirs.user_cache_dir("uavscenes")).expanduser()


def make_cache_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}. Set UAVSCENES_CACHE to a folder that can be written.") from None


def digest(name: StrPath) -> str:
    """A file name for any text."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def remembered(
    kind: str, source: StrPath, identity: list[int], make: Callable[[], dict[str, Array]]
) -> dict[str, Array]:
    """The arrays that `make` gave for `source`, for as long as its `identity` stays the same."""
    path = cache_folder() / kind / f"{digest(source)}.npz"
    # Whatever is wrong with a cache file, it is only a miss. Its zip format has checksums.
    with suppress(Exception), path.open("rb") as stream, np.load(stream) as stored:
        arrays = dict(stored)
        if arrays.pop("identity").tolist() == [*identity, len(arrays)]:
            return arrays
    arrays = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as partial, partial.open("wb") as output:
            np.savez(output, identity=[*identity, len(arrays)], **arrays)  # type: ignore[arg-type]
    return arrays


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Room for large copies: the system's temporary folder is often in memory. It clears what killed runs left."""
    from filelock import FileLock, Timeout

    make_cache_folder(parent := cache_folder() / "scratch")
    for old in filter(Path.is_dir, parent.iterdir()):
        with suppress(Timeout, OSError), FileLock(f"{old}.lock", timeout=0):
            _remove(old)
    folder = parent / secrets.token_hex(8)
    with FileLock(f"{folder}.lock"):
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        Path(f"{folder}.lock").unlink()
