"""What an output folder holds of an export, so that a second one resumes it and never mixes with it."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import deflate
import msgspec
import numpy as np

from ...arrays import Bytes
from ...errors import FormatError, UsageError
from ...files import prepare_folder, write_atomic

NAME = ".uavscenes_export.json"
VERSION = 1


class _Stored(msgspec.Struct):
    version: int
    format: str = ""
    plan: str = ""
    paths: list[str] = []
    index: dict[str, int] = {}
    """The CRC-32 of each index file as it was written."""


class Record:
    """Opening it claims the folder. `overwrite` first removes the earlier export, so a killed run leaves none of it."""

    def __init__(
        self,
        out: Path,
        name: str,
        basis: Iterable[object],
        paths: list[str],
        derived: Iterable[str],
        *,
        overwrite: bool,
    ) -> None:
        self._out, self._overwrite = out, overwrite
        self._stored, old = _Stored(VERSION, name, _digest(basis), paths), self._read()
        if old and not overwrite:
            if (old.format, old.plan, old.paths) != (name, self._stored.plan, paths):
                raise UsageError(
                    f"{out} holds a {old.format} export with other frames, options or calibration. "
                    "Pass --overwrite to replace it, or another --out."
                )
            self._stored = old
            return
        taken = [path for path in (*paths, *derived) if os.path.lexists(f"{out}/{path}")] if out.exists() else []
        if taken and not overwrite:
            raise UsageError(f"{out / taken[0]} exists; --overwrite replaces it")
        self.remove([*taken, *(old.paths if old else ()), *(old.index if old else ())])
        prepare_folder(out)
        self._write()

    def write_index(self, name: str, content: Bytes) -> None:
        """It is renewed as frames are added, but not once someone has edited it."""
        path, checksum = self._out / name, deflate.crc32(content)
        old = deflate.crc32(path.read_bytes()) if path.exists() else None
        if old not in (None, checksum, self._stored.index.get(name)) and not self._overwrite:
            raise UsageError(f"{path} was edited, or is not from this export. Move it, or pass --overwrite.")
        if old != checksum:
            prepare_folder(path.parent)
            write_atomic(path, content)
        if self._stored.index.get(name) != checksum:
            self._stored.index[name] = checksum
            self._write()

    def remove(self, names: Iterable[str]) -> None:
        """With the folders that this leaves empty, which a reader would take for samples."""
        paths = [self._out / name for name in names]
        for path in paths:
            path.unlink(missing_ok=True)
        folders = {folder for path in paths for folder in path.relative_to(self._out).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                (self._out / folder).rmdir()

    def _read(self) -> _Stored | None:
        if not (path := self._out / NAME).exists():
            return None
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        except msgspec.DecodeError as error:
            raise FormatError(f"{path}: damaged ({error}). Delete it, and pass --overwrite.") from None
        if stored.version > VERSION:
            raise FormatError(f"{path}: format version {stored.version}, and {VERSION} is known. Upgrade uavscenes.")
        for name in map(PureWindowsPath, [*stored.paths, *stored.index]):
            if name.root or ".." in name.parts:
                raise FormatError(f"{path}: {name} is outside the folder. Delete this file, and pass --overwrite.")
        return stored

    def _write(self) -> None:
        write_atomic(self._out / NAME, msgspec.json.encode(self._stored))


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()
