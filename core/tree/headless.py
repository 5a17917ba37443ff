"""What a headless log's own totals add to the calls that it shows."""

from collections import defaultdict

from tokwatch.core.events import Label, Usage
from tokwatch.core.read.calls import INPUT, OUTPUT, READ, SEARCHES, WRITE, Calls
from tokwatch.core.tree.prices import Prices, model_key
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.totals import Totals

_COLUMNS = (INPUT, WRITE, READ, OUTPUT, SEARCHES)


def unattributed(session: Session, prices: Prices) -> Totals:
    """Mostly output, for which a log's replies carry only placeholders. Nothing for a transcript."""
    digest = session.digest
    if digest is None or not digest.reported:
        return Totals()
    missing: dict[str, dict[int, int]] = defaultdict(lambda: dict.fromkeys(_COLUMNS, 0))
    for usage_by_model in digest.reported.values():
        for model, reported in usage_by_model.items():
            for column in _COLUMNS:
                missing[model_key(model)][column] += reported[column - INPUT]
    for agent in session.agents:
        for label, run in agent.account.turns.runs():
            for column in _COLUMNS:
                missing[model_key(label.model)][column] -= sum(run.column(column))
    rest = Calls()
    for model, counts in missing.items():
        fresh, write, read, output, searches = (max(count, 0) for count in counts.values())
        usage: Usage = (fresh, write, 0, read, output, 0, searches)
        if any(usage):
            rest.add(digest.main.activity.time or digest.modified, usage, 0, False, Label(model, "", False, False, ""))
    return prices.totals(rest)._replace(calls=0)
