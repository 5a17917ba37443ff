"""Whether to /clear the controller now, and the arithmetic behind the answer."""

import math
from typing import NamedTuple

from tokwatch.core.judge.alerts import HEAVY_CONTEXT
from tokwatch.core.judge.costs import cache_lifetime, write_rate
from tokwatch.core.judge.snapshot import Advice, Arithmetic, PlanStatus, Verdict
from tokwatch.core.read.calls import CONTEXT, TIME, Calls
from tokwatch.core.tree.prices import USUAL_RATIOS, Prices, Rates
from tokwatch.core.words import MINUTE, age, amount, plural

READING_BACK_IN = 30_000
SETTLING_TURNS = 10
DUE_WITHIN_TURNS = 20
SOON_WITHIN_TURNS = 40
DIP = 0.9  # a context that shrinks by less than this has dropped some thinking, and will be back
_DIP_TURNS = 20
_NAMED_IN_FLIGHT = 3
_TURNS_TO_RECALL_A_CLEAR = 30


class Situation(NamedTuple):
    turns: Calls
    smallest_context: int
    now: int
    controller_at_work: bool = False
    agents_at_work: tuple[str, ...] = ()
    just_compacted: bool = False
    plan: PlanStatus | None = None
    cleared_from: int = 0
    ignores_dips: bool = False  # for a line that stays on screen, and must not flicker


def advise(situation: Situation, prices: Prices) -> Advice:
    turns = situation.turns
    if turns.rows and not turns.value(-1, CONTEXT):  # a fork zeroes some of its copies
        turns = turns.where(map(bool, turns.column(CONTEXT)))
        situation = situation._replace(turns=turns)
    if not turns.rows or situation.just_compacted:
        reason = "the context was just compacted" if turns.rows else "the context is fresh"
        if situation.cleared_from and not turns.rows:
            reason = f"/clear dropped {amount(situation.cleared_from)} of context"
        return Advice("continue", f"Carry on: {reason}", "Carry on", reason)
    context = turns.value(-1, CONTEXT)
    expires = turns.value(-1, TIME) + cache_lifetime(turns, len(turns) - 1)
    recent_peak = max(turns.span(max(len(turns) - _DIP_TURNS, 0), len(turns)).column(CONTEXT))
    judged = _arithmetic(
        situation, recent_peak if situation.ignores_dips and context >= DIP * recent_peak else context, prices
    )
    cold = situation.now >= expires
    verdict, arithmetic = _verdict(situation, judged, cold), _arithmetic(situation, context, prices)
    brief, reason = _brief(verdict, situation), _reason(verdict, situation, arithmetic, cold)
    message, cache_note = f"{brief}: {reason}", ""
    in_flight = ("the controller",) * situation.controller_at_work + situation.agents_at_work
    if verdict == "wait":
        more = f" and {len(in_flight) - _NAMED_IN_FLIGHT} more" * (len(in_flight) > _NAMED_IN_FLIGHT)
        message += f". At work: {', '.join(in_flight[:_NAMED_IN_FLIGHT])}{more}; stop at the next task boundary"
    if context >= HEAVY_CONTEXT and not cold and not situation.controller_at_work:
        cache_note = f"cache warm {age(max(expires - situation.now, MINUTE))}"
        message += f" ({cache_note})"
    return Advice(verdict, message, brief, reason, arithmetic, in_flight, cache_note)


def restart_cost(turns: Calls, fresh_start: int, rates: Rates) -> float:
    return fresh_start * (write_rate(turns, len(turns) - 1, rates) + SETTLING_TURNS * rates.cache_read)


def _arithmetic(situation: Situation, context: int, prices: Prices) -> Arithmetic:
    turns = situation.turns
    last, fresh_start = len(turns) - 1, situation.smallest_context + READING_BACK_IN
    label, time = turns.label(last), turns.value(last, TIME)
    now, afresh = prices.rates(label, time, context), prices.rates(label, time, fresh_start)
    priced = now is not None and afresh is not None
    if now is None or afresh is None or not afresh.cache_read:
        now, afresh, priced = USUAL_RATIOS, USUAL_RATIOS, False
    extra_per_turn = context * now.cache_read - fresh_start * afresh.cache_read
    return Arithmetic(context, fresh_start, restart_cost(turns, fresh_start, afresh), extra_per_turn, priced)


def _verdict(situation: Situation, arithmetic: Arithmetic, cold: bool) -> Verdict:
    context, fresh_start, break_even = arithmetic.context, arithmetic.fresh_start, arithmetic.break_even
    if context < 2 * fresh_start or break_even is None:
        return "continue"
    resting_heavy = context >= HEAVY_CONTEXT and not situation.controller_at_work
    if break_even <= DUE_WITHIN_TURNS or (resting_heavy and (cold or _plan_ended(situation))):
        return "wait" if situation.controller_at_work or situation.agents_at_work else "restart"
    return "soon" if break_even <= SOON_WITHIN_TURNS or context >= 3 * fresh_start else "continue"


def _plan_ended(situation: Situation) -> bool:
    return situation.plan is not None and not situation.plan.running


def _brief(verdict: Verdict, situation: Situation) -> str:
    agents, in_plan = len(situation.agents_at_work), situation.plan is not None and situation.plan.running
    if verdict == "wait" and agents:
        return f"/clear once {plural(agents, 'agent')} {'finishes' if agents == 1 else 'finish'}"
    if verdict == "wait":
        return "/clear at the next task boundary" if in_plan else "/clear once the controller is done"
    return {"continue": "Carry on", "soon": "/clear soon", "restart": "/clear now"}[verdict]


def _reason(verdict: Verdict, situation: Situation, arithmetic: Arithmetic, cold: bool) -> str:
    context, break_even = arithmetic.context, arithmetic.break_even
    if verdict == "continue" or break_even is None:
        if DIP * situation.cleared_from > context and len(situation.turns) <= _TURNS_TO_RECALL_A_CLEAR:
            return f"/clear cut each turn from {amount(situation.cleared_from)} to {amount(context)}"
        return f"at {amount(context)} of context a restart would save little"
    saving = f"saves {amount(arithmetic.saved_tokens)} a turn"
    payback = f"a restart pays for itself in {plural(math.ceil(break_even), 'turn')} and {saving}"
    if cold and context >= HEAVY_CONTEXT and not situation.controller_at_work:
        return f"the cache is cold, so the next turn writes all {amount(context)} again; a restart {saving}"
    if context >= HEAVY_CONTEXT and _plan_ended(situation):
        return f"the plan has ended but its {amount(context)} context goes on; {payback}"
    return payback
