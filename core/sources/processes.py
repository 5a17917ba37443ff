"""The processes on this machine. Linux is read through /proc, and other systems through psutil."""

import os
import re
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.files import FolderLister
from tokwatch.core.words import MINUTE, SECOND

_LARGEST_PID = 2**31 - 1


class Process(NamedTuple):
    pid: int
    started: int
    cwd: str
    command: list[str]
    files: frozenset[str] | None  # the paths that it has open; None where this machine cannot tell
    start_ticks: str = ""

    @property
    def is_alive(self) -> bool:
        return is_running(self.pid, "", self.started, self.start_ticks) is not False


def pids_named(pattern: str) -> list[int]:
    """Returns the pids whose process name matches the regex. It scans every process, so it should be called rarely."""
    names: dict[int, str] = {}
    if sys.platform == "linux":
        for pid in (int(entry.name) for entry in FolderLister().entries("/proc") if entry.name.isdigit()):
            with suppress(OSError):  # it has ended
                names[pid] = _proc_file(pid, "comm")
    else:
        import psutil  # slow to import, and not installed on Linux

        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):  # Windows refuses some with a plain OSError
                names[process.pid] = process.name()
    return [pid for pid, name in names.items() if re.search(pattern, name, re.IGNORECASE)]


def find_processes(pattern: str) -> list[Process]:
    """Returns the details of each process whose name matches the regex, except those of other users."""
    describe = _describe_on_linux if sys.platform == "linux" else _describe_with_psutil
    return [process for process in map(describe, pids_named(pattern)) if process]


def is_running(pid: int, domain: str = "", started: int = 0, start_ticks: str = "") -> bool | None:
    """Whether a process still runs. None where this machine cannot tell, as for one in a container or across WSL.

    `started` and `start_ticks` say when it started, so that another process that reuses the pid is not mistaken for it.
    """
    if not 0 < pid <= _LARGEST_PID or domain.partition(":")[0] not in ("", sys.platform):
        return None
    return _runs_on_linux(pid, domain, start_ticks) if sys.platform == "linux" else _runs_by_psutil(pid, started)


def terminal_of(pid: int) -> str:
    """Returns the path of a process's terminal, such as /dev/pts/3, or "" if it has none or that is unknown."""
    if sys.platform == "linux":
        with suppress(OSError):
            path = os.readlink(f"/proc/{pid}/fd/0")
            return path if path.startswith(("/dev/pts/", "/dev/tty")) else ""
    elif sys.platform != "win32":
        import psutil

        with suppress(psutil.Error):
            return psutil.Process(pid).terminal() or ""
    return ""


def _describe_with_psutil(pid: int) -> Process | None:
    import psutil

    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        # On Windows psutil's list of open files is slow, and leaves some out.
        files = None if sys.platform == "win32" else frozenset(file.path for file in process.open_files())
        return Process(pid, int(process.create_time() * SECOND), process.cwd(), process.cmdline(), files)
    return None


def _runs_by_psutil(pid: int, started: int) -> bool | None:
    import psutil

    try:
        process = psutil.Process(pid)
        is_same_process = not started or process.create_time() * SECOND <= started + MINUTE
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except (psutil.Error, OSError):
        return None


def _describe_on_linux(pid: int) -> Process | None:
    with suppress(OSError, ValueError):
        (started, ticks), cwd, files = start_time_on_linux(pid), os.readlink(f"/proc/{pid}/cwd"), set()
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):  # it was closed meanwhile
                files.add(os.readlink(f"/proc/{pid}/fd/{number}"))
        return Process(pid, started, cwd, _proc_file(pid, "cmdline").split("\0"), frozenset(files), ticks)
    return None


def _runs_on_linux(pid: int, domain: str, start_ticks: str) -> bool | None:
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


def start_time_on_linux(pid: int) -> tuple[int, str]:
    """Returns when a process started, as a time and in the kernel's ticks, or (0, "") if that is unknown."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            ticks = _state_and_start(pid)[1]
            age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(ticks) / os.sysconf("SC_CLK_TCK")
            return round((time.time() - age) * SECOND), ticks
    return 0, ""


def _state_and_start(pid: int) -> tuple[str, str]:
    state, *_, ticks = _proc_file(pid, "stat").rpartition(")")[2].split()[:20]
    return state, ticks


def _proc_file(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read(4096).decode(errors="replace")
