"""Replays an agent's real turns under another setting, to find what the change would have saved."""

import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tokwatch.core.archive.selection import AgentCalls
from tokwatch.core.assess.alerts import is_costly_search
from tokwatch.core.assess.restart import DIP, READING_BACK_IN, SETTLING_TURNS, restart_arithmetic, restart_due_context
from tokwatch.core.costs.prices import Prices, is_claude
from tokwatch.core.costs.turns import EXPIRED, SUMMARY_TOKENS, cache_lifetime, is_compacted_when_idle
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, READ, TIME, WIDTH, WRITE, WRITE_1H, Calls
from tokwatch.core.model.figures import KEPT_FREE, AutoCompaction, CacheRebuild
from tokwatch.core.model.snapshot import RestartArithmetic
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import HOUR, MINUTE

SHORT_LIFETIME = 5 * MINUTE
SEARCH_MODEL = "claude-haiku-5-5"
MAIN_THREAD, SUBAGENTS = "main thread", "subagents"
_COMPACTION_POINTS = (117_000, 167_000, 267_000, 367_000, 467_000)
_LEFT_TO_IDLE_COMPACTION = 1  # the value of a change that a client which compacts when idle makes needless
_TURN_CAPS = (50, 100, 150)

Kind = Literal["cache-lifetime", "compaction-window", "restart", "turn-cap", "search-model", "rebuilds"]


class Saving(NamedTuple):
    tokens: int = 0
    cost: float = 0.0
    restarts: int = 0


def with_cache_lifetime(turns: Calls, lifetime: int, turn_before: int) -> tuple[Calls, int]:
    """Replays Claude turns with another prompt-cache lifetime. Returns them, and how many pauses billed differently.

    `turn_before` is the time of the agent's turn before these, or zero for none.
    """
    rows, pauses = turns.rows[:], 0
    # A first turn reads what other agents left in the cache. How long before is not known, so it is taken as lost.
    if lifetime == SHORT_LIFETIME and turns.value(0, TIME) - turn_before > lifetime:
        rows[READ], rows[WRITE] = 0, rows[WRITE] + rows[READ]
    gaps = enumerate(pairwise(turns.column(TIME)), 1)
    for index in [index for index, (before, after) in gaps if SHORT_LIFETIME < after - before <= HOUR]:
        if cache_lifetime(turns, index - 1) == lifetime:
            continue
        now_read = _lost_to_the_pause(turns, index) if lifetime == HOUR else -turns.value(index, READ)
        if now_read:
            rows[index * WIDTH + READ] += now_read
            rows[index * WIDTH + WRITE] -= now_read
            pauses += 1
    rows[WRITE_1H::WIDTH] = rows[WRITE::WIDTH] if lifetime == HOUR else array("q", [0]) * len(turns)
    return Calls(rows, turns.labels), pauses


def _lost_to_the_pause(turns: Calls, index: int) -> int:
    """The tokens that expired from the cache in the pause before this turn. Zero if it would have missed anyway."""
    before, after = turns.label(index - 1), turns.label(index)
    has_changed = (before.model, before.effort) != (after.model, after.effort) or after.cache_miss.endswith("_changed")
    context, read = turns.value(index - 1, CONTEXT), turns.value(index, READ)
    if has_changed or turns.value(index, AFTER_COMPACTION) or read * 2 >= context:
        return 0
    return min(turns.value(index, WRITE), context - read)


def saved_by_restarts(turns: Calls, smallest_context: int, prices: Prices) -> Saving:
    """What restarting with a fresh context whenever tokwatch advises it would have saved. It can be negative."""
    peak = max(turns.column(CONTEXT))
    if peak < 2 * (smallest_context + READING_BACK_IN):
        return Saving()
    arithmetic = restart_arithmetic(turns, peak, smallest_context, prices)
    return _saved_by_cuts(turns, arithmetic, restart_due_context(arithmetic))


def saved_by_compacting(turns: Calls, smallest_context: int, prices: Prices, context: int) -> Saving:
    """What compacting at `context` tokens would have saved, less the cost of each restart and summary call."""
    arithmetic = restart_arithmetic(turns, max(turns.column(CONTEXT)), smallest_context, prices)
    saving, rates = _saved_by_cuts(turns, arithmetic, context), prices.rates_at(turns, -1)
    each = context * arithmetic.read_rate + SUMMARY_TOKENS * rates.output if rates and arithmetic.priced else 0
    count = saving.restarts
    return Saving(saving.tokens - count * (context + SUMMARY_TOKENS), saving.cost - count * each, count)


def _saved_by_cuts(turns: Calls, arithmetic: RestartArithmetic, due_at: float = math.inf, cap: int = 0) -> Saving:
    """What restarting whenever the context reaches `due_at`, or else every `cap` turns, would have saved."""
    dropped = spared = restarts = previous = 0
    fresh_start = arithmetic.fresh_start
    for index, context in enumerate(turns.column(CONTEXT)):
        if context < DIP * previous:  # a real compaction has dropped all of that too
            dropped = 0
        if context - dropped >= due_at or (cap and index and index % cap == 0):
            dropped, restarts = max(context - fresh_start, 0), restarts + 1
        spared += dropped
        previous = context
    cost = spared * arithmetic.read_rate - restarts * arithmetic.restart_cost if arithmetic.priced else 0
    return Saving(spared - restarts * fresh_start * (1 + SETTLING_TURNS), cost, restarts)


class Proposal(NamedTuple):
    """A setting or habit that could be changed."""

    harness: str
    kind: Kind
    subject: str = ""
    value: int = 0  # of the setting, where several are tried


