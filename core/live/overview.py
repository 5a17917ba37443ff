"""The list of sessions, live ones first."""

from typing import NamedTuple

from tokwatch.core.claude.layout import project_name
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.read.calls import CONTEXT


class Listed(NamedTuple):
    session: str
    transcript: str | None
    modified: int
    live: bool


class Gist(NamedTuple):
    project: str
    title: str
    context: int


def list_sessions(catalog: Catalog, now: int) -> list[Listed]:
    catalog.scan()
    catalog.read_registry()
    live = set(catalog.live_sessions(now))
    listed = [
        Listed(session, transcript, changed, session in live)
        for changed, session, transcript in catalog.last_active_first()
        if transcript or session in live
    ]
    return sorted(listed, key=lambda entry: not entry.live)


def gist_of(entry: Listed, catalog: Catalog) -> Gist:
    """Reads both ends of the transcript, so it is for the rows that are on screen."""
    if entry.transcript is None:
        return Gist(project_name(catalog.cwd_of(entry.session)), "", 0)
    digest = catalog.glance(entry.transcript)
    context = digest.main.calls.value(-1, CONTEXT) if digest.main.ids else 0
    return Gist(project_name(digest.cwd), digest.title.title or digest.main.opening_words, context)
