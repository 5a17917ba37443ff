"""What restarting would have saved, by replaying an agent's real turns."""

from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.judge.advice import DIP, DUE_WITHIN_TURNS, READING_BACK_IN, SETTLING_TURNS, restart_cost
from tokwatch.core.read.calls import CONTEXT, Calls
from tokwatch.core.tree.prices import USUAL_RATIOS, Prices


class Saving(NamedTuple):
    tokens: int = 0
    cost: float = 0
    restarts: int = 0


def added(savings: Iterable[Saving]) -> Saving:
    return Saving(*map(sum, zip(*savings, strict=True)))


def saved_by_restarts(turns: Calls, smallest_context: int, prices: Prices) -> Saving:
    """Had the agent begun afresh each time that a restart was due, and then done the same work. Can be negative."""
    priced = prices.rates_at(turns, len(turns) - 1)
    rates = priced if priced and priced.cache_read else USUAL_RATIOS
    fresh_start = smallest_context + READING_BACK_IN
    one_restart = restart_cost(turns, fresh_start, rates)
    due_at = max(fresh_start + one_restart / DUE_WITHIN_TURNS / rates.cache_read, 2 * fresh_start)
    contexts = turns.column(CONTEXT)
    if max(contexts) < due_at:
        return Saving()
    dropped = spared = restarts = previous = 0
    for context in contexts:
        if context < DIP * previous:  # a real compaction has dropped all of that too
            dropped = 0
        if context - dropped >= due_at:
            dropped, restarts = context - fresh_start, restarts + 1
        spared += dropped
        previous = context
    cost = spared * rates.cache_read - restarts * one_restart if rates is priced else 0
    return Saving(spared - restarts * fresh_start * (1 + SETTLING_TURNS), cost, restarts)
