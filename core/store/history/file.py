"""The figures of transcripts, kept after the client has deleted them. This is the user's data, and never a cache."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

from msgspec.structs import astuple

from tokwatch.core.errors import UserError
from tokwatch.core.model.events import Reading
from tokwatch.core.places import data_folder
from tokwatch.core.store.codec import encode
from tokwatch.core.store.database import is_damage, open_database
from tokwatch.core.store.history.records import StreamFigures, decode_figures, merge_figures

FORMAT = 2
_LOCK_WAIT_SECONDS = 20.0
_DAMAGED = ".damaged-"
# Entry N takes a file from format N to the next. Add to this list; never change what has been released.
_MIGRATIONS = (
    (
        "CREATE TABLE about (identity TEXT NOT NULL)",
        "INSERT INTO about VALUES (hex(randomblob(8)))",
        "CREATE TABLE streams (home TEXT NOT NULL, session TEXT NOT NULL, name TEXT NOT NULL, project TEXT NOT NULL,"
        " last_call INTEGER NOT NULL, modified INTEGER NOT NULL, checksum INTEGER NOT NULL, figures BLOB NOT NULL)",
        "CREATE UNIQUE INDEX streams_by_name ON streams (home, session, name)",
        "CREATE INDEX streams_by_session ON streams (home, session, last_call)",
        "CREATE TABLE readings (home TEXT NOT NULL, time INTEGER NOT NULL, window TEXT NOT NULL, used REAL NOT NULL,"
        " resets INTEGER NOT NULL, refused INTEGER NOT NULL, fell INTEGER NOT NULL,"
        " PRIMARY KEY (home, resets, window, time, used)) WITHOUT ROWID",
    ),
    (),  # the same tables, but labels may be longer, and a reader of format 1 fails on those
)


class HistoryRecord(NamedTuple):
    """What history stores of one stream."""

    home: str  # see `home_key`
    session: str
    name: str  # the same for a stream wherever it is moved, and however it is counted
    project: str
    last_call: int
    modified: int
    figures: bytes  # empty where the record is damaged


class SessionInHistory(NamedTuple):
    checksum: int  # differs when history has more of the session
    last_call: int


class _NewerFormatError(Exception):
    pass


class History:
    """The history file. Nothing that goes wrong with it stops a command: it is noted in `problems`."""

    def __init__(self, folder: str | None = None, patience: float = _LOCK_WAIT_SECONDS) -> None:
        self._patience = patience
        self.path = os.path.join(folder or data_folder(), "history.sqlite")
        self.problems: list[str] = []

    def loss_warnings(self) -> list[str]:
        """Returns a data-loss warning for each damaged history file that was set aside and is still on disk."""
        folder, name = os.path.split(self.path)
        try:
            aside = [each for each in os.listdir(folder) if each.startswith(name + _DAMAGED)]
        except OSError:
            return []
        return [
            "history was damaged, and may have lost calls whose transcripts are gone;"
            f" the old file is kept as {os.path.join(folder, each)} (delete it to end this note)"
            for each in sorted(aside)
            if not each.endswith("-journal")
        ]

    def identity(self) -> str:
        """A random id of this database, renewed when it is replaced or records are removed. Empty if it is unusable."""
        return "".join(identity for [identity] in self._rows("SELECT identity FROM about", ()))

    def sessions(self, homes: Iterable[str]) -> dict[str, SessionInHistory]:
        keys = list(homes)
        query = f"SELECT session, sum(checksum), max(last_call) FROM streams {_where_home_in(keys)} GROUP BY session"
        return {session: SessionInHistory(*figures) for session, *figures in self._rows(query, keys)}

    def has_home(self, home: str) -> bool:
        """Whether history holds anything of this client's folder. Asking never creates the file."""
        query = "SELECT 1 FROM streams WHERE home = ? UNION ALL SELECT 1 FROM readings WHERE home = ? LIMIT 1"
        return os.path.exists(self.path) and bool(self._rows(query, [home, home]))

    def streams(self, homes: Sequence[str], sessions: Iterable[str]) -> list[HistoryRecord]:
        """The undamaged records of these sessions."""
        query = f"SELECT {_COLUMNS} FROM streams WHERE session = ? AND home IN ({_placeholders(homes)})"
        found = [_record_from_row(row) for row in self._rows(query, *([session, *homes] for session in sessions))]
        if not all(record.figures for record in found):
            self._note_problem(f"a record in {self.path} is damaged, and is left out")
        return [record for record in found if record.figures]

    def all_records(self, homes: Sequence[str] | None) -> list[HistoryRecord]:
        """Every record of these homes, or of all if None. Damaged ones are included."""
        return [
            _record_from_row(row)
            for row in self._rows(f"SELECT {_COLUMNS} FROM streams {_where_home_in(homes)}", homes or ())
        ]

    def keep(self, streams: Sequence[HistoryRecord]) -> bool:
        """Merges each record with the stored one, so that no call is lost. Returns whether that succeeded."""

        def merge(database: sqlite3.Connection) -> None:
            for record in streams:
                _merge_record(database, record)

        return not streams or self._transact(merge, writing=True)

    def readings(self, home: str, resetting_after: int = -1) -> list[Reading]:
        """An account's stored readings of its limits. Asking never creates the file."""
        query = "SELECT time, window, used, resets, refused, fell FROM readings WHERE home = ? AND resets > ?"
        rows = self._rows(query, [home, resetting_after]) if os.path.exists(self.path) else []
        return [
            Reading(time, name, used, resets, bool(refused), bool(fell))
            for time, name, used, resets, refused, fell in rows
        ]

    def keep_readings(self, home: str, readings: Sequence[Reading]) -> bool:
        """Stores readings of an account's limits. Returns whether that succeeded."""
        rows = [(home, *astuple(reading)) for reading in readings]
        return not rows or self._transact(lambda database: database.executemany(_ADD_READING, rows), writing=True)

    def count_readings(self, homes: Sequence[str] | None, resetting_before: int) -> int:
        """Counts the readings that `forget_readings` would remove. Asking never creates the file."""
        query = f"SELECT count(*) FROM readings {_where_home_in(homes, 'resets < ?')}"
        rows = self._rows(query, [resetting_before, *(homes or ())]) if os.path.exists(self.path) else []
        return sum(count for [count] in rows)

    def forget_readings(self, homes: Sequence[str] | None, resetting_before: int) -> None:
        statement, values = (
            f"DELETE FROM readings {_where_home_in(homes, 'resets < ?')}",
            [resetting_before, *(homes or ())],
        )
        self._transact(lambda database: database.execute(statement, values), writing=True)

    def move_home(self, old: str, new: str) -> None:
        """Moves all records and readings stored under one client folder's key to another key."""

        def move(database: sqlite3.Connection) -> None:
            for row in database.execute(f"SELECT {_COLUMNS} FROM streams WHERE home = ?", [old]).fetchall():
                if (record := _record_from_row(row)).figures:
                    _merge_record(database, record._replace(home=new))
            database.execute("UPDATE OR IGNORE readings SET home = ? WHERE home = ?", [new, old])
            for table in ("streams", "readings"):
                database.execute(f"DELETE FROM {table} WHERE home = ?", [old])
            database.execute(_RENEW_IDENTITY)

        if self.has_home(old):
            self._transact(move, writing=True)

    def rewrite(self, homes: Sequence[str] | None, change: Callable[[HistoryRecord], HistoryRecord | None]) -> None:
        """Replaces each record of these homes (None: all) with `change(record)`; None deletes it. Raises UserError."""

        def change_each(database: sqlite3.Connection) -> None:
            query = f"SELECT rowid, {_COLUMNS} FROM streams {_where_home_in(homes)}"
            for row, *fields in database.execute(query, homes or ()).fetchall():
                before = _record_from_row(fields)
                if (after := change(before)) != before:
                    database.execute("DELETE FROM streams WHERE rowid = ?", [row])
                    if after:
                        _write_record(database, after)
            database.execute(_RENEW_IDENTITY)

        self._transact(change_each, writing=True)
        if self.problems:
            raise UserError(self.problems[0])

    def _rows(self, query: str, *bindings: Sequence[object]) -> list[Any]:
        """Runs the query once for each binding, and returns all rows. Returns none if the file cannot be used."""
        rows: list[Any] = []

        def fetch(database: sqlite3.Connection) -> None:
            rows[:] = [row for values in bindings for row in database.execute(query, values)]

        self._transact(fetch)
        return rows

    def _transact(self, work: Callable[[sqlite3.Connection], object], writing: bool = False) -> bool:
        """Runs work in a transaction, and returns whether it was committed. A damaged file is rebuilt first."""
        for may_rebuild in (True, False):
            file = _inode(self.path)
            try:
                with open_database(self.path, self._patience) as database:
                    _migrate(database)
                    database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                    work(database)
                    database.execute("COMMIT")
                return True
            except _NewerFormatError:
                self._note_problem(f"{self.path} is from a newer tokwatch, so history is left out; update tokwatch")
            except (sqlite3.Error, OSError) as error:
                if may_rebuild and is_damage(error):
                    with suppress(sqlite3.Error, OSError):  # the second try then reports the damage
                        self._rebuild(file)
                    continue
                self._note_problem(f"history cannot be used ({getattr(error, 'strerror', error)}): {self.path}")
            break
        return False

    def _rebuild(self, damaged_file: int) -> None:
        """Replaces the damaged file with a new one that holds its readable rows, and keeps a copy of the old one."""
        import shutil  # both imports are slow, and seldom needed

        from tokwatch.core.store.history.salvage import readable_rows

        unique = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        draft, aside = f"{self.path}.draft-{unique}", f"{self.path}{_DAMAGED}{unique}"
        leftovers = [draft, aside]
        try:
            shutil.copy(self.path, aside)
            with open_database(draft, self._patience) as database, open(aside, "rb") as file:
                _migrate(database)
                database.execute("BEGIN")
                for row in readable_rows(file.read()):
                    _put_salvaged(database, row)
                database.execute("COMMIT")
            if _inode(self.path) == damaged_file:  # or another process has rebuilt it meanwhile
                os.replace(draft, self.path)
                leftovers.clear()
        finally:
            for path in leftovers:
                with suppress(OSError):
                    os.remove(path)

    def _note_problem(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


@cache
def home_key(harness: str, folder: str) -> str:
    """The key that a client's folder is stored under. It is a checksum, so that the path is not kept."""
    return f"{harness}-{crc32(os.fsencode(folder)):08x}"


def is_superseded(stored: HistoryRecord, figures: StreamFigures, modified: int) -> bool:
    """Whether the record was written by tokwatch 0.2 from a transcript that has not changed since.

    Such a record is replaced rather than merged, as 0.2 may have counted copied calls as new ones.
    """
    return not figures.is_merged and stored.modified == modified


def _merge_record(database: sqlite3.Connection, record: HistoryRecord) -> None:
    query = f"SELECT {_COLUMNS} FROM streams WHERE home = ? AND session = ? AND name = ?"
    row = database.execute(query, [record.home, record.session, record.name]).fetchone()
    stored = _record_from_row(row) if row else None
    if stored and stored.figures and stored.figures != record.figures:
        earlier = decode_figures(stored.figures)
        if not is_superseded(stored, earlier, record.modified):
            later = merge_figures(earlier, decode_figures(record.figures))
            later.is_merged = True
            record = record._replace(figures=encode(later), last_call=max(stored.last_call, record.last_call))
    if record != stored:
        _write_record(database, record)


def _write_record(database: sqlite3.Connection, record: HistoryRecord) -> None:
    statement = f"INSERT OR REPLACE INTO streams ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    database.execute(statement, (*record, crc32(record.figures)))


def _put_salvaged(database: sqlite3.Connection, row: list[Any]) -> None:
    """Stores a row from a damaged file. The types of its values, in SQLite's own order, tell its table."""
    match row:
        case [str(), str(), str(), str(), int(), int(), int(checksum), bytes(figures)] if crc32(figures) == checksum:
            _merge_record(database, HistoryRecord._make([*row[:6], figures]))
        case [str(home), int(resets), str(window), int(when), int(used) | float(used), int(refused), int(fell)]:
            database.execute(_ADD_READING, [home, when, window, used, resets, refused, fell])


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _record_from_row(row: Sequence[object]) -> HistoryRecord:
    """The record in a row of the table, with empty figures if its checksum fails."""
    *fields, checksum = row
    record = HistoryRecord._make(fields)
    is_whole = type(record.figures) is bytes and crc32(record.figures) == checksum
    return record if is_whole else record._replace(figures=b"")


def _migrate(database: sqlite3.Connection) -> None:
    if _format_of(database) == FORMAT:
        return
    database.execute("PRAGMA auto_vacuum = FULL")  # takes effect only in a new file
    database.execute("BEGIN IMMEDIATE")
    for statements in _MIGRATIONS[_format_of(database) :]:  # another process may have been first
        for statement in statements:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT}")
    database.execute("COMMIT")


def _format_of(database: sqlite3.Connection) -> int:
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise _NewerFormatError
    return int(version)


def _where_home_in(homes: Sequence[str] | None, condition: str = "TRUE") -> str:
    return f"WHERE {condition}" + (f" AND home IN ({_placeholders(homes)})" if homes else "")


def _placeholders(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))


_COLUMNS = ", ".join([*HistoryRecord._fields, "checksum"])
_ADD_READING = "INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)"
_RENEW_IDENTITY = "UPDATE about SET identity = hex(randomblob(8))"
