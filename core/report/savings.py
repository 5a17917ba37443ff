"""What each change would have saved one family of sessions, as figures that add up with those of the others."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tokwatch.core.analysis.alerts import is_costly_search
from tokwatch.core.analysis.costs import EXPIRED
from tokwatch.core.analysis.prices import Prices, is_claude
from tokwatch.core.analysis.replay import (
    SHORT_LIFETIME,
    Saving,
    on_model,
    saved_by_capping,
    saved_by_compacting,
    with_cache_lifetime,
)
from tokwatch.core.analysis.restart import READING_BACK_IN
from tokwatch.core.model.calls import CONTEXT, TIME, WRITE, WRITE_1H
from tokwatch.core.model.figures import Rebuild, Startup
from tokwatch.core.model.totals import Totals
from tokwatch.core.report.selection import Stretch
from tokwatch.core.words import HOUR

SEARCH_MODEL = "claude-haiku-5-5"
MAIN_THREAD, SUBAGENTS = "main thread", "subagents"
_COMPACTION_POINTS = (117_000, 167_000, 267_000, 467_000)
_TURN_CAPS = (50, 100, 150)

Kind = Literal["cache-lifetime", "compaction-window", "restart", "turn-cap", "search-model", "rebuilds"]


class Change(NamedTuple):
    harness: str
    kind: Kind
    subject: str = ""
    value: int = 0  # of the setting, where several are tried


class Trial(NamedTuple):
    """A change, and how it went for the agents that it would have touched."""

    change: Change
    tokens: int = 0
    cost: float = 0
    times: int = 0  # of pauses, compactions, restarts or rebuilds
    agents: int = 1
    most: int = 0  # the largest context, or the most turns
    last: int = 0  # the time of the latest call


class Start(NamedTuple):
    """How a session began."""

    harness: str
    folder: str
    model: str
    client_version: str
    context: int
    carried: int  # that context over all turns, as is the next
    cost: float


def added(savings: Iterable[Saving]) -> Saving:
    return Saving(*map(sum, zip(*savings, strict=True)))


def merged(trials: Iterable[Trial]) -> list[Trial]:
    by_change: dict[Change, list[Trial]] = {}
    for trial in trials:
        by_change.setdefault(trial.change, []).append(trial)
    return [_as_one(change, alike) for change, alike in by_change.items()]


def _as_one(change: Change, trials: list[Trial]) -> Trial:
    _, tokens, cost, times, agents, most, last = zip(*trials, strict=True)
    return Trial(change, sum(tokens), sum(cost), sum(times), sum(agents), max(most), max(last))


def trials_of(stretch: Stretch, totals: Totals, rebuilds: list[Rebuild], prices: Prices) -> Iterator[Trial]:
    harness, agent, turns = stretch.session.harness, stretch.agent, stretch.calls
    is_controller = agent.role == "controller"
    for rebuild in rebuilds:
        saved = rebuild.premium or 0
        if rebuild.cause == EXPIRED:  # a break cannot be helped, but a controller can come back with less
            beyond_a_fresh_start = (
                agent.turns.value(rebuild.turn - 1, CONTEXT) - agent.smallest_context - READING_BACK_IN
            )
            saved *= min(beyond_a_fresh_start / rebuild.tokens, 1) if is_controller else 0
        if saved > 0:
            yield Trial(Change(harness, "rebuilds", rebuild.cause), 0, saved, 1, most=rebuild.tokens)
    if is_controller:
        peak = max(turns.column(CONTEXT))
        for point in (point for point in _COMPACTION_POINTS if point <= peak):
            saving = saved_by_compacting(turns, agent.smallest_context, prices, point)
            yield Trial(Change(harness, "compaction-window", value=point), *saving, most=peak)
    elif agent.agent_type:
        for cap in (cap for cap in _TURN_CAPS if cap < len(turns)):
            saving = saved_by_capping(turns, agent.smallest_context, prices, cap)
            yield Trial(Change(harness, "turn-cap", agent.agent_type, cap), *saving, most=len(turns))
    if totals.cost is None or not all(is_claude(label.model) for label in turns.labels):
        return
    yield from _other_lifetimes(stretch, totals.cost, prices)
    if not is_controller and is_costly_search(agent.agent_type, prices.rates_at(turns, 0)):
        cheaper = prices.totals(on_model(turns, SEARCH_MODEL)).cost or 0
        yield Trial(Change(harness, "search-model", agent.agent_type), 0, totals.cost - cheaper, len(turns))


def _other_lifetimes(stretch: Stretch, cost: float, prices: Prices) -> Iterator[Trial]:
    turns, who = stretch.calls, MAIN_THREAD if stretch.agent.role == "controller" else SUBAGENTS
    for_an_hour, earlier = sum(turns.column(WRITE_1H)), stretch.agent.turns.first_from(turns.value(0, TIME))
    turn_before = stretch.agent.turns.value(earlier - 1, TIME) if earlier else 0
    for lifetime, written_otherwise in ((HOUR, sum(turns.column(WRITE)) - for_an_hour), (SHORT_LIFETIME, for_an_hour)):
        if written_otherwise:
            replayed = with_cache_lifetime(turns, lifetime, turn_before)
            saved = cost - (prices.totals(replayed.turns).cost or 0)
            change = Change(stretch.session.harness, "cache-lifetime", who, lifetime)
            yield Trial(change, 0, saved, replayed.pauses, last=turns.value(-1, TIME))


def start_of(stretch: Stretch, startup: Startup, client_version: str) -> Start:
    session, turns = stretch.session, stretch.calls
    return Start(
        session.harness,
        session.folder,
        turns.label(0).model,
        client_version,
        startup.tokens,
        startup.first_turn + startup.reread,
        startup.first_cost + startup.reread_cost,
    )
