"""Finds which Codex sessions have a running process, by looking at Codex's file locks without ever taking one."""

import os

from tokwatch.core.files import FolderLister, version_of
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.sources.codex.listing import RolloutIndex
from tokwatch.core.sources.codex.rollout import RolloutHead, tail_of
from tokwatch.core.sources.processes import pids_named, start_time_on_linux
from tokwatch.core.words import MINUTE, SECOND, wall_clock

_RECENT = 15 * MINUTE  # after this long a silence, nothing counts as live without a process
_PROCESSES_LISTED_EVERY = 5 * SECOND


class LiveSessions:
    def __init__(self, home: str, listing: RolloutIndex) -> None:
        self.folder, self._listing = os.path.join(home, "thread-writer-locks"), listing
        self._starts: dict[int, int] = {}  # by pid
        self._once_held: set[str] = set()  # sessions
        self._sizes_when_left: dict[str, int] = {}  # by session
        self._processes_listed, self._any_is_running = 0, True

    def clients(self) -> dict[str, list[ClientProcess]]:
        listing, now = self._listing.scan_once(), wall_clock()
        locks = {entry.name.removesuffix(".lock"): entry for entry in FolderLister().entries(self.folder)}
        recent = [listing.heads[path] for path, modified in listing.modified.items() if now - modified < _RECENT]
        holders = _lock_holders() if locks or recent or self._once_held else {}
        held: dict[str, list[ClientProcess]] = {}
        for thread, entry in locks.items():
            if holders and entry.inode() in holders and (session := listing.session_of.get(thread)):
                held[session] = [self._client_process(session, holders[entry.inode()])]
        self._once_held |= held.keys()
        # A free lock shows that the writer has gone only if that version takes locks, and they can be looked up.
        judged = [head for head in recent if holders is not None and (head.is_numbered or head.thread in locks)]
        if len(judged) < len(recent) and not self._any_codex_runs(now):
            judged = recent
        sessions = {listing.session_of[head.thread] for head in judged} | (self._once_held & listing.streams.keys())
        return self._still_in_use(held) | self._ended_sessions(sessions - held.keys())

    def _ended_sessions(self, unheld: set[str]) -> dict[str, list[ClientProcess]]:
        """Marks sessions that no process has locked as ended, unless their files still grow (Codex in a container)."""
        sizes = {name: sum(version_of(stream.id).size for stream in self._listing.streams[name]) for name in unheld}
        self._sizes_when_left = {name: self._sizes_when_left.get(name, size) for name, size in sizes.items()}
        still = (name for name, size in sizes.items() if size == self._sizes_when_left[name])
        return {name: [ClientProcess(f"gone {name}", name, running=False)] for name in still}

    def _still_in_use(self, held: dict[str, list[ClientProcess]]) -> dict[str, list[ClientProcess]]:
        """Drops the sessions that have been idle since a newer one began: Codex keeps them loaded after /new."""
        newest: dict[str, int] = {}
        for session, [client] in held.items():
            newest[client.process] = max(newest.get(client.process, 0), self._head(session).started)
        return {name: own for name, own in held.items() if not self._is_idle_since(name, newest[own[0].process])}

    def _is_idle_since(self, session: str, moment: int) -> bool:
        ends = (tail_of(stream.id, version_of(stream.id)) for stream in self._listing.streams[session])
        return self._head(session).started < moment and all(end.is_at_rest and end.last_active < moment for end in ends)

    def _head(self, session: str) -> RolloutHead:
        return self._listing.heads[self._listing.streams[session][0].id]

    def _client_process(self, session: str, pid: int) -> ClientProcess:
        cwd = self._head(session).cwd
        if pid not in self._starts:  # it errs on the early side, as the kernel's count is coarse
            self._starts[pid] = max(start_time_on_linux(pid)[0] - SECOND // 10, 0)
        # One background server holds the threads of every terminal, so the folder is part of who the client is.
        return ClientProcess(f"{pid} {cwd}", session, True, cwd, self._starts[pid], pid=pid)

    def _any_codex_runs(self, now: int) -> bool:
        if now - self._processes_listed >= _PROCESSES_LISTED_EVERY:
            self._processes_listed = now
            self._any_is_running = bool(pids_named("codex"))
        return self._any_is_running


def _lock_holders() -> dict[int, int] | None:
    """Returns the pid that holds each file lock, by inode. The device is ignored, as btrfs reports another one."""
    try:
        with open("/proc/locks", "rb") as file:
            rows = [line.split() for line in file if b"FLOCK" in line and b"->" not in line]
        return {int(row[5].rpartition(b":")[2]): int(row[4]) for row in rows}
    except (OSError, ValueError, IndexError):
        return None
