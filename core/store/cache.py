"""A SQLite cache of results between runs. Any error in it counts as a miss."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

from msgspec.structs import astuple

from tokwatch.core.model.streams import Stream, file_of
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.database import is_damage, open_database

_LOCK_WAIT_SECONDS = 0.2
_BETWEEN_FIELDS = "\x1f"
_FORMER_FILE = "digests.sqlite"  # it holds titles too, so it must not be left behind


class CacheEntry(NamedTuple):
    name: str
    content: bytes
    streams: Sequence[Stream]  # those that it was made from. It may quote them, so it goes when any of them does.


class Cache:
    """Stores bytes by name. Each kind of entry has its own namespace, called a shelf."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "cache.sqlite")

    def load(self, shelf: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        """Returns the valid entries with these names, or all of the shelf's if no names are given."""
        query = "SELECT name, checksum, content FROM entries WHERE shelf = ?"
        if names is None:
            rows = self._run(query, [[_key(shelf)]])
        else:
            rows = self._run(f"{query} AND name = ?", [(_key(shelf), _key(name)) for name in names])
        return {
            name.decode(errors="surrogatepass"): content
            for name, checksum, content in rows
            if type(name) is bytes and type(content) is bytes and checksum == _checksum(name, content)
        }

    def save(self, shelf: str, entries: Iterable[CacheEntry]) -> None:
        rows = (
            (_key(shelf), _key(name), b"\0".join(map(_encode_stream, streams)), _checksum(_key(name), content), content)
            for name, content, streams in entries
        )
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

    def remove(self, shelf: str, names: Iterable[str]) -> None:
        self._run("DELETE FROM entries WHERE shelf = ? AND name = ?", [(_key(shelf), _key(name)) for name in names])

    def forget_deleted(self, known_to_exist: Iterable[Stream], sources: Sources) -> None:
        known = {b"", *map(_encode_stream, known_to_exist)}
        exists = cache(partial(_stream_exists, sources))
        gone = [
            (row,)
            for row, streams in self._run("SELECT rowid, streams FROM entries INDEXED BY by_streams", [()])
            if type(streams) is not bytes or not all(map(exists, set(streams.split(b"\0")) - known))
        ]
        self._run("DELETE FROM entries WHERE rowid = ?", gone)

    def exists(self) -> bool:
        return os.path.exists(self._path)

    def clear(self) -> None:
        with suppress(OSError):
            os.remove(self._path)

    def _run(self, statement: str, bindings: Iterable[Sequence[object]]) -> list[tuple[Any, ...]]:
        """Runs a statement once for each binding, in one transaction. Returns all rows, or none after an error."""
        bindings = iter(bindings)
        if (first := next(bindings, None)) is None:
            return []
        try:
            with open_database(self._path, _LOCK_WAIT_SECONDS) as database:
                database.execute("PRAGMA synchronous = OFF")
                if not os.path.getsize(self._path):
                    self._create(database)
                database.execute("BEGIN")
                rows = [row for values in chain([first], bindings) for row in database.execute(statement, values)]
                database.execute("COMMIT")
                return rows
        except (sqlite3.Error, OSError, ValueError) as error:
            if is_damage(error):
                self.clear()
        return []

    def _create(self, database: sqlite3.Connection) -> None:
        database.executescript(
            "PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE;"
            "CREATE TABLE IF NOT EXISTS entries (shelf, name, streams, checksum, content, PRIMARY KEY (shelf, name));"
            "CREATE INDEX IF NOT EXISTS by_streams ON entries (streams); COMMIT"
        )
        with suppress(OSError):
            os.remove(os.path.join(os.path.dirname(self._path), _FORMER_FILE))


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")  # a file's name need not be UTF-8


def _encode_stream(stream: Stream) -> bytes:
    """Encodes a stream for a later check that it exists: its id, plus its other fields if it shares a file."""
    return _key(_BETWEEN_FIELDS.join([stream.id, *astuple(stream)]) if "#" in stream.id else stream.id)


def _stream_exists(sources: Sources, reference: bytes) -> bool:
    """Whether the encoded stream still exists. One that shares a file is assumed to, unless its source denies it."""
    try:
        stream_id, *fields = reference.decode(errors="surrogatepass").split(_BETWEEN_FIELDS)
        if file_of(stream_id) == stream_id:
            return os.path.exists(stream_id)
        stream = Stream(*fields)  # type: ignore[arg-type]
        if (stream.harness, stream.home) in sources.homes:
            sources.of(stream).version(stream)
    except (FileNotFoundError, ValueError, TypeError):
        return False
    except OSError:  # it is locked, perhaps
        pass
    return True


def _checksum(name: bytes, content: bytes) -> int:
    """Returns a checksum of an entry and of tokwatch's code, so that another version's entry reads as corrupt."""
    return crc32(content, crc32(name, _code_checksum()))


@cache
def _code_checksum() -> int:
    return crc32(repr(sorted(_file_stamps(os.path.dirname(os.path.dirname(__file__))))).encode())


def _file_stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    """Yields the name, size and mtime of each file below a folder: a cheaper sign of change than its content."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__":
                yield from _file_stamps(entry.path)
