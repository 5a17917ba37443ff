"""The usage of one call."""

import re

from tokwatch.core.model.calls import Usage
from tokwatch.core.sources.opencode.records import Message, Tokens

_REASONING_APART_SINCE = [1, 3, 16]
_MOST_DOLLARS = 10**6


def usage_of(message: Message, client_version: str) -> Usage | None:
    """None for a call that is in flight or was cut off."""
    counts, cost = [message.tokens or Tokens()], message.cost
    steps = [part for part in message.content if part.type == "step-finish" and part.tokens]
    if len(steps) > 1:  # the message itself keeps only the last step's tokens
        counts, cost = [step.tokens for step in steps if step.tokens], sum(step.cost for step in steps)
    usage = Usage(
        input=sum(each.input for each in counts),
        cache_write=sum(each.cache.write for each in counts),
        cache_read=sum(each.cache.read for each in counts),
        output=sum(_output(each, message, client_version) for each in counts),
        context=_context(counts[-1]),
        client_cost=round(cost * 10**9) if 0 < cost < _MOST_DOLLARS else 0,
    )
    return usage if usage.context or usage.output else None


def _context(tokens: Tokens) -> int:
    return tokens.input + tokens.cache.read + tokens.cache.write


def _output(tokens: Tokens, message: Message, client_version: str) -> int:
    """Output with reasoning. Old clients log it so; newer ones log the two apart."""
    whole = tokens.output + tokens.reasoning
    if not tokens.reasoning or message.time.streamed:  # only 2.x logs that time
        return whole
    # The version is that of the client that began the session, so the call's own total is better evidence.
    if tokens.total - _context(tokens) in (tokens.output, whole):
        return tokens.total - _context(tokens)
    numbers = [int(number) for number in re.findall(r"\d{1,9}", client_version)[:3]]
    return tokens.output if [0, 1] <= numbers < _REASONING_APART_SINCE else whole
