"""Which calls a report is about: a period, and perhaps a project or a session."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokwatch.core.archive.groups import GroupMember, RelatedSessions
from tokwatch.core.archive.spend import AgentSpend, GroupSpend, SessionLabel, SessionSpend
from tokwatch.core.errors import UserError
from tokwatch.core.model.calls import Calls
from tokwatch.core.places import absolute
from tokwatch.core.projects import Projects, checkout_of, folder_key, project_name
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.words import local_time

_PROJECTS_NAMED = 8


class Selection(NamedTuple):
    since: int = 0
    until: int = OPEN  # exclusive
    project: str = ""
    sessions: frozenset[str] | None = None  # their ids, or None for all; the archive fills in those of `project`
    stream_ids: frozenset[str] = frozenset()  # if given, sessions without any of these streams need not be read

    def has_session(self, session_id: str) -> bool:
        return self.sessions is None or session_id in self.sessions

    def covers(self, group: RelatedSessions) -> bool:
        """Whether every call of the group is selected."""
        is_in_period = self.since <= group.first_call and group.last_call < self.until
        return is_in_period and all(self.has_session(member.id) for member in group.members)

    def __str__(self) -> str:
        project = f" in {self.project}" if self.project else ""
        since = f" from {local_time(self.since)}" if self.since else ""
        until = f" before {local_time(self.until)}" if self.until != OPEN else ""
        return project + since + until


class AgentCalls(NamedTuple):
    """The calls that one agent made in one session: either its turns, or its other calls, such as compactions."""

    session: SessionLabel
    account: str  # see `home_key`
    made_in: str  # differs from `session.id` only for copies whose original is nowhere
    agent: AgentSpend
    calls: Calls
    are_turns: bool

    @property
    def is_work(self) -> bool:
        """Whether these calls are an agent's turns, rather than side calls or a built-in helper's, like a warm-up."""
        return self.are_turns and self.agent.role != "helper"


class SelectedCalls(NamedTuple):
    """The calls of one session group that match a `Selection`, without duplicates, plus all the group's sessions."""

    sessions: list[SessionSpend]
    by_agent: list[AgentCalls]
    unlogged: list[Calls]


def select(spend: GroupSpend, selection: Selection) -> SelectedCalls:
    by_agent = [spent for spent in _split_by_session(spend) if selection.has_session(spent.session.id)]
    sessions = (each for name, each in spend.sessions.items() if selection.has_session(name))
    unlogged = [session.unlogged for session in sessions if session.unlogged is not None]
    if selection.since or selection.until != OPEN:
        cut = (spent._replace(calls=spent.calls.between(selection.since, selection.until)) for spent in by_agent)
        by_agent = [spent for spent in cut if spent.calls.rows]
        unlogged = [calls.between(selection.since, selection.until) for calls in unlogged]
    return SelectedCalls(list(spend.sessions.values()), by_agent, unlogged)


def _split_by_session(spend: GroupSpend) -> Iterator[AgentCalls]:
    """Splits each agent's calls into turns and other calls, and then by the session that made them."""
    for agent in spend.agents:
        for calls, are_turns in ((agent.turns, True), (agent.side, False)):
            for made_in in dict.fromkeys(label.session for label in calls.labels):
                if (own := calls.made_in(made_in)).rows:
                    session = spend.sessions.get(made_in) or spend.sessions[agent.session]
                    yield AgentCalls(session.name, session.account, made_in, agent, own, are_turns)


def sessions_of_project(members: Sequence[GroupMember], typed: str, by_part: bool = True) -> set[str]:
    """The session ids of a project, given as a folder, a name, a worktree's name or, with `by_part`, part of a name."""
    folders = {member.folder for member in members}
    projects = Projects(folders)
    keys = {folder: folder_key(projects.of(folder)) for folder in folders}
    names = {folder: project_name(projects.of(folder)).casefold() for folder in folders}
    name = folder_key(typed.strip().rstrip("/\\")).casefold()
    spellings = checkout_of(absolute(typed)), checkout_of(os.path.realpath(absolute(typed))), typed
    typed_keys = {folder_key(projects.of(path)) for path in spellings}
    for matches in (
        {key for key in keys.values() if key in typed_keys or re.sub(r"\W", "-", key.casefold()) == name},
        {keys[folder] for folder in folders if names[folder] == name},
        {keys[member.folder] for member in members if member.worktree.casefold() == name != ""},
        {keys[folder] for folder in folders if by_part and name.strip(".") and name in names[folder]},
    ):
        if matches:
            return {member.id for member in members if keys[member.folder] in matches}
    known = sorted(set(names.values()) - {""})
    listed = ", ".join(known[:_PROJECTS_NAMED]) + (", …" if len(known) > _PROJECTS_NAMED else "")
    raise UserError(f"no project matches {typed!r}; there are {listed}")
