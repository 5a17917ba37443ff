"""What restarting would have saved, by replaying an agent's real turns."""

from collections.abc import Iterable
from typing import NamedTuple

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.restart import DIP, READING_BACK_IN, SETTLING_TURNS, arithmetic_of, due_from
from tokwatch.core.model.calls import CONTEXT, Calls


class Saving(NamedTuple):
    tokens: int = 0
    cost: float = 0
    restarts: int = 0


def added(savings: Iterable[Saving]) -> Saving:
    return Saving(*map(sum, zip(*savings, strict=True)))


def saved_by_restarts(turns: Calls, smallest_context: int, prices: Prices) -> Saving:
    """Had the agent begun afresh each time that a restart was due, and then done the same work. Can be negative."""
    contexts = turns.column(CONTEXT)
    if max(contexts) < 2 * (smallest_context + READING_BACK_IN):
        return Saving()
    arithmetic = arithmetic_of(turns, max(contexts), smallest_context, prices)
    due_at, fresh_start = due_from(arithmetic), arithmetic.fresh_start
    dropped = spared = restarts = previous = 0
    for context in contexts:
        if context < DIP * previous:  # a real compaction has dropped all of that too
            dropped = 0
        if context - dropped >= due_at:
            dropped, restarts = context - fresh_start, restarts + 1
        spared += dropped
        previous = context
    cost = spared * arithmetic.read_rate - restarts * arithmetic.restart_cost if arithmetic.priced else 0
    return Saving(spared - restarts * fresh_start * (1 + SETTLING_TURNS), cost, restarts)
