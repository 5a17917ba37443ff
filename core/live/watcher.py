"""File events, passed on as hints. Where there are none, the monitor's tick finds the changes a little later."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

_STEP_MS = 20
_LONGEST_BATCH_MS = 100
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
        import watchfiles  # slow to import, so it waits until the first frame is up

        while not stop.is_set():
            # No watches left, a folder gone, a name that is not UTF-8: none of these may end the monitor.
            with suppress(OSError, RuntimeError, ValueError):
                for changes in watchfiles.watch(
                    *folders,
                    watch_filter=None,
                    debounce=_LONGEST_BATCH_MS,
                    step=_STEP_MS,
                    stop_event=stop,
                    recursive=False,
                    force_polling=False,
                    ignore_permission_denied=True,
                ):
                    self._hint({path for _, path in changes})
            stop.wait(_RETRY_SECONDS)
