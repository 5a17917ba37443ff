"""File events, passed on as hints. Where there are none, the monitor's tick finds the changes a little later."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath

# watchfiles looks for events once a step, and passes them on a step later. Each look costs a little, even when idle.
_STEP_MS = 40
_FIRST_HINT_MS = 250
_LONGEST_BATCH_MS = 60
_RETRY_SECONDS = 30
# Windows cannot move a folder while one inside it is watched, and the client moves a session's folder when it enters
# a worktree. So there only the outermost folders are watched, with all that is below them, which takes one handle each.
_WATCH_FROM_ABOVE = sys.platform == "win32"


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
        from watchfiles import watch  # slow to import, so it waits for the first frame

        watched = _outermost(folders) if _WATCH_FROM_ABOVE else folders
        wanted = set(folders)
        while not stop.is_set():
            # No watches left, a folder gone, a name that is not UTF-8: none of these may end the monitor.
            with suppress(OSError, RuntimeError, ValueError):
                batches = watch(
                    *watched,
                    watch_filter=None,
                    debounce=_LONGEST_BATCH_MS,
                    step=_STEP_MS,
                    stop_event=stop,
                    rust_timeout=_FIRST_HINT_MS,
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
                        paths |= wanted
                    if paths:
                        self._hint(paths)
            stop.wait(_RETRY_SECONDS)


def _outermost(folders: list[str]) -> list[str]:
    paths = set(map(PurePath, folders))
    return [folder for folder in folders if paths.isdisjoint(PurePath(folder).parents)]
