"""Stores the user's requests that an agent wrap up or stop, and the news for its parent once it is stopped."""

import os

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.errors import UserError
from tokwatch.core.guard import marks
from tokwatch.core.guard.holds import Hold, holds_on, stop_session
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.snapshot import AT_WORK, Alert, RequestState, Row, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.sources.commands import call_label
from tokwatch.core.sources.protocol import Source
from tokwatch.core.words import SECOND, age, plural

_LOST = "lost-"  # a step of the session, before the stopped agent's id. The hook's quick path looks for it.
_STEPS: tuple[RequestState, ...] = ("delivered", "pending", "stopping")  # if an agent has several, the last one shows
_SEEN = "seen"
LONGEST_SAY = 1000  # characters
_HANGS_AFTER = 30 * SECOND
_WAYS_ON = {
    "asking": "Answer in Claude Code",
    "refusing": "Type a prompt to go on",
    "ending": "It is saving its work",
    "capping": "No further agent starts",
}


class EndRequest(Struct, frozen=True):
    """The user's request that an agent wrap up or stop: for which of its runs, why, and any message for it."""

    seen_at: int  # it is for the agent's run that was under way at this time
    say: str = ""  # the user's own line
    reason: str = ""  # what was wrong with the agent
    tells_parent: bool = True

    @property
    def saying(self) -> str:
        return f" The user says: {self.say}" if self.say else ""


def ask_to_wrap_up(agent: str, wish: EndRequest) -> None:
    marks.write_json(agent, "pending", wish)


def ask_to_stop(agent: str, wish: EndRequest) -> None:
    marks.write_json(agent, "stopping", wish)


def stop_with_descendants(session: SessionView, home: str, row: Row, say: str = "") -> None:
    """Asks the hook to stop the agent and all below it. A main agent stays stopped until the user types a prompt."""
    if row.role != "subagent":  # a teammate may be a session of its own
        last_request = max((time for each in session.rows.values() for time in each.milestones.requests), default=0)
        stop_session(session.id if row.role == "controller" else row.id, home, last_request, say)
    if row.role != "controller":
        wrong = (alert.message for alert in row.alerts if alert.runaway and alert.level != "hint")
        ask_to_stop(row.id, EndRequest(row.since, say, next(wrong, ""), tells_parent=row.role == "subagent"))
    elif session.descendants(row):
        post_stop(session.id, session.id, None, "at the user's request", row.since, 0)
    for each in session.descendants(row):
        ask_to_stop(each.id, EndRequest(each.since, tells_parent=False))


def stop_effect(session: SessionView, row: Row, now: int) -> str:
    """Returns a text for the user on what stopping this agent will do, and when it will take effect."""
    below = len(session.descendants(row))
    what = "Its turn ends" if row.role == "controller" else "It ends"
    effect = f"{what} at its next tool call" + (
        f", as {'does' if below == 1 else 'do'} {plural(below, 'agent')} below it." if below else "."
    )
    if row.role == "controller":
        effect += " Timers are refused until you type there."
    running = (call.start for call in row.recent[-3:] if call.end is None and call.start.kind == "shell")
    if hanging := next((tool for tool in running if now - tool.time >= _HANGS_AFTER), None):
        key = "Esc in the client ends that at once." if row.role == "controller" else session.traits.how_to_stop
        length = age(now - hanging.time)
        effect += f" The stop must wait for a command that has run for {length}: {call_label(hanging)}. {key}"
    return effect


def no_guard_message(traits: ClientTraits) -> str:
    return f"The guard is Claude Code's, and does not run in {traits.name}. {traits.how_to_stop}"


def guard_obstacle(source: Source, cwd: str) -> str | None:
    """Says why the guard cannot work for a session that started in this folder, or returns None if it can."""
    try:
        if obstacle := source.hook_obstacle(cwd):
            return obstacle
        marks.write(str(os.getpid()), "probe")
    except UserError as error:
        return str(error)
    finally:
        marks.remove(str(os.getpid()), "probe")
    return None


def drop_requests_before(agent: str, run_began: int) -> None:
    for step in _STEPS:
        if _request_time(agent, step) < run_began:
            marks.remove(agent, step)


def stop_request_for(agent: str) -> EndRequest | None:
    return _read_request(agent, "stopping")


def claim_wrap_up_request(agent: str) -> EndRequest | None:
    return _read_request(agent, "delivered") if marks.move(agent, "pending", agent, "delivered") else None


def request_states() -> dict[str, RequestState]:
    made = marks.all_marks()
    return {agent: step for step in _STEPS for agent, made_step in made if made_step == step}


