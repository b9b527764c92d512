"""ROS 2's SQLite files."""

import os
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...arrays import Array, Bytes
from ...errors import FormatError
from .container import LOCATION, Channel, Container, Handles

MAGIC = b"SQLite format 3\0"


class SqliteFile(Container):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connections = Handles(self._connect)
        self._rows: dict[int, array[int]] = defaultdict(lambda: array("q"))
        try:
            with self._database() as database:
                for number, *names in database.execute("SELECT id, name, type, serialization_format FROM topics"):
                    self.channels[number] = Channel.of(*map(str, names))
                for channel, time, row in database.execute("SELECT topic_id, timestamp, id FROM messages"):
                    self._rows[channel].extend((time, 0, row))
        except BaseException:
            self.close()
            raise

    def count(self, channel: int) -> int:
        return len(self._rows[channel]) * 8 // LOCATION.itemsize

    def locations(self, channel: int) -> Array:
        return np.array(self._rows[channel], np.int64).view(LOCATION)

    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        with self._database() as database, database.blobopen("messages", "data", offset, readonly=True) as blob:
            return blob.read(-1 if limit is None else limit)

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connections.take()
            try:
                yield database
            finally:
                self._connections.give_back(database)
        except (sqlite3.Error, TypeError) as error:
            raise FormatError(f"the database is damaged, cut short or not a ROS 2 bag: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        # A killed recorder leaves messages in a log beside the file. Without locks and shared memory,
        # SQLite reads that log and still writes nothing.
        logged = Path(f"{self.path.resolve()}-wal").exists()
        options = f"vfs={'win32' if os.name == 'nt' else 'unix'}-none" if logged else "immutable=1"
        database = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?mode=ro&{options}", uri=True, check_same_thread=False
        )
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        return database
