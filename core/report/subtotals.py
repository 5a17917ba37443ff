"""Totals by period, client, project, session, model, effort or type of agent, and the trend by week."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from functools import partial
from time import timezone, tzname
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.questions import GroupQuery
from tokwatch.core.archive.selection import AgentCalls, SelectedCalls, Selection
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import CONTEXT, TIME, Calls, equal_runs
from tokwatch.core.model.streams import AgentKey
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import Projects, project_name
from tokwatch.core.tree.plans import names_several_tasks
from tokwatch.core.words import MINUTE, SECOND, clean

PERIODS = ("hour", "day", "week", "month")
_UNKNOWN = "unknown"
_FINEST_ZONE = 15 * MINUTE  # every time zone's hours begin on a quarter of a UTC hour


class Subtotal(NamedTuple):
    """One row of `report --by`."""

    key: str
    label: str
    totals: Totals
    harness: str = ""  # of a session


def subtotals_by(archive: Archive, selection: Selection, by: str, prices: Prices) -> list[Subtotal]:
    """The rows of `report --by`: periods in order of time, and anything else with the heaviest first."""
    name = f"by {by} {prices.overrides} {local_zone()}"
    answers = archive.ask(GroupQuery(name, partial(_subtotals_of, by, prices), list[Subtotal]), selection)
    subtotals = [subtotal for answer in answers for subtotal in answer]
    if by == "project":  # only now are all projects known
        projects = Projects(archive.project_folders)
        folders = [projects.of(subtotal.key) for subtotal in subtotals]
        subtotals = [
            Subtotal(clean(folder, 1000) or _UNKNOWN, project_name(folder) or _UNKNOWN, subtotal.totals)
            for folder, subtotal in zip(folders, subtotals, strict=True)
        ]
    subtotals = _merge_by_key(subtotals)
    uses = Counter(subtotal.label for subtotal in subtotals)
    subtotals = [each._replace(label=each.key) if uses[each.label] > 1 else each for each in subtotals]
    return sorted(subtotals, key=lambda subtotal: (0 if by in PERIODS else -subtotal.totals.tokens, subtotal.key))


def local_zone() -> str:
    """Names the local time zone, for the key of a cached answer that depends on it."""
    return f"{tzname} {timezone} {os.environ.get('TZ')}"


def by_period(calls: Calls, period: str) -> Iterator[tuple[str, Calls]]:
    """Splits calls by local hour, day, week or month, and names each piece. A week is named after its Monday."""
    times = calls.column(TIME)
    first = _period_label(min(times) // _FINEST_ZONE, period)
    if first == _period_label(max(times) // _FINEST_ZONE, period):
        yield first, calls
        return
    for quarter, start, stop in equal_runs([time // _FINEST_ZONE for time in times]):
        yield _period_label(quarter, period), calls.span(start, stop)


def _subtotals_of(by: str, prices: Prices, selected: SelectedCalls, _events: object) -> list[Subtotal]:
    pieces = ((spent, key, calls) for spent in selected.by_agent for key, calls in _split_by(spent, by))
    return _merge_by_key(
        Subtotal(key, _label(key, spent, by), prices.totals(calls), spent.session.harness if by == "session" else "")
        for spent, key, calls in pieces
    )


def _merge_by_key(subtotals: Iterable[Subtotal]) -> list[Subtotal]:
    alike: dict[str, list[Subtotal]] = defaultdict(list)
    for subtotal in subtotals:
        alike[subtotal.key].append(subtotal)
    return [many[0]._replace(totals=total(subtotal.totals for subtotal in many)) for many in alike.values()]


def _split_by(spent: AgentCalls, by: str) -> Iterator[tuple[str, Calls]]:
    if by in PERIODS:
        yield from by_period(spent.calls, by)
    elif by in ("model", "effort"):
        for label, run in spent.calls.runs():
            yield (label.model if by == "model" else label.effort) or _UNKNOWN, run
    else:
        keys = {"project": spent.session.folder, "harness": spent.session.harness, "session": spent.made_in}
        agent_type = spent.agent.name if spent.agent.role == "helper" else spent.agent.agent_type or _UNKNOWN
        yield keys.get(by, agent_type), spent.calls


def _label(key: str, spent: AgentCalls, by: str) -> str:
    if by != "session":
        return key
    session = spent.session
    return " ".join(filter(None, (key[: len(session.short_id)], project_name(session.folder), session.title)))


def _period_label(quarter: int, period: str) -> str:
    """Returns the label of the local hour, day, week or month that holds `quarter`, in quarter-hours since 1970."""
    moment = datetime.fromtimestamp(quarter * _FINEST_ZONE / SECOND)
    if period == "week":
        moment -= timedelta(days=moment.weekday())
    text = moment.isoformat(" ")
    return {"hour": text[:13] + ":00", "month": text[:7]}.get(period, text[:10])


class SubagentTotals(NamedTuple):
    session: SessionLabel
    id: str
    name: str
    model: str
    turns: int
    totals: Totals
    has_several_tasks: bool


def subagents_in(priced: list[tuple[AgentCalls, Totals]]) -> list[SubagentTotals]:
    """Returns the turn count and totals of each subagent and teammate that made any of these calls."""
    found: dict[AgentKey, SubagentTotals] = {}
    for spent, totals in priced:
        agent, turns = spent.agent, len(spent.calls) if spent.are_turns else 0
        if known := found.get(agent.key):
            found[agent.key] = known._replace(turns=known.turns + turns, totals=total((known.totals, totals)))
        elif agent.role in ("subagent", "teammate"):
            model, several = spent.calls.label(-1).model, names_several_tasks(agent.name)
            found[agent.key] = SubagentTotals(spent.session, agent.id, agent.name, model, turns, totals, several)
    return list(found.values())


class WorkTotals(NamedTuple):
    """Token and cost totals, with the counts of turns and subagents needed for per-turn and per-subagent averages."""

    totals: Totals
    turns: int
    context: int  # summed over the turns
    dispatches: int  # subagents that made a call
    dispatched: Totals  # their part of the totals

    def per_turn(self, figure: float | None) -> float | None:
        return figure / self.turns if figure is not None and self.turns else None

    def per_dispatch(self, figure: float | None) -> float | None:
        return figure / self.dispatches if figure is not None and self.dispatches else None


class WeekTotals(NamedTuple):
    monday: date
    is_part: bool  # it is not over, or the period or the records begin or end within it
    work: WorkTotals


def work_by_week(priced: list[tuple[AgentCalls, Totals]], prices: Prices) -> dict[str, WorkTotals]:
    """Totals these calls for each week, keyed by the date of its Monday in local time."""
    weeks: dict[str, list[tuple[AgentCalls, Calls, Totals]]] = defaultdict(list)
    for spent, totals in priced:
        for monday, calls in by_period(spent.calls, "week"):
            weeks[monday].append((spent, calls, totals if calls is spent.calls else prices.totals(calls)))
    found = {}
    for monday, pieces in weeks.items():
        turns = [calls for spent, calls, _ in pieces if spent.is_work]
        dispatched = [(s.agent.key, totals) for s, _, totals in pieces if s.agent.role in ("subagent", "teammate")]
        found[monday] = WorkTotals(
            total(totals for *_, totals in pieces),
            sum(map(len, turns)),
            sum(sum(calls.column(CONTEXT)) for calls in turns),
            len({key for key, _ in dispatched}),
            total(totals for _, totals in dispatched),
        )
    return found


def weeks_of(
    groups: Iterable[dict[str, WorkTotals]], selection: Selection, first_call: int, now: int
) -> list[WeekTotals]:
    """Merges the weekly totals of all session groups, oldest week first. A week with no calls is left out."""
    found: dict[str, list[WorkTotals]] = defaultdict(list)
    for group in groups:
        for monday, work in group.items():
            found[monday].append(work)
    start = datetime.fromtimestamp((selection.since or first_call) / SECOND)
    end = datetime.fromtimestamp(min(selection.until, now) / SECOND)
    if not selection.since:
        start = datetime(start.year, start.month, start.day)
    weeks = []
    for monday in sorted(found):
        begins = datetime.fromisoformat(monday)
        is_part = begins < start or begins + timedelta(weeks=1) > end
        weeks.append(WeekTotals(begins.date(), is_part, total_work(found[monday])))
    return weeks


def total_work(many: list[WorkTotals]) -> WorkTotals:
    return WorkTotals(
        total(work.totals for work in many),
        sum(work.turns for work in many),
        sum(work.context for work in many),
        sum(work.dispatches for work in many),
        total(work.dispatched for work in many),
    )
