"""Watches folders and reports changed paths. If file events are missing, the monitor's polling finds changes later."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePath

# watchfiles looks for events once a step, and passes them on a step later. Each look costs a little, even when idle.
# So it looks often only for a while after a change.
_BRISK_STEP_MS, _BRISK_SECONDS = 15, 4
_CALM_STEP_MS, _CALM_SECONDS = 40, 10
_IDLE_STEP_MS = 100
_STEPS_TO_A_YIELD = 10
_LONGEST_BATCH_MS = 60
_RETRY_SECONDS = 30
# Windows cannot move a folder while one inside it is watched, and the client moves a session's folder when it enters
# a worktree. So there only the outermost folders are watched, with all that is below them, which takes one handle each.
_WATCH_FROM_ABOVE = sys.platform == "win32"


class FileWatcher:
    def __init__(self, hint: Callable[[set[str]], None]) -> None:
        self._hint = hint
        self._folders: dict[str, int] = {}
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, folders: list[str]) -> None:
        inodes = {}  # a folder that was removed and made again needs a new watch
        for folder in folders:
            with suppress(OSError):
                inodes[folder] = os.stat(folder).st_ino
        if inodes != self._folders:
            self.stop()
            self._folders, self._stop = inodes, threading.Event()
            if inodes:
                self._thread = threading.Thread(target=self._run, args=(list(inodes), self._stop), daemon=True)
                self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _run(self, folders: list[str], stop: threading.Event) -> None:
        while not stop.is_set():
            # No watches left, a folder gone, a name that is not UTF-8: none of these may end the monitor.
            with suppress(OSError, RuntimeError, ValueError):
                self._watch_until_stopped(folders, stop)
            stop.wait(_RETRY_SECONDS)

    def _watch_until_stopped(self, folders: list[str], stop: threading.Event) -> None:
        last_change = time.monotonic() - _BRISK_SECONDS
        while not stop.is_set():
            step = _poll_interval_ms(time.monotonic() - last_change)
            for has_changed in self._poll_events(folders, step, stop):
                if has_changed:
                    last_change = time.monotonic()
                if _poll_interval_ms(time.monotonic() - last_change) != step:
                    break

    def _poll_events(self, folders: list[str], step: int, stop: threading.Event) -> Iterator[bool]:
        """Passes changed paths to the callback. After each batch or time-out, yields whether there were any."""
        from watchfiles import watch  # slow to import, so it waits for the first frame

        wanted = set(folders)
        batches = watch(
            *(_outermost(folders) if _WATCH_FROM_ABOVE else folders),
            watch_filter=None,
            debounce=_LONGEST_BATCH_MS,
            step=step,
            stop_event=stop,
            rust_timeout=step * _STEPS_TO_A_YIELD,
            yield_on_timeout=True,
            debug=False,
            force_polling=False,
            recursive=_WATCH_FROM_ABOVE,
            ignore_permission_denied=True,
        )
        for number, changes in enumerate(batches):
            paths = {path for _, path in changes}
            if _WATCH_FROM_ABOVE:  # other sessions' files are below those folders too
                paths = {path for path in paths if os.path.dirname(path) in wanted}
            if number == 0:  # for whatever changed before the watch was in place
                self._hint(paths | wanted)
            elif paths:
                self._hint(paths)
            yield bool(paths)


def _poll_interval_ms(quiet_seconds: float) -> int:
    if quiet_seconds < _BRISK_SECONDS:
        return _BRISK_STEP_MS
    return _CALM_STEP_MS if quiet_seconds < _CALM_SECONDS else _IDLE_STEP_MS


def _outermost(folders: list[str]) -> list[str]:
    paths = set(map(PurePath, folders))
    return [folder for folder in folders if paths.isdisjoint(PurePath(folder).parents)]
