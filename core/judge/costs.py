"""What an agent's turns tell beyond their sum: cache rebuilds, start-up overhead, and the price of carrying on."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tokwatch.core.read.calls import AFTER_COMPACTION, CONTEXT, OUTPUT, READ, TIME, WRITE, WRITE_1H, Calls
from tokwatch.core.tree.prices import Prices, Rates
from tokwatch.core.tree.session import Role
from tokwatch.core.words import HOUR, MINUTE

FORECAST_TURNS = 25
_SLOPE_TURNS = 10
_SMALLEST_REBUILD = 10_000

Cause = Literal["cache expired", "model changed", "effort changed", "no visible cause"]


class Rebuild(NamedTuple):
    turn: int  # counted from 1
    time: int
    tokens: int  # written again, when they could have been read
    cause: Cause
    pause: int
    premium: float | None


class Startup(NamedTuple):
    tokens: int
    first_turn: int  # nothing for a fork, whose first turn was another's
    reread: int
    cost: float


class Overhead(NamedTuple):
    """What start-up context cost several agents."""

    paid_again: int = 0  # tokens, for each subagent's first turn
    reread: int = 0
    cost: float = 0


class Forecast(NamedTuple):
    tokens: int
    cost: float | None


def cache_lifetime(turns: Calls, index: int) -> int:
    """That of the newest write up to this turn."""
    for earlier in range(index, -1, -1):
        if turns.value(earlier, WRITE):
            return HOUR if turns.value(earlier, WRITE_1H) else 5 * MINUTE
    return 5 * MINUTE


def write_rate(turns: Calls, index: int, rates: Rates) -> float:
    return rates.cache_write_1h if cache_lifetime(turns, index) == HOUR else rates.cache_write


def find_rebuilds(turns: Calls, prices: Prices, start: int = 0) -> tuple[Rebuild, ...]:
    found, writes = [], turns.span(start, len(turns)).column(WRITE)
    for index in [index for index, write in enumerate(writes, start) if write >= _SMALLEST_REBUILD and index]:
        before, read = turns.value(index - 1, CONTEXT), turns.value(index, READ)
        if read * 2 >= before or turns.value(index, AFTER_COMPACTION):
            continue
        time, tokens = turns.value(index, TIME), min(turns.value(index, WRITE), before - read)
        pause = time - turns.value(index - 1, TIME)
        rates = prices.rates_at(turns, index)
        premium = tokens * (write_rate(turns, index, rates) - rates.cache_read) if rates else None
        found.append(Rebuild(index + 1, time, tokens, _cause(turns, index, pause), pause, premium))
    return tuple(found)


def _cause(turns: Calls, index: int, pause: int) -> Cause:
    before, after = turns.label(index - 1), turns.label(index)
    if pause > cache_lifetime(turns, index - 1):
        return "cache expired"
    if before.model != after.model:
        return "model changed"
    return "effort changed" if before.effort != after.effort else "no visible cause"


def startup_reads(turns: Calls, first_context: int) -> int:
    """How much of these turns' cache reads was the start-up context."""
    reads = turns.column(READ)
    return sum(read if read < first_context else first_context for read in reads)


def startup_of(turns: Calls, first_context: int, reads: int, prices: Prices) -> Startup:
    """The first turn's context is paid for once, and then read again by every later turn."""
    if not turns.rows:
        return Startup(first_context, 0, 0, 0)
    first_turn = first_context if turns.value(0, CONTEXT) == first_context else 0
    reread = reads - min(turns.value(0, READ), first_turn)
    cost = 0.0
    if rates := prices.rates_at(turns, 0):
        write, read = turns.value(0, WRITE), turns.value(0, READ)
        first_cost = write * write_rate(turns, 0, rates) + read * rates.cache_read
        first_cost += max(first_turn - write - read, 0) * rates.input
        cost = reread * rates.cache_read + (first_cost if first_turn else 0)
    return Startup(first_context, first_turn, reread, cost)


def overhead_of(startups: Iterable[tuple[Role, Startup]], so_far: Overhead | None = None) -> Overhead:
    paid_again, reread, cost = so_far or Overhead()
    for role, startup in startups:
        paid_again += 0 if role == "controller" else startup.first_turn
        reread += startup.reread
        cost += startup.cost
    return Overhead(paid_again, reread, cost)


def forecast(turns: Calls, prices: Prices) -> Forecast:
    """The next turns, if the context keeps growing as it has of late. When an agent will stop cannot be known."""
    last = len(turns) - 1
    recent = turns.span(max(last - _SLOPE_TURNS, 0), last + 1)
    context = recent.value(-1, CONTEXT)
    slope = max(context - recent.value(0, CONTEXT), 0) / max(len(recent) - 1, 1)
    contexts = FORECAST_TURNS * context + slope * FORECAST_TURNS * (FORECAST_TURNS + 1) / 2
    written, output = FORECAST_TURNS * slope, FORECAST_TURNS * sum(recent.column(OUTPUT)) / len(recent)
    rates = prices.rates(turns.label(last), turns.value(last, TIME), round(contexts / FORECAST_TURNS))
    cost = None
    if rates:
        cost = (
            (contexts - written) * rates.cache_read + written * write_rate(turns, last, rates) + output * rates.output
        )
    return Forecast(round(contexts + output), cost)
