"""Replays an agent's real turns under another setting, to find what the change would have saved."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tokwatch.core.archive.selection import AgentCalls
from tokwatch.core.assess.alerts import is_costly_search
from tokwatch.core.assess.restart import DIP, READING_BACK_IN, SETTLING_TURNS, arithmetic_of, restart_due_context
from tokwatch.core.costs.prices import Prices, is_claude
from tokwatch.core.costs.turns import EXPIRED, cache_lifetime
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, READ, TIME, WIDTH, WRITE, WRITE_1H, Calls
from tokwatch.core.model.figures import Rebuild, Startup
from tokwatch.core.model.snapshot import RestartArithmetic
from tokwatch.core.model.totals import Totals
from tokwatch.core.words import HOUR, MINUTE

SHORT_LIFETIME = 5 * MINUTE
SUMMARY_TOKENS = 8_000  # what a compaction is taken to write
SEARCH_MODEL = "claude-haiku-5-5"
MAIN_THREAD, SUBAGENTS = "main thread", "subagents"
_COMPACTION_POINTS = (117_000, 167_000, 267_000, 467_000)
_TURN_CAPS = (50, 100, 150)

Kind = Literal["cache-lifetime", "compaction-window", "restart", "turn-cap", "search-model", "rebuilds"]


class Saving(NamedTuple):
    tokens: int = 0
    cost: float = 0
    restarts: int = 0


class Recached(NamedTuple):
    turns: Calls
    pauses: int  # that one lifetime outlasts and the other does not


def with_cache_lifetime(turns: Calls, lifetime: int, turn_before: int) -> Recached:
    """The turns of a Claude model as they would have been billed. `turn_before` is a time, or zero for none."""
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
    return Recached(Calls(rows, turns.labels), pauses)


def _lost_to_the_pause(turns: Calls, index: int) -> int:
    """Nothing where the cache would have been lost for another reason."""
    before, after = turns.label(index - 1), turns.label(index)
    has_changed = (before.model, before.effort) != (after.model, after.effort) or after.cache_miss.endswith("_changed")
    context, read = turns.value(index - 1, CONTEXT), turns.value(index, READ)
    if has_changed or turns.value(index, AFTER_COMPACTION) or read * 2 >= context:
        return 0
    return min(turns.value(index, WRITE), context - read)


def on_model(turns: Calls, model: str) -> Calls:
    return Calls(turns.rows, [replace(label, model=model, fast=False) for label in turns.labels])


def saved_by_restarts(turns: Calls, smallest_context: int, prices: Prices) -> Saving:
    """Had the agent begun afresh each time that a restart was due, and then done the same work. Can be negative."""
    peak = max(turns.column(CONTEXT))
    if peak < 2 * (smallest_context + READING_BACK_IN):
        return Saving()
    arithmetic = arithmetic_of(turns, peak, smallest_context, prices)
    return _saved_by_cuts(turns, arithmetic, restart_due_context(arithmetic))


def saved_by_compacting(turns: Calls, smallest_context: int, prices: Prices, context: int) -> Saving:
    """A compaction costs what a restart does, and one more call that reads it all and writes the summary."""
    peak = max(turns.column(CONTEXT))
    if peak < context:
        return Saving()
    arithmetic = arithmetic_of(turns, peak, smallest_context, prices)
    saving, rates = _saved_by_cuts(turns, arithmetic, context), prices.rates_at(turns, -1)
    each = context * arithmetic.read_rate + SUMMARY_TOKENS * rates.output if rates and arithmetic.priced else 0
    count = saving.restarts
    return Saving(saving.tokens - count * (context + SUMMARY_TOKENS), saving.cost - count * each, count)


def saved_by_capping(turns: Calls, smallest_context: int, prices: Prices, cap: int) -> Saving:
    """The work still has to be done, so a fresh agent takes it over at each cap."""
    contexts = turns.column(CONTEXT)
    arithmetic = arithmetic_of(turns, max(contexts), smallest_context, prices)
    dropped = spared = previous = 0
    for index, context in enumerate(contexts):
        if context < DIP * previous:
            dropped = 0
        if index and index % cap == 0:
            dropped = max(context - arithmetic.fresh_start, 0)
        spared += dropped
        previous = context
    return _net(spared, (len(contexts) - 1) // cap, arithmetic)


def _saved_by_cuts(turns: Calls, arithmetic: RestartArithmetic, due_at: int) -> Saving:
    dropped = spared = restarts = previous = 0
    fresh_start = arithmetic.fresh_start
    for context in turns.column(CONTEXT):
        if context < DIP * previous:  # a real compaction has dropped all of that too
            dropped = 0
        if context - dropped >= due_at:
            dropped, restarts = context - fresh_start, restarts + 1
        spared += dropped
        previous = context
    return _net(spared, restarts, arithmetic)


def _net(spared: int, restarts: int, arithmetic: RestartArithmetic) -> Saving:
    cost = spared * arithmetic.read_rate - restarts * arithmetic.restart_cost if arithmetic.priced else 0
    return Saving(spared - restarts * arithmetic.fresh_start * (1 + SETTLING_TURNS), cost, restarts)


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


def trials_of(spent: AgentCalls, totals: Totals, rebuilds: list[Rebuild], prices: Prices) -> Iterator[Trial]:
    harness, agent, turns = spent.session.harness, spent.agent, spent.calls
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
    yield from _other_lifetimes(spent, totals.cost, prices)
    if not is_controller and is_costly_search(agent.agent_type, prices.rates_at(turns, 0)):
        cheaper = prices.totals(on_model(turns, SEARCH_MODEL)).cost or 0
        yield Trial(Change(harness, "search-model", agent.agent_type), 0, totals.cost - cheaper, len(turns))


def _other_lifetimes(spent: AgentCalls, cost: float, prices: Prices) -> Iterator[Trial]:
    turns, who = spent.calls, MAIN_THREAD if spent.agent.role == "controller" else SUBAGENTS
    for_an_hour, earlier = sum(turns.column(WRITE_1H)), spent.agent.turns.first_from(turns.value(0, TIME))
    turn_before = spent.agent.turns.value(earlier - 1, TIME) if earlier else 0
    for lifetime, written_otherwise in ((HOUR, sum(turns.column(WRITE)) - for_an_hour), (SHORT_LIFETIME, for_an_hour)):
        if written_otherwise:
            replayed = with_cache_lifetime(turns, lifetime, turn_before)
            saved = cost - (prices.totals(replayed.turns).cost or 0)
            change = Change(spent.session.harness, "cache-lifetime", who, lifetime)
            yield Trial(change, 0, saved, replayed.pauses, last=turns.value(-1, TIME))


def start_of(spent: AgentCalls, startup: Startup, client_version: str) -> Start:
    session, turns = spent.session, spent.calls
    return Start(
        session.harness,
        session.folder,
        turns.label(0).model,
        client_version,
        startup.tokens,
        startup.first_turn + startup.reread,
        startup.first_cost + startup.reread_cost,
    )
