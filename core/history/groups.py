"""Totals by day, project, session, model, effort or type of agent."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from functools import partial
from time import timezone, tzname
from typing import NamedTuple

from tokwatch.core.claude.layout import project_name, without_worktree
from tokwatch.core.history.archive import Archive
from tokwatch.core.history.selection import Selected, Selection, Stretch
from tokwatch.core.read.calls import TIME, Calls
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.totals import Totals, total
from tokwatch.core.words import SECOND, clean

_UNKNOWN = "unknown"


class Group(NamedTuple):
    key: str
    label: str
    totals: Totals


def grouped(archive: Archive, selection: Selection, by: str, prices: Prices) -> list[Group]:
    """Days in their order; anything else with the heaviest first."""
    question = f"by {by} {prices.overrides} {tzname} {timezone} {os.environ.get('TZ')}"
    groups = _merged(
        group for family in archive.ask(question, selection, partial(_groups_of, by, prices)) for group in family
    )
    uses = Counter(group.label for group in groups)
    groups = [group._replace(label=group.key) if uses[group.label] > 1 else group for group in groups]
    return sorted(groups, key=lambda group: (0 if by == "day" else -group.totals.tokens, group.key))


def _groups_of(by: str, prices: Prices, selected: Selected) -> list[Group]:
    pieces = ((stretch, key, calls) for stretch in selected.stretches for key, calls in _split(stretch, by))
    return _merged(Group(key, _label(key, stretch, by), prices.totals(calls)) for stretch, key, calls in pieces)


def _merged(groups: Iterable[Group]) -> list[Group]:
    alike: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        alike[group.key].append(group)
    return [Group(key, many[0].label, total(group.totals for group in many)) for key, many in alike.items()]


def _split(stretch: Stretch, by: str) -> Iterator[tuple[str, Calls]]:
    match by:
        case "day":
            yield from _by_day(stretch.calls)
        case "model" | "effort":
            for label, run in stretch.calls.runs():
                yield (label.model if by == "model" else label.effort) or _UNKNOWN, run
        case "project":
            yield clean(without_worktree(stretch.session.cwd), 1000) or _UNKNOWN, stretch.calls
        case "session":
            yield stretch.made_in, stretch.calls
        case _:
            agent = stretch.agent
            yield agent.name if agent.role == "helper" else agent.agent_type or _UNKNOWN, stretch.calls


def _label(key: str, stretch: Stretch, by: str) -> str:
    if by == "session":
        return " ".join(filter(None, (key[:8], project_name(stretch.session.cwd), stretch.session.title)))
    return project_name(key) or key if by == "project" else key


def _by_day(calls: Calls) -> Iterator[tuple[str, Calls]]:
    while calls.rows:
        day = date.fromtimestamp(min(calls.column(TIME)) / SECOND)
        midnight = datetime.combine(day + timedelta(days=1), time()).timestamp() * SECOND
        on_the_day = calls.between(0, midnight)
        yield day.isoformat(), on_the_day
        calls = Calls() if on_the_day is calls else calls.between(midnight, float("inf"))
