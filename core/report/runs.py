"""The runs that a folder stands for."""

from collections.abc import Iterator

from tokwatch.core.errors import refuse_unreadable
from tokwatch.core.files import Lister, is_folder
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import of_folder

_DEEPEST_RUN = 4
_NO_RUNS_INSIDE = (".git", ".venv", "node_modules", "sessions")
_LOG_ENDINGS = (".jsonl", ".ndjson", ".json", ".log")


def files_in(folder: str, catalog: Catalog) -> list[str]:
    """The files in a folder that may be runs, in order."""
    return sorted(_candidates(folder, catalog, _DEEPEST_RUN))


def sessions_in(folder: str, catalog: Catalog) -> list[str]:
    catalog.list_sessions()
    return [
        session for session in of_folder(list(catalog.listed), folder, catalog) if not catalog.gist(session).is_teammate
    ]


def _candidates(folder: str, catalog: Catalog, depth: int) -> Iterator[str]:
    lister = Lister()
    for entry in lister.entries(folder):
        if is_folder(entry):
            if depth and entry.name not in _NO_RUNS_INSIDE and not catalog.session_at(entry.path):
                yield from _candidates(entry.path, catalog, depth - 1)
        elif entry.name.lower().endswith(_LOG_ENDINGS) and not entry.name.startswith(("agent-", ".")):
            yield entry.path
    refuse_unreadable(lister.unreadable)
