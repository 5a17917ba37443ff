"""Works out everything that `tokwatch report` shows: totals, outliers, cache rebuilds, savings and suggestions."""

import math
from functools import partial
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive
from tokwatch.core.archive.groups import ReadProblems
from tokwatch.core.archive.questions import GroupQuery
from tokwatch.core.archive.selection import Selection
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.figures import CacheRebuild, Overhead
from tokwatch.core.model.profile import Suggestion
from tokwatch.core.model.totals import Totals, median, total
from tokwatch.core.report.plans import PlanSpend
from tokwatch.core.report.subtotals import SubagentTotals, WeekTotals, local_zone, weeks_of
from tokwatch.core.report.summary import GroupSummary, summarise
from tokwatch.core.settings import DEFAULT_TURNS, Thresholds
from tokwatch.core.suggestions.from_figures import from_figures
from tokwatch.core.suggestions.savings import Saving, total_saving

_BAND_STARTS = (1, 10, 25, 50, 100, 150)
_TOP_FRACTION = 0.04
_TOP_COUNT = 10


class SubagentStats(NamedTuple):
    """Statistics of some subagents: their median turns and tokens, and the share of tokens that the heaviest used."""

    subagent_count: int
    median_turns: float
    median_tokens: float
    top10_share: float
    top4_percent_share: float


class HistogramBar(NamedTuple):
    """One bar of the histogram of subagents by their number of turns."""

    least_turns: int
    most_turns: int | None
    agents: int
    tokens: int


class RebuildSum(NamedTuple):
    cause: str
    rebuilds: int
    tokens: int
    premium: float


class ReportFindings(NamedTuple):
    first_call: int
    last_call: int
    totals: Totals
    unlogged: Totals | None  # beyond the totals
    from_history: Totals  # the part of the totals whose transcripts have gone
    controllers: Totals
    subagents: Totals
    sessions: list[tuple[SessionLabel, Totals]]  # the heaviest first
    plans: list[PlanSpend]
    in_plans: SubagentStats
    spread: SubagentStats
    bands: list[HistogramBar]
    outliers: list[SubagentTotals]
    median_startup: float
    overhead: Overhead
    rebuilds: list[RebuildSum]
    saved_by_clearing: Saving
    saved_by_splitting: Saving
    suggestions: list[Suggestion]  # the best first; only those that need no tool detail
    weeks: list[WeekTotals]
    flaws: ReadProblems
    unreadable: dict[str, str]
    history_problems: list[str]


def findings_of(archive: Archive, selection: Selection, prices: Prices, limits: Thresholds) -> ReportFindings:
    """Builds the report's contents by adding up the summary of each session group. Raises NoCalls."""
    long_turns = limits.turns or DEFAULT_TURNS
    name = f"summary {long_turns} {prices.overrides} {local_zone()}"
    parts = archive.ask(GroupQuery(name, partial(summarise, prices, long_turns), GroupSummary), selection)
    unlogged = [part.unlogged for part in parts if part.unlogged is not None]
    agents = [agent for part in parts for agent in part.subagents]
    spread = _subagent_stats(agents)
    heavy = max(limits.outlier * spread.median_tokens, limits.outlier_tokens) if limits.outlier else math.inf
    outliers = [agent for agent in agents if agent.turns >= long_turns or agent.totals.tokens >= heavy]
    restarts = [trial for part in parts for trial in part.trials if trial.change.kind == "restart"]
    plans = [plan for part in parts for plan in part.plans]
    sessions = [session for part in parts for session in part.sessions]
    controllers, subagents = total(part.controllers for part in parts), total(part.others for part in parts)
    clients = archive.fixes_for([session for session, _ in sessions])
    totals = total((controllers, subagents))
    first_call = min(part.first_call for part in parts)
    return ReportFindings(
        first_call=first_call,
        last_call=max(part.last_call for part in parts),
        totals=totals,
        unlogged=total(unlogged) if unlogged else None,
        from_history=total(part.from_history for part in parts),
        controllers=controllers,
        subagents=subagents,
        sessions=sorted(sessions, key=lambda pair: (-pair[1].tokens, pair[0].id)),
        plans=sorted(plans, key=lambda spend: (spend.plan.start, spend.session.id)),
        in_plans=_subagent_stats([agent for plan in plans for agent in plan.agents]),
        spread=spread,
        bands=_turn_histogram(agents),
        outliers=sorted(outliers, key=lambda agent: (-agent.totals.tokens, agent.id)),
        median_startup=median(tokens for part in parts for tokens in part.startups),
        overhead=Overhead(*map(sum, zip(*(part.overhead for part in parts), strict=True))),
        rebuilds=_rebuilds_by_cause([rebuild for part in parts for rebuild in part.rebuilds]),
        saved_by_clearing=total_saving(Saving(trial.tokens, trial.cost, trial.times) for trial in restarts),
        saved_by_splitting=total_saving(saving for part in parts for saving in part.saved_by_splitting),
        suggestions=from_figures([part.trials for part in parts], clients, totals),
        weeks=weeks_of((part.weeks for part in parts), selection, first_call, archive.now),
        flaws=archive.flaws,
        unreadable=archive.unreadable,
        history_problems=archive.history_problems,
    )


def _subagent_stats(agents: list[SubagentTotals]) -> SubagentStats:
    tokens = sorted((agent.totals.tokens for agent in agents), reverse=True)
    whole, top = sum(tokens) or 1, max(round(len(tokens) * _TOP_FRACTION), 1)
    shares = sum(tokens[:_TOP_COUNT]) / whole, sum(tokens[:top]) / whole
    return SubagentStats(len(agents), median(agent.turns for agent in agents), median(tokens), *shares)


def _turn_histogram(agents: list[SubagentTotals]) -> list[HistogramBar]:
    bands = []
    for least, following in zip(_BAND_STARTS, (*_BAND_STARTS[1:], None), strict=True):
        tokens = [agent.totals.tokens for agent in agents if least <= (agent.turns or 1) < (following or math.inf)]
        bands.append(HistogramBar(least, following - 1 if following else None, len(tokens), sum(tokens)))
    return bands


def _rebuilds_by_cause(rebuilds: list[CacheRebuild]) -> list[RebuildSum]:
    sums = []
    for cause in sorted({rebuild.cause for rebuild in rebuilds}):
        alike = [rebuild for rebuild in rebuilds if rebuild.cause == cause]
        sums.append(RebuildSum(cause, len(alike), sum(r.tokens for r in alike), sum(r.premium or 0 for r in alike)))
    return sorted(sums, key=lambda rebuilds: -rebuilds.tokens)


def totals_by_harness(findings: ReportFindings) -> dict[str, Totals]:
    """The totals of each client, with the heaviest first."""
    harnesses = sorted({session.harness for session, _ in findings.sessions})
    sums = {name: total(spent for each, spent in findings.sessions if each.harness == name) for name in harnesses}
    return dict(sorted(sums.items(), key=lambda pair: -pair[1].tokens))
