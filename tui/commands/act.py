"""`tokwatch stop` and `tokwatch wrap-up`."""

from argparse import Namespace

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import ask_to_stop, ask_to_wrap_up, guard_obstacle, no_guard_message
from tokwatch.core.live.choice import Target, pick_agent
from tokwatch.core.live.monitor import read_once
from tokwatch.core.model.snapshot import Row
from tokwatch.core.places import cache_folder
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.words import amount, clean
from tokwatch.tui.claude.caller import calling_session
from tokwatch.tui.commands.common import open_catalog, settings_for, warn_of_unreadable


def run(arguments: Namespace) -> None:
    catalog = open_catalog(arguments)
    store = Store(catalog.sources, Cache(cache_folder()))
    snapshot = read_once(catalog, Target(every_live=True), settings_for(arguments), store, reads_other_sessions=False)
    warn_of_unreadable(snapshot.unreadable)
    # An agent that went on across a /clear can be in two sessions. The row that is still at work counts.
    found = [(row, session) for session in snapshot.sessions for row in session.rows.values()]
    by_id = {row.id: (row, session) for row, session in found}
    by_id |= {row.id: (row, session) for row, session in found if _is_running_subagent(row)}
    own = [row for row, session in by_id.values() if session.id == calling_session()]
    rows = own if _matches_any(own, arguments.agent) else [row for row, _ in by_id.values()]
    named = pick_agent(rows, arguments.agent, _is_running_subagent, "running subagent")
    row, session = by_id[named.id]
    source = catalog.source_of(session.id)
    if source.traits.has_guard:
        _refuse_other_roles(row, source.traits.name)
    if row.ended:
        raise UserError(f"{row.name} has already ended ({row.state})")
    if not source.traits.has_guard:
        raise UserError(no_guard_message(source.traits))
    if obstacle := guard_obstacle(source, session.cwd):
        raise UserError(f"that needs the guard, which cannot work: {obstacle}. {source.traits.how_to_stop}")
    who = f"{row.name} ({row.id}, turn {len(row.turns)}, {amount(row.totals.tokens)} tokens)"
    when = "at its next tool call, once its own agents wake it" if row.state == "idle" else "at its next tool call"
    if arguments.command == "wrap-up":
        ask_to_wrap_up(row.id, row.since)
        print(clean(f"{who} is told {when} to save its work and report.", 1000))
        print(f"A model may ignore that. To end it, run: tokwatch stop {row.id}")
        return
    ask_to_stop(row.id, row.since)
    print(clean(f"{who} will be stopped {when}. Other agents go on.", 1000))
    if source.hook_obstacle(session.cwd, needs_all=True):
        print("The guard is an older install. `tokwatch install` upgrades it, so that the parent is told at once.")
    else:
        print("Its parent is told that the work is unfinished, and gets a hand-over for a fresh agent.")


def _matches_any(rows: list[Row], words: str) -> bool:
    try:
        pick_agent(rows, words, lambda _: False, "agent")  # with none wanted, several matches are no fault
    except UserError:
        return False
    return True


def _is_running_subagent(row: Row) -> bool:
    return row.role == "subagent" and not row.ended


def _refuse_other_roles(row: Row, client: str) -> None:
    if row.role == "controller":
        raise UserError(f"the guard acts on subagents only; interrupt the controller in {client}")
    if row.role == "teammate":
        raise UserError(f"{row.name} is a teammate, and the guard leaves those alone; message it in {client}")
    if row.role == "helper":
        raise UserError(f"{row.name} is {client}'s own helper, and ends by itself")
