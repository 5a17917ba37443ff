"""Everything on disk, read through the same ledger as the monitor, and cut into stretches of calls."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.claude.layout import Listing
from tokwatch.core.claude.sidecars import Client, read_registry
from tokwatch.core.errors import UserError
from tokwatch.core.judge.plans import OPEN
from tokwatch.core.live.tail import Tail
from tokwatch.core.places import absolute
from tokwatch.core.read.calls import Calls
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.tree.ledger import AgentKey
from tokwatch.core.tree.liveness import presence
from tokwatch.core.tree.session import Agent, Session
from tokwatch.core.words import clean, local_time

_PROJECTS_NAMED = 8


class Flaws(NamedTuple):
    unreadable: dict[str, str]
    damaged_lines: int
    too_long_lines: int
    unreadable_replies: int


class Archive(NamedTuple):
    claude_dirs: list[str]
    sessions: dict[str, Session]
    live: set[str]
    flaws: Flaws


class Selection(NamedTuple):
    since: int = 0
    until: int = OPEN  # exclusive
    project: str = ""


class Stretch(NamedTuple):
    """One agent's turns, or its compactions, in one session."""

    session: Session
    made_in: str  # differs from `session.id` only for copies whose original is no longer on disk
    agent: Agent
    calls: Calls
    are_turns: bool


def read_archive(claude_dirs: list[str], store: Store, now: int, progress: Progress | None = None) -> Archive:
    listing = Listing()
    clients: dict[str, list[Client]] = defaultdict(list)
    for claude_dir in claude_dirs:
        for project in listing.projects(claude_dir):
            listing.add_project(project)
        for client in filter(None, read_registry(claude_dir).values()):
            clients[client.session].append(client)
    tail = Tail(store)
    tail.read_all(listing.sources, progress)
    if store.cache and store.has_unsaved:
        store.cache.forget_deleted(tail.sources)
    store.save()
    ledger = tail.ledger
    sessions = {session: Session(ledger, session) for session in list(ledger.members)}
    live = {
        session.id
        for session in sessions.values()
        if presence(
            clients[session.id], tail.modified.get(session.id, 0), session.controller.track.activity.exited, now
        ).live
    }
    replies = sum(len(part.track.unreadable) for parts in ledger.parts.values() for part in parts)
    flaws = Flaws(
        listing.unreadable | store.unreadable, sum(ledger.damaged.values()), sum(ledger.too_long.values()), replies
    )
    return Archive(claude_dirs, sessions, live, flaws)


def stretches_of(archive: Archive, selection: Selection) -> list[Stretch]:
    """Every selected call, once."""
    found = list(_all_stretches(archive))
    if not found:
        for path, reason in archive.flaws.unreadable.items():
            raise UserError(f"cannot read {path}: {reason}")
        if archive.flaws.unreadable_replies:
            raise UserError(
                "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
            )
        raise UserError(f"no Claude Code calls in {', '.join(archive.claude_dirs)}; try --claude-dir")
    if selection.project:
        chosen = _sessions_of_project(archive, selection.project)
        found = [stretch for stretch in found if stretch.session.id in chosen]
    if (selection.since, selection.until) != (0, OPEN):
        cut = (stretch._replace(calls=stretch.calls.between(selection.since, selection.until)) for stretch in found)
        found = [stretch for stretch in cut if stretch.calls.rows]
    if not found:
        since = f" from {local_time(selection.since)}" if selection.since else ""
        until = f" before {local_time(selection.until)}" if selection.until != OPEN else ""
        raise UserError(f"no calls{f' in {selection.project}' * bool(selection.project)}{since}{until}")
    return found


def _all_stretches(archive: Archive) -> Iterator[Stretch]:
    seen: set[AgentKey] = set()
    for holder in archive.sessions.values():
        for agent in holder.agents:
            if agent.key in seen:
                continue
            seen.add(agent.key)
            account = agent.account
            for calls in (account.turns, account.compactions):
                for made_in in {label.session for label in calls.labels}:
                    if (own := calls.made_in(made_in)).rows:
                        yield Stretch(
                            archive.sessions.get(made_in, holder), made_in, agent, own, calls is account.turns
                        )


def _sessions_of_project(archive: Archive, typed: str) -> set[str]:
    """By the project's folder, else its name, else a part of its name."""
    folders = {session.id: layout.without_worktree(session.cwd) for session in archive.sessions.values()}
    names = {session: layout.project_name(folder).casefold() for session, folder in folders.items()}
    path, name = layout.main_checkout(absolute(typed)), typed.strip().rstrip("/\\").casefold()
    for matches in (
        {session for session, folder in folders.items() if folder in (path, typed) or layout.slug(folder) == typed},
        {session for session in folders if names[session] == name},
        {session for session in folders if name in names[session]},
    ):
        if matches:
            return matches
    known = sorted(set(names.values()) - {""})
    listed = ", ".join(known[:_PROJECTS_NAMED]) + ", …" * (len(known) > _PROJECTS_NAMED)
    raise UserError(f"no project matches {clean(typed)!r}; there are {listed}")
