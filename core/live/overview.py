"""The list of sessions, live ones first."""

from typing import NamedTuple

from tokwatch.core.live.catalog import Catalog
from tokwatch.core.projects import checkout_of, project_name


class Listed(NamedTuple):
    session: str
    modified: int
    live: bool


class Gist(NamedTuple):
    project: str
    title: str
    context: int


def list_sessions(catalog: Catalog, now: int) -> list[Listed]:
    catalog.list_sessions()
    catalog.read_clients()
    live = set(catalog.live_sessions(now))
    listed = [
        Listed(info.id, info.modified, info.id in live)
        for info in catalog.last_active_first()
        if info.location or info.id in live
    ]
    return sorted(listed, key=lambda entry: not entry.live)


def gist_of(entry: Listed, catalog: Catalog) -> Gist:
    """Looks into the session, so it is for the rows that are on screen."""
    gist = catalog.gist(entry.session)
    return Gist(project_name(checkout_of(catalog.cwd_of(entry.session))), gist.title, gist.context)
