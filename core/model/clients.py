"""Describes the clients that tokwatch watches (Claude Code, Codex, OpenCode), and their processes."""

from msgspec import Struct

from tokwatch.core.model.fixes import Fixes


class ClientTraits(Struct, frozen=True):
    """What differs between clients (Claude Code, Codex, OpenCode): name, /clear command and capabilities."""

    harness: str
    name: str
    clear: str  # its command for a fresh session
    how_to_stop: str
    has_guard: bool = False  # whether tokwatch's hook can run in it
    logs_limits: bool = False  # whether every session logs readings of the plan's limits
    deletes_calls: bool = False  # whether a call that was paid for can vanish from a session, as by an undo
    keeps_files_open: bool = False  # if so, a file's modification time may stand still while it grows
    id_length: int = 8  # how much of a session's id tells it from the others
    fixes: type[Fixes] = Fixes

    def short_id(self, session: str) -> str:
        return session[: self.id_length]


class ClientProcess(Struct, frozen=True):
    """A client's process, such as `claude`, that has a session open or was the last to have it open."""

    process: str  # stays the same when the process goes on to another session
    session: str
    running: bool | None  # None where this machine cannot tell
    cwd: str = ""
    started: int = 0
    status: str = ""  # idle, busy, waiting, or empty
    waiting_for: str = ""
    status_since: int = 0
    asks_permission: bool = False  # what it waits for is a permission prompt
    pid: int = 0  # zero where it is not known which process holds the session
    version: str = ""
