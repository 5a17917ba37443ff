"""`tokwatch stop` and `tokwatch wrap-up`."""

from argparse import Namespace

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import (
    LONGEST_SAY,
    EndRequest,
    ask_to_wrap_up,
    guard_obstacle,
    no_guard_message,
    stop_effect,
    stop_with_descendants,
)
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, agents_matching, pick_agent
from tokwatch.core.live.once import read_once
from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.places import cache_folder
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import amount, clean
from tokwatch.tui.claude.caller import calling_session
from tokwatch.tui.commands.common import open_catalog, settings_for, warn_of_unreadable

_SHORTEST_SESSION_ID = 8


def run(arguments: Namespace) -> None:
    catalog = open_catalog(arguments)
    store = Store(catalog.sources, Cache(cache_folder()))
    snapshot = read_once(catalog, Target(every_live=True), settings_for(arguments), store, reads_other_sessions=False)
    warn_of_unreadable(snapshot.unreadable)
    say = clean(arguments.say, LONGEST_SAY)
    if arguments.command == "stop" and arguments.all:
        if arguments.agent:
            raise UserError("give either an AGENT or --all, not both")
        _stop_all(snapshot, catalog, say)
        return
    row, session = _named_agent(snapshot, arguments.agent)
    source = catalog.source_of(session.id)
    if row.ended:
        raise UserError(f"{row.name} has already ended ({row.state})")
    if obstacle := _why_guard_cannot_act(source, session):
        raise UserError(obstacle)
    if row.role == "helper":
        raise UserError(f"{row.name} is {source.traits.name}'s own helper, and ends by itself")
    who = f"{row.name} ({row.id}, turn {len(row.turns)}, {amount(row.totals.tokens)} tokens)"
    if arguments.command == "wrap-up":
        if row.role != "subagent":
            raise UserError(f"only a subagent can be asked to wrap up; message the {row.role} in {source.traits.name}")
        ask_to_wrap_up(row.id, EndRequest(row.since, say))
        when = ", once its own agents wake it," if row.state == "idle" else ""
        print(clean(f"{who} is told at its next tool call{when} to save its work and report.", 1000))
        print(f"A model may ignore that. To end it, run: tokwatch stop {row.id}")
        return
    stop_with_descendants(session, source.home, row, say)
    print(clean(f"{who} will be stopped. {stop_effect(session, row, snapshot.now)}", 1000))
    if row.role == "subagent" and source.hook_obstacle(session.cwd, needs_all=True):
        print("The guard is an older install. `tokwatch install` upgrades it, so that the parent is told at once.")
    elif row.role == "subagent":
        print("Its parent is told that the work is unfinished, and gets a hand-over for a fresh agent.")


def _stop_all(snapshot: Snapshot, catalog: Catalog, say: str) -> None:
    missed = []
    for session in snapshot.sessions:
        source, name = catalog.source_of(session.id), f"{session.project} ({session.traits.short_id(session.id)})"
        if obstacle := _why_guard_cannot_act(source, session):
            missed.append(f"{name}: {obstacle}")
        else:
            stop_with_descendants(session, source.home, session.controller, say)
            print(clean(f"{name} will be stopped. {stop_effect(session, session.controller, snapshot.now)}", 1000))
    if missed:
        raise UserError("cannot stop " + " ".join(missed))
    if not snapshot.sessions:
        print("No session is live.")


def _why_guard_cannot_act(source: Source, session: SessionView) -> str | None:
    if not source.traits.has_guard:
        return no_guard_message(source.traits)
    obstacle = guard_obstacle(source, session.cwd)
    return obstacle and f"that needs the guard, which cannot work: {obstacle}. {source.traits.how_to_stop}"


def _named_agent(snapshot: Snapshot, words: str) -> tuple[Row, SessionView]:
    """Finds the agent that the user means, first in the session from which the command was typed."""
    # Stopping a controller stops its whole session, so a part of that word is not enough.
    controllers = [
        each for each in snapshot.sessions if len(words) >= _SHORTEST_SESSION_ID and each.id.startswith(words)
    ]
    if words.strip().casefold() == "controller":
        controllers = [each for each in snapshot.sessions if each.id == calling_session()] or list(snapshot.sessions)
    if len(controllers) > 1:
        listed = ", ".join(f"{each.project} ({each.id})" for each in controllers)
        raise UserError(f"{words!r} matches {len(controllers)} live sessions; give the id of one: {listed}")
    if controllers:
        return controllers[0].controller, controllers[0]
    found = [(row, each) for each in snapshot.sessions for row in each.rows.values() if row.role != "controller"]
    # An agent that went on across a /clear can be in two sessions. The row that is still at work counts.
    by_id = {row.id: (row, session) for row, session in sorted(found, key=lambda pair: not pair[0].ended)}
    own = [row for row, session in by_id.values() if session.id == calling_session()]
    rows = own if agents_matching(own, words) else [row for row, _ in by_id.values()]
    return by_id[pick_agent(rows, words, lambda row: row.role != "helper" and not row.ended, "running subagent").id]
