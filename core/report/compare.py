"""Compares runs or periods side by side. Periods use figures per turn and per subagent, so busy ones look no worse."""

import os
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tokwatch.core.dates import Period, parse_period, parse_range
from tokwatch.core.errors import UserError, raise_if_unreadable
from tokwatch.core.files import FolderLister
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import sessions_in_folder
from tokwatch.core.model.clients import ClientTraits
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.model.totals import Totals, median
from tokwatch.core.report.findings import ReportFindings
from tokwatch.core.report.subtotals import total_work

_DEEPEST_RUN = 4
_NO_RUNS_INSIDE = (".git", ".venv", "node_modules", "sessions")
_LOG_ENDINGS = (".jsonl", ".ndjson", ".json", ".log")
_RANGE = ".."
_LONG_AGO = "1970"


def sessions_in(folder: str, catalog: Catalog) -> list[str]:
    """The ids of the sessions that ran in a folder, without those of teammates."""
    catalog.list_sessions()
    sessions = sessions_in_folder(list(catalog.listed), folder, catalog)
    return [session for session in sessions if not catalog.preview(session).is_teammate]


def run_files_in(folder: str, catalog: Catalog, depth: int = _DEEPEST_RUN) -> list[str]:
    """The log files under a folder that may each record a run to compare, sorted by path."""
    lister, files = FolderLister(), []
    for entry in lister.entries(folder):
        if os.path.isdir(entry):
            if depth and entry.name not in _NO_RUNS_INSIDE and not catalog.session_at(entry.path):
                files += run_files_in(entry.path, catalog, depth - 1)
        elif entry.name.lower().endswith(_LOG_ENDINGS) and not entry.name.startswith(("agent-", ".")):
            files.append(entry.path)
    raise_if_unreadable(lister.unreadable)
    return sorted(files)


class MedianAndRange(NamedTuple):
    """The median, minimum and maximum of one measure across a set of compared runs."""

    median: float
    least: float
    most: float


class RunSide(NamedTuple):
    """One column of a comparison of runs: the runs that one argument names."""

    name: str
    runs: list[SessionView]
    measures: dict[str, MedianAndRange | None]  # None where any run lacks the figure
    controller_models: Counter[tuple[str, str]]  # how many agents ran on each model and effort
    subagent_models: Counter[tuple[str, str]]

    @property
    def clients(self) -> list[ClientTraits]:
        return list(dict.fromkeys(run.traits for run in self.runs))

    def ratio(self, first: "RunSide", measure: str) -> float | None:
        """This side's median as a multiple of the first side's, or None if either is unknown."""
        own, base = self.measures[measure], first.measures[measure]
        return own.median / base.median if own and base and base.median else None


def _median_subagent_startup(run: SessionView) -> float | None:
    starts = [row.startup.tokens for row in run.rows.values() if row.role == "subagent" and row.turns.rows]
    return median(starts) if starts else None


def _delegation_multiple(run: SessionView) -> float | None:
    """The run's total tokens divided by those of its main agent, or None if that used none."""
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
    "subagents": lambda run: sum(row.role in ("subagent", "teammate") for row in run.rows.values()),
    "subagent_tokens": lambda run: sum(row.in_session.tokens for row in run.rows.values() if row.role != "controller"),
    "delegation_multiple": _delegation_multiple,
    "startup_context": lambda run: run.controller.startup.tokens or None,
    "subagent_startup_context": _median_subagent_startup,
    "startup_overhead": lambda run: run.overhead.paid_again + run.overhead.reread,
}


def summarise_runs(name: str, runs: list[SessionView]) -> RunSide:
    measures: dict[str, MedianAndRange | None] = dict.fromkeys(MEASURES)
    for measure, figure_of in MEASURES.items():
        if len(figures := [figure for run in runs if (figure := figure_of(run)) is not None]) == len(runs):
            measures[measure] = MedianAndRange(median(figures), min(figures), max(figures))
    rows = [row for run in runs for row in run.rows.values() if row.turns.rows and row.role != "helper"]
    controllers = Counter((row.model, row.effort) for row in rows if row.role == "controller")
    subagents = Counter((row.model, row.effort) for row in rows if row.role != "controller")
    return RunSide(name, runs, measures, controllers, subagents)


class PeriodSide(NamedTuple):
    """One column of a comparison of periods."""

    name: str
    period: Period
    totals: Totals
    measures: dict[str, float | None]  # None where there is nothing to divide by, or no price

    def ratio(self, first: "PeriodSide", measure: str) -> float | None:
        own, base = self.measures[measure], first.measures[measure]
        return own / base if own is not None and base else None


def period_of(typed: str, now: int) -> Period:
    """Parses a day, week, month, year or span, or a range `A..B` that holds both ends. Either end may be left out."""
    first, dots, last = typed.partition(_RANGE)
    if not dots:
        return parse_period(typed, now)
    return parse_range(first or _LONG_AGO, last or "now", now)


def refuse_empty_period(typed: str, period: Period) -> None:
    if period.start > period.end:
        raise UserError(f"the period {typed!r} ends before it begins")
    if period.start == period.end:
        raise UserError(f"{typed!r} is a moment, not a period; write a range, such as 14d..7d")


def summarise_period(name: str, period: Period, findings: ReportFindings) -> PeriodSide:
    totals = findings.totals
    # A subagent that ran in two weeks is one dispatch.
    work = total_work([week.work for week in findings.weeks])._replace(dispatches=findings.spread.subagent_count)
    measures = {
        "tokens_per_turn": work.per_turn(totals.tokens),
        "context_per_turn": work.per_turn(work.context),
        "cost_usd_per_turn": work.per_turn(totals.cost),
        "tokens_per_dispatch": work.per_dispatch(work.dispatched.tokens),
        "cost_usd_per_dispatch": work.per_dispatch(work.dispatched.cost),
        "startup_context": findings.median_startup or None,
        "cache_write_per_100_turns": work.per_turn(100 * totals.cache_write),
        "rebuilds_per_100_turns": work.per_turn(100 * sum(each.rebuilds for each in findings.rebuilds)),
        "tokens": totals.tokens,
        "cost_usd": totals.cost,
        "turns": work.turns,
        "dispatches": work.dispatches,
        "sessions": len(findings.sessions),
    }
    return PeriodSide(name, period, totals, measures)
