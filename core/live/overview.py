"""The list of sessions, live ones first, and what each has spent."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model.snapshot import Alert, SessionView
from tokwatch.core.model.totals import Totals
from tokwatch.core.projects import checkout_of, project_name
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Progress, Store

_READS_BEFORE_FORGETTING = 200


class SessionEntry(NamedTuple):
    session: str
    modified: int
    live: bool
    client: str
    short_id: str


class Caption(NamedTuple):
    project: str
    title: str


class SessionFigures(NamedTuple):
    totals: Totals
    context: int
    live: bool
    last_active: int
    alerts: tuple[Alert, ...]  # the leading one of each agent that has one, the most pressing first


class Overview:
    """The list of all sessions. It is quick to make, as a session's project and title are read only on demand."""

    def __init__(self, sources: Sources, now: int) -> None:
        self._catalog = catalog = Catalog(sources)
        catalog.list_sessions()
        catalog.read_clients()
        live = set(catalog.live_sessions(now))
        listed = []
        for info in catalog.last_active_first():
            if info.location or info.id in live:
                traits = catalog.source_of(info.id).traits
                listed.append(
                    SessionEntry(info.id, info.modified, info.id in live, traits.harness, traits.short_id(info.id))
                )
        self.id_width = max((len(entry.short_id) for entry in listed), default=8)
        self.unreadable = sources.unreadable
        self.listed = sorted(listed, key=lambda entry: not entry.live)
        self.live = len(live)
        self.has_several_clients = len({entry.client for entry in listed}) > 1
        self._captions: dict[str, Caption] = {}

    def caption(self, session: str) -> Caption:
        if session not in self._captions:
            project = project_name(checkout_of(self._catalog.cwd_of(session)))
            self._captions[session] = Caption(project, self._catalog.preview(session).title)
        return self._captions[session]


class FigureReader:
    """Reads each session's totals and alerts for the session list. Live ones stay in memory, to update cheaply."""

    def __init__(self, sources: Sources, settings: Settings, cache: Cache | None, clock: Callable[[], int]) -> None:
        self._settings, self._cache, self._clock = settings, cache, clock
        self._reset(sources)

    def _reset(self, sources: Sources) -> None:
        self._catalog, self._reads = Catalog(sources), 0
        self._catalog.list_sessions()
        self._live: dict[str, Monitor] = {}

    def read(self, session: str, progress: Progress) -> SessionFigures:
        if self._reads >= _READS_BEFORE_FORGETTING:  # a source remembers the files of every session
            self._reset(Sources(self._catalog.sources.homes))
        if monitor := self._live.pop(session, None):
            snapshot = monitor.step()
            while monitor.has_backlog:
                snapshot = monitor.step()
        if not monitor or snapshot.sessions[0].id != session:  # after /clear a monitor moves on with its client
            store = Store(self._catalog.sources, self._cache)
            monitor = Monitor(
                self._catalog, Target(session=session), self._settings, store, self._clock, reads_other_sessions=False
            )
            snapshot = monitor.read_all(progress)
            monitor.save()
            self._reads += 1
        if snapshot.sessions[0].live:
            self._live[session] = monitor
        return figures_of(snapshot.sessions[0])

    def keep_only(self, sessions: Collection[str]) -> None:
        self._live = {session: monitor for session, monitor in self._live.items() if session in sessions}


def figures_of(session: SessionView) -> SessionFigures:
    alerts = tuple(row.alerts[0] for row in session.alarming) if session.live else ()
    last_active = max(session.rows[agent].since for agent in session.active)
    return SessionFigures(session.totals, session.controller.context, session.live, last_active, alerts)
