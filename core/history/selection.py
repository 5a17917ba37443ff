"""Which calls a report is about, cut into stretches."""

from collections.abc import Iterator
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.errors import UserError
from tokwatch.core.history.families import Family, Member
from tokwatch.core.judge.plans import OPEN
from tokwatch.core.places import absolute
from tokwatch.core.read.calls import Calls
from tokwatch.core.tree.ledger import AgentKey
from tokwatch.core.tree.session import Agent, Session
from tokwatch.core.words import local_time

_PROJECTS_NAMED = 8


class Selection(NamedTuple):
    since: int = 0
    until: int = OPEN  # exclusive
    project: str = ""

    def covers(self, family: Family) -> bool:
        return self.since <= family.first_call and family.last_call < self.until

    def __str__(self) -> str:
        since = f" from {local_time(self.since)}" if self.since else ""
        until = f" before {local_time(self.until)}" if self.until != OPEN else ""
        return f" in {self.project}" * bool(self.project) + since + until


class Stretch(NamedTuple):
    """One agent's turns, or its compactions, in one session."""

    session: Session
    made_in: str  # differs from `session.id` only for copies whose original is no longer on disk
    agent: Agent
    calls: Calls
    are_turns: bool


class Selected(NamedTuple):
    """Of one family: all of its sessions, and each selected call once."""

    sessions: list[Session]
    live: set[str]
    stretches: list[Stretch]


class SessionName(NamedTuple):
    id: str
    project: str
    title: str


def name_of(session: Session) -> SessionName:
    return SessionName(session.id, layout.project_name(session.cwd), session.title)


def stretches_of(sessions: dict[str, Session]) -> Iterator[Stretch]:
    seen: set[AgentKey] = set()
    for holder in sessions.values():
        for agent in holder.agents:
            if agent.key in seen:
                continue
            seen.add(agent.key)
            account = agent.account
            for calls in (account.turns, account.compactions):
                for made_in in dict.fromkeys(label.session for label in calls.labels):
                    if (own := calls.made_in(made_in)).rows:
                        yield Stretch(sessions.get(made_in, holder), made_in, agent, own, calls is account.turns)


def sessions_of_project(members: list[Member], typed: str) -> set[str]:
    """By the project's folder, else its name, else a part of its name."""
    folders = {member.cwd: layout.without_worktree(member.cwd) for member in members}
    names = {cwd: layout.project_name(cwd).casefold() for cwd in folders}
    path, name = layout.main_checkout(absolute(typed)), typed.strip().rstrip("/\\").casefold()
    for matches in (
        {cwd for cwd, folder in folders.items() if folder in (path, typed) or layout.slug(folder) == typed},
        {cwd for cwd in folders if names[cwd] == name},
        {cwd for cwd in folders if name in names[cwd]},
    ):
        if matches:
            return {member.id for member in members if member.cwd in matches}
    known = sorted(set(names.values()) - {""})
    listed = ", ".join(known[:_PROJECTS_NAMED]) + ", …" * (len(known) > _PROJECTS_NAMED)
    raise UserError(f"no project matches {typed!r}; there are {listed}")
