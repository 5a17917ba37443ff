"""Runs side by side."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tokwatch.core.model.clients import Traits
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.model.totals import median


class Measure(NamedTuple):
    """Over the runs of one side."""

    median: float
    least: float
    most: float


class Side(NamedTuple):
    name: str
    runs: list[SessionView]
    measures: dict[str, Measure | None]  # None where any run lacks the figure
    controller_models: Counter[tuple[str, str]]  # how many agents ran on each model and effort
    subagent_models: Counter[tuple[str, str]]

    @property
    def clients(self) -> list[Traits]:
        return list(dict.fromkeys(run.traits for run in self.runs))


def _subagents(run: SessionView) -> int:
    return sum(row.role in ("subagent", "teammate") for row in run.rows.values())


def _subagent_start(run: SessionView) -> float | None:
    starts = [row.startup.tokens for row in run.rows.values() if row.role == "subagent" and row.turns.rows]
    return median(starts) if starts else None


def _delegation(run: SessionView) -> float | None:
    """All of the run's tokens, for each one that its controller took."""
    own = run.controller.in_session.tokens
    return round(run.totals.tokens / own, 4) if own else None


MEASURES: dict[str, Callable[[SessionView], float | None]] = {
    "tokens": lambda run: run.totals.tokens,
    "cache_read": lambda run: run.totals.cache_read,
    "cache_write": lambda run: run.totals.cache_write,
    "input": lambda run: run.totals.input,
    "output": lambda run: run.totals.output,
    "cost_usd": lambda run: None if run.totals.unpriced_calls else run.totals.cost,
    "seconds": lambda run: run.duration / 1000 if run.duration else None,
    "calls": lambda run: run.totals.calls,
    "subagents": _subagents,
    "subagent_tokens": lambda run: sum(row.in_session.tokens for row in run.rows.values() if row.role != "controller"),
    "delegation_multiple": _delegation,
    "startup_context": lambda run: run.controller.startup.tokens or None,
    "subagent_startup_context": _subagent_start,
    "startup_overhead": lambda run: run.overhead.paid_again + run.overhead.reread,
}


def side_of(name: str, runs: list[SessionView]) -> Side:
    measures: dict[str, Measure | None] = {}
    for measure, figure_of in MEASURES.items():
        figures = [figure for run in runs if (figure := figure_of(run)) is not None]
        measures[measure] = Measure(median(figures), min(figures), max(figures)) if len(figures) == len(runs) else None
    rows = [row for run in runs for row in run.rows.values() if row.turns.rows and row.role != "helper"]
    controllers = Counter((row.model, row.effort) for row in rows if row.role == "controller")
    return Side(name, runs, measures, controllers, Counter((r.model, r.effort) for r in rows if r.role != "controller"))


def ratio(side: Side, first: Side, measure: str) -> float | None:
    own, base = side.measures[measure], first.measures[measure]
    return own.median / base.median if own and base and base.median else None
