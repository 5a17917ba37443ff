"""Groups transcript lines into model calls, gives each call an id that survives forks, and reads its token usage."""

import re
from collections.abc import Iterator

from msgspec import Struct

from tokwatch.core.model.calls import Usage
from tokwatch.core.sources.claude.records import ApiUsage, Block, Iteration, Message, Record, TokenCounts

_API_ID_LENGTH = 26
_SHORTEST_UNIQUE_ID = 16
_LARGEST_PLACEHOLDER = 8  # output tokens on the lines that a client writes before a reply has ended
_IDS_RECALLED = 32
_SMALLEST_UNCOUNTED = 200
_MOST_CHARACTERS_PER_TOKEN = 10
_MODELS_OWN = ("message", "fallback_message")


class ReplyLine(Struct, array_like=True):
    """The latest line seen of a reply that lacks reliable API ids, kept to tell whether the next line continues it."""

    call_id: str
    context: int
    is_whole: bool  # its counts were final
    prompts: int  # how many the file had had
    uuid: str = ""
    has_stopped: bool = False
    output: int = 0


def call_id(record: Record, message: Message, usage: Usage, recent: dict[str, ReplyLine], prompts: int) -> str:
    """Returns a unique id for a model call, shared by all lines of its reply and by their copies in forked sessions.

    Normally it is made from the API's message and request ids. A gateway may omit them, reuse them, or count from 1 in
    each session; then token counts and line order decide whether a line continues the previous reply with that id.
    """
    message_id, request_id = message.id or "", record.request_id or ""
    if len(request_id) >= _API_ID_LENGTH and len(message_id) >= _API_ID_LENGTH and request_id.startswith("req_"):
        return message_id[-10:] + request_id[-10:]  # the ends are their random parts
    name = message_id + request_id
    last = recent.pop(name, None)
    has_stopped = message.stop_reason is not None
    is_whole = bool(usage.context) and (has_stopped or usage.output > _LARGEST_PLACEHOLDER)
    line = ReplyLine("", usage.context, is_whole, prompts, record.uuid or "", has_stopped, usage.output)
    if last and _continues_reply(last, line, record.parent_uuid, is_random_id(message_id)):
        line.call_id = last.call_id
        if last.context and not usage.context:  # it may as well be the empty opening of the next reply
            line = last
    elif is_random_id(message_id):
        line.call_id = f"{message_id}:{usage.context}"
    else:  # a fork keeps each line's own id, or names it
        original = record.forked_from.message_uuid if record.forked_from else ""
        line.call_id = original or record.uuid or f"{name}@{record.timestamp}"
    recent[name] = line
    if len(recent) > _IDS_RECALLED:
        del recent[next(iter(recent))]
    return line.call_id


def _continues_reply(last: ReplyLine, line: ReplyLine, parent: str | None, has_random_id: bool) -> bool:
    """Whether `line` is part of the same reply as `last`. Tool results between them do not end a reply."""
    if line.prompts != last.prompts:
        return False
    if parent == last.uuid and not last.has_stopped:
        return True
    if line.context and last.context and line.context != last.context:
        return line.is_whole and not last.is_whole  # only the closing line corrects a proxy's estimate
    if last.has_stopped and parent and parent != last.uuid and not has_random_id:
        return bool(line.context) and line.output == last.output  # final counts are only ever repeated
    return True


def is_random_id(identifier: str) -> bool:
    return len(identifier) >= _SHORTEST_UNIQUE_ID and len(set(identifier[-12:])) >= 6


def usage_of(counts: TokenCounts) -> Usage:
    fresh, write = counts.input_tokens or 0, counts.cache_creation_input_tokens or 0
    read, lifetimes, tools = counts.cache_read_input_tokens or 0, counts.cache_creation, counts.server_tool_use
    for_an_hour = (lifetimes.ephemeral_1h_input_tokens or 0) if lifetimes else 0
    searches = (tools.web_search_requests or 0) if tools else 0
    output = counts.output_tokens or 0
    return Usage(
        fresh, write, for_an_hour if for_an_hour < write else write, read, output, fresh + write + read, searches
    )


def uncounted_size(block: Block, message: Message) -> int:
    """Returns a content block's length if the reply's logged output tokens are too few to account for it, else 0."""
    size = len(block.input) + len(block.text) + len(block.thinking)
    if size < _SMALLEST_UNCOUNTED or message.usage is None:
        return 0
    return size if size > _MOST_CHARACTERS_PER_TOKEN * (message.usage.output_tokens or 0) else 0


def final_context_size(iterations: list[Iteration]) -> int:
    """Returns the context size, in tokens, of a reply that took several API requests: that of the model's last one."""
    own = [step for step in iterations if step.type in _MODELS_OWN]
    return usage_of(own[-1]).context if own else 0


def extra_requests(usage: ApiUsage) -> Iterator[tuple[int, str, Iteration]]:
    """Yields the API requests that a reply's total usage leaves out, each with its index and its kind."""
    steps = usage.iterations or []
    fallback = max((place for place, step in enumerate(steps) if step.type == "fallback_message"), default=0)
    for place, step in enumerate(steps):
        if step.type not in _MODELS_OWN:
            if step.type:
                yield place, re.sub(r"\W|_message$", "", step.type)[:20], step
        elif place < fallback and step.output_tokens and _was_declined_by_model(step, steps[fallback]):
            yield place, "declined", step


def _was_declined_by_model(step: Iteration, answer: Iteration) -> bool:
    return step.type == "message" or step.model != answer.model
