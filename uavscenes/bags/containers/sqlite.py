"""ROS 2's SQLite files."""

import shutil
import sqlite3
import struct
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ...arrays import Array, Bytes
from ...errors import FormatError
from .container import LOCATION, Channel, Container, Handles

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
        with self.path.open("rb") as stream:
            page_size, pages = struct.unpack(">16xH10xI", stream.read(32))
        page_size, size = page_size if page_size > 1 else 65536, self.path.stat().st_size
        if pages * page_size <= size:
            return np.fromiter(database.execute("SELECT timestamp, topic_id, id FROM messages"), LOCATION)
        if size % page_size:
            raise FormatError("the database is cut short inside a page, whose missing bytes would read as zeros")
        rows: list[tuple[int, int, int]] = []
        with suppress(sqlite3.DatabaseError):
            # One by one, because a cursor reads ahead and would fail a row early.
            query = "SELECT timestamp, topic_id, id, data FROM messages WHERE id = ?"
            while row := database.execute(query, (len(rows) + 1,)).fetchone():
                rows.append(row[:3])
        self.cut = f"the database is cut short. {len(rows)} whole messages were recovered; whatever followed is lost"
        return np.array(rows, LOCATION)

    def _ask[T](self, query: Callable[[sqlite3.Connection], T]) -> T:
        try:
            database = self._connections.take()
            try:
                return query(database)
            finally:
                self._connections.give_back(database)
        except (sqlite3.Error, TypeError, ValueError) as error:
            raise FormatError(f"the database is damaged, cut short or not a ROS 2 bag: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.absolute().as_uri()}?mode=ro&immutable=1"
        database = sqlite3.connect(address, uri=True, check_same_thread=False, isolation_level=None)
        database.execute("PRAGMA writable_schema = ON")  # lets it read a file that is shorter than its header says
        database.execute("BEGIN")  # or each message would be a transaction of its own
        return database


def has_log(path: Path) -> bool:
    """A killed recorder can leave messages in a write-ahead log beside the file."""
    log = Path(f"{path.resolve()}-wal")
    return log.is_file() and log.stat().st_size > 0


def copy_with_log(path: Path, folder: Path) -> Path:
    """A copy with the log merged in. SQLite cannot read a log without changing files beside it."""
    copy = Path(shutil.copyfile(path, folder / "copy.db3"))
    shutil.copyfile(f"{path.resolve()}-wal", f"{copy}-wal")
    try:
        with closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise FormatError(f"the database or its log is damaged: {error}") from error
    return copy
