"""What to tell a subagent that is about to use a tool."""

import time
from typing import Literal, NamedTuple

from tokwatch.core.guard import requests
from tokwatch.core.model.calls import tokens_of
from tokwatch.core.model.streams import CONTROLLER, agent_key
from tokwatch.core.settings import Settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Ledger
from tokwatch.core.tree.session import Agent
from tokwatch.core.words import amount, plural

_WISH = "The user wants this agent to save its work now and report what is done and what remains."
_WARNED = "warned-at-"
_LOGGING_TAKES_SECONDS = 0.25


class Decision(NamedTuple):
    """None of these ever grants a permission."""

    kind: Literal["note", "denial"]
    words: str


class ToolRequest(NamedTuple):
    session: str
    agent: str
    use_id: str


class _Standing(NamedTuple):
    turn: int
    tokens: int
    is_logged: bool  # whether the transcript has this tool call yet
    agent: Agent


def decide(request: ToolRequest, source: Source, settings: Settings, store: Store) -> Decision | None:
    agent, guard = request.agent, settings.guard
    standing = _standing(request, source, store)
    if standing and not standing.is_logged and 0 < guard.limit <= standing.turn:
        time.sleep(_LOGGING_TAKES_SECONDS)  # the turn is a guess until its line is written, and a denial hangs on it
        standing = _standing(request, source, store)
    if standing is None or standing.agent.facts.is_teammate:
        return None
    turn, used = standing.turn, amount(standing.tokens)
    facts = f"tokwatch, the user's token monitor: this agent is at turn {turn} and has used {used} tokens."
    line = settings.guard_turns
    round_of_notes = (turn - line) // guard.repeat if guard.repeat else 0
    due = 0 < line <= turn and requests.mark(agent, f"noted-{line}-{round_of_notes}")
    requests.drop_request_before(agent, standing.agent.run_began)
    asked = requests.take_request(agent)
    if 0 < guard.limit <= turn:
        # The grace runs from the turn at which the agent was told, so it always has a chance to save its work.
        warnings = [int(mark.removeprefix(_WARNED)) for mark in requests.marks_of(agent) if mark.startswith(_WARNED)]
        warned_at = min((warned for warned in warnings if warned >= guard.limit), default=None)
        if warned_at is None and requests.mark(agent, f"{_WARNED}{turn}"):
            closing = f"The user's limit is {guard.limit} turns: tools close after {plural(guard.grace, 'more turn')}."
            return Decision("note", f"{facts} {closing} {_WISH}")
        if warned_at is not None and turn > warned_at + guard.grace:
            closed = f"That is past the user's limit of {guard.limit} turns, so tools are closed."
            return Decision("denial", f"{facts} {closed} Report what is done and what remains.")
    return Decision("note", f"{facts} {_WISH}") if asked or due else None


def _standing(request: ToolRequest, source: Source, store: Store) -> _Standing | None:
    streams, ledger = source.streams(request.session), Ledger()

    def read(agent: str) -> None:
        own = [s for s in streams if (s.agent or CONTROLLER) == agent or s.kind == "side"]
        store.refresh(own)
        ledger.enter({stream: store.logs[stream.id] for stream in own if stream.id in store.logs})

    read(request.agent)
    agent = Agent(ledger, agent_key(request.session, request.agent))
    if agent.facts.is_fork:  # its stream starts with a copy of its parent's call
        read(agent.facts.parent or CONTROLLER)
    store.save()
    if not any(stream.agent == request.agent for stream in streams):
        return None
    account = agent.account
    is_logged = any(call.start.id == request.use_id for call in agent.activity().recent)
    # No turn begins while a tool of the last one is unanswered, so such a call runs in parallel with that tool.
    begins_a_turn = not is_logged and not agent.log.pending
    return _Standing(
        len(account.turns) + begins_a_turn, tokens_of(account.turns) + tokens_of(account.side), is_logged, agent
    )
