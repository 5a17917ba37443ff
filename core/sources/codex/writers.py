"""Which sessions a Codex process has loaded. The lock on a thread is only ever looked up, never taken."""

import os
import sys
import time
from contextlib import suppress

from tokwatch.core.files import Lister, version_of
from tokwatch.core.model.clients import Client
from tokwatch.core.sources.codex.glance import end_of
from tokwatch.core.sources.codex.listing import Listing
from tokwatch.core.sources.codex.rollout import Head
from tokwatch.core.sources.processes import process_names
from tokwatch.core.words import MINUTE, SECOND, wall_clock

_LATELY = 15 * MINUTE  # after this long a silence, nothing counts as live without a process
_PROCESSES_LISTED_EVERY = 5 * SECOND


class Writers:
    def __init__(self, home: str, listing: Listing) -> None:
        self.folder, self._listing = os.path.join(home, "thread-writer-locks"), listing
        self._starts: dict[int, int] = {}  # by pid
        self._once_held: set[str] = set()  # sessions
        self._sizes_when_left: dict[str, int] = {}  # by session
        self._processes_listed, self._any_is_running = 0, True

    def clients(self) -> dict[str, list[Client]]:
        listing, now = self._listing, wall_clock()
        locks = {entry.name.removesuffix(".lock"): entry for entry in Lister().entries(self.folder)}
        lately = [listing.heads[path] for path, modified in listing.modified.items() if now - modified < _LATELY]
        holders = _lock_holders() if locks or lately or self._once_held else {}
        found: dict[str, list[Client]] = {}
        for thread, entry in locks.items():
            session, pid = listing.session_of.get(thread), holders.get(entry.inode()) if holders else None
            if session and pid is not None:
                found[session] = [self._client(session, pid)]
        self._once_held |= found.keys()
        locking = [head for head in lately if holders is not None and (head.is_numbered or head.thread in locks)]
        left = lately if len(locking) < len(lately) and not self._may_be_running(now) else locking
        gone = {listing.session_of[head.thread] for head in left} | (self._once_held & listing.streams.keys())
        gone -= found.keys()
        found = self._still_in_use(found)
        sizes = {name: sum(version_of(stream.id).size for stream in listing.streams[name]) for name in gone}
        self._sizes_when_left = {name: self._sizes_when_left.get(name, size) for name, size in sizes.items()}
        for session, size in sizes.items():
            # One that grows all the same has a writer that cannot be seen from here, as in a container.
            if size == self._sizes_when_left[session]:
                found[session] = [Client(f"gone {session}", session, running=False)]
        return found

    def _still_in_use(self, held: dict[str, list[Client]]) -> dict[str, list[Client]]:
        """The server keeps a thread loaded after /new. One that has rested since a newer one began has been left."""
        newest: dict[str, int] = {}
        for session, [client] in held.items():
            newest[client.process] = max(newest.get(client.process, 0), self._head(session).started)
        return {name: own for name, own in held.items() if not self._has_rested_since(name, newest[own[0].process])}

    def _has_rested_since(self, session: str, moment: int) -> bool:
        ends = (end_of(stream.id, version_of(stream.id)) for stream in self._listing.streams[session])
        return self._head(session).started < moment and all(end.is_at_rest and end.last_active < moment for end in ends)

    def _head(self, session: str) -> Head:
        return self._listing.heads[self._listing.streams[session][0].id]

    def _client(self, session: str, pid: int) -> Client:
        cwd = self._head(session).cwd
        if pid not in self._starts:
            self._starts[pid] = _start_of(pid)
        # One background server holds the threads of every terminal, so the folder is part of who the client is.
        return Client(f"{pid} {cwd}", session, True, cwd, self._starts[pid])

    def _may_be_running(self, now: int) -> bool:
        """For a client that takes no lock, or where none can be looked up, the one sure sign is that no Codex runs."""
        if now - self._processes_listed >= _PROCESSES_LISTED_EVERY:
            self._processes_listed, self._any_is_running = now, _any_codex_runs()
        return self._any_is_running


def _lock_holders() -> dict[int, int] | None:
    """Pids by inode. The device is left out, as btrfs and overlays give another here than they give to stat."""
    try:
        with open("/proc/locks", "rb") as file:
            rows = [line.split() for line in file if b"FLOCK" in line and b"->" not in line]
        return {int(row[5].rpartition(b":")[2]): int(row[4]) for row in rows}
    except (OSError, ValueError, IndexError):
        return None


def _start_of(pid: int) -> int:
    """A little early, as the kernel counts it coarsely. Zero if it is not known."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19])
            age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
            return round((time.time() - age - 0.1) * SECOND)
    return 0


def _any_codex_runs() -> bool:
    return any("codex" in name.lower() for name in process_names())
