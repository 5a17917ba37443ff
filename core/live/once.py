"""Reads sessions once, for the commands and screens that do not follow them."""

import os
from contextlib import suppress
from functools import partial

from tokwatch.core.errors import UserError, raise_if_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.store.store import Progress, Store


def read_once(
    catalog: Catalog,
    target: Target,
    settings: Settings,
    store: Store,
    progress: Progress | None = None,
    reads_other_sessions: bool = True,
    with_elsewhere: bool = False,
) -> Snapshot:
    """Returns one complete snapshot. Raises UserError, with advice, if there is no such session."""
    monitor = Monitor(catalog, target, settings, store, reads_other_sessions=reads_other_sessions)
    snapshot = monitor.read_all(progress, with_elsewhere)
    store.save()
    if not snapshot.sessions and not target.every_live:
        sources = catalog.sources
        raise_if_unreadable(sources.unreadable)
        if any(os.path.exists(home.folder) for home in sources.homes):
            where = f"of {target.folder} in {sources.folders}" if target.folder else f"in {sources.folders}"
            raise UserError(f"no {sources.names} session {where}; try `tokwatch demo`, or {sources.flags}")
        advice = f"try `tokwatch demo`, or name another folder with {sources.flags}"
        raise UserError(f"no {sources.names} session: {sources.folders} does not exist; {advice}")
    return snapshot


def read_earlier_sessions(latest: SessionView, settings: Settings, store: Store) -> list[SessionView]:
    """Returns the views of the sessions that came before this one's /clear, oldest first."""
    if latest.run is None:
        return []
    catalog = Catalog(store.sources)
    for stream, _ in latest.controller.streams[:1]:
        with suppress(OSError):
            catalog.session_at(stream.id)  # it may lie outside the config folder
    catalog.list_sessions()
    read = partial(read_once, catalog, settings=settings, store=store, reads_other_sessions=False)
    return [read(Target(session)).sessions[0]._replace(live=False) for session in latest.run.sessions[:-1]]


def read_session(session: str, settings: Settings, store: Store) -> SessionView:
    """Returns the view of one session, without the slow reading of other sessions."""
    return read_once(Catalog(store.sources), Target(session), settings, store, reads_other_sessions=False).sessions[0]
