"""Whether a file or folder may have changed since it was looked at, for the price of one stat."""

import os
import time

_COARSEST_FILE_CLOCK_NS = 2 * 10**9

_Stamp = tuple[int, int, int, int]


def modified(path: str) -> int:
    """Zero for a path that is not there."""
    return _stamp(path)[0] // 1_000_000


def time_and_size(path: str) -> tuple[int, int]:
    time, _, _, size = _stamp(path)
    return time, size


class Stamps:
    def __init__(self) -> None:
        self._stamps: dict[str, _Stamp | None] = {}

    def note(self, path: str) -> None:
        stamp = _stamp(path)
        # On a coarse clock a path can change again within one tick, so a fresh stamp proves nothing.
        is_fresh = abs(time.time_ns() - stamp[0]) < _COARSEST_FILE_CLOCK_NS
        self._stamps[path] = None if is_fresh else stamp

    def note_new(self, paths: list[str]) -> None:
        for path in paths:
            if path not in self._stamps:
                self.note(path)

    def changed(self, path: str) -> bool:
        return self._stamps.get(path) != _stamp(path)

    def any_changed(self) -> bool:
        return any(map(self.changed, self._stamps))


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0, 0, 0, 0
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size
