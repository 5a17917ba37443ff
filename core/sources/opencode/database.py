"""A read-only connection to OpenCode's database, which also holds its credentials."""

import errno
import os
import sqlite3
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from tokwatch.core.words import SECOND, wall_clock

V1, V2 = "message", "session_message"  # the message tables of 1.x and 2.x

_SESSION = {"id", "parent_id", "directory", "title", "version", "time_created", "time_updated"}
_ROW = {"session_id", "time_created", "time_updated", "data"}
# The only tables that are read, with the columns needed. SQLite refuses a statement that names any other.
_TABLES = {
    "session": _SESSION,
    "message": _ROW | {"id"},
    "part": _ROW | {"id", "message_id"},
    "session_v2": _SESSION,
    "session_message": _ROW | {"id", "type", "seq"},
    "session_part": _ROW | {"message_id", "ordinal"},
    "event_sequence": {"aggregate_id", "seq"},
}
_LAYOUTS = ((V1, "time_created", {"session", "part"}), (V2, "seq", {"session_v2"}))  # with order and other tables
_BUSY_SECONDS = 0.25
_RETRY_AFTER = 5 * SECOND
_UNKNOWN = "not a kind of OpenCode database that this tokwatch knows"


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self.problem = ""  # why it cannot be read just now
        self.generation = 0  # moves on whenever the content may have changed
        self.columns: dict[str, set[str]] = {}  # of the tables that are there and usable
        self.orders: dict[str, str] = {}  # each usable message table, with the indexed column that puts it in order
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._inode = self._failed_at = 0
        self._data_version = -1
        _DATABASES.add(self)

    def __del__(self) -> None:
        self.close()

    def refresh(self) -> None:
        """Increments `generation` if OpenCode has written. Raises OSError, without retrying after a recent failure."""
        if self.problem and 0 <= wall_clock() - self._failed_at < _RETRY_AFTER:
            raise OSError(errno.EIO, self.problem)
        status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EIO, "not a regular file")
        if status.st_ino != self._inode:
            self.close()
        self._inode, self.problem = status.st_ino, ""
        [(data_version,)] = self.rows("PRAGMA data_version")
        if data_version != self._data_version:
            self._read_schema()
            self._data_version = data_version
            self.generation += 1

    def note_failure(self, error: OSError) -> dict[str, str]:
        """Records a read error and delays retries, which wait on locks. Returns {path: reason} if the file exists."""
        if not self.problem and not isinstance(error, FileNotFoundError):
            self.problem, self._failed_at = error.strerror or str(error), wall_clock()
        self.close()
        return {self.path: self.problem} if self.problem else {}

    def rows(self, statement: str, *values: object) -> list[Any]:
        with self.snapshot() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Opens a read transaction. Keep it short: meanwhile the client cannot empty its write-ahead log."""
        with self._lock:
            try:
                self._connection = self._connection or _connect(self.path)
                with self._connection as connection:
                    connection.execute("BEGIN")
                    yield connection
            except sqlite3.Error as error:
                raise OSError(errno.EIO, _error_message(error)) from error

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection, self._data_version = None, -1

    def _read_schema(self) -> None:
        [(schema_version,)] = self.rows("PRAGMA schema_version")
        found = {table: {name for _, name, *_ in self.rows(f"PRAGMA table_info({table})")} for table in _TABLES}
        self.columns = {table: names for table, names in found.items() if names >= _TABLES[table]}
        self.orders = {table: order for table, order, others in _LAYOUTS if self.columns.keys() >= {table, *others}}
        is_known = (V2 if found["session_v2"] else V1) in self.orders
        if schema_version and not is_known:  # a file with no tables yet is one that the client is setting up
            raise OSError(errno.EIO, _UNKNOWN)


def _connect(path: str) -> sqlite3.Connection:
    # A Windows share's name must not become the host of the address.
    address = "file:" + Path(path).as_uri().removeprefix("file:")
    if not address.startswith("file:///"):
        address = address.replace("file://", "file:////", 1)
    connection = sqlite3.connect(
        f"{address}?mode=ro", uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = lambda text: text.decode(errors="replace")
    connection.set_authorizer(_allow_known_tables)
    return connection


def _allow_known_tables(action: int, table: str | None, *_: str | None) -> int:
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK


def _error_message(error: sqlite3.Error) -> str:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return "OpenCode's database is locked"
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return "OpenCode's database is damaged"
    if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
        return "no permission to open OpenCode's database, or to make SQLite's -shm file beside it"
    return str(error)


def close_all() -> None:
    """Closes every connection before a fork, as SQLite in the child would believe that it held the parent's locks."""
    for database in list(_DATABASES):
        database.close()


_DATABASES: WeakSet[Database] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=close_all)
