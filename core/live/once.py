"""One complete snapshot, for the commands that print and leave."""

import os

from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.monitor import Monitor
from tokwatch.core.model.snapshot import Snapshot
from tokwatch.core.settings import Settings
from tokwatch.core.store.store import Progress, Store


def read_once(
    catalog: Catalog,
    target: Target,
    settings: Settings,
    store: Store,
    progress: Progress | None = None,
    reads_other_sessions: bool = True,
) -> Snapshot:
    snapshot = Monitor(catalog, target, settings, store, reads_other_sessions=reads_other_sessions).read_all(progress)
    store.save()
    if not snapshot.sessions and not target.every_live:
        sources = catalog.sources
        refuse_unreadable(sources.unreadable)
        if any(os.path.exists(home.folder) for home in sources.homes):
            where = f"of {target.folder} in {sources.folders}" if target.folder else f"in {sources.folders}"
            raise UserError(f"no {sources.names} session {where}; try `tokwatch demo`, or {sources.flags}")
        advice = f"try `tokwatch demo`, or name another folder with {sources.flags}"
        raise UserError(f"no {sources.names} session: {sources.folders} does not exist; {advice}")
    return snapshot
