"""Writing files so that none is ever seen half-written."""

import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .arrays import Bytes
from .errors import UsageError

StrPath = str | os.PathLike[str]

_PARTIAL = ".uavscenes-*.part"


@contextmanager
def atomic_path(path: Path, suffix: str = "") -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if the block succeeds."""
    partial = path.with_name(_PARTIAL.replace("*", f"{_tag(path)}-{secrets.token_hex(8)}") + suffix)
    try:
        with naming_disk_errors(path, partial):
            yield partial
            partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def naming_disk_errors(path: Path, stand_in: Path | None = None) -> Iterator[None]:
    """A failed write, as on a full disk, does not say to which file."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(stand_in)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def write_atomic(path: Path, data: Bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Refuse an output file that would replace something, make its folder, and clear away earlier attempts."""
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(
            f"{path} is a folder; name a file" if path.is_dir() else f"{path} exists; --overwrite replaces it"
        )
    prepare_folder(path.parent, f"{_tag(path)}-*")


@contextmanager
def writing_into(folders: Iterable[Path]) -> Iterator[None]:
    """Prepares the folders, and afterwards clears away what a cluster's killed workers left in them."""
    distinct = list(dict.fromkeys(folders))
    for folder in distinct:
        prepare_folder(folder)
    yield
    for folder in distinct:
        prepare_folder(folder)


def prepare_folder(folder: Path, only: str = "*") -> None:
    """Create an output folder, and clear away what a killed writer left in it."""
    folder.mkdir(parents=True, exist_ok=True)
    for partial in folder.glob(f"{_PARTIAL.replace('*', only)}*"):
        partial.unlink(missing_ok=True)


def _tag(path: Path) -> str:
    """Other programs of ours may be writing other files into the same folder."""
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"
