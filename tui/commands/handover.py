"""`tokwatch handover`: a note from which a fresh session or agent can carry the work on."""

import sys
from argparse import Namespace

from tokwatch.core.errors import UserError
from tokwatch.core.guard.arming import arm, armed, disarm
from tokwatch.core.guard.marks import NOTE_KEPT_FOR
from tokwatch.core.guard.requests import LONGEST_SAY, guard_obstacle
from tokwatch.core.handover.note import hand_over
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import pick_agent
from tokwatch.core.live.once import read_once
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import clean, duration, wall_clock
from tokwatch.tui.claude.caller import calling_session
from tokwatch.tui.commands.common import open_catalog, open_target, settings_for, warn_of_unreadable
from tokwatch.tui.output import print_json


def run(arguments: Namespace) -> None:
    settings, catalog = settings_for(arguments), open_catalog(arguments)
    with open_target(arguments.session or _calling_live_session(catalog), catalog) as (target, store):
        snapshot = read_once(catalog, target, settings, store, reads_other_sessions=False)
        session = snapshot.sessions[0]
        if arguments.disarm:
            _disarm(session, arguments.json)
            return
        warn_of_unreadable(snapshot.unreadable)
        rows = list(session.rows.values())
        agent = pick_agent(rows, arguments.agent, lambda _: True, "agent").id if arguments.agent else CONTROLLER
        say = armed(session.id).say if arguments.say is None else clean(arguments.say, LONGEST_SAY)
        note = hand_over(catalog.sources, session, agent, say=say)
    obstacle = _why_cannot_arm(catalog.sources, session) if arguments.arm else None
    is_armed = arguments.arm and not obstacle
    if is_armed:
        arm(session.id, note, agent, say)
    if arguments.json:
        print_json({"schema": 1, "session": session.id, "agent": agent, "note": note, "armed": is_armed})
    elif not (is_armed and session.id == calling_session()):  # the client would send the note to its model
        print(note, flush=True)
    if obstacle:
        raise UserError(f"not armed: {obstacle.rstrip('.')}. Type {session.traits.clear}, then paste the note.")
    if is_armed:
        short_id = session.traits.short_id(session.id)
        when = f"Type {session.traits.clear} in session {short_id} within {duration(NOTE_KEPT_FOR)}"
        print(f"Armed. {when}, and the new session receives the note.", file=sys.stderr)


def _disarm(session: SessionView, as_json: bool) -> None:
    was_armed = disarm(session.id)
    if as_json:
        print_json({"schema": 1, "session": session.id, "armed": False})
    else:
        print(f"{'Disarmed' if was_armed else 'Nothing was armed'}. The next {session.traits.clear} receives no note.")


def _calling_live_session(catalog: Catalog) -> str | None:
    """The live session whose shell ran this command, or None. The folder's newest session may be another client's."""
    if not (own := calling_session()):
        return None
    catalog.list_sessions()
    return own if own in catalog.live_sessions(wall_clock()) else None


def _why_cannot_arm(sources: Sources, session: SessionView) -> str | None:
    if not session.traits.has_guard:
        return f"The guard is Claude Code's, and does not run in {session.traits.name}"
    if not session.live:
        return "the session is not live"
    return guard_obstacle(sources.of_harness(session.traits.harness), session.cwd)
