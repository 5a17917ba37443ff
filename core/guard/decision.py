"""Decides what the hook does around a subagent's tool call: nothing, a wrap-up note, a denial or a stop."""

import time
from typing import Literal, NamedTuple

from tokwatch.core.guard import marks, requests
from tokwatch.core.limits.windows import open_windows, windows_for
from tokwatch.core.model.calls import tokens_of
from tokwatch.core.model.events import ASKS, STOPS
from tokwatch.core.model.limits import FIVE_HOUR, window_name
from tokwatch.core.model.streams import CONTROLLER, agent_key
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import Guard, Settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.readings import Readings, last_status_readings
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Ledger, read_ledger
from tokwatch.core.tree.session import Agent
from tokwatch.core.words import amount, clock_time, plural

SAVE_NOW = "The user wants this agent to save its work now and report what is done and what remains."
_DENIED_TURNS_BEFORE_A_STOP = 3
_LOGGING_TAKES_SECONDS = 0.25
NEVER = 10**9  # a turn


class Decision(NamedTuple):
    """What the hook does about a tool call, and its message. No decision ever grants a permission."""

    kind: Literal["note", "question", "denial", "stop", "refusal"]  # a refusal turns a prompt away
    words: str


class ToolRequest(NamedTuple):
    session: str
    agent: str
    use_id: str
    logged_in: str  # the session that has the agent's files: just after a /clear, still the old one


class Pause(NamedTuple):
    """The five-hour window has passed `guard.pause_at`, so new spend is held back."""

    since: int
    reason: str


class _UsageSoFar(NamedTuple):
    turn: int
    tokens: int
    is_logged: bool  # whether the transcript has this tool call yet
    agent: Agent

    @property
    def summary(self) -> str:
        return f"{ASKS} {self.turn} and has used {amount(self.tokens)} tokens."


def decide(
    request: ToolRequest, source: Source, settings: Settings, store: Store, pause: Pause | None = None
) -> tuple[Decision | None, int]:
    """Returns the hook's decision on a subagent's tool call, and for how many more turns it can skip the check."""
    guard = settings.guard
    progress = _read_progress(request, source, store)
    if progress and not progress.is_logged and 0 < guard.limit <= progress.turn:
        time.sleep(_LOGGING_TAKES_SECONDS)  # the turn is a guess until it is logged, and a denial depends on it
        progress = _read_progress(request, source, store)
    if progress is None:
        return None, 0
    # The turn may be a guess that is one too high, and the next run may guess one more than is logged.
    quiet_turns = _next_threshold(progress.turn - 1, settings) - progress.turn - 1
    stop = _stop_if_asked(request, progress)
    if stop or progress.agent.facts.is_teammate:
        return stop, quiet_turns
    return _note_or_enforce(request, progress, settings, pause), quiet_turns


def _next_threshold(turn: int, settings: Settings) -> int:
    """Returns the next turn at which the guard may act: a wrap-up note or the turn limit, whichever comes first."""
    note_at, guard = settings.guard_turns, settings.guard
    if 0 < note_at <= turn:
        note_at = turn + guard.repeat - (turn - note_at) % guard.repeat if guard.repeat else 0
    return min(note_at or NEVER, guard.limit or NEVER)


def _note_or_enforce(
    request: ToolRequest, progress: _UsageSoFar, settings: Settings, pause: Pause | None
) -> Decision | None:
    agent, guard = request.agent, settings.guard
    turn, first_note = progress.turn, settings.guard_turns
    repeats = (turn - first_note) // guard.repeat if guard.repeat else 0
    due = 0 < first_note <= turn and marks.make(agent, f"noted-{first_note}-{repeats}")
    asked = requests.claim_wrap_up_request(agent)
    if 0 < guard.limit <= turn and (enforced := _enforce_turn_limit(request, progress, guard)):
        return enforced
    # An agent that began after the pause did is one that the user has let through.
    began = max(progress.agent.started, progress.agent.run_began)
    if pause and began <= pause.since and marks.make(agent, f"paused-{pause.since}"):
        return Decision("note", f"{progress.summary} {pause.reason} {SAVE_NOW}")
    return Decision("note", f"{progress.summary} {SAVE_NOW}{asked.saying if asked else ''}") if asked or due else None


def stop_after_tools_if_asked(request: ToolRequest, source: Source, store: Store) -> Decision | None:
    """Stops the agent if the user asked for that while a tool ran, which saves one more model call."""
    progress = _read_progress(request, source, store) if requests.stop_request_for(request.agent) else None
    return _stop_if_asked(request, progress) if progress else None


