"""Moving the bytes: many small members in one request, and a large file over several connections."""

import hashlib
import io
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ...errors import FormatError, UAVScenesError, naming
from ...files import atomic_path, naming_disk_errors
from ...release.zips import unpacking
from .. import runner
from ..outcomes import attempt
from .archives import Archive
from .members import Member
from .remote import RemoteFile

PIECE = 16 << 20
_GAP = 256 << 10  # cheaper to fetch than to spend a request on


@dataclass
class Transfer:
    connections: int
    count: Callable[[int], object]
    """Told of the bytes as they arrive."""

    def members(self, members: list[Member]) -> list[UAVScenesError]:
        """Returns the errors of those that are damaged."""
        small = [span for span in spans(members) if not _is_large(span[0])]
        found = runner.run_all(self._span, small, label="download", workers=self.connections, progress=False)
        errors = [error for span in found for error in span]
        for member in filter(_is_large, members):
            partial = partial_of(member.destination, f"{member.info.CRC:08x}")
            self._fetch(member.remote, member.start, member.end, partial)
            with partial.open("rb") as stream:
                errors += _unpack_all([member], stream)
            partial.unlink()
        return errors

    def whole(self, remote: RemoteFile, archive: Archive, path: Path) -> None:
        self._fetch(remote, 0, remote.size, partial := partial_of(path, archive.sha256[:8]))
        if sha256_of(partial) != archive.sha256:
            partial.unlink()
            raise FormatError(
                f"{remote.name}: the download fails its SHA-256 and is deleted. Try again, or a --mirror."
            )
        partial.replace(path)

    def _span(self, members: list[Member]) -> list[UAVScenesError]:
        data = members[0].remote.read(members[0].start, members[-1].end, self.count)
        return _unpack_all(members, io.BytesIO(data))

    def _fetch(self, remote: RemoteFile, start: int, end: int, partial: Path) -> None:
        """Goes on from what `partial` holds."""
        partial.touch()
        with naming_disk_errors(partial), partial.open("r+b") as stream:
            self.count(held := stream.seek(min(partial.stat().st_size, end - start)))
            if not remote.ranged:
                stream.writelines(remote.chunks(start + held, end, self.count))
            else:
                runner.run_all(
                    lambda at: remote.read(at, min(at + PIECE, end), self.count),
                    range(start + held, end, PIECE),
                    label="download",
                    workers=self.connections,
                    progress=False,
                    then=stream.write,
                )
            stream.truncate()


def spans(members: list[Member]) -> Iterator[list[Member]]:
    """Neighbours in one zip, which one request can fetch."""
    span: list[Member] = []
    for member in sorted(members, key=lambda member: (member.remote.name, member.start)):
        if span and (
            member.remote is not span[0].remote
            or member.start - span[-1].end > _GAP
            or member.end - span[0].start > PIECE
        ):
            yield span
            span = []
        span.append(member)
    if span:
        yield span


def spare_room(members: list[Member]) -> int:
    """The bytes that a large member takes until it is unpacked."""
    return max((member.end - member.start for member in filter(_is_large, members)), default=0)


def partial_of(path: Path, content: str) -> Path:
    """Hidden, so that it is not read as data, and named by its content, so that no other file goes on from it."""
    return path.with_name(f".{path.name}.{content}.download")


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_large(member: Member) -> bool:
    return member.end - member.start > PIECE


def _unpack_all(members: list[Member], stream: IO[bytes]) -> list[UAVScenesError]:
    """`stream` begins with the first of them."""

    def unpack(member: Member) -> None:
        stream.seek(member.start - members[0].start)
        with (
            naming(f"{member.remote.name}/{member.info.filename}"),
            unpacking(stream, member.info) as content,
            atomic_path(member.destination) as partial,
            partial.open("wb") as output,
        ):
            shutil.copyfileobj(content, output, 1 << 20)
            member.remove_other_copy()

    return [error for member in members if (error := attempt(unpack, member).error)]
