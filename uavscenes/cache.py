"""The cache folder. Whatever is in it can be deleted at any time."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("UAVSCENES_CACHE") or platformdirs.user_cache_dir("uavscenes")).expanduser()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Room for large copies: the system's temporary folder is often in memory. It clears what killed runs left."""
    from filelock import FileLock, Timeout

    parent = cache_folder() / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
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
