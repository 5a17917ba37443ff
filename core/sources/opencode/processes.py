"""The OpenCode processes on this machine."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.sources.processes import is_running, start_on_linux
from tokwatch.core.words import SECOND

_NAME = r"(?i)\.?opencode"
_SERVING = {"serve", "web", "acp"}


class Process(NamedTuple):
    pid: int
    started: int
    cwd: str
    is_server: bool  # it works for any folder
    files: frozenset[str] | None  # those that it has open; None where this machine cannot tell
    start_ticks: str = ""

    @property
    def is_alive(self) -> bool:
        return is_running(self.pid, "", self.started, self.start_ticks) is not False

    def has_open(self, path: str) -> bool:
        return self.files is None or path in self.files


def find_processes() -> list[Process]:
    """Looks at every process, so it is not for every tick."""
    return list(_from_proc() if sys.platform == "linux" else _from_psutil())


def _from_proc() -> Iterator[Process]:
    pids: list[str] = []
    with suppress(OSError):
        pids = [name for name in os.listdir("/proc") if name.isdigit()]
    for pid in pids:
        with suppress(OSError, ValueError, IndexError):  # it has ended, or is another user's
            if re.match(_NAME, _content(pid, "comm")):
                (started, ticks), cwd = start_on_linux(int(pid)), os.readlink(f"/proc/{pid}/cwd")
                is_server = _serves(_content(pid, "cmdline").split("\0"))
                yield Process(int(pid), started, cwd, is_server, frozenset(_open_files(pid)), ticks)


def _content(pid: str, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read(4096).decode(errors="replace")


def _open_files(pid: str) -> Iterator[str]:
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{number}")


def _from_psutil() -> Iterator[Process]:
    import psutil  # slow to import, and not installed on Linux

    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if re.match(_NAME, process.info["name"] or ""):
                # On Windows psutil's list of open files is slow, and leaves some out.
                files = None if sys.platform == "win32" else frozenset(file.path for file in process.open_files())
                started = int(process.create_time() * SECOND)
                yield Process(process.pid, started, process.cwd(), _serves(process.cmdline()), files)


def _serves(command: list[str]) -> bool:
    return "run" not in command and not _SERVING.isdisjoint(command[1:])
