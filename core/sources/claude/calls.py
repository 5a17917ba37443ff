"""What a call is: which lines are one reply, how it is known in every copy, and what it spent."""

import re
from collections.abc import Iterator

from msgspec import Struct

from tokwatch.core.model.calls import Usage
from tokwatch.core.sources.claude.records import ApiUsage, Counts, Iteration, Message, Record

_API_ID_LENGTH = 26
_SHORTEST_UNIQUE_ID = 16
_LARGEST_PLACEHOLDER = 8  # output tokens on the lines that a client writes before a reply has ended
_IDS_RECALLED = 32
_MODELS_OWN = ("message", "fallback_message")


class LastLine(Struct, array_like=True):
    """Of a reply whose ids do not settle which call it is."""

    call_id: str
    context: int
    is_whole: bool  # its counts were final
    prompts: int  # how many the file had had
    unfinished: str = ""  # the line's own id, if it gave no reason for stopping


def call_id(record: Record, message: Message, usage: Usage, recent: dict[str, LastLine], prompts: int) -> str:
    """The same for all lines of one reply and for their copies in forks, and for nothing else.

    The API's own pair of ids does that. A gateway may leave them out, reuse them, or count from 1 in each session.
    Then a line goes on with the last one of its id, unless that was whole and the input has since changed.
    """
    message_id, request_id = message.id or "", record.request_id or ""
    if len(request_id) >= _API_ID_LENGTH and len(message_id) >= _API_ID_LENGTH and request_id.startswith("req_"):
        return message_id[-10:] + request_id[-10:]  # the ends are their random parts
    name = message_id + request_id
    last = recent.pop(name, None)
    if last and last.prompts == prompts and _goes_on(last, record, usage):
        found = last.call_id
    elif is_random(message_id):
        found = f"{message_id}:{usage.context}"
    else:  # a fork keeps each line's own id, or names it
        found = (record.forked_from and record.forked_from.message_uuid) or record.uuid or f"{name}@{record.timestamp}"
    is_whole = bool(usage.context) and (message.stop_reason is not None or usage.output > _LARGEST_PLACEHOLDER)
    unfinished = (record.uuid or "") if message.stop_reason is None else ""
    recent[name] = LastLine(found, usage.context, is_whole, prompts, unfinished) if usage.context or not last else last
    if len(recent) > _IDS_RECALLED:
        del recent[next(iter(recent))]
    return found


def _goes_on(last: LastLine, record: Record, usage: Usage) -> bool:
    """A proxy's estimate can look whole. But no new call follows straight on a line that did not stop."""
    follows = bool(last.unfinished) and record.parent_uuid == last.unfinished
    return follows or not last.is_whole or usage.context in (0, last.context)


def is_random(identifier: str) -> bool:
    return len(identifier) >= _SHORTEST_UNIQUE_ID and len(set(identifier[-12:])) >= 6


def usage_of(counts: Counts) -> Usage:
    fresh, write = counts.input_tokens or 0, counts.cache_creation_input_tokens or 0
    read, lifetimes, tools = counts.cache_read_input_tokens or 0, counts.cache_creation, counts.server_tool_use
    for_an_hour = (lifetimes.ephemeral_1h_input_tokens or 0) if lifetimes else 0
    searches = (tools.web_search_requests or 0) if tools else 0
    output = counts.output_tokens or 0
    return Usage(
        fresh, write, for_an_hour if for_an_hour < write else write, read, output, fresh + write + read, searches
    )


def answering_context(iterations: list[Iteration]) -> int:
    """The top level sums the model's own requests. Only the last of them is its context."""
    own = [step for step in iterations if step.type in _MODELS_OWN]
    return usage_of(own[-1]).context if own else 0


def spend_beside(usage: ApiUsage) -> Iterator[tuple[int, str, Iteration]]:
    """The requests that the top level leaves out, each with its place and its kind."""
    steps = usage.iterations or []
    fallback = max((place for place, step in enumerate(steps) if step.type == "fallback_message"), default=0)
    for place, step in enumerate(steps):
        if step.type not in _MODELS_OWN:
            if step.type:
                yield place, re.sub(r"\W|_message$", "", step.type)[:20], step
        elif place < fallback and step.output_tokens and _is_declined(step, steps[fallback]):
            yield place, "declined", step


def _is_declined(step: Iteration, answer: Iteration) -> bool:
    return step.type == "message" or step.model != answer.model
