"""Analyses an agent's turns: prompt-cache rebuilds, start-up cost, and forecasts of cost and compaction."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices, Rates, is_claude, model_key
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, INPUT, OUTPUT, READ, TIME, WRITE, WRITE_1H, Calls
from tokwatch.core.model.figures import KEPT_FREE, AutoCompaction, CacheRebuild, Overhead, StartupCost
from tokwatch.core.model.snapshot import Role
from tokwatch.core.model.totals import median
from tokwatch.core.words import HOUR, MINUTE

FORECAST_TURNS = 25
EXPIRED, UNEXPLAINED = "cache expired", "no visible cause"
SUMMARY_TOKENS = 8_000  # what a compaction is taken to write
IDLE_COMPACTION_AFTER = 54 * MINUTE
_IDLE_COMPACTION_FROM = 200_000
_MODELS_WITH_200K = r"(sonnet-3|haiku-[34]|opus-3|opus-4(-[15])?$)"  # the others can have 1M
_SLOPE_TURNS = 10
_SMALLEST_REBUILD = 10_000
_LOGGED_CAUSES = {"system_changed": "system prompt changed", "messages_changed": "earlier messages changed"}
_SAYS_NOTHING = ("", "unavailable", "previous_message_not_found")


class Forecast(NamedTuple):
    tokens: int
    cost: float | None


def is_uncached(turns: Calls) -> bool:
    """Whether every turn sends the whole context as plain input, as through some gateways."""
    return len(turns) > 1 and not (turns.value(-1, READ) or any(turns.column(READ)) or any(turns.column(WRITE)))


def cache_lifetime(turns: Calls, index: int) -> int | None:
    """Returns how long the prompt cache lasts as of this turn, or None if the provider does not publish that."""
    model = turns.label(index).model
    if not is_claude(model) and not any(turns.column(WRITE_1H)):
        return None
    for earlier in range(index, -1, -1):
        if turns.value(earlier, WRITE):
            # Only Anthropic logs a write for an hour, whatever a gateway calls the model.
            if turns.value(earlier, WRITE_1H) and (is_claude(model) or turns.label(earlier).model == model):
                return HOUR
            break
    return 5 * MINUTE if is_claude(model) else None


def newly_cached_tokens(turns: Calls, index: int) -> int:
    """Returns how many tokens a turn put into the cache. An automatic cache may show them as plain input."""
    written = turns.value(index, WRITE)
    return written + turns.value(index, INPUT) if cache_lifetime(turns, index) is None else written


def write_rate(turns: Calls, index: int, rates: Rates) -> float:
    """Returns what it costs this agent to send a token of context for the first time."""
    lifetime = cache_lifetime(turns, index)
    if is_uncached(turns) or (lifetime is None and not any(turns.column(WRITE))):
        return rates.input
    return rates.cache_write_1h if lifetime == HOUR else rates.cache_write


def read_rate(turns: Calls, rates: Rates) -> float:
    """Returns what it costs this agent to send a token of context again."""
    return rates.input if is_uncached(turns) else rates.cache_read


def find_rebuilds(turns: Calls, prices: Prices) -> tuple[CacheRebuild, ...]:
    found, writes = [], _resent_tokens(turns)
    for index in [index for index, write in enumerate(writes) if write >= _SMALLEST_REBUILD and index]:
        before, read = turns.value(index - 1, CONTEXT), turns.value(index, READ)
        if not is_claude(turns.label(index).model):  # an undo shortens the context, and loses no cache
            before = min(before, turns.value(index, CONTEXT))
        if read * 2 >= before or turns.value(index, AFTER_COMPACTION):
            continue
        time, tokens = turns.value(index, TIME), min(writes[index], before - read)
        pause = time - turns.value(index - 1, TIME)
        rates = prices.rates_at(turns, index)
        premium = tokens * (write_rate(turns, index, rates) - rates.cache_read) if rates else None
        cause, is_logged = _cause_of_rebuild(turns, index, pause), turns.label(index).cache_miss not in _SAYS_NOTHING
        found.append(CacheRebuild(index + 1, time, tokens, cause, is_logged, pause, premium))
    return tuple(found)


def _resent_tokens(turns: Calls) -> Sequence[int]:
    """Returns each turn's tokens that missed the cache: cache writes, plus plain input if caching is automatic."""
    if all(is_claude(label.model) for label in turns.labels):
        return turns.column(WRITE)
    runs = list(turns.runs())
    automatic = {label.model for label, run in runs if not is_claude(label.model) and any(run.column(READ))}
    return [
        write + plain if label.model in automatic else write
        for label, run in runs
        for write, plain in zip(run.column(WRITE), run.column(INPUT), strict=True)
    ]


