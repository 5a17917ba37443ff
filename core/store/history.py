"""The figures of transcripts, kept after the client has deleted them. This is the user's data, and never a cache."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import astuple

from tokwatch.core.errors import UserError
from tokwatch.core.model.events import Reading
from tokwatch.core.places import data_folder
from tokwatch.core.store.database import connected, is_damage
from tokwatch.core.store.figures import with_calls_of

FORMAT = 1
_LOCK_WAIT_SECONDS = 20.0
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
)


class KeptStream(NamedTuple):
    home: str  # see `home_key`
    session: str
    name: str  # the same for a stream wherever it is moved, and however it is counted
    project: str
    last_call: int
    modified: int
    figures: bytes  # empty where the record is damaged


class KeptSession(NamedTuple):
    mark: int  # differs when history has more of the session
    last_call: int


class _Newer(Exception):
    pass


class History:
    """Nothing that goes wrong here stops a command. It shows in `problems`."""

    def __init__(self, folder: str | None = None, patience: float = _LOCK_WAIT_SECONDS) -> None:
        self._patience = patience
        self.path = os.path.join(folder or data_folder(), "history.sqlite")
        self.problems: list[str] = []

    def identity(self) -> str:
        """Changes when the file is replaced, or anything is forgotten. Empty while it cannot be used."""
        identity = ""
        with self._using() as database:
            if database:
                [identity] = database.execute("SELECT identity FROM about").fetchone()
        return identity

    def sessions(self, homes: Iterable[str], deleting: Sequence[str] = ()) -> dict[str, KeptSession]:
        """In the `deleting` homes a stream's record can gain a call while the stream stays as it is."""
        keys, rows = list(homes), []
        mark = f"sum(CASE WHEN home IN ({_marks(deleting)}) THEN checksum ELSE 1 END)" if deleting else "count(*)"
        query = f"SELECT session, {mark}, max(last_call) FROM streams WHERE home IN ({_marks(keys)}) GROUP BY session"
        with self._using() as database:
            rows = database.execute(query, [*deleting, *keys]).fetchall() if database else []
        return {session: KeptSession(held, last_call) for session, held, last_call in rows}

    def streams(self, homes: Sequence[str], sessions: Iterable[str]) -> list[KeptStream]:
        query = f"SELECT {_COLUMNS} FROM streams WHERE session = ? AND home IN ({_marks(homes)})"
        found: list[KeptStream] = []
        with self._using() as database:
            if database:
                for session in sessions:
                    found += map(_checked, database.execute(query, [session, *homes]))
        if not all(stream.figures for stream in found):
            self._note(f"a record in {self.path} is damaged, and is left out")
        return [stream for stream in found if stream.figures]

    def all_streams(self, homes: Sequence[str] | None) -> list[KeptStream]:
        """Of these homes, or of all. Damaged ones are among them."""
        found: list[KeptStream] = []
        with self._using() as database:
            if database:
                found += map(_checked, database.execute(f"SELECT {_COLUMNS} FROM streams {_in(homes)}", homes or ()))
        return found

    def keep(self, streams: Sequence[KeptStream], deleting: Collection[str] = ()) -> bool:
        """Returns whether they are safe now. An earlier reading or a restored backup never replaces what is newer.

        In the `deleting` homes, whose client deletes calls, a record never loses one.
        """
        is_kept = not streams
        with self._using(writing=bool(streams)) as database:
            if database and streams:
                whole = [_with_kept_calls(database, each) if each.home in deleting else each for each in streams]
                database.executemany(_UPSERT, [(*stream, crc32(stream.figures)) for stream in whole])
                database.execute("COMMIT")
                is_kept = True
        return is_kept

    def readings(self, home: str, resetting_after: int = -1) -> list[Reading]:
        """Makes no file where there is none, so that asking leaves no trace."""
        query = "SELECT time, window, used, resets, refused, fell FROM readings WHERE home = ? AND resets > ?"
        rows = []
        if os.path.exists(self.path):
            with self._using() as database:
                rows = database.execute(query, [home, resetting_after]).fetchall() if database else []
        return [
            Reading(time, name, used, resets, bool(refused), bool(fell))
            for time, name, used, resets, refused, fell in rows
        ]

    def keep_readings(self, home: str, readings: Sequence[Reading]) -> bool:
        """Returns whether they are safe now."""
        is_kept = not readings
        if readings:
            with self._using(writing=True) as database:
                if database:
                    rows = [(home, *astuple(reading)) for reading in readings]
                    database.executemany("INSERT OR IGNORE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
                    database.execute("COMMIT")
                    is_kept = True
        return is_kept

    def count_readings(self, homes: Sequence[str] | None, resetting_before: int) -> int:
        """Of these homes, or of all. Makes no file where there is none."""
        query, count = f"SELECT count(*) FROM readings {_in(homes, 'resets < ?')}", 0
        if os.path.exists(self.path):
            with self._using() as database:
                if database:
                    [count] = database.execute(query, [resetting_before, *(homes or ())]).fetchone()
        return count

    def forget_readings(self, homes: Sequence[str] | None, resetting_before: int) -> None:
        with self._using(writing=True) as database:
            if database:
                database.execute(f"DELETE FROM readings {_in(homes, 'resets < ?')}", [resetting_before, *(homes or ())])
                database.execute("COMMIT")

    def move_home(self, old: str, new: str) -> None:
        """A record that the new home has too is the later one, and stays."""
        query = "SELECT 1 FROM streams WHERE home = :old UNION ALL SELECT 1 FROM readings WHERE home = :old LIMIT 1"
        has_any = False
        if os.path.exists(self.path):
            with self._using() as database:
                has_any = bool(database and database.execute(query, {"old": old}).fetchone())
        if not has_any:
            return
        with self._using(writing=True) as database:
            if database:
                for table in ("streams", "readings"):
                    database.execute(f"UPDATE OR IGNORE {table} SET home = ? WHERE home = ?", [new, old])
                    database.execute(f"DELETE FROM {table} WHERE home = ?", [old])
                database.execute("UPDATE about SET identity = hex(randomblob(8))")
                database.execute("COMMIT")

    def rewrite(self, homes: Sequence[str] | None, change: Callable[[KeptStream], KeptStream | None]) -> None:
        """Replaces or removes each stream of these homes, or of all, and frees the space. Raises UserError."""
        with self._using(writing=True) as database:
            if database:
                query = f"SELECT rowid, {_COLUMNS} FROM streams {_in(homes)}"
                for row, *fields in database.execute(query, homes or ()).fetchall():
                    before = _checked(fields)
                    if (after := change(before)) != before:
                        database.execute("DELETE FROM streams WHERE rowid = ?", [row])
                        if after:
                            database.execute(_UPSERT, (*after, crc32(after.figures)))
                database.execute("UPDATE about SET identity = hex(randomblob(8))")
                database.execute("COMMIT")
        if self.problems:
            raise UserError(self.problems[0])

    @contextmanager
    def _using(self, writing: bool = False) -> Iterator[sqlite3.Connection | None]:
        """None where the file cannot be opened. An error in the block ends it, and undoes what was not committed."""
        opened = False
        try:
            with connected(self.path, self._patience) as database:
                _migrate(database)
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                opened = True
                yield database
        except _Newer:
            self._note(f"{self.path} is from a newer tokwatch, so history is left out; update tokwatch")
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                self._set_aside()
            else:
                self._note(f"history cannot be used ({getattr(error, 'strerror', error)}): {self.path}")
        if not opened:
            yield None

    def _set_aside(self) -> None:
        aside = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        with suppress(OSError):
            os.rename(self.path, aside)
            self._note(f"history was damaged, and starts again; the old file is kept as {aside}")
            os.rename(f"{self.path}-journal", f"{aside}-journal")
        self.problems = self.problems or [f"history is damaged: {self.path}"]

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


@cache
def home_key(harness: str, folder: str) -> str:
    """The folder's path is not kept."""
    return f"{harness}-{crc32(os.fsencode(folder)):08x}"


def _with_kept_calls(database: sqlite3.Connection, stream: KeptStream) -> KeptStream:
    query = f"SELECT {_COLUMNS} FROM streams WHERE home = ? AND session = ? AND name = ?"
    row = database.execute(query, [stream.home, stream.session, stream.name]).fetchone()
    if row is None or not (kept := _checked(row)).figures:
        return stream
    figures = with_calls_of(kept.figures, stream.figures)
    return stream._replace(figures=figures, last_call=max(kept.last_call, stream.last_call))


def _checked(row: Sequence[object]) -> KeptStream:
    *fields, checksum = row
    stream = KeptStream._make(fields)
    is_whole = type(stream.figures) is bytes and crc32(stream.figures) == checksum
    return stream if is_whole else stream._replace(figures=b"")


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
        raise _Newer
    return int(version)


def _in(homes: Sequence[str] | None, condition: str = "TRUE") -> str:
    return f"WHERE {condition}" + (f" AND home IN ({_marks(homes)})" if homes else "")


def _marks(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))


_COLUMNS = ", ".join([*KeptStream._fields, "checksum"])
_UPSERT = (
    f"INSERT INTO streams ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (home, session, name) DO UPDATE SET"
    " project = excluded.project, last_call = excluded.last_call, modified = excluded.modified,"
    " checksum = excluded.checksum, figures = excluded.figures"
    " WHERE (excluded.checksum != checksum OR excluded.figures != figures)"
    " AND excluded.last_call >= last_call"
)
