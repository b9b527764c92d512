"""Opens a file as whatever its first bytes say it is."""

from contextlib import ExitStack
from pathlib import Path

from ...cache import scratch_folder
from ...errors import FormatError, MissingDataError, listed, naming
from . import mcap, ros1, sqlite
from .compression import ZSTD_MAGIC, unpack_zstd_file
from .container import ROS_ENCODINGS, Container

_READERS = {ros1.MAGIC: ros1.Ros1File, mcap.MAGIC: mcap.McapFile, sqlite.MAGIC: sqlite.SqliteFile}


def open_container(path: Path, cleanup: ExitStack) -> Container:
    """`cleanup` gets what closes it."""
    readable, whole = path, True
    start = _start(path)
    if start.startswith(ZSTD_MAGIC):
        readable = cleanup.enter_context(scratch_folder()) / "unpacked"
        whole = unpack_zstd_file(path, readable)
    with naming(path):
        if start.startswith(sqlite.MAGIC) and sqlite.has_log(path):
            readable = sqlite.copy_with_log(path, cleanup.enter_context(scratch_folder()))
        container = _reader(_start(readable))(readable)
        cleanup.callback(container.close)
        encodings = {channel.encoding for channel in container.channels.values()}
        if encodings and encodings.isdisjoint(ROS_ENCODINGS):
            raise FormatError(f"not a ROS bag: its messages are {listed(map(repr, sorted(encodings)))}")
    container.name = str(path)
    if not whole and not container.cut:
        container.losses.append("its zstd compression is damaged or cut short")
    return container


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(512)
    except OSError as error:
        raise MissingDataError(f"{path}: cannot be read: {error.strerror}") from error


def _reader(start: bytes) -> type[Container]:
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            return reader
    if not start:
        raise FormatError("the file is empty")
    if b"<html" in start.lower() or b"<!doctype html" in start.lower():
        raise FormatError("this is an HTML web page, not a bag; a failed download leaves one. Download it again.")
    raise FormatError(f"not a ROS 1 (format 2.0), MCAP or SQLite bag: it starts with {start[:16]!r}")
