"""Which sessions the monitor shows, as clients start, /clear and end."""

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, choose, of_folder
from tokwatch.core.model.clients import Client
from tokwatch.core.model.snapshot import Newcomer, Reason
from tokwatch.core.projects import checkout_of, project_name


class Follower:
    def __init__(self, catalog: Catalog, target: Target) -> None:
        self.target = target
        self.sessions = [target.session] if target.session else []
        self.reason: Reason = "named"
        self.newcomer: Newcomer | None = None
        self._catalog = catalog
        self._folder = ""  # the one that the session was chosen for, and outside which it is never replaced
        self._known_live: set[str] | None = None

    def follow_client(self, client: Client) -> None:
        """/clear, /resume and /branch give the same client a new session."""
        registered = self._catalog.clients.items()
        now_in = [session for session, clients in registered if any(client.process == c.process for c in clients)]
        if now_in and client.session not in now_in and self.sessions == [client.session]:
            self.sessions = now_in[:1]
            if self.target.session:
                self.target = Target(session=now_in[0])

    def survey(self, now: int) -> None:
        """Looks at all sessions, to choose one or to notice a new one."""
        self._catalog.list_sessions()
        live = self._catalog.live_sessions(now)
        if self.target.every_live:
            self.sessions = list(dict.fromkeys([*(session for session in self.sessions if session in live), *live]))
            return
        if not self.target.session:
            self._choose(live)
        if self.newcomer and (self.newcomer.session not in live or self.newcomer.session in self.sessions):
            self.newcomer = None
        if self._known_live is not None:
            for session in reversed(live):
                if session not in self._known_live and session not in self.sessions:
                    self.newcomer = Newcomer(session, project_name(checkout_of(self._catalog.cwd_of(session))))
        self._known_live = set(live)

    def _choose(self, live: list[str]) -> None:
        """Moves to a better session, but never away from a live one."""
        candidates = live
        if self.sessions and self.sessions[0] in live:
            if self.reason != "newest on disk":
                return
            candidates = self.sessions
        elif self.sessions:
            candidates = list(of_folder(live, self._folder, self._catalog)) if self._folder else live
            if not candidates:
                return
        if choice := choose(self.target, self._catalog, candidates):
            self.sessions, self.reason, self._folder = [choice.session], choice.reason, choice.in_folder
