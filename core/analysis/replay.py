"""An agent's real turns, gone through again under another setting."""

from array import array
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.analysis.costs import cache_lifetime
from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.restart import DIP, READING_BACK_IN, SETTLING_TURNS, arithmetic_of, due_from
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, READ, TIME, WIDTH, WRITE, WRITE_1H, Calls
from tokwatch.core.model.snapshot import Arithmetic
from tokwatch.core.words import HOUR, MINUTE

SHORT_LIFETIME = 5 * MINUTE
SUMMARY_TOKENS = 8_000  # what a compaction is taken to write


class Saving(NamedTuple):
    tokens: int = 0
    cost: float = 0
    restarts: int = 0


class Recached(NamedTuple):
    turns: Calls
    pauses: int  # that one lifetime outlasts and the other does not


def with_cache_lifetime(turns: Calls, lifetime: int, turn_before: int) -> Recached:
    """The turns of a Claude model as they would have been billed. `turn_before` is a time, or zero for none."""
    rows, pauses = turns.rows[:], 0
    # A first turn reads what other agents left in the cache. How long before is not known, so it is taken as lost.
    if lifetime == SHORT_LIFETIME and turns.value(0, TIME) - turn_before > lifetime:
        rows[READ], rows[WRITE] = 0, rows[WRITE] + rows[READ]
    gaps = enumerate(pairwise(turns.column(TIME)), 1)
    for index in [index for index, (before, after) in gaps if SHORT_LIFETIME < after - before <= HOUR]:
        if cache_lifetime(turns, index - 1) == lifetime:
            continue
        now_read = _lost_to_the_pause(turns, index) if lifetime == HOUR else -turns.value(index, READ)
        if now_read:
            rows[index * WIDTH + READ] += now_read
            rows[index * WIDTH + WRITE] -= now_read
            pauses += 1
    rows[WRITE_1H::WIDTH] = rows[WRITE::WIDTH] if lifetime == HOUR else array("q", [0]) * len(turns)
    return Recached(Calls(rows, turns.labels), pauses)


def _lost_to_the_pause(turns: Calls, index: int) -> int:
    """Nothing where the cache would have been lost for another reason."""
    before, after = turns.label(index - 1), turns.label(index)
    has_changed = (before.model, before.effort) != (after.model, after.effort) or after.cache_miss.endswith("_changed")
    context, read = turns.value(index - 1, CONTEXT), turns.value(index, READ)
    if has_changed or turns.value(index, AFTER_COMPACTION) or read * 2 >= context:
        return 0
    return min(turns.value(index, WRITE), context - read)


def on_model(turns: Calls, model: str) -> Calls:
    return Calls(turns.rows, [replace(label, model=model, fast=False) for label in turns.labels])


def saved_by_restarts(turns: Calls, smallest_context: int, prices: Prices) -> Saving:
    """Had the agent begun afresh each time that a restart was due, and then done the same work. Can be negative."""
    peak = max(turns.column(CONTEXT))
    if peak < 2 * (smallest_context + READING_BACK_IN):
        return Saving()
    arithmetic = arithmetic_of(turns, peak, smallest_context, prices)
    return _saved_by_cuts(turns, arithmetic, due_from(arithmetic))


def saved_by_compacting(turns: Calls, smallest_context: int, prices: Prices, context: int) -> Saving:
    """A compaction costs what a restart does, and one more call that reads it all and writes the summary."""
    peak = max(turns.column(CONTEXT))
    if peak < context:
        return Saving()
    arithmetic = arithmetic_of(turns, peak, smallest_context, prices)
    saving, rates = _saved_by_cuts(turns, arithmetic, context), prices.rates_at(turns, -1)
    each = context * arithmetic.read_rate + SUMMARY_TOKENS * rates.output if rates and arithmetic.priced else 0
    count = saving.restarts
    return Saving(saving.tokens - count * (context + SUMMARY_TOKENS), saving.cost - count * each, count)


def saved_by_capping(turns: Calls, smallest_context: int, prices: Prices, cap: int) -> Saving:
    """The work still has to be done, so a fresh agent takes it over at each cap."""
    contexts = turns.column(CONTEXT)
    arithmetic = arithmetic_of(turns, max(contexts), smallest_context, prices)
    dropped = spared = previous = 0
    for index, context in enumerate(contexts):
        if context < DIP * previous:
            dropped = 0
        if index and index % cap == 0:
            dropped = max(context - arithmetic.fresh_start, 0)
        spared += dropped
        previous = context
    return _net(spared, (len(contexts) - 1) // cap, arithmetic)


def _saved_by_cuts(turns: Calls, arithmetic: Arithmetic, due_at: int) -> Saving:
    dropped = spared = restarts = previous = 0
    fresh_start = arithmetic.fresh_start
    for context in turns.column(CONTEXT):
        if context < DIP * previous:  # a real compaction has dropped all of that too
            dropped = 0
        if context - dropped >= due_at:
            dropped, restarts = context - fresh_start, restarts + 1
        spared += dropped
        previous = context
    return _net(spared, restarts, arithmetic)


def _net(spared: int, restarts: int, arithmetic: Arithmetic) -> Saving:
    cost = spared * arithmetic.read_rate - restarts * arithmetic.restart_cost if arithmetic.priced else 0
    return Saving(spared - restarts * arithmetic.fresh_start * (1 + SETTLING_TURNS), cost, restarts)
