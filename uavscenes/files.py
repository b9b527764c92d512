"""Writing files so that none is ever seen half-written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .arrays import Bytes
from .errors import UsageError

StrPath = str | os.PathLike[str]

_PARTIAL = ".uavscenes-*.part"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if the block succeeds."""
    partial = path.with_name(_PARTIAL.replace("*", secrets.token_hex(8)))
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def write_atomic(path: Path, data: Bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Refuse an output file that would replace something, and make its folder."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(
            f"{path} is a folder; name a file" if path.is_dir() else f"{path} exists; --overwrite replaces it"
        )
    path.parent.mkdir(parents=True, exist_ok=True)


def prepare_folder(folder: Path) -> None:
    """Create an output folder, and clear away what a killed writer left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for partial in folder.glob(_PARTIAL):
        partial.unlink(missing_ok=True)
