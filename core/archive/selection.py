"""Which calls a report is about, cut into stretches."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokwatch.core.archive.groups import GroupMember, RelatedSessions
from tokwatch.core.archive.spend import AgentSpend, SessionName, SessionSpend, Spend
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
    session: str = ""  # an id, in place of a project

    def covers(self, family: RelatedSessions) -> bool:
        return self.since <= family.first_call and family.last_call < self.until

    def __str__(self) -> str:
        project = f" in {self.project}" if self.project else ""
        since = f" from {local_time(self.since)}" if self.since else ""
        until = f" before {local_time(self.until)}" if self.until != OPEN else ""
        return project + since + until


class AgentCalls(NamedTuple):
    """One agent's turns, or its other spend, in one session."""

    session: SessionName
    made_in: str  # differs from `session.id` only for copies whose original is nowhere
    agent: AgentSpend
    calls: Calls
    are_turns: bool

    @property
    def is_work(self) -> bool:
        """Turns, and not those of one of the client's own helpers."""
        return self.are_turns and self.agent.role != "helper"


class Selected(NamedTuple):
    """Of one family: all of its sessions, and each selected call once."""

    sessions: list[SessionSpend]
    by_agent: list[AgentCalls]
    unlogged: list[Calls]

    @property
    def accounts(self) -> dict[str, str]:
        """By session."""
        return {session.name.id: session.account for session in self.sessions}


def select(spend: Spend, selection: Selection, wanted: set[str] | None = None) -> Selected:
    """`wanted` are ids of sessions."""
    stretches = [spent for spent in _stretches(spend) if wanted is None or spent.session.id in wanted]
    unlogged = [
        each.unlogged
        for name, each in spend.sessions.items()
        if each.unlogged is not None and (wanted is None or name in wanted)
    ]
    if selection.since or selection.until != OPEN:
        cut = (each._replace(calls=each.calls.between(selection.since, selection.until)) for each in stretches)
        stretches = [spent for spent in cut if spent.calls.rows]
        unlogged = [calls.between(selection.since, selection.until) for calls in unlogged]
    return Selected(list(spend.sessions.values()), stretches, unlogged)


def _stretches(spend: Spend) -> Iterator[AgentCalls]:
    for agent in spend.agents:
        for calls, are_turns in ((agent.turns, True), (agent.side, False)):
            for made_in in dict.fromkeys(label.session for label in calls.labels):
                if (own := calls.made_in(made_in)).rows:
                    session = spend.sessions.get(made_in) or spend.sessions[agent.session]
                    yield AgentCalls(session.name, made_in, agent, own, are_turns)


def sessions_of_project(members: Sequence[GroupMember], typed: str, by_part: bool = True) -> set[str]:
    """By the project's folder; else its name, or that of one of its worktrees; else perhaps a part of its name."""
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
