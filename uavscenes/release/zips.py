"""Zips read in place: `zipfile` lists them once, and libdeflate unpacks each member."""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import deflate
import numpy as np

from ..arrays import Array, Bytes
from ..cache import remembered
from ..errors import FormatError
from ..formats.limits import check_byte_count
from .storage import File, Folder, content_id

_INDEX_VERSION = 1
_ENTRY = np.dtype(
    [
        ("offset", "<i8"),
        ("packed", "<u8"),
        ("size", "<u8"),
        ("crc", "<u4"),
        ("method", "<u2"),
        ("flags", "<u2"),
    ]
)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1


@dataclass
class ZipMember(File):
    path: str
    archive: Path
    entry: tuple[int, ...]

    def size(self) -> int:
        return self.entry[2]

    def signature(self) -> int:
        return self.content_id()

    def content_id(self) -> int:
        return content_id(*self.entry[2:4])

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        info = zipfile.ZipInfo()
        offset, info.compress_size, info.file_size, info.CRC, info.compress_type, info.flag_bits = self.entry
        with self.archive.open("rb") as stream:
            stream.seek(offset)
            with unpacking(stream, info) as content:
                yield content

    def _read(self, limit: int | None) -> Bytes:
        offset, packed, size, crc, method, flags = self.entry
        _check_readable(method, flags)
        check_byte_count(max(size, packed), "the member")
        partial = limit is not None and limit < packed
        with self.archive.open("rb") as stream:
            stream.seek(offset)
            _skip_local_header(stream)
            data: Bytes = stream.read(limit if partial else packed)
        try:
            if method == zipfile.ZIP_DEFLATED and partial:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, limit or 0)
            elif method == zipfile.ZIP_DEFLATED:
                data = deflate.deflate_decompress(data, size) if size else b""
        except (deflate.DeflateError, zlib.error) as error:
            raise FormatError("the member does not unpack. Download the zip again.") from error
        if not partial and (len(data) != size or deflate.crc32(data) != crc):
            raise FormatError("the member fails its checksum. Download the zip again.")
        return data


@contextmanager
def unpacking(stream: IO[bytes], info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    """The content of the member at which `stream` stands. Reading its end tests its checksum."""
    _check_readable(info.compress_type, info.flag_bits)
    _skip_local_header(stream)
    try:
        with zipfile.ZipExtFile(stream, "r", info) as content:
            yield cast(IO[bytes], content)
    except zipfile.BadZipFile, zlib.error, EOFError:
        raise FormatError("the member fails its checksum. Download it again.") from None


def _check_readable(method: int, flags: int) -> None:
    if flags & _ENCRYPTED or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError("the member is encrypted, or neither stored nor deflated. Unzip the archive.")


def _skip_local_header(stream: IO[bytes]) -> None:
    header = stream.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        raise FormatError("the zip is damaged at this member, or was changed while it was open")
    stream.seek(sum(_LOCAL_HEADER.unpack(header)[1:]), os.SEEK_CUR)


@dataclass
class ZipFolder(Folder):
    path: Path
    archive: Path
    member_names: Array
    entries: Array
    zipped = True

    @property
    def names(self) -> Array:
        return self.member_names

    def file(self, position: int) -> File:
        path = f"{self.path}{os.sep}{os.fsdecode(self.names[position])}"
        return ZipMember(path, self.archive, self.entries[position].item())

    def signatures(self, positions: Array) -> Array:
        return content_id(*(self.entries[name][positions].astype(np.int64) for name in ("size", "crc")))


def zip_folders(archive: Path) -> list[ZipFolder]:
    """Every folder that has files in the zip."""
    status = archive.stat()
    identity = [_INDEX_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    # `zipfile` needs seconds for the release's directories.
    return _folders(archive, remembered("zips", archive.resolve(), identity, lambda: _index(_members(archive))))


def listed_folders(archive: Path, members: list[zipfile.ZipInfo]) -> list[ZipFolder]:
    """As `zip_folders`, for a zip that was listed elsewhere."""
    return _folders(archive, _index(members))


def _folders(archive: Path, index: dict[str, Array]) -> list[ZipFolder]:
    ends = np.cumsum(index["counts"])
    return [
        ZipFolder(archive / folder, archive, index["names"][start:end], index["entries"][start:end])
        for folder, start, end in zip(index["folders"].tolist(), ends - index["counts"], ends, strict=True)
    ]


def _members(archive: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(archive) as reader:
            return reader.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise FormatError(
            f"{archive}: not a readable zip ({error}). It may be an unfinished download: "
            "fetch it again, or move it away."
        ) from error


def _index(members: list[zipfile.ZipInfo]) -> dict[str, Array]:
    folders: dict[str, dict[bytes, tuple[int, ...]]] = {}
    for m in members:
        folder, _, name = m.filename.replace("\\", "/").lstrip("/").rpartition("/")
        if name:
            entry = m.header_offset, m.compress_size, m.file_size, m.CRC, m.compress_type, m.flag_bits
            folders.setdefault(folder, {})[name.encode()] = entry
    return {
        "folders": np.array(list(folders), np.str_),
        "counts": np.array([len(files) for files in folders.values()], np.int64),
        "names": np.array([name for files in folders.values() for name in files], np.bytes_),
        "entries": np.array([entry for files in folders.values() for entry in files.values()], _ENTRY),
    }
