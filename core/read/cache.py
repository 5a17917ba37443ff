"""Digests kept between runs, in SQLite. Whatever goes wrong here, the answer is the same, only slower."""

import os
import pickle
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from typing import Any
from zlib import crc32

from tokwatch.core.read.digest import Digest

_SCHEMA = "CREATE TABLE IF NOT EXISTS digests (path BLOB PRIMARY KEY, checksum INTEGER, digest BLOB)"
_LOCK_WAIT_SECONDS = 0.1
_PATHS_PER_QUERY = 500


def pack(digest: Digest) -> bytes:
    return pickle.dumps(digest, pickle.HIGHEST_PROTOCOL)


def unpack(packed: bytes) -> Digest:
    digest: Digest = pickle.loads(packed)
    return digest


class Cache:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path = os.path.join(folder, "digests.sqlite")

    def load(self, paths: list[str]) -> dict[str, Digest]:
        digests = {}
        for first in range(0, len(paths), _PATHS_PER_QUERY):
            names = {os.fsencode(path): path for path in paths[first : first + _PATHS_PER_QUERY]}
            query = f"SELECT path, checksum, digest FROM digests WHERE path IN ({','.join('?' * len(names))})"
            for name, checksum, packed in self._run(query, [list(names)]):
                if name in names and type(packed) is bytes and checksum == _checksum(packed):
                    digests[names[name]] = unpack(packed)
        return digests

    def save(self, packed_by_path: dict[str, bytes]) -> None:
        if packed_by_path:
            rows = [(os.fsencode(path), _checksum(packed), packed) for path, packed in packed_by_path.items()]
            self._run("INSERT OR REPLACE INTO digests VALUES (?, ?, ?)", rows)

    def forget_deleted(self, known_to_exist: Collection[str]) -> None:
        names = [name for (name,) in self._run("SELECT path FROM digests", [()]) if type(name) is bytes]
        gone = [(name,) for name in names if os.fsdecode(name) not in known_to_exist and not os.path.exists(name)]
        if gone:
            self._run("DELETE FROM digests WHERE path = ?", gone)

    def _run(self, statement: str, bindings: Iterable[Collection[object]]) -> list[tuple[Any, ...]]:
        """One transaction on a connection of its own, so that any thread may call and no lock is kept."""
        try:
            database = self._connect()
            try:
                with database:
                    database.execute("PRAGMA synchronous = OFF")
                    database.execute(_SCHEMA)
                    return [row for values in bindings for row in database.execute(statement, tuple(values))]
            finally:
                database.close()
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                with suppress(OSError):
                    os.remove(self._path)
        except (OSError, ValueError):
            pass
        return []

    def _connect(self) -> sqlite3.Connection:
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        if not os.path.exists(self._path):
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
        status = os.stat(self._path)
        if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            raise PermissionError("others can write to the cache, and unpickling their data would run their code")
        return sqlite3.connect(self._path, timeout=_LOCK_WAIT_SECONDS)


def _checksum(packed: bytes) -> int:
    """Covers the code that made the digest too, so an entry from another version reads as corrupt."""
    return crc32(packed, _code_checksum())


@cache
def _code_checksum() -> int:
    core = os.path.dirname(os.path.dirname(__file__))
    paths = [os.path.join(core, name) for name in ("events.py", "words.py")]
    for folder in (os.path.join(core, "claude"), os.path.join(core, "read")):
        paths += sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py"))
    checksum = 0
    for path in paths:
        with open(path, "rb") as source:
            checksum = crc32(source.read(), checksum)
    return checksum
