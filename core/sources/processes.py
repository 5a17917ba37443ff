"""Whether a client's process is still running."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from tokwatch.core.words import MINUTE, SECOND

_LARGEST_PID = 2**31 - 1


def is_running(pid: int, domain: str = "", started: int = 0, start_ticks: str = "") -> bool | None:
    """None where this machine cannot tell, as for a pid from a container or from the other side of WSL.

    A killed client's pid may since have gone to another process, which the two start times rule out.
    """
    if not 0 < pid <= _LARGEST_PID or domain.partition(":")[0] not in ("", sys.platform):
        return None
    return _on_linux(pid, domain, start_ticks) if sys.platform == "linux" else _elsewhere(pid, started)


def process_names() -> Iterator[str]:
    """Of all that can be seen from here."""
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/comm", "rb", buffering=0) as file:
                yield file.read(64).decode(errors="replace").strip()
    else:
        import psutil

        yield from (process.info["name"] or "" for process in psutil.process_iter(["name"]))


def _elsewhere(pid: int, started: int) -> bool | None:
    import psutil  # slow to import, and not installed on Linux

    try:
        process = psutil.Process(pid)
        is_same_process = not started or process.create_time() * SECOND <= started + MINUTE
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None


def _on_linux(pid: int, domain: str, start_ticks: str) -> bool | None:
    try:
        if "pid:[" in domain and not domain.endswith(os.readlink("/proc/self/ns/pid")):
            return None
    except OSError:
        return None
    try:
        state, ticks = _state_and_start(pid)
    except (FileNotFoundError, ProcessLookupError):
        return False
    except (OSError, ValueError):
        return None
    is_same_process = not start_ticks.isdigit() or ticks == start_ticks
    return is_same_process and state not in ("Z", "X")


def start_on_linux(pid: int) -> tuple[int, str]:
    """When a process started: as a time, and in the kernel's ticks. Raises OSError or ValueError."""
    if sys.platform != "linux":
        raise OSError("there is no /proc")
    ticks = _state_and_start(pid)[1]
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(ticks) / os.sysconf("SC_CLK_TCK")
    return round((time.time() - age) * SECOND), ticks


def _state_and_start(pid: int) -> tuple[str, str]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        state, *_, ticks = file.read(4096).rpartition(b")")[2].decode().split()[:20]
    return state, ticks
