"""Spend by week, with the turns and dispatches that it bought."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.model.calls import CONTEXT, Calls
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.report.groups import by_period
from tokwatch.core.report.selection import Selection, Stretch
from tokwatch.core.words import SECOND


class Work(NamedTuple):
    totals: Totals
    turns: int
    context: int  # summed over the turns
    dispatches: int  # subagents that made a call
    dispatched: Totals  # their part of the totals

    def per_turn(self, figure: float | None) -> float | None:
        return figure / self.turns if figure is not None and self.turns else None

    def per_dispatch(self, figure: float | None) -> float | None:
        return figure / self.dispatches if figure is not None and self.dispatches else None


class Week(NamedTuple):
    monday: date
    is_part: bool  # it is not over, or the period or the records begin or end within it
    work: Work


def work_by_week(priced: list[tuple[Stretch, Totals]], prices: Prices) -> dict[str, Work]:
    """Of one family, by each week's Monday in local time."""
    weeks: dict[str, list[_Piece]] = defaultdict(list)
    for stretch, totals in priced:
        for monday, calls in by_period(stretch.calls, "week"):
            weeks[monday].append(_Piece(stretch, calls, totals if calls is stretch.calls else prices.totals(calls)))
    return {monday: _work_of(pieces) for monday, pieces in weeks.items()}


def weeks_of(families: Iterable[dict[str, Work]], selection: Selection, first_call: int, now: int) -> list[Week]:
    """The oldest first. A week with no calls is left out."""
    found: dict[str, list[Work]] = defaultdict(list)
    for family in families:
        for monday, work in family.items():
            found[monday].append(work)
    start = _local(selection.since) if selection.since else _midnight(_local(first_call))
    end = _local(min(selection.until, now))
    weeks = []
    for monday in sorted(found):
        begins = datetime.fromisoformat(monday)
        weeks.append(Week(begins.date(), begins < start or begins + timedelta(weeks=1) > end, summed(found[monday])))
    return weeks


def summed(many: list[Work]) -> Work:
    return Work(
        total(work.totals for work in many),
        sum(work.turns for work in many),
        sum(work.context for work in many),
        sum(work.dispatches for work in many),
        total(work.dispatched for work in many),
    )


class _Piece(NamedTuple):
    stretch: Stretch
    calls: Calls
    totals: Totals


def _work_of(pieces: list[_Piece]) -> Work:
    turns = [piece.calls for piece in pieces if piece.stretch.is_work]
    dispatched = [piece for piece in pieces if piece.stretch.agent.role in ("subagent", "teammate")]
    return Work(
        total(piece.totals for piece in pieces),
        sum(map(len, turns)),
        sum(sum(calls.column(CONTEXT)) for calls in turns),
        len({piece.stretch.agent.key for piece in dispatched}),
        total(piece.totals for piece in dispatched),
    )


def _local(time: int) -> datetime:
    return datetime.fromtimestamp(time / SECOND)


def _midnight(moment: datetime) -> datetime:
    return datetime(moment.year, moment.month, moment.day)
