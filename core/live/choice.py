"""Which session to watch, from what the user typed and where they are."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.model.snapshot import Reason
from tokwatch.core.places import absolute
from tokwatch.core.projects import ancestors, same_project

_CANDIDATES_NAMED = 3


class Target(NamedTuple):
    """What the user asked for. With nothing set, the best session for the current folder."""

    session: str = ""
    folder: str = ""  # a project's folder: only its sessions will do
    every_live: bool = False
    cwd: str = ""


class Choice(NamedTuple):
    session: str
    reason: Reason
    in_folder: str = ""  # the folder that it was chosen for


def resolve(argument: str | None, catalog: Catalog, cwd: str) -> Target:
    if not argument:
        return Target(cwd=cwd)
    path = os.path.realpath(absolute(argument))
    if os.path.isfile(path):
        return target_of_file(path, catalog)
    catalog.list_sessions()
    known, typed = {*catalog.listed, *catalog.clients}, argument.strip().lower()
    matches = [name for name in known if name.lower() == typed] or [n for n in known if n.lower().startswith(typed)]
    if os.path.isdir(path) and typed not in matches:
        session = catalog.session_at(path)
        return Target(session) if session else Target(folder=path)
    if len(matches) > 1:
        named = ", ".join(sorted(matches)[:_CANDIDATES_NAMED]) + (", …" if len(matches) > _CANDIDATES_NAMED else "")
        raise UserError(f"{argument!r} matches {len(matches)} sessions ({named}); type more of the id")
    if matches:
        return Target(matches[0])
    for stream in (stream for source in catalog.sources for stream in source.all_streams() if not stream.session):
        if (session := catalog.session_at(stream.id)) and session.lower().startswith(typed):
            return Target(session)  # only its agents' streams are left
    refuse_unreadable(catalog.sources.unreadable)
    raise UserError(f"no session id, file or folder matches {argument!r}; looked in {catalog.sources.folders}")


def target_of_file(path: str, catalog: Catalog) -> Target:
    try:
        session = catalog.session_at(path)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    if session is None:
        raise UserError(f"{path} is neither a {catalog.sources.names} transcript nor a stream-json log")
    return Target(session)


def choose(target: Target, catalog: Catalog, live: list[str]) -> Choice | None:
    """`live` is newest first."""
    for folder in [target.folder] if target.folder else ancestors(target.cwd):
        if session := next(of_folder(live, folder, catalog), None):
            return Choice(session, "live here" if folder in (target.folder, target.cwd) else "live above", folder)
    if live and not target.folder:
        return Choice(live[0], "newest live")
    on_disk: Iterable[str] = (info.id for info in catalog.last_active_first() if info.location)
    fallback = None
    for session in of_folder(on_disk, target.folder, catalog) if target.folder else on_disk:
        gist, choice = catalog.gist(session), Choice(session, "newest on disk", target.folder)
        if (gist.cwd or gist.context) and not gist.is_teammate:  # some transcripts stay empty
            return choice
        fallback = fallback or choice
    return fallback


def of_folder(sessions: Iterable[str], folder: str, catalog: Catalog) -> Iterator[str]:
    """The sessions that ran in this folder's project, or that are stored in this very folder."""
    verdicts: dict[str, bool] = {"": False}
    for session in sessions:
        cwd, info = catalog.cwd_of(session), catalog.listed.get(session)
        if cwd not in verdicts:
            verdicts[cwd] = same_project(cwd, folder)
        if verdicts[cwd] or (info and os.path.dirname(info.location) == folder):
            yield session
