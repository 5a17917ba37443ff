"""Once a day a monitor has quiet transcripts stored in history, by a process of its own that nobody waits for."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tokwatch.core.files import version_of
from tokwatch.core.places import cache_folder, state_folder
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.history import History, home_key
from tokwatch.core.words import DAY, wall_clock

_LOWEST_PRIORITY = 19
_FIRST_PAUSE_SECONDS = 3
_PAUSE_SECONDS = 3600


@contextmanager
def storing_daily(homes: list[Home]) -> Iterator[None]:
    """What a process had stored when the monitor quit is kept, and the next one goes on from there."""
    leaving = threading.Event()
    thread = threading.Thread(target=_run_when_due, args=(homes, leaving), name="history", daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()


def due_homes(homes: list[Home], now: int) -> list[Home]:
    return [
        home for home in homes if os.path.exists(home.folder) and abs(now - version_of(_stamp(home)).modified) >= DAY
    ]


def _run_when_due(homes: list[Home], leaving: threading.Event) -> None:
    pause = _FIRST_PAUSE_SECONDS
    while not leaving.wait(pause):
        pause = _PAUSE_SECONDS
        if due := due_homes(homes, wall_clock()):
            from subprocess import DEVNULL, Popen

            command = [sys.executable, "-P", "-m", __name__, *(word for home in due for word in home)]
            with suppress(OSError), Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as process:
                while process.poll() is None:
                    if leaving.wait(1):
                        process.kill()
                        break


def keep_quiet_sessions(homes: list[Home], now: int) -> None:
    from tokwatch.core.report.archive import Archive  # the monitor itself never needs it

    history = History()
    Archive(Sources(homes), Cache(cache_folder()), history, now).keep(quiet_since=now - DAY)
    for home in () if history.problems else homes:
        with suppress(OSError):
            os.makedirs(state_folder(), mode=0o700, exist_ok=True)
            with open(_stamp(home), "w"):
                pass


def _stamp(home: Home) -> str:
    return os.path.join(state_folder(), f"stored-{home_key(*home)}")


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(_LOWEST_PRIORITY)
    keep_quiet_sessions([Home(*pair) for pair in zip(sys.argv[1::2], sys.argv[2::2], strict=True)], wall_clock())
