"""Digests kept between runs, in SQLite. Whatever goes wrong here, the answer is the same, only slower."""

import os
import pickle
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any
from zlib import crc32

from tokwatch.core.read.digest import Digest

_TABLES = ("digests", "notes")
_LOCK_WAIT_SECONDS = 0.1
_NAMES_PER_QUERY = 500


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
        return {path: unpack(packed) for path, packed in self._load("digests", paths)}

    def save(self, packed_by_path: dict[str, bytes]) -> None:
        self._save("digests", packed_by_path)

    def load_note(self, name: str) -> Any:
        """Anything that was worked out from digests. None if it is not there."""
        return next((pickle.loads(packed) for _, packed in self._load("notes", [name])), None)

    def save_note(self, name: str, note: object) -> None:
        self._save("notes", {name: pickle.dumps(note, pickle.HIGHEST_PROTOCOL)})

    def forget_deleted(self, known_to_exist: Collection[str]) -> bool:
        """Returns whether any file had gone. Then every note goes too, as any of them may quote that file."""
        known = set(map(os.fsencode, known_to_exist))  # a corrupt name cannot be decoded on Windows
        names = [name for (name,) in self._run("SELECT name FROM digests", [()]) if type(name) is bytes]
        gone = [(name,) for name in names if name not in known and not os.path.exists(name)]
        if gone:
            self._run("DELETE FROM notes", [()])
            self._run("DELETE FROM digests WHERE name = ?", gone)
            self._run("VACUUM", [()])
        return bool(gone)

    def _load(self, table: str, wanted: list[str]) -> Iterator[tuple[str, bytes]]:
        for first in range(0, len(wanted), _NAMES_PER_QUERY):
            names = {os.fsencode(name): name for name in wanted[first : first + _NAMES_PER_QUERY]}
            query = f"SELECT name, checksum, packed FROM {table} WHERE name IN ({','.join('?' * len(names))})"
            for name, checksum, packed in self._run(query, [list(names)]):
                if name in names and type(packed) is bytes and checksum == _checksum(name, packed):
                    yield names[name], packed

    def _save(self, table: str, packed_by_name: dict[str, bytes]) -> None:
        named = [(os.fsencode(name), packed) for name, packed in packed_by_name.items()]
        if named:
            rows = [(name, _checksum(name, packed), packed) for name, packed in named]
            self._run(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?)", rows)

    def _run(self, statement: str, bindings: Iterable[Collection[object]]) -> list[tuple[Any, ...]]:
        """One transaction on a connection of its own, so that any thread may call and no lock is kept."""
        try:
            database = self._connect()
            try:
                with database:
                    database.execute("PRAGMA synchronous = OFF")
                    database.execute("PRAGMA secure_delete = ON")  # a busy cache may refuse the VACUUM
                    for table in _TABLES:
                        database.execute(
                            f"CREATE TABLE IF NOT EXISTS {table} (name BLOB PRIMARY KEY, checksum, packed)"
                        )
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


def _checksum(name: bytes, packed: bytes) -> int:
    """Covers the code that made the entry too, so an entry from another version reads as corrupt."""
    return crc32(packed, crc32(name, _code_checksum()))


@cache
def _code_checksum() -> int:
    checksum = 0
    for folder, folders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with open(os.path.join(folder, name), "rb", buffering=0) as source:
                checksum = crc32(source.readall(), checksum)
    return checksum
