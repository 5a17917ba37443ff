"""Periods side by side. They compare per turn and per dispatch, so that a busy one does not look worse."""

from typing import NamedTuple

from tokwatch.core.errors import UserError
from tokwatch.core.model.totals import Totals
from tokwatch.core.report.dates import Period, parse_period, parse_range
from tokwatch.core.report.findings import Findings
from tokwatch.core.report.trend import summed

_RANGE = ".."
_LONG_AGO = "1970"


class PeriodSide(NamedTuple):
    name: str
    period: Period
    totals: Totals
    measures: dict[str, float | None]  # None where there is nothing to divide by, or no price

    def ratio(self, first: "PeriodSide", measure: str) -> float | None:
        own, base = self.measures[measure], first.measures[measure]
        return own / base if own is not None and base else None


def period_of(typed: str, now: int) -> Period:
    """A day, week, month, year or span, or a range `A..B` that holds both ends in full. Either may be left out."""
    first, dots, last = typed.partition(_RANGE)
    if not dots:
        return parse_period(typed, now)
    return parse_range(first or _LONG_AGO, last or "now", now)


def refuse_no_length(typed: str, period: Period) -> None:
    if period.start > period.end:
        raise UserError(f"the period {typed!r} ends before it begins")
    if period.start == period.end:
        raise UserError(f"{typed!r} is a moment, not a period; write a range, such as 14d..7d")


def period_side(name: str, period: Period, findings: Findings) -> PeriodSide:
    totals = findings.totals
    # A subagent that ran in two weeks is one dispatch.
    work = summed([week.work for week in findings.weeks])._replace(dispatches=findings.spread.subagent_count)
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
