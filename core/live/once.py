"""One complete snapshot, for the commands that print and leave."""

from tokwatch.core.errors import UserError
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, refuse_if_unreadable
from tokwatch.core.live.monitor import Monitor, Snapshot
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.settings import Settings


def read_once(
    catalog: Catalog, target: Target, settings: Settings, store: Store, progress: Progress | None = None
) -> Snapshot:
    snapshot = Monitor(catalog, target, settings, store).read_all(progress)
    store.save()
    if not snapshot.sessions and not target.every_live:
        refuse_if_unreadable(catalog)
        of_folder = f" of {target.folder}" if target.folder else ""
        raise UserError(
            f"no Claude Code session{of_folder} in {catalog.claude_dir}; try `tokwatch demo`, or --claude-dir"
        )
    return snapshot
