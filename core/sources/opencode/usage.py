"""Works out the token usage of one OpenCode model call, correcting for differences between versions."""

import re

from msgspec.structs import replace

from tokwatch.core.model.calls import Usage
from tokwatch.core.sources.opencode.records import Message, Tokens
from tokwatch.core.sources.records import version_numbers

_REASONING_APART_SINCE = (1, 3, 16)
_CACHE_TWICE_SINCE, _CACHE_TWICE_UNTIL = (1, 3, 4), (1, 3, 6)
_ANTHROPICS_API = r"(?:.*anthropic|amazon-bedrock|minimax[^/]*|kimi-for-coding)/|opencode/claude"  # provider/model
_FEW_FRESH_TOKENS = 16  # where the client marks a whole request for caching, only a few are left over
_MOST_DOLLARS = 10**6


def usage_of(message: Message, client_version: str) -> Usage | None:
    """Returns the usage of a model call, or None for one that is in flight or was cut off."""
    counts, cost = [message.tokens or Tokens()], message.cost
    steps = [part for part in message.content if part.type == "step-finish" and part.tokens]
    if len(steps) > 1:  # the message itself keeps only the last step's tokens
        counts, cost = [step.tokens for step in steps if step.tokens], sum(step.cost for step in steps)
    counts = [_undo_double_count(each, message, client_version) for each in counts]
    usage = Usage(
        input=sum(each.input for each in counts),
        cache_write=sum(each.cache.write for each in counts),
        cache_read=sum(each.cache.read for each in counts),
        output=sum(_output_tokens(each, message, client_version) for each in counts),
        context=_context_size(counts[-1]),
        client_cost=round(cost * 10**9) if 0 < cost < _MOST_DOLLARS else 0,
    )
    return usage if usage.context or usage.output else None


def _context_size(tokens: Tokens) -> int:
    return tokens.input + tokens.cache.read + tokens.cache.write


def _undo_double_count(tokens: Tokens, message: Message, client_version: str) -> Tokens:
    """Corrects the counts of versions 1.3.4 and 1.3.5, which counted Anthropic's cached tokens as input too."""
    cached = tokens.cache.read + tokens.cache.write
    fresh = tokens.input - cached
    if not cached or fresh < 0 or not (0, 1) <= (version := version_numbers(client_version)) < _CACHE_TWICE_UNTIL:
        return tokens
    is_known = version >= _CACHE_TWICE_SINCE and re.match(_ANTHROPICS_API, f"{message.provider}/{message.model_id}")
    # The counts alone must tell for a gateway, and for a session that an older client began.
    is_evident = tokens.cache.write and fresh <= _FEW_FRESH_TOKENS
    return replace(tokens, input=fresh, total=max(tokens.total - cached, 0)) if is_known or is_evident else tokens


def _output_tokens(tokens: Tokens, message: Message, client_version: str) -> int:
    """Returns the output tokens including reasoning, which newer versions log apart."""
    whole = tokens.output + tokens.reasoning
    if not tokens.reasoning or message.time.streamed:  # only 2.x logs that time
        return whole
    # The version is that of the client that began the session, so the call's own total is better evidence.
    if tokens.total - _context_size(tokens) in (tokens.output, whole):
        return tokens.total - _context_size(tokens)
    return tokens.output if (0, 1) <= version_numbers(client_version) < _REASONING_APART_SINCE else whole
