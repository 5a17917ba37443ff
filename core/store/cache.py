"""Work that is kept between runs. Whatever goes wrong here, the answer is the same, only slower."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

from msgspec.structs import astuple

from tokwatch.core.model.streams import Stream
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.database import connected, is_damage
from tokwatch.core.store.parts import file_of

_LOCK_WAIT_SECONDS = 0.2
_NAMES_PER_QUERY = 500
_BETWEEN_FIELDS = "\x1f"
_FORMER_FILE = "digests.sqlite"  # it holds titles too, so it must not be left behind


class Entry(NamedTuple):
    name: str
    content: bytes
    streams: Sequence[Stream]  # those that it was made from. It may quote them, so it goes when any of them does.


class Cache:
    """Entries are kept on shelves, each with a name."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, "cache.sqlite")

    def load(self, shelf: str, names: Sequence[str] | None = None) -> dict[str, bytes]:
        """Without names, all on the shelf."""
        query, rows = "SELECT name, checksum, content FROM entries WHERE shelf = ?", []
        if names is None:
            rows = self._run(query, [[_key(shelf)]])
        for first in range(0, len(names or ()), _NAMES_PER_QUERY):
            some = [_key(name) for name in (names or ())[first : first + _NAMES_PER_QUERY]]
            rows += self._run(f"{query} AND name IN ({','.join('?' * len(some))})", [[_key(shelf), *some]])
        return {
            name.decode(errors="surrogatepass"): content
            for name, checksum, content in rows
            if type(name) is bytes and type(content) is bytes and checksum == _checksum(name, content)
        }

    def save(self, shelf: str, entries: Iterable[Entry]) -> None:
        rows = (
            (_key(shelf), _key(name), b"\0".join(map(_reference, streams)), _checksum(_key(name), content), content)
            for name, content, streams in entries
        )
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)

    def remove(self, shelf: str, names: Iterable[str]) -> None:
        self._run("DELETE FROM entries WHERE shelf = ? AND name = ?", [(_key(shelf), _key(name)) for name in names])

    def forget_deleted(self, known_to_exist: Iterable[Stream], sources: Sources) -> None:
        known = {b"", *map(_reference, known_to_exist)}
        exists = cache(partial(_exists, sources))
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
        """One transaction."""
        bindings = iter(bindings)
        if (first := next(bindings, None)) is None:
            return []
        try:
            with connected(self._path, _LOCK_WAIT_SECONDS) as database:
                database.execute("PRAGMA synchronous = OFF")
                if not os.path.getsize(self._path):
                    self._create(database)
                database.execute("BEGIN")
                rows = list(_results(database, statement, chain([first], bindings)))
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


def _results(database: sqlite3.Connection, statement: str, bindings: Iterable[Sequence[object]]) -> Iterator[Any]:
    for values in bindings:
        yield from database.execute(statement, values)


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")  # a file's name need not be UTF-8


def _reference(stream: Stream) -> bytes:
    """Its id; and for what may be a part of a file, all that it takes to ask its source."""
    return _key(_BETWEEN_FIELDS.join([stream.id, *astuple(stream)]) if "#" in stream.id else stream.id)


def _exists(sources: Sources, reference: bytes) -> bool:
    """A part stays for as long as its file does, unless its source is open and says that it has gone."""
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
    """Covers the code that made the entry too, so an entry from another version reads as corrupt."""
    return crc32(content, crc32(name, _code_checksum()))


@cache
def _code_checksum() -> int:
    return crc32(repr(sorted(_file_stamps(os.path.dirname(os.path.dirname(__file__))))).encode())


def _file_stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    """Reading the files themselves would take a twentieth of a status line's run."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__":
                yield from _file_stamps(entry.path)
