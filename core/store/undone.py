"""Calls that were paid for, and that the client has since deleted from their stream."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.model.calls import TIME, TURN, Calls
from tokwatch.core.model.events import Event, Prompted, Replied
from tokwatch.core.model.streams import Stream
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.history.records import decode_figures
from tokwatch.core.store.logs import StreamLog

# A deleted turn that no real turn follows is only spend: it must not set the agent's context or its state.
UNDONE = "undone"
_NOWHERE = -1


class KnownCalls(NamedTuple):
    """One agent's calls from an earlier read or from history, used to find those since deleted from its transcript."""

    agent: str
    ids: Iterable[str]
    calls: Calls


def calls_in_log(log: StreamLog | None) -> list[KnownCalls]:
    return [KnownCalls(name, agent.ids, agent.calls) for name, agent in log.agents.items()] if log else []


def calls_in_history(history: History, streams: Sequence[Stream]) -> dict[Stream, list[KnownCalls]]:
    wanted = {(home_key(each.harness, each.home), each.session, each.kind, each.agent): each for each in streams}
    seen: dict[Stream, list[KnownCalls]] = {}
    for kept in history.streams(list({home for home, *_ in wanted}), {each.session for each in streams}):
        figures = decode_figures(kept.figures)
        if stream := wanted.get((kept.home, kept.session, figures.kind, figures.agent)):
            agents = figures.agents.items()
            seen.setdefault(stream, []).extend(KnownCalls(name, agent.ids, agent.as_calls()) for name, agent in agents)
    return seen


def needs_rereading(log: StreamLog, seen: Iterable[KnownCalls]) -> bool:
    """Whether the log lacks a call seen earlier, or has an undone last turn that newer turns may now follow."""
    held = {call for agent in log.agents.values() for call in agent.ids}
    is_unsettled = any(label.kind == UNDONE for agent in log.agents.values() for label in agent.calls.labels)
    return is_unsettled or not all(held.issuperset(each.ids) for each in seen)


def with_deleted_calls(events: Sequence[Event], seen: Iterable[KnownCalls]) -> Iterator[Event]:
    """Yields a stream's events, with a reply inserted, in order of time, for each known call that they lack."""
    replies = [event for event in events if isinstance(event, Replied)]
    present = {reply.id for reply in replies}
    last_turn = {reply.agent: reply.time for reply in replies if reply.label.kind == TURN}
    deleted: dict[str, Replied] = {}
    for agent, ids, calls in seen:
        for index, call in enumerate(ids):
            if call not in present:
                time, label = calls.value(index, TIME), calls.label(index)
                if label.kind in (TURN, UNDONE):
                    label = replace(label, kind=TURN if time < last_turn.get(agent, 0) else UNDONE)
                deleted[call] = Replied(agent, time, _NOWHERE, id=call, usage=calls.usage(index), label=label)
    waiting = deque(sorted(deleted.values(), key=lambda reply: reply.time))
    for event in events:
        while waiting and waiting[0].time < event.time and isinstance(event, (Replied, Prompted)):
            yield waiting.popleft()
        yield event
    yield from waiting
