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
        refuse_unreadable(catalog.sources.unreadable)
        if not any(os.path.exists(home.folder) for home in catalog.sources.homes):
            raise UserError(
                f"no {catalog.sources.names} session: {catalog.sources.folders} does not exist; "
                f"try `tokwatch demo`, or name another folder with {catalog.sources.flags}"
            )
        of_folder = f" of {target.folder}" if target.folder else ""
        sources = catalog.sources
        raise UserError(
            f"no {sources.names} session{of_folder} in {sources.folders}; try `tokwatch demo`, or {sources.flags}"
        )
    return snapshot
