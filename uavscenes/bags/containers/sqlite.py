"""ROS 2's SQLite files."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...arrays import Array, Bytes
from ...errors import FormatError
from .container import LOCATION, Channel, Container, Handles

T = TypeVar("T")

MAGIC = b"SQLite format 3\0"


class SqliteFile(Container):
    """A message's block is its channel, and its offset its row."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._connections = Handles(self._connect)
        try:
            self._rows = self._ask(self._load)
        except BaseException:
            self.close()
            raise

    def count(self, channel: int) -> int:
        return int(np.count_nonzero(self._rows["block"] == channel))

    def locations(self, channel: int) -> Array:
        return self._rows[self._rows["block"] == channel]

    def read(self, block: int, offset: int, limit: int | None = None) -> Bytes:
        def fetch(database: sqlite3.Connection) -> bytes:
            with database.blobopen("messages", "data", offset, readonly=True) as blob:
                return blob.read(-1 if limit is None else limit)

        return self._ask(fetch)

    def close(self) -> None:
        self._connections.close()

    def _load(self, database: sqlite3.Connection) -> Array:
        for number, *names in database.execute("SELECT id, name, type, serialization_format FROM topics"):
            self.channels[number] = Channel.of(*map(str, names))
        return np.fromiter(database.execute("SELECT timestamp, topic_id, id FROM messages"), LOCATION)

    def _ask(self, query: Callable[[sqlite3.Connection], T]) -> T:
        try:
            database = self._connections.take()
            try:
                return query(database)
            finally:
                self._connections.give_back(database)
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise FormatError(f"the database is damaged, cut short or not a ROS 2 bag: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        # A killed recorder leaves messages in a log beside the file. Without locks and shared memory,
        # SQLite reads that log and still writes nothing.
        logged = Path(f"{self.path.resolve()}-wal").exists()
        options = f"vfs={'win32' if os.name == 'nt' else 'unix'}-none" if logged else "immutable=1"
        address = f"{self.path.absolute().as_uri()}?mode=ro&{options}"
        database = sqlite3.connect(address, uri=True, check_same_thread=False, isolation_level=None)
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("BEGIN")  # or each message would be a transaction of its own
        return database
