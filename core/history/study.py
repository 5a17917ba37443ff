"""The findings of a report."""

import math
from functools import partial
from typing import NamedTuple

from tokwatch.core.history.archive import Archive
from tokwatch.core.history.families import Flaws
from tokwatch.core.history.plans import PlanSpend, Size
from tokwatch.core.history.savings import Saving, added
from tokwatch.core.history.selection import Selection, SessionName
from tokwatch.core.history.summary import Subagent, summarise
from tokwatch.core.judge.costs import Cause, Overhead, Rebuild
from tokwatch.core.settings import DEFAULT_TURNS, Thresholds
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.totals import Totals, median, total

_BAND_STARTS = (1, 10, 25, 50, 100, 150)
_TOP_FRACTION = 0.04
_TOP_COUNT = 10


class Spread(NamedTuple):
    """How tokens are spread over some subagents."""

    subagent_count: int
    median_turns: float
    median_tokens: float
    top10_share: float
    top4_percent_share: float


class Band(NamedTuple):
    least_turns: int
    most_turns: int | None
    agents: int
    tokens: int


class RebuildSum(NamedTuple):
    cause: Cause
    rebuilds: int
    tokens: int
    premium: float


class Study(NamedTuple):
    first_call: int
    last_call: int
    totals: Totals
    controllers: Totals
    subagents: Totals
    sessions: list[tuple[SessionName, Totals]]  # the heaviest first
    plans: list[PlanSpend]
    in_plans: Spread
    spread: Spread
    bands: list[Band]
    outliers: list[Subagent]
    median_startup: float
    overhead: Overhead
    rebuilds: list[RebuildSum]
    saved_by_clearing: Saving
    saved_by_splitting: Saving
    flaws: Flaws
    unreadable: dict[str, str]


def study_of(archive: Archive, selection: Selection, prices: Prices, limits: Thresholds) -> Study:
    long_turns = limits.turns or DEFAULT_TURNS
    question = f"summary {long_turns} {prices.overrides}"
    parts = archive.ask(question, selection, partial(summarise, prices=prices, long_turns=long_turns))
    agents = [agent for part in parts for agent in part.subagents]
    sizes = [Size(agent.turns, agent.totals.tokens) for agent in agents]
    spread = _spread(sizes)
    heavy = max(limits.outlier * spread.median_tokens, limits.outlier_tokens) if limits.outlier else math.inf
    outliers = [a for a, size in zip(agents, sizes, strict=True) if size.turns >= long_turns or size.tokens >= heavy]
    plans = [plan for part in parts for plan in part.plans]
    sessions = [session for part in parts for session in part.sessions]
    controllers, subagents = total(part.controllers for part in parts), total(part.others for part in parts)
    return Study(
        first_call=min(part.first_call for part in parts),
        last_call=max(part.last_call for part in parts),
        totals=total((controllers, subagents)),
        controllers=controllers,
        subagents=subagents,
        sessions=sorted(sessions, key=lambda pair: (-pair[1].tokens, pair[0].id)),
        plans=sorted(plans, key=lambda spend: (spend.plan.start, spend.session.id)),
        in_plans=_spread([size for plan in plans for size in plan.agents]),
        spread=spread,
        bands=_bands(sizes),
        outliers=sorted(outliers, key=lambda agent: (-agent.totals.tokens, agent.id)),
        median_startup=median(tokens for part in parts for tokens in part.startups),
        overhead=Overhead(*map(sum, zip(*(part.overhead for part in parts), strict=True))),
        rebuilds=_by_cause([rebuild for part in parts for rebuild in part.rebuilds]),
        saved_by_clearing=added(part.saved_by_clearing for part in parts),
        saved_by_splitting=added(part.saved_by_splitting for part in parts),
        flaws=archive.flaws,
        unreadable=archive.unreadable,
    )


def _spread(sizes: list[Size]) -> Spread:
    tokens = sorted((size.tokens for size in sizes), reverse=True)
    whole, top = sum(tokens) or 1, max(round(len(tokens) * _TOP_FRACTION), 1)
    return Spread(
        len(sizes),
        median(size.turns for size in sizes),
        median(tokens),
        sum(tokens[:_TOP_COUNT]) / whole,
        sum(tokens[:top]) / whole,
    )


def _bands(sizes: list[Size]) -> list[Band]:
    bands = []
    for least, following in zip(_BAND_STARTS, (*_BAND_STARTS[1:], None), strict=True):
        tokens = [size.tokens for size in sizes if least <= (size.turns or 1) < (following or math.inf)]
        bands.append(Band(least, following - 1 if following else None, len(tokens), sum(tokens)))
    return bands


def _by_cause(rebuilds: list[Rebuild]) -> list[RebuildSum]:
    sums = []
    for cause in sorted({rebuild.cause for rebuild in rebuilds}):
        alike = [rebuild for rebuild in rebuilds if rebuild.cause == cause]
        sums.append(RebuildSum(cause, len(alike), sum(r.tokens for r in alike), sum(r.premium or 0 for r in alike)))
    return sorted(sums, key=lambda rebuilds: -rebuilds.tokens)
