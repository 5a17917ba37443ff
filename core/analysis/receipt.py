"""What a /clear has saved so far, had the same turns followed in the old session."""

from typing import NamedTuple

from tokwatch.core.analysis.costs import read_rate, sent_afresh, write_rate
from tokwatch.core.analysis.prices import USUAL_RATIOS, Prices
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, Calls

LARGEST_WINDOW = 1_000_000


class Receipt(NamedTuple):
    """The restart's cost is taken off both figures, so they are negative until it has paid for itself."""

    tokens: int = 0  # the cost counts as the tokens that could have been read for it
    cost: float | None = None


def receipt_of(cleared_from: int, turns: Calls, prices: Prices) -> Receipt:
    """`turns` are those of the controller that the /clear began."""
    if not (cleared_from and turns.rows and turns.value(0, CONTEXT)):
        return Receipt()
    dropped = cleared_from - turns.value(0, CONTEXT)
    counted = turns.span(0, _turns_before_compaction(turns, dropped))
    runs = [run for _, run in counted.runs()]
    listed = [own for run in runs if (own := prices.rates_at(run, 0)) and read_rate(turns, own)]
    is_priced = len(listed) == len(runs)
    rates = listed if is_priced else [USUAL_RATIOS] * len(runs)
    reading = sum(len(run) * read_rate(turns, each) for run, each in zip(runs, rates, strict=True))
    writing = sent_afresh(turns, 0) * (write_rate(turns, 0, rates[0]) - read_rate(turns, rates[0]))
    saved = dropped * reading - writing
    return Receipt(round(saved * len(counted) / reading), saved if is_priced else None)


def _turns_before_compaction(turns: Calls, dropped: int) -> int:
    """How many turns saved anything. Savings end at a compaction, or where the old context would not have fitted."""
    for index in range(1, len(turns)):
        if turns.value(index, AFTER_COMPACTION) or turns.value(index, CONTEXT) + dropped > LARGEST_WINDOW:
            return index
    return len(turns)
