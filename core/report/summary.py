"""All that a report needs of one group of related sessions, as plain figures that add up with those of other groups."""

from collections import defaultdict
from typing import NamedTuple

from tokwatch.core.archive.selection import SelectedCalls
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import find_rebuilds, overhead_of, startup_of
from tokwatch.core.costs.unlogged import surplus_totals
from tokwatch.core.model.calls import TIME
from tokwatch.core.model.figures import CacheRebuild, Overhead
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.report.plans import PlanSpend, plan_spends
from tokwatch.core.report.subtotals import SubagentTotals, WorkTotals, subagents_in, work_by_week
from tokwatch.core.suggestions.savings import Saving, SavingTrial, merge_trials, saved_by_restarts, trials_of


class GroupSummary(NamedTuple):
    first_call: int
    last_call: int
    sessions: list[tuple[SessionLabel, Totals]]
    controllers: Totals
    others: Totals
    unlogged: Totals | None
    from_history: Totals
    subagents: list[SubagentTotals]
    plans: list[PlanSpend]
    startups: list[int]
    overhead: Overhead
    rebuilds: list[CacheRebuild]
    saved_by_splitting: list[Saving]
    trials: list[SavingTrial]
    weeks: dict[str, WorkTotals]


def summarise(prices: Prices, long_turns: int, selected: SelectedCalls, _events: object) -> GroupSummary:
    """Works out the report's figures for one session group. A subagent with `long_turns` turns or more is long."""
    priced = [(spent, prices.totals(spent.calls)) for spent in selected.by_agent]
    by_session: dict[SessionLabel, list[Totals]] = defaultdict(list)
    for spent, totals in priced:
        by_session[spent.session].append(totals)
    priced_turns = [(s, totals) for s, totals in priced if s.is_work]
    turns = [spent for spent, _ in priced_turns]
    startups = [(s.agent.role, startup_of(s.calls, s.agent.first_context, prices)) for s in turns]
    long_runs = [spent for spent in turns if spent.agent.role != "controller" and len(spent.calls) >= long_turns]
    rebuilds: list[CacheRebuild] = []
    trials: list[SavingTrial] = []
    for spent, totals in priced_turns:
        whole, calls = spent.agent.turns, spent.calls  # all turns are searched, as the period may begin with a rebuild
        own = [each for each in find_rebuilds(whole, prices) if calls is whole or each.time in calls.column(TIME)]
        rebuilds += own
        trials += trials_of(spent, totals, own, prices)
    return GroupSummary(
        first_call=min(spent.calls.value(0, TIME) for spent in selected.by_agent),
        last_call=max(spent.calls.value(-1, TIME) for spent in selected.by_agent),
        sessions=[(session, total(many)) for session, many in by_session.items()],
        controllers=total(totals for spent, totals in priced if spent.agent.role == "controller"),
        others=total(totals for spent, totals in priced if spent.agent.role != "controller"),
        unlogged=total(surplus_totals(calls, prices) for calls in selected.unlogged) if selected.unlogged else None,
        from_history=total(totals for spent, totals in priced if spent.session.id in spent.agent.from_history),
        subagents=subagents_in(priced),
        plans=plan_spends(selected, priced, prices),
        startups=[startup.tokens for _, startup in startups],
        overhead=overhead_of(startups),
        rebuilds=rebuilds,
        saved_by_splitting=[saved_by_restarts(s.calls, s.agent.smallest_context, prices) for s in long_runs],
        trials=merge_trials(trials),
        weeks=work_by_week(priced, prices),
    )
