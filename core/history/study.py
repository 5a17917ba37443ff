"""The findings of a report."""

import math
from collections import defaultdict
from typing import NamedTuple

from tokwatch.core.history.archive import Archive, Flaws, Selection, Stretch, stretches_of
from tokwatch.core.history.plans import PlanSpend, Size, plan_spends
from tokwatch.core.history.savings import Saving, saved_by_restarts
from tokwatch.core.judge.costs import Cause, Startup, find_rebuilds, startup_of
from tokwatch.core.judge.plans import names_several_tasks
from tokwatch.core.judge.snapshot import Overhead
from tokwatch.core.read.calls import TIME
from tokwatch.core.settings import DEFAULT_TURNS, Thresholds
from tokwatch.core.tree.ledger import AgentKey
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.session import Session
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


class Outlier(NamedTuple):
    session: Session
    id: str
    name: str
    model: str
    turns: int
    totals: Totals
    several_tasks: bool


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
    sessions: list[tuple[Session, Totals]]  # the heaviest first
    plans: list[PlanSpend]
    in_plans: Spread
    spread: Spread
    bands: list[Band]
    outliers: list[Outlier]
    median_startup: float
    overhead: Overhead
    rebuilds: list[RebuildSum]
    saved_by_clearing: Saving
    saved_by_splitting: Saving
    long_turns: int
    flaws: Flaws


def study_of(archive: Archive, selection: Selection, prices: Prices, limits: Thresholds) -> Study:
    stretches = stretches_of(archive, selection)
    priced = [(stretch, prices.totals(stretch.calls)) for stretch in stretches]
    turns = [stretch for stretch in stretches if stretch.are_turns and stretch.agent.role != "helper"]
    plans, agents = plan_spends(archive, priced, prices), _subagents(priced)
    sizes = [Size(agent.turns, agent.totals.tokens) for agent in agents]
    spread, long_turns = _spread(sizes), limits.turns or DEFAULT_TURNS
    heavy = max(limits.outlier * spread.median_tokens, limits.outlier_tokens) if limits.outlier else math.inf
    outliers = [agent for agent in agents if agent.turns >= long_turns or agent.totals.tokens >= heavy]
    startups = [(stretch, startup_of(stretch.calls, stretch.agent.account.first_context, prices)) for stretch in turns]
    controllers = total(totals for stretch, totals in priced if stretch.agent.role == "controller")
    subagents = total(totals for stretch, totals in priced if stretch.agent.role != "controller")
    return Study(
        first_call=min(stretch.calls.value(0, TIME) for stretch in stretches),
        last_call=max(stretch.calls.value(-1, TIME) for stretch in stretches),
        totals=total((controllers, subagents)),
        controllers=controllers,
        subagents=subagents,
        sessions=_sessions(priced),
        plans=plans,
        in_plans=_spread([size for plan in plans for size in plan.agents]),
        spread=spread,
        bands=_bands(sizes),
        outliers=sorted(outliers, key=lambda agent: (-agent.totals.tokens, agent.id)),
        median_startup=median(startup.tokens for _, startup in startups),
        overhead=_overhead(startups),
        rebuilds=_rebuilds(turns, prices),
        saved_by_clearing=_saving([stretch for stretch in turns if stretch.agent.role == "controller"], prices),
        saved_by_splitting=_saving(
            [s for s in turns if s.agent.role != "controller" and len(s.calls) >= long_turns], prices
        ),
        long_turns=long_turns,
        flaws=archive.flaws,
    )


def _subagents(priced: list[tuple[Stretch, Totals]]) -> list[Outlier]:
    found: dict[AgentKey, Outlier] = {}
    for stretch, totals in priced:
        agent = stretch.agent
        if agent.role in ("subagent", "teammate"):
            turns = len(stretch.calls) * stretch.are_turns
            if known := found.get(agent.key):
                found[agent.key] = known._replace(turns=known.turns + turns, totals=total((known.totals, totals)))
            else:
                model, several = stretch.calls.label(-1).model, names_several_tasks(agent.name)
                found[agent.key] = Outlier(stretch.session, agent.id, agent.name, model, turns, totals, several)
    return list(found.values())


def _sessions(priced: list[tuple[Stretch, Totals]]) -> list[tuple[Session, Totals]]:
    sums: dict[Session, list[Totals]] = defaultdict(list)
    for stretch, totals in priced:
        sums[stretch.session].append(totals)
    return sorted(
        ((session, total(many)) for session, many in sums.items()), key=lambda pair: (-pair[1].tokens, pair[0].id)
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
        tokens = [size.tokens for size in sizes if least <= max(size.turns, 1) < (following or math.inf)]
        bands.append(Band(least, following - 1 if following else None, len(tokens), sum(tokens)))
    return bands


def _overhead(startups: list[tuple[Stretch, Startup]]) -> Overhead:
    paid_again = sum(startup.first_turn for stretch, startup in startups if stretch.agent.role != "controller")
    return Overhead(
        paid_again, sum(startup.reread for _, startup in startups), sum(startup.cost for _, startup in startups)
    )


def _rebuilds(turns: list[Stretch], prices: Prices) -> list[RebuildSum]:
    sums: dict[Cause, RebuildSum] = {}
    for stretch in turns:
        whole, calls = stretch.agent.account.turns, stretch.calls
        for rebuild in find_rebuilds(whole, prices):  # the turn before a rebuild may lie outside the period
            is_selected = calls is whole or rebuild.time in calls.column(TIME)
            if is_selected:
                cause, count, tokens, premium = sums.get(rebuild.cause, (rebuild.cause, 0, 0, 0))
                sums[cause] = RebuildSum(cause, count + 1, tokens + rebuild.tokens, premium + (rebuild.premium or 0))
    return sorted(sums.values(), key=lambda rebuilds: -rebuilds.tokens)


def _saving(stretches: list[Stretch], prices: Prices) -> Saving:
    saving = Saving()
    for stretch in stretches:
        saving = saving.plus(saved_by_restarts(stretch.calls, stretch.agent.account.smallest_context, prices))
    return saving
