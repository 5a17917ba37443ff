"""Starts the sweep, which copies sessions into history, when one is due. It is a detached process nobody waits for.

The hook asks on every tool call, so this module imports nothing that Python has not loaded already.
"""

import os
import sys
import time

from tokwatch.core.places import likely_state_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

WITH_DEFAULTS = "--with-defaults"
_PAUSE_SECONDS = 3600
_PAUSE_WHEN_LEAVING_SECONDS = 60
_LARGE_PRIME = 10**9 + 7


def sweep_for_client(harness: str, transcript: str, is_leaving: bool = False) -> None:
    """Starts a background copy into history, if due, of this transcript's client folder and all the default ones."""
    projects = os.path.dirname(os.path.dirname(transcript))
    if os.path.isabs(projects):
        _start_if_due([harness, os.path.dirname(projects), WITH_DEFAULTS], is_leaving)


def sweep_homes(homes: "Sequence[tuple[str, str]]", is_leaving: bool = False) -> None:
    _start_if_due([word for home in homes for word in home], is_leaving)


def _start_if_due(words: list[str], is_leaving: bool) -> None:
    """Starts a sweep unless one ran in the last hour, or minute if `is_leaving`: the next use may be weeks away."""
    if os.environ.get("TOKWATCH_NO_SWEEP"):
        return
    stamp = os.path.join(likely_state_folder(), f"stored-{int.from_bytes(ascii(words).encode()) % _LARGE_PRIME:x}")
    try:
        age = abs(time.time() - os.path.getmtime(stamp))
    except OSError:
        age = _PAUSE_SECONDS
    if age >= (_PAUSE_WHEN_LEAVING_SECONDS if is_leaving else _PAUSE_SECONDS):
        _spawn_sweep(words, stamp)


def _spawn_sweep(words: list[str], stamp: str) -> None:
    import subprocess  # both are slow to import
    from contextlib import suppress

    flags, nowhere = 0, subprocess.DEVNULL  # the client waits for whoever holds the caller's output
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.IDLE_PRIORITY_CLASS
    with suppress(OSError, ValueError):
        # The stamp comes first, so that a sweep that fails is not started again on every call.
        os.makedirs(os.path.dirname(stamp), mode=0o700, exist_ok=True)
        with open(stamp, "w"):
            os.utime(stamp)
        command = [sys.executable, "-P", "-m", "tokwatch.core.archive.sweep", *words]
        subprocess.Popen(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True, creationflags=flags
        )