class SavingTrial(NamedTuple):
    """The simulated saving from one change of setting or habit, found by replaying the agents that it would affect."""

    change: Proposal
    tokens: int = 0
    cost: float = 0
    times: int = 0  # of pauses, compactions, restarts or rebuilds
    agents: int = 1
    most: int = 0  # the largest context, or the most turns
    last: int = 0  # the time of the latest call


def total_saving(savings: Iterable[Saving]) -> Saving:
    return Saving(*map(sum, zip(*savings, strict=True)))


def merge_trials(trials: Iterable[SavingTrial]) -> list[SavingTrial]:
    """Adds up the simulated savings that are about the same change, leaving one for each change."""
    by_change: dict[Proposal, list[SavingTrial]] = {}
    for trial in trials:
        by_change.setdefault(trial.change, []).append(trial)
    sums = []
    for change, alike in by_change.items():
        _, tokens, cost, times, agents, most, last = zip(*alike, strict=True)
        sums.append(SavingTrial(change, sum(tokens), sum(cost), sum(times), sum(agents), max(most), max(last)))
    return sums


def net_of_auto_compaction(trials: list[SavingTrial], auto: AutoCompaction) -> list[SavingTrial]:
    """Subtracts from one client's simulated savings what its automatic compaction already saves."""
    point = auto.window - KEPT_FREE
    # The nearest point that was replayed stands for the client's own. A lower one errs towards promising less.
    nearest = max((each for each in _COMPACTION_POINTS if each <= point), default=_COMPACTION_POINTS[0])
    own = next((each for each in trials if each.change[1:] == ("compaction-window", "", nearest)), None)
    left = []
    for trial in trials:
        kind, value = trial.change.kind, trial.change.value
        if kind == "rebuilds":
            if not (value == _LEFT_TO_IDLE_COMPACTION and auto.when_idle):
                left.append(trial._replace(change=trial.change._replace(value=0)))
        elif kind not in ("compaction-window", "restart") or auto.window == AutoCompaction().window:
            left.append(trial)
        elif value < point:
            tokens, cost = (max(own.tokens, 0), max(own.cost, 0)) if own else (0, 0)
            left.append(trial._replace(tokens=trial.tokens - tokens, cost=trial.cost - cost))
    return merge_trials(left)


def trials_of(spent: AgentCalls, totals: Totals, rebuilds: list[CacheRebuild], prices: Prices) -> Iterator[SavingTrial]:
    """Yields the simulated saving of each change of setting or habit that could have affected this agent's turns."""
    harness, agent, turns = spent.session.harness, spent.agent, spent.calls
    is_controller = agent.role == "controller"
    for rebuild in rebuilds:
        saved, change = rebuild.premium or 0, Proposal(harness, "rebuilds", rebuild.cause)
        if rebuild.cause == EXPIRED:  # a break cannot be helped, but a controller can come back with less
            context = agent.turns.value(rebuild.turn - 1, CONTEXT)
            if is_compacted_when_idle(agent.turns, rebuild.turn - 2, context, AutoCompaction(when_idle=True)):
                change = change._replace(value=_LEFT_TO_IDLE_COMPACTION)
            excess = context - agent.smallest_context - READING_BACK_IN
            saved *= min(excess / rebuild.tokens, 1) if is_controller else 0
        if saved > 0:
            yield SavingTrial(change, 0, saved, 1, most=rebuild.tokens)
    peak = max(turns.column(CONTEXT))
    if is_controller:
        if (saving := saved_by_restarts(turns, agent.smallest_context, prices)).restarts:
            yield SavingTrial(Proposal(harness, "restart"), *saving, most=peak)
        for point in (point for point in _COMPACTION_POINTS if point <= peak):
            saving = saved_by_compacting(turns, agent.smallest_context, prices, point)
            yield SavingTrial(Proposal(harness, "compaction-window", value=point), *saving, most=peak)
    elif agent.agent_type:
        for cap in (cap for cap in _TURN_CAPS if cap < len(turns)):  # a fresh agent takes over every `cap` turns
            saving = _saved_by_cuts(turns, restart_arithmetic(turns, peak, agent.smallest_context, prices), cap=cap)
            yield SavingTrial(Proposal(harness, "turn-cap", agent.agent_type, cap), *saving, most=len(turns))
    if totals.cost is None or not all(is_claude(label.model) for label in turns.labels):
        return
    yield from _cache_lifetime_trials(spent, totals.cost, prices)
    if not is_controller and is_costly_search(agent.agent_type, prices.rates_at(turns, 0)):
        labels = [replace(label, model=SEARCH_MODEL, fast=False) for label in turns.labels]
        cheaper = prices.totals(Calls(turns.rows, labels)).cost or 0
        yield SavingTrial(Proposal(harness, "search-model", agent.agent_type), 0, totals.cost - cheaper, len(turns))


def _cache_lifetime_trials(spent: AgentCalls, cost: float, prices: Prices) -> Iterator[SavingTrial]:
    """Yields the simulated saving of each cache lifetime (5 minutes, an hour) that these turns did not always use."""
    turns, who = spent.calls, MAIN_THREAD if spent.agent.role == "controller" else SUBAGENTS
    for_an_hour, earlier = sum(turns.column(WRITE_1H)), spent.agent.turns.first_from(turns.value(0, TIME))
    turn_before = spent.agent.turns.value(earlier - 1, TIME) if earlier else 0
    for lifetime, written_otherwise in ((HOUR, sum(turns.column(WRITE)) - for_an_hour), (SHORT_LIFETIME, for_an_hour)):
        if written_otherwise:
            replayed, pauses = with_cache_lifetime(turns, lifetime, turn_before)
            saved = cost - (prices.totals(replayed).cost or 0)
            change = Proposal(spent.session.harness, "cache-lifetime", who, lifetime)
            yield SavingTrial(change, 0, saved, pauses, last=turns.value(-1, TIME))