def _cause_of_rebuild(turns: Calls, index: int, pause: int) -> str:
    before, after = turns.label(index - 1), turns.label(index)
    if after.cache_miss not in _SAYS_NOTHING:
        return _LOGGED_CAUSES.get(after.cache_miss, after.cache_miss.replace("_", " "))
    lifetime = cache_lifetime(turns, index - 1)
    if lifetime is not None and pause > lifetime:
        return EXPIRED
    if before.model != after.model:
        return "model changed"
    if before.effort != after.effort:
        return "effort changed"
    return "previous message not found" if after.cache_miss == "previous_message_not_found" else UNEXPLAINED


def startup_of(turns: Calls, first_context: int, prices: Prices) -> StartupCost:
    """Works out what an agent's starting context cost: once in its first turn, and again in each later re-read."""
    if not turns.rows:
        return StartupCost(first_context)
    first, rates = turns.usage(0), prices.rates_at(turns, 0)
    first_turn = first_context if first.context == first_context else 0
    uncached = is_uncached(turns)
    again = [0, *map(min, pairwise(turns.column(CONTEXT)))] if uncached else turns.column(READ)
    rereads = [tokens if tokens < first_context else first_context for tokens in again]
    if first_turn:
        rereads[0] = 0
    totals = prices.totals(turns.with_column(INPUT if uncached else READ, rereads))  # each at its own turn's price
    reread_cost, resent = (totals.input_cost, sum(again)) if uncached else (totals.read_cost, 0)
    if rates is None or not first_turn:
        return StartupCost(first_context, first_turn, sum(rereads), 0, reread_cost, resent)
    first_cost = first.cache_write * write_rate(turns, 0, rates) + first.cache_read * rates.cache_read
    first_cost += max(first_turn - first.cache_write - first.cache_read, 0) * rates.input
    return StartupCost(first_context, first_turn, sum(rereads), first_cost, reread_cost, resent)


def overhead_of(startups: Iterable[tuple[Role, StartupCost]], so_far: Overhead | None = None) -> Overhead:
    """Sums the cost of agents' starting contexts, except the main agent's first turn, which cannot be avoided."""
    paid_again, reread, cost, resent = so_far or Overhead()
    for role, startup in startups:
        if role != "controller":
            paid_again += startup.first_turn
            cost += startup.first_cost
        reread += startup.reread
        cost += startup.reread_cost
        resent += startup.resent
    return Overhead(paid_again, reread, cost, resent)


def compaction_point(turns: Calls, context: int, auto: AutoCompaction) -> int:
    """Returns the context size at which the client will auto-compact. Windows smaller than `context` are ruled out."""
    has_small_window = re.match(_MODELS_WITH_200K, model_key(turns.label(-1).model))
    windows = (auto.window, 200_000) if has_small_window else (auto.window,)
    return min((window for window in windows if window >= context), default=AutoCompaction().window) - KEPT_FREE


def is_compacted_when_idle(turns: Calls, index: int, context: int, auto: AutoCompaction) -> bool:
    """Whether the client would compact this context by itself, if the session were left idle after this turn."""
    return auto.when_idle and context >= _IDLE_COMPACTION_FROM and cache_lifetime(turns, index) == HOUR


def turns_until_compaction(turns: Calls, auto: AutoCompaction) -> int | None:
    """Estimates the turns left until the client compacts. Returns None if there is no steady growth to go by."""
    recent, context = turns.column(CONTEXT)[-_SLOPE_TURNS - 1 :], turns.last_context()
    growth = median(after - before for before, after in pairwise(recent)) if len(recent) > _SLOPE_TURNS else 0
    return max(math.ceil((compaction_point(turns, context, auto) - context) / growth), 1) if growth > 0 else None


def forecast(turns: Calls, prices: Prices, auto: AutoCompaction) -> Forecast:
    """Estimates the tokens and cost of the next `FORECAST_TURNS` turns, from recent growth and auto-compaction."""
    last = len(turns) - 1
    recent = turns.span(max(last - _SLOPE_TURNS, 0), last + 1)
    context: float = recent.value(-1, CONTEXT)
    slope = max(context - recent.value(0, CONTEXT), 0) / max(len(recent) - 1, 1)
    point, compacted = compaction_point(turns, round(context), auto), min(turns.column(CONTEXT)) + SUMMARY_TOKENS
    contexts, written, output = 0.0, FORECAST_TURNS * slope, FORECAST_TURNS * sum(recent.column(OUTPUT)) / len(recent)
    for _ in range(FORECAST_TURNS):
        if context >= point > compacted:  # the call for the summary reads it all once more
            contexts, written, output = contexts + context, written + compacted, output + SUMMARY_TOKENS
            context = compacted
        context += slope
        contexts += context
    rates = prices.rates(turns.label(last), turns.value(last, TIME), round(contexts / FORECAST_TURNS))
    if rates is None:
        return Forecast(round(contexts + output), None)
    cost = (contexts - written) * read_rate(turns, rates) + written * write_rate(turns, last, rates)
    return Forecast(round(contexts + output), cost + output * rates.output)
