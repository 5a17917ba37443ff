"""What to tell a subagent that is about to use a tool."""

import os
import time
from functools import partial
from typing import NamedTuple

from tokwatch.core import events
from tokwatch.core.claude import layout, records
from tokwatch.core.claude.fields import Record
from tokwatch.core.claude.hooks import HOOK_EVENT, Request, denial_answer, is_from_a_sender, note_answer
from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.claude.sidecars import is_safe_id
from tokwatch.core.claude.tools import hands_back
from tokwatch.core.guard import requests
from tokwatch.core.live.tail import Tail
from tokwatch.core.read.calls import OFFSET, tokens_of
from tokwatch.core.read.digest import Digest
from tokwatch.core.read.lines import records_between
from tokwatch.core.read.store import Store
from tokwatch.core.settings import Settings
from tokwatch.core.tree.ledger import agent_key
from tokwatch.core.tree.session import Agent
from tokwatch.core.words import amount, plural

_WISH = "The user wants this agent to save its work now and report what is done and what remains."
_WARNED = "warned-at-"
_LOGGING_TAKES_SECONDS = 0.25


class _Standing(NamedTuple):
    turn: int
    tokens: int
    is_logged: bool  # whether the transcript has this tool call yet
    agent: Agent


def answer(request: Request, settings: Settings, store: Store) -> Record | None:
    """None is no decision. No answer ever grants a permission."""
    agent, guard = request.agent, settings.guard
    if request.event != HOOK_EVENT or not is_safe_id(agent) or not request.transcript or hands_back(request.tool):
        return None
    standing = _standing(request, store)
    if standing and not standing.is_logged and 0 < guard.limit <= standing.turn:
        time.sleep(_LOGGING_TAKES_SECONDS)  # the turn is a guess until its line is written, and a denial hangs on it
        standing = _standing(request, store)
    if standing is None or standing.agent.meta.is_teammate:
        return None
    turn = standing.turn
    used = amount(standing.tokens)
    facts = f"tokwatch, the user's token monitor: this agent is at turn {turn} and has used {used} tokens."
    line = settings.guard_turns
    round_of_notes = (turn - line) // guard.repeat if guard.repeat else 0
    due = 0 < line <= turn and requests.mark(agent, f"noted-{line}-{round_of_notes}")
    requests.drop_request_if(agent, partial(_resumed_since, standing.agent))
    asked = requests.take_request(agent)
    if 0 < guard.limit <= turn:
        # The grace runs from the turn at which the agent was told, so it always has a chance to save its work.
        warnings = [int(mark.removeprefix(_WARNED)) for mark in requests.marks_of(agent) if mark.startswith(_WARNED)]
        warned_at = min((warned for warned in warnings if warned >= guard.limit), default=None)
        if warned_at is None and requests.mark(agent, f"{_WARNED}{turn}"):
            closing = f"The user's limit is {guard.limit} turns: tools close after {plural(guard.grace, 'more turn')}."
            return note_answer(f"{facts} {closing} {_WISH}")
        if warned_at is not None and turn > warned_at + guard.grace:
            closed = f"That is past the user's limit of {guard.limit} turns, so tools are closed."
            return denial_answer(f"{facts} {closed} Report what is done and what remains.")
    return note_answer(f"{facts} {_WISH}") if asked or due else None


def _standing(request: Request, store: Store) -> _Standing | None:
    tail, key = Tail(store), agent_key(request.session, request.agent)
    sources = _files_of(request.agent, request.transcript)
    tail.read_all(sources)
    agent = Agent(tail.ledger, key)
    if agent.meta.is_fork:  # its file starts with a copy of its parent's call
        controller = [Source(request.transcript, "controller", request.session)]
        tail.read_all(sources + (_files_of(agent.meta.parent, request.transcript) if agent.meta.parent else controller))
    store.save()
    if not sources:
        return None
    account, activity = agent.account, agent.track.activity
    is_logged = any(request.use_id in part.track.activity.asked for part in agent.parts)
    # No turn begins while a tool of the last one is unanswered, so such a call runs in parallel with that tool.
    begins_a_turn = not is_logged and not activity.pending
    return _Standing(
        turn=len(account.turns) + begins_a_turn,
        tokens=tokens_of(account.turns) + tokens_of(account.compactions),
        is_logged=is_logged,
        agent=agent,
    )


def _resumed_since(agent: Agent, moment: int) -> bool:
    """Whether a new run has begun since then. The files are read again from the turn that was under way."""
    replay = Digest("agent")
    for part in agent.parts:
        calls = part.track.calls
        turn = calls.first_from(moment) - 1
        for record in records_between(part.path, calls.value(turn, OFFSET) if turn >= 0 else 0, part.digest.offset):
            found, had_ended = records.interpret(record), replay.main.activity.ended
            newest_call = replay.main.newest_id
            replay.take(record, found, 0)
            # An agent that was killed logs no ending, so a prompt tells as much as a call after an ending does.
            is_prompted = newest_call and events.Prompt in map(type, found) and is_from_a_sender(record)
            goes_on = had_ended and replay.main.newest_id != newest_call
            if (is_prompted or goes_on) and records.time_of(record) > moment:
                return True
    return False


def _files_of(agent: str, transcript: str) -> list[Source]:
    """With the logs of side calls, in this session's folder and in any that a /clear or a move has left behind."""
    listing, own_folder = Listing(), transcript.removesuffix(".jsonl")
    project, session = os.path.split(own_folder)
    projects = listing.projects(os.path.dirname(os.path.dirname(project)))
    homes = [project, *(other for other in projects if os.path.isdir(os.path.join(other, session)))]
    families = set(map(layout.project_family, homes))
    folders = {own_folder}
    for other in projects:
        if layout.project_family(other) not in families:
            continue
        for entry in listing.entries(other):
            may_hold_it = layout.is_unique_agent_id(agent) and not entry.name.endswith(".jsonl")
            if entry.name == session or (may_hold_it and os.path.exists(layout.agent_paths(entry.path, agent)[0])):
                folders.add(entry.path)
    for folder in sorted(set(map(os.path.normpath, folders))):
        listing.add_session_folder(folder)
    own = [source for source in listing.sources if source.agent == agent]
    return own + [source for source in listing.sources if source.kind == "side"] if own else []
