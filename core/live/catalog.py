"""Lists the sessions of all clients, and tells which of them are live."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.protocol import SessionInfo, SessionPreview, Source
from tokwatch.core.tree.presence import QUIET_LIMIT, presence
from tokwatch.core.words import DAY, HOUR

_MOST_SORTED_BY_RECORDS = 100


class Catalog:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.listed: dict[str, SessionInfo] = {}
        self.clients: dict[str, Sequence[ClientProcess]] = {}
        self.outside: set[str] = set()  # sessions from a file that the user named, which are kept out of the history
        self._source_of: dict[str, Source] = {}

    def list_sessions(self) -> None:
        self.listed = {}
        for source in self.sources:
            sessions = {info.id: info for info in source.sessions()}
            self.listed |= sessions
            self._source_of |= dict.fromkeys(sessions, source)

    def read_clients(self) -> None:
        """Refreshes which client processes have which sessions open."""
        self.sources.open_new_clients()
        self.clients = {}
        for source in self.sources:
            clients = source.clients()
            self.clients |= clients
            self._source_of |= dict.fromkeys(clients, source)

    def session_at(self, path: str) -> str | None:
        for source in self.sources:
            own = {info.id for info in source.sessions()} if source.traits.deletes_calls else None
            if session := source.session_at(path):
                if own is not None:
                    self.outside |= {info.id for info in source.sessions()} - own
                self._source_of[session] = source
                return session
        return None

    def source_of(self, session: str) -> Source:
        return self._source_of.get(session) or self.sources.first

    def preview(self, session: str) -> SessionPreview:
        return self.source_of(session).preview(session)

    def cwd_of(self, session: str) -> str:
        return next((client.cwd for client in self.clients.get(session, ())), "") or self.preview(session).cwd

    def newest_first(self) -> list[SessionInfo]:
        """Lists all sessions by their files' times, including those that are open but have written nothing yet."""
        unwritten = [
            SessionInfo(session, max(max(client.started, client.status_since) for client in clients))
            for session, clients in self.clients.items()
            if session not in self.listed
        ]
        return sorted([*self.listed.values(), *unwritten], key=_recency, reverse=True)

    def last_active_first(self) -> list[SessionInfo]:
        """Lists all sessions, newest first, by the times inside their transcripts if copying reset the file times."""
        found = self.newest_first()

        def by_records(info: SessionInfo) -> SessionInfo:
            return replace(info, modified=self.preview(info.id).last_active) if info.location else info

        if found and found[0].modified - by_records(found[0]).modified > HOUR:
            newest = map(by_records, found[:_MOST_SORTED_BY_RECORDS])
            found[:_MOST_SORTED_BY_RECORDS] = sorted(newest, key=_recency, reverse=True)
        return found

    def live_sessions(self, now: int) -> list[str]:
        """Lists the ids of live sessions, newest first. A teammate is left out, as it is in its lead's tree."""
        recent = (info for info in self.newest_first() if info.id in self.clients or now - info.modified < DAY)
        return [info.id for info in recent if self._is_live(info, now) and not self.preview(info.id).is_teammate]

    def _is_live(self, info: SessionInfo, now: int) -> bool:
        clients = self.clients.get(info.id, ())
        if any(client.running for client in clients):
            return True
        last_change = self.source_of(info.id).last_change(info.id, since=now - QUIET_LIMIT) if info.location else 0
        return (
            now - last_change <= QUIET_LIMIT and presence(clients, last_change, self.preview(info.id).exited, now).live
        )


def _recency(info: SessionInfo) -> tuple[int, str]:
    return info.modified, info.id