def _stop_if_asked(request: ToolRequest, progress: _UsageSoFar) -> Decision | None:
    requests.drop_requests_before(request.agent, progress.agent.run_began)
    wish = requests.stop_request_for(request.agent)
    if wish is None:
        return None
    why = "at the user's request" + (f" ({wish.reason})" if wish.reason else "")
    return _stop(request, progress, f"{why}.{wish.saying}".rstrip("."), wish.tells_parent)


def _enforce_turn_limit(request: ToolRequest, progress: _UsageSoFar, guard: Guard) -> Decision | None:
    limit = f"{guard.limit} turns"
    match wind_down(request.agent, str(guard.limit), progress.turn, guard.grace):
        case "note":
            closing = f"The user's limit is {limit}: tools close after {plural(guard.grace, 'more turn')}."
            return Decision("note", f"{progress.summary} {closing} {SAVE_NOW}")
        case "denial":
            closed = f"That is past the user's limit of {limit}, so tools are closed."
            return Decision("denial", f"{progress.summary} {closed} Report what is done and what remains.")
        case "stop":
            return _stop(request, progress, f"because it kept calling tools past the user's limit of {limit}")
    return None


def wind_down(agent: str, cause: str, turn: int, grace: int) -> Literal["note", "denial", "stop"] | None:
    """Returns the next step in ending an agent: a warning note, tool denials after `grace` more turns, then a stop."""
    warned, denied = f"warned-{cause}-at-", f"denied-{cause}-at-"
    warned_at = min(map(int, filter(str.isdecimal, marks.steps_of(agent, warned))), default=None)
    if warned_at is None and marks.make(agent, f"{warned}{turn}"):
        return "note"
    if warned_at is None or turn <= warned_at + grace:
        return None
    if len(set(marks.steps_of(agent, denied)) - {str(turn)}) >= _DENIED_TURNS_BEFORE_A_STOP:
        return "stop"
    marks.make(agent, f"{denied}{turn}")
    return "denial"


def _stop(request: ToolRequest, progress: _UsageSoFar, why: str, tells_parent: bool = True) -> Decision:
    agent = progress.agent
    if tells_parent:
        requests.post_stop(request.session, request.agent, agent.facts.parent, why, agent.run_began, progress.turn)
    return Decision("stop", f"{STOPS} {why}.")


def _read_progress(request: ToolRequest, source: Source, store: Store) -> _UsageSoFar | None:
    streams, ledger = source.streams(request.logged_in), Ledger()

    def read(agent: str) -> None:
        read_ledger(store, [s for s in streams if (s.agent or CONTROLLER) == agent or s.kind == "side"], ledger)

    read(request.agent)
    agent = Agent(ledger, agent_key(request.logged_in, request.agent))
    if agent.facts.is_fork:  # its stream starts with a copy of its parent's call
        read(agent.facts.parent or CONTROLLER)
    store.save()
    if not any(stream.agent == request.agent for stream in streams):
        return None
    calls = agent.calls
    is_logged = any(call.start.id == request.use_id for call in agent.activity().recent)
    # No turn begins while a tool of the last one is unanswered, so such a call runs in parallel with that tool.
    begins_a_turn = not is_logged and not agent.log.pending
    turn = len(calls.turns) + 1 if begins_a_turn else len(calls.turns)
    return _UsageSoFar(turn, tokens_of(calls.turns) + tokens_of(calls.side), is_logged, agent)


def find_pause(source: Source, settings: Settings, now: int, session: str) -> Pause | None:
    """Returns a Pause if the session's 5-hour limit is past `guard.pause_at`, else None, as always with an API key."""
    pause_at = settings.guard.pause_at
    if not pause_at:
        return None
    windows = open_windows(Readings(source, settings.history).unexpired(now), now)
    if not any(window.name == FIVE_HOUR and window.used >= pause_at for window in windows):
        return None
    told = last_status_readings(Cache(cache_folder()), [session]).get(session)
    if told and not told.readings:
        return None
    for window in windows_for(windows, told.readings if told else (), now, now):
        if window.name == FIVE_HOUR and window.used >= pause_at:
            state = f"is at {window.used:.0f}% and resets {clock_time(window.resets, now)}"
            reason = f"The {window_name(FIVE_HOUR)} {state}; the user pauses at {pause_at}%."
            return Pause(next(each.time for each in window.readings if each.used >= pause_at), reason)
    return None
