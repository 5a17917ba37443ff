"""File events, passed on as hints. Where there are none, the monitor's tick finds the changes a little later."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

# watchfiles looks for events once a step, and passes them on a step later. Each look costs a little, even when idle.
_BRISK_STEP_MS = 20
_QUIET_STEP_MS = 60
_BRISK_FOR_MS = 4000
_LONGEST_BATCH_MS = 60
_RETRY_SECONDS = 30


class Watcher:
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
        # Only this layer of watchfiles can change its step. It is slow to import, so it waits for the first frame.
        from watchfiles._rust_notify import RustNotify

        while not stop.is_set():
            # No watches left, a folder gone, a name that is not UTF-8: none of these may end the monitor.
            with (
                suppress(OSError, RuntimeError, ValueError),
                RustNotify(
                    folders,
                    debug=False,
                    force_polling=False,
                    poll_delay_ms=0,
                    recursive=False,
                    ignore_permission_denied=True,
                ) as events,
            ):
                self._hint(set(folders))  # for whatever changed before the watch was in place
                step, timeout = _QUIET_STEP_MS, 0
                while not stop.is_set():
                    changes = events.watch(_LONGEST_BATCH_MS, step, timeout, stop)
                    if isinstance(changes, set):
                        self._hint({path for _, path in changes})
                    step, timeout = (_BRISK_STEP_MS, _BRISK_FOR_MS) if isinstance(changes, set) else (_QUIET_STEP_MS, 0)
            stop.wait(_RETRY_SECONDS)
