"""Finds the session or the agent that the user means, and follows that session as clients start, /clear and end."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tokwatch.core.errors import UserError, raise_if_unreadable
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.snapshot import ChoiceReason, Row
from tokwatch.core.places import absolute
from tokwatch.core.projects import ancestors, same_project

_CANDIDATES_NAMED = 6


class Target(NamedTuple):
    """Which session the user asked for. With nothing set, it means the best session for the current folder."""

    session: str = ""
    folder: str = ""  # a project's folder: only its sessions will do
    every_live: bool = False
    cwd: str = ""


class Choice(NamedTuple):
    session: str
    reason: ChoiceReason
    in_folder: str = ""  # the folder that it was chosen for


def resolve_target(argument: str | None, catalog: Catalog, cwd: str) -> Target:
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
    raise_if_unreadable(catalog.sources.unreadable)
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
    """Picks the session to show: a live one, from the newest-first list `live`, or else the newest on disk."""
    for folder in [target.folder] if target.folder else ancestors(target.cwd):
        if session := next(sessions_in_folder(live, folder, catalog), None):
            return Choice(session, "live here" if folder in (target.folder, target.cwd) else "live above", folder)
    if live and not target.folder:
        return Choice(live[0], "newest live")
    on_disk: Iterable[str] = (info.id for info in catalog.last_active_first() if info.location)
    fallback = None
    for session in sessions_in_folder(on_disk, target.folder, catalog) if target.folder else on_disk:
        preview, choice = catalog.preview(session), Choice(session, "newest on disk", target.folder)
        if (preview.cwd or preview.context) and not preview.is_teammate:  # some transcripts stay empty
            return choice
        fallback = fallback or choice
    return fallback


def sessions_in_folder(sessions: Iterable[str], folder: str, catalog: Catalog) -> Iterator[str]:
    """Yields the sessions that ran in this folder's project, or that are stored in this very folder."""
    verdicts: dict[str, bool] = {"": False}
    for session in sessions:
        cwd, info = catalog.cwd_of(session), catalog.listed.get(session)
        if cwd not in verdicts:
            verdicts[cwd] = same_project(cwd, folder)
        if verdicts[cwd] or (info and os.path.dirname(info.location) == folder):
            yield session


def pick_agent(rows: Sequence[Row], words: str, is_wanted: Callable[[Row], bool], kind: str) -> Row:
    """Returns the agent whose name or id matches the typed words, preferring an `is_wanted` one, or raises UserError.

    An exact match wins even if unwanted: once Review has ended, "Review" must not come to mean "Review docs".
    """
    matches = agents_matching(rows, words)
    wanted = [row for row in matches if is_wanted(row)]
    if len(wanted) > 1:
        raise UserError(f"{words!r} matches {len(wanted)} {kind}s; give the id of one: {_candidates_text(wanted)}")
    if matches:
        return wanted[0] if wanted else matches[-1]
    candidates = [row for row in rows if is_wanted(row)]
    fault = f"no {kind} matches {words!r}" if words.strip() else f"say which {kind}"
    raise UserError(f"{fault}; choose from: {_candidates_text(candidates)}" if candidates else f"there is no {kind}")


def agents_matching(rows: Sequence[Row], words: str) -> list[Row]:
    if not (typed := _normalised(words)):
        return []
    return (
        [row for row in rows if _normalised(row.id) == typed]
        or [row for row in rows if _normalised(row.name) == typed]
        or [row for row in rows if _normalised(row.id).startswith(typed) or _is_in_name(typed, _normalised(row.name))]
    )


def _is_in_name(typed: str, name: str) -> bool:
    """Whether the typed text is in the name, though not as part of a number: "task 1" is not in "task 10"."""
    not_inside_a_number = r"(?:(?<!\d)|(?!\d))"
    return re.search(not_inside_a_number + re.escape(typed) + not_inside_a_number, name) is not None


def _normalised(text: str) -> str:
    return " ".join(text.casefold().split())


def _candidates_text(rows: Sequence[Row]) -> str:
    named = ", ".join(f"{row.name} ({row.id})" for row in rows[:_CANDIDATES_NAMED])
    return f"{named}, and {len(rows) - _CANDIDATES_NAMED} more" if len(rows) > _CANDIDATES_NAMED else named


class SessionFollower:
    def __init__(self, catalog: Catalog, target: Target) -> None:
        self.target = target
        self.sessions = [target.session] if target.session else []
        self.reason: ChoiceReason = "named"
        self._catalog = catalog
        self._folder = ""  # the one that the session was chosen for, and outside which it is never replaced
        self._live: list[str] = []

    @property
    def others(self) -> list[str]:
        """The other sessions that were live at the last scan, newest first."""
        return [session for session in self._live if session not in self.sessions]

    def follow_client(self, client: ClientProcess) -> None:
        """Switches to the session that this client process has moved to by /clear, /resume or /branch."""
        registered = self._catalog.clients.items()
        now_in = [session for session, clients in registered if any(client.process == c.process for c in clients)]
        if now_in and client.session not in now_in and self.sessions == [client.session]:
            self.sessions = now_in[:1]
            if self.target.session:
                self.target = Target(session=now_in[0])

    def survey(self, now: int) -> None:
        """Scans all sessions, to choose which to show and to learn which others are live."""
        self._catalog.list_sessions()
        live = self._live = self._catalog.live_sessions(now)
        if self.target.every_live:
            self.sessions = list(dict.fromkeys([*(session for session in self.sessions if session in live), *live]))
        elif not self.target.session:
            self._choose(live)

    def _choose(self, live: list[str]) -> None:
        """Switches to a better session to show, but never away from a live one."""
        candidates = live
        if self.sessions and self.sessions[0] in live:
            if self.reason != "newest on disk":
                return
            candidates = self.sessions
        elif self.sessions:
            candidates = list(sessions_in_folder(live, self._folder, self._catalog)) if self._folder else live
            if not candidates:
                return
        if choice := choose(self.target, self._catalog, candidates):
            self.sessions, self.reason, self._folder = [choice.session], choice.reason, choice.in_folder
