"""Runs side by side."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.errors import UserError
from tokwatch.core.judge.snapshot import SessionView
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target, of_folder, target_of_file
from tokwatch.core.tree.totals import median

_DEEPEST_RUN = 4
_LOG_ENDINGS = (".jsonl", ".ndjson", ".json", ".log")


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


def _subagents(run: SessionView) -> int:
    return sum(row.role in ("subagent", "teammate") for row in run.rows.values())


MEASURES: dict[str, Callable[[SessionView], float | None]] = {
    "tokens": lambda run: run.totals.tokens,
    "cache_read": lambda run: run.totals.cache_read,
    "cache_write": lambda run: run.totals.cache_write,
    "output": lambda run: run.totals.output,
    "cost_usd": lambda run: None if run.totals.unpriced_calls else run.totals.cost,
    "seconds": lambda run: run.duration / 1000 if run.duration else None,
    "calls": lambda run: run.totals.calls,
    "subagents": _subagents,
    "subagent_tokens": lambda run: sum(row.in_session.tokens for row in run.rows.values() if row.role != "controller"),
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


def runs_in(folder: str, catalog: Catalog) -> tuple[list[Target], list[str]]:
    """The logs and transcripts in a folder, else the sessions that ran in it. Also why any file was passed over."""
    runs, passed_over = [], []
    for path in sorted(_candidates(folder, _DEEPEST_RUN)):
        try:
            runs.append(target_of_file(path))
        except UserError as error:
            if path.endswith(".jsonl") or not os.access(path, os.R_OK):
                passed_over.append(str(error))
    if runs:
        return runs, passed_over
    if sessions := of_folder(list(catalog.transcripts()), folder, catalog):
        return [Target(session) for session in sessions], []
    raise UserError(passed_over[0] if passed_over else f"{folder} holds no transcript or stream-json log")


def _candidates(folder: str, depth: int) -> Iterator[str]:
    listing = layout.Listing()
    for entry in listing.entries(folder):
        if layout.is_folder(entry):
            is_a_sessions_own = os.path.isdir(layout.agents_folder(entry.path))
            if depth and not is_a_sessions_own and entry.name not in (".git", ".venv", "node_modules", "sessions"):
                yield from _candidates(entry.path, depth - 1)
        elif entry.name.lower().endswith(_LOG_ENDINGS) and not entry.name.startswith(("agent-", ".")):
            yield entry.path
    for path, reason in listing.unreadable.items():
        raise UserError(f"cannot read {path}: {reason}")