def with_requests(view: SessionView, home: str) -> SessionView:
    """Returns the view with `request` set on each agent that is held, or that was asked to wrap up or stop.

    It also sets `known`: the agents whose failure or runaway is over, and which the user has stopped or seen.
    """
    states, asked = request_states() if len(view.active) > 1 else {}, {}
    for row in (view.rows[agent] for agent in view.active if agent in states):
        if _request_time(row.id, states[row.id]) >= row.run_began:
            asked[row.id] = replace(row, request=states[row.id])
    holds = holds_on(view.id, home)
    for hold in holds:
        agent = hold.agents[0] if hold.agents else CONTROLLER
        if agent in view.rows and hold.last_request >= max(view.controller.milestones.requests, default=0):
            asked[agent] = _row_with_hold(view.rows[agent], hold, view.client)
    view = view._replace(rows={**view.rows, **asked}) if asked else view
    was_stopped = any(hold.rule == "stop" for hold in holds)
    known = (row.id for row in view.alarming if row.is_past and (was_stopped or _user_knows_ending(view, row)))
    return view._replace(known=frozenset(known))


def mark_as_seen(session: SessionView, row: Row) -> None:
    """Records that the user has seen an agent's failure or ended runaway, so monitors and the status line drop it."""
    marks.write_json(session.id if row.role == "controller" else row.id, _SEEN, EndRequest(row.since))


def _user_knows_ending(session: SessionView, row: Row) -> bool:
    """Whether the user has seen how the agent's run ended, or asked for that end."""
    if _request_time(session.id if row.role == "controller" else row.id, _SEEN) >= row.since or row.was_interrupted:
        return True
    return not row.was_held and any(_request_time(row.id, step) >= max(row.run_began, 1) for step in _STEPS)


def _row_with_hold(row: Row, hold: Hold, client: ClientProcess | None) -> Row:
    if hold.rule == "stop":
        return replace(row, request="stopping" if row.state in AT_WORK else "")
    # No hook runs after a no to the controller, nor after a yes until the tool has finished.
    is_asking = hold.manner == "asking"
    if row.ended or hold.manner == "stopped" or (is_asking and row.was_interrupted):
        return replace(row, request="held")
    if is_asking and client and client.status == "busy" and client.status_since > max(hold.since, row.since):
        return row
    cause = next((alert for alert in row.alerts if alert.rule == hold.rule), None)
    finding, way_on = f"Held: {hold.reason}", _WAYS_ON[hold.manner]
    brief = f"held, {cause.brief if cause else hold.rule}"
    alert = Alert("held", "critical", "", f"{finding}. {way_on}", brief, True, int(hold.name, 16), evidence=way_on)
    # The question in the client is the hold itself.
    others = (each._replace(interrupts=False, is_row_only=True) for each in row.alerts if each.rule != "waiting")
    return replace(row, request="held", alerts=(alert, *others))


def _read_request(agent: str, step: str) -> EndRequest | None:
    written = marks.written_at(agent, step)
    return marks.read_json(agent, step, EndRequest) or EndRequest(written) if written else None


def _request_time(agent: str, step: str) -> int:
    wish = _read_request(agent, step)
    return wish.seen_at if wish else 0


class StopNews(Struct):
    agent: str  # the session's id, if all its agents were stopped
    parent: str  # empty for the controller
    why: str
    run_began: int
    turn: int

    def is_outdated(self, row: Row) -> bool:
        """Whether this news of a stop is stale: the agent was resumed, or finished more than one turn later."""
        return row.run_began > self.run_began or (row.state == "done" and len(row.turns) > self.turn + 1)


def post_stop(session: str, agent: str, parent: str | None, why: str, run_began: int, turn: int) -> None:
    """Queues news for a parent that its agent was stopped, as the client reports "completed". Only once a run."""
    if marks.make(agent, f"stopped-in-run-{run_began}"):
        news = StopNews(agent, "" if parent in (None, CONTROLLER) else parent, why, run_began, turn)
        marks.write_json(session, _LOST + agent, news)


def undelivered_stop_news(session: str) -> list[StopNews]:
    found = (marks.read_json(session, _LOST + agent, StopNews) for agent in sorted(marks.steps_of(session, _LOST)))
    return list(filter(None, found))


def claim_stop_news(session: str, stop: StopNews) -> bool:
    """Claims the news of a stopped agent for delivery by deleting it. Returns False if another hook was first."""
    return marks.remove(session, _LOST + stop.agent)


def move_stop_news(session: str, new_session: str) -> None:
    for agent in marks.steps_of(session, _LOST):
        marks.move(session, _LOST + agent, new_session, _LOST + agent)
