"""File helpers: detects changes with a single stat, opens only regular files, and lists folders."""

import os
import stat
import time
from collections.abc import Iterable
from typing import BinaryIO

from tokwatch.core.model.streams import Version
from tokwatch.core.words import SECOND

_COARSEST_FILE_CLOCK = 2 * SECOND


def file_version(path: str) -> Version:
    """Returns a file's stat fingerprint. Raises OSError unless it is a regular file, as opening a pipe would block."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(0, "not a regular file")
    return _version(status)


def open_regular_file(path: str, buffer_size: int = -1) -> BinaryIO:
    """Opens a file for reading. Raises OSError, also for a pipe."""
    file_version(path)
    return open(path, "rb", buffer_size)


def version_of(path: str) -> Version:
    """Returns a stat fingerprint of a file or folder, for detecting changes. It is all zeros if the path is missing."""
    try:
        return _version(os.stat(path))
    except (OSError, ValueError):
        return Version()


def _version(status: os.stat_result) -> Version:
    digest = hash((status.st_mtime_ns, status.st_ctime_ns, status.st_ino))  # of integers, so stable across runs
    return Version(status.st_mtime_ns // 1_000_000, status.st_size, digest)


class Changes:
    """Remembers the stat fingerprints of some paths, to tell later whether any has changed."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._versions: dict[str, Version | None] = {}
        self.track_new(paths)

    def note(self, path: str) -> None:
        version = version_of(path)
        # On a coarse clock a path can change again within one tick, so a fresh version proves nothing.
        is_fresh = abs(time.time() * SECOND - version.modified) < _COARSEST_FILE_CLOCK
        self._versions[path] = None if is_fresh else version

    def track_new(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._versions:
                self.note(path)

    def changed(self, path: str) -> bool:
        return self._versions.get(path) != version_of(path)

    def any_changed(self) -> bool:
        return any(map(self.changed, self._versions))


class FolderLister:
    """Lists folders, and remembers which it listed and which it could not."""

    def __init__(self, unreadable: dict[str, str] | None = None) -> None:
        self.folders: list[str] = []
        self.unreadable = {} if unreadable is None else unreadable  # the reasons, by folder

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        self.unreadable.pop(folder, None)
        try:
            with os.scandir(folder) as entries:
                found = list(entries)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.unreadable[folder] = error.strerror or str(error)
            return []
        self.folders.append(folder)
        return found
