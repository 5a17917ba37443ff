"""Finds which OpenCode sessions have a live process, since the database still says running after one is killed."""

from collections import Counter
from contextlib import suppress

from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.projects import same_project
from tokwatch.core.sources.opencode.sessions import SessionDatabase, SessionRow, last_written
from tokwatch.core.sources.processes import Process, find_processes
from tokwatch.core.words import DAY, HOUR, SECOND, wall_clock

_SEARCH_REST = 10 * SECOND
_PROCESS_NAME = r"^\.?opencode"
_SERVER_COMMANDS = {"serve", "web", "acp"}


class LiveSessions:
    """Matches processes to sessions. Listing processes is slow, so it is done only after the database has changed."""

    def __init__(self, sessions: SessionDatabase) -> None:
        self._sessions = sessions
        self._generation = 0  # of the database at the last look
        self._searched = 0  # when processes were last listed
        self._processes: list[Process] = []
        self._clients: dict[str, ClientProcess] = {}
        self._written: dict[str, int] = {}  # by session, as of the last look

    def clients(self) -> dict[str, ClientProcess]:
        """Returns the client process of each session. While the database cannot be read, the last answer stands."""
        with suppress(OSError):
            self._sessions.refresh()
            alive = [each for each in self._processes if each.is_alive]
            generation = self._sessions.generation
            if generation != self._generation or alive != self._processes:
                self._processes = alive
                self._update(wall_clock())
                self._generation = generation
        return self._clients

    def _update(self, now: int) -> None:
        is_due = not 0 <= now - self._searched < _SEARCH_REST
        if is_due:
            self._list_processes(now)
        families, clients = self._match_processes(now)
        written = {top.id: last_written(family) for top, family in families.items()}
        unexplained = {name for name, time in written.items() if time != self._written.get(name)} - clients.keys()
        if unexplained and not is_due:
            self._list_processes(now)
            families, clients = self._match_processes(now)
        for top, family in families.items():
            before = self._clients.get(top.id)
            if top.id in clients or not (before or now - last_written(family) < HOUR):
                continue
            # Work that goes on with no process in sight is that of a client in a container, or across WSL.
            goes_on = before and not before.running and top.id in unexplained and self._is_at_work(family)
            is_hidden = goes_on or (before and before.running is None)
            clients[top.id] = ClientProcess(top.id, top.id, None if is_hidden else False, top.directory)
        self._clients, self._written = clients, written

    def _list_processes(self, now: int) -> None:
        # A start time comes out a little differently each time, so the first is kept.
        started = {process.pid: process.started for process in self._processes}
        found = find_processes(_PROCESS_NAME)
        self._processes = [each._replace(started=started.get(each.pid, each.started)) for each in found]
        self._searched = now

    def _match_processes(self, now: int) -> tuple[dict[SessionRow, list[SessionRow]], dict[str, ClientProcess]]:
        """Returns the recent sessions, grouped by top-level session, and the process that runs each, if any.

        Each open terminal is matched to its folder's newest session. Any other session gets a process only mid-run.
        """
        writers = [each for each in self._processes if each.files is None or self._sessions.path in each.files]
        terminals = [process for process in self._processes if not _is_server(process)]
        families = self._sessions.written_since(min([now - DAY, *(process.started for process in terminals)]))
        clients: dict[str, ClientProcess] = {}
        held: Counter[str] = Counter()
        for top, family in sorted(families.items(), key=lambda pair: last_written(pair[1]), reverse=True):
            written = last_written(family)
            able = [each for each in writers if _may_have_written(each, top, written)]
            if not able:
                continue
            # A terminal of 2.x does not open the database; its service does.
            showing = [each for each in terminals if _may_have_written(each, top, written)]
            if held[top.directory] < sum(1 for each in showing if top.is_v2 or each in able):
                held[top.directory] += 1
                process = f"opencode in {top.directory}"  # which terminal of a folder holds which session is unknown
            elif now - written < DAY and self._is_at_work(family):
                process = top.id
            else:
                continue
            clients[top.id] = ClientProcess(process, top.id, True, top.directory, min(each.started for each in able))
        return families, clients

    def _is_at_work(self, family: list[SessionRow]) -> bool:
        return any(map(self._sessions.is_at_work, family))


def _may_have_written(process: Process, session: SessionRow, written: int) -> bool:
    if process.started > written:
        return False
    return _is_server(process) or process.cwd == session.directory or same_project(session.directory, process.cwd)


def _is_server(process: Process) -> bool:
    """Whether the process is a server, which works for any folder, and not a terminal."""
    return "run" not in process.command and not _SERVER_COMMANDS.isdisjoint(process.command[1:])
