"""Advises whether to restart the main agent with /clear now, and works out what the last /clear has saved."""

import math
from typing import NamedTuple

from tokwatch.core.assess.alerts import HEAVY_CONTEXT
from tokwatch.core.costs.prices import USUAL_RATIOS, Prices
from tokwatch.core.costs.turns import (
    IDLE_COMPACTION_AFTER,
    SUMMARY_TOKENS,
    cache_lifetime,
    compaction_point,
    is_compacted_when_idle,
    is_uncached,
    newly_cached_tokens,
    read_rate,
    turns_until_compaction,
    write_rate,
)
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, TIME, Calls
from tokwatch.core.model.events import Reading
from tokwatch.core.model.figures import AutoCompaction
from tokwatch.core.model.limits import Limit, PointsPerDollar, in_points, model_of, window_name
from tokwatch.core.model.snapshot import PlanStatus, RestartAdvice, RestartArithmetic, Verdict
from tokwatch.core.words import MINUTE, age, amount, clock_time, plural

READING_BACK_IN = 30_000
SETTLING_TURNS = 10
DUE_WITHIN_TURNS = 20
SOON_WITHIN_TURNS = 40
DIP = 0.9  # a context that keeps this much of its peak has only dropped some thinking, and will grow back
_DIP_TURNS = 20
_NAMED_IN_FLIGHT = 3
_TURNS_TO_RECALL_A_CLEAR = 30


class RestartSaving(NamedTuple):
    """What a /clear has saved so far, less its cost. Both figures are negative until it has paid for itself."""

    tokens: int = 0  # the cost counts as the tokens that could have been read for it
    cost: float | None = None


def saving_of_restart(cleared_from: int, turns: Calls, prices: Prices, auto: AutoCompaction) -> RestartSaving:
    """Works out what a /clear has saved, from the size of the context that it dropped and the turns since."""
    if not (cleared_from and turns.rows and turns.value(0, CONTEXT)):
        return RestartSaving()
    dropped = cleared_from - turns.value(0, CONTEXT)
    counted = turns.span(0, _turns_before_compaction(turns, dropped, auto))
    runs = [run for _, run in counted.runs()]
    listed = [own for run in runs if (own := prices.rates_at(run, 0)) and read_rate(turns, own)]
    is_priced = len(listed) == len(runs)
    rates = listed if is_priced else [USUAL_RATIOS] * len(runs)
    reading = sum(len(run) * read_rate(turns, each) for run, each in zip(runs, rates, strict=True))
    writing = newly_cached_tokens(turns, 0) * (write_rate(turns, 0, rates[0]) - read_rate(turns, rates[0]))
    saved = dropped * reading - writing
    return RestartSaving(round(saved * len(counted) / reading), saved if is_priced else None)


def _turns_before_compaction(turns: Calls, dropped: int, auto: AutoCompaction) -> int:
    """Counts the turns that a /clear made cheaper: until this session compacted, or the old one would have."""
    point = compaction_point(turns, turns.value(0, CONTEXT) + dropped, auto)
    for index in range(1, len(turns)):
        old_context = turns.value(index - 1, CONTEXT) + dropped
        was_idle = turns.value(index, TIME) - turns.value(index - 1, TIME) >= IDLE_COMPACTION_AFTER
        if turns.value(index, AFTER_COMPACTION) or old_context >= point:
            return index
        if was_idle and is_compacted_when_idle(turns, index - 1, old_context, auto):
            return index
    return len(turns)


class RestartFacts(NamedTuple):
    turns: Calls
    smallest_context: int
    now: int
    clear: str  # the client's command for a fresh session
    controller_at_work: bool = False
    agents_at_work: tuple[str, ...] = ()
    just_compacted: bool = False
    plan: PlanStatus | None = None
    cleared_from: int = 0
    saved_so_far: RestartSaving = RestartSaving()
    limit: Reading | None = None  # the one that refused the controller's last request
    ignores_dips: bool = False  # for a line that stays on screen, and must not flicker
    points_per_dollar: PointsPerDollar | None = None
    auto_compaction: AutoCompaction = AutoCompaction()


def advise(situation: RestartFacts, prices: Prices) -> RestartAdvice:
    turns, auto = situation.turns, situation.auto_compaction
    if situation.limit:
        return _advice_when_blocked(situation, situation.limit, prices)
    if not turns.rows or situation.just_compacted:
        reason = "the context was just compacted" if turns.rows else "the context is fresh"
        was_cleared = bool(situation.cleared_from) and not turns.rows
        if was_cleared:
            reason = f"{situation.clear} dropped {amount(situation.cleared_from)} of context"
        brief = _short_advice("continue", situation)
        return RestartAdvice(
            "continue", f"{brief}: {reason}", brief, reason, reason_stands_alone=was_cleared, is_all_clear=True
        )
    context, expires = turns.last_context(), _cache_expiry(turns)
    recent_peak = max(turns.span(max(len(turns) - _DIP_TURNS, 0), len(turns)).column(CONTEXT))
    steady_context = recent_peak if situation.ignores_dips and context >= DIP * recent_peak else context
    cold = expires is not None and situation.now >= expires
    arithmetic = restart_arithmetic(turns, context, situation.smallest_context, prices, cold)
    arithmetic = arithmetic._replace(turns_left=turns_until_compaction(turns, auto))
    verdict = _verdict(situation, restart_arithmetic(turns, steady_context, situation.smallest_context, prices), cold)
    was_cleared = DIP * situation.cleared_from > context and len(turns) <= _TURNS_TO_RECALL_A_CLEAR
    was_cleared = was_cleared and verdict == "continue"
    cause, gain = ("", _saving_in_words(situation)) if was_cleared else _reason(verdict, situation, arithmetic, cold)
    brief, reason = _short_advice(verdict, situation), f"{cause}; {gain}" if cause else gain
    message, cache_note = f"{brief}: {reason}", ""
    in_flight = situation.agents_at_work
    if situation.controller_at_work:
        in_flight = ("the controller", *in_flight)
    if verdict == "wait":
        more = f" and {len(in_flight) - _NAMED_IN_FLIGHT} more" if len(in_flight) > _NAMED_IN_FLIGHT else ""
        message += f". At work: {', '.join(in_flight[:_NAMED_IN_FLIGHT])}{more}; stop at the next task boundary"
    if context >= HEAVY_CONTEXT and expires and not cold and not situation.controller_at_work:
        cache_note = f"cache warm {age(max(expires - situation.now, MINUTE))}"
        left = turns.value(-1, TIME) + IDLE_COMPACTION_AFTER - situation.now
        if left > 0 and not in_flight and is_compacted_when_idle(turns, len(turns) - 1, context, auto):
            cache_note = f"compacts if idle {age(max(left, MINUTE))} more"
        message += f" ({cache_note})"
    advice = RestartAdvice(verdict, message, brief, reason, arithmetic, in_flight, cache_note, was_cleared)
    return advice._replace(is_all_clear=verdict == "continue", short_reason=cause)


def restart_arithmetic(
    turns: Calls, context: int, smallest_context: int, prices: Prices, cold: bool = False
) -> RestartArithmetic:
    last, fresh_start = len(turns) - 1, smallest_context + READING_BACK_IN
    label, time = turns.label(last), turns.value(last, TIME)
    now, afresh = prices.rates(label, time, context), prices.rates(label, time, fresh_start)
    priced = True
    if now is None or afresh is None or not read_rate(turns, now) or not read_rate(turns, afresh):
        now, afresh, priced = USUAL_RATIOS, USUAL_RATIOS, False
    restart_cost = fresh_start * (write_rate(turns, last, afresh) + SETTLING_TURNS * read_rate(turns, afresh))
    summary_cost = context * (now.input if cold else read_rate(turns, now)) + SUMMARY_TOKENS * now.output
    return RestartArithmetic(
        context, fresh_start, restart_cost, read_rate(turns, now), read_rate(turns, afresh), priced, summary_cost
    )


def restart_due_context(arithmetic: RestartArithmetic, is_a_good_moment: bool = False) -> int:
    """Returns the context size at which to advise /clear. It can be lower at a good moment (plan ended, cache cold)."""
    by_price = arithmetic.context_that_pays_back(DUE_WITHIN_TURNS)
    return max(min(by_price, HEAVY_CONTEXT) if is_a_good_moment else by_price, 2 * arithmetic.fresh_start)


def _saving_in_words(situation: RestartFacts) -> str:
    saved_so_far = situation.saved_so_far
    if saved_so_far.tokens <= 0:
        before, after = amount(situation.cleared_from), amount(situation.turns.value(0, CONTEXT))
        return f"{situation.clear} cut each turn from {before} to {after}, and has yet to pay for itself"
    share = in_points(saved_so_far.cost, situation.points_per_dollar)
    return f"{situation.clear} has saved ≈{amount(saved_so_far.tokens)} so far" + (f", {share}" if share else "")


def _cache_expiry(turns: Calls) -> int | None:
    """Returns when the prompt cache expires, or None if nothing is cached or its lifetime is not known."""
    lifetime = cache_lifetime(turns, len(turns) - 1)
    return None if lifetime is None or is_uncached(turns) else turns.value(-1, TIME) + lifetime


def _advice_when_blocked(situation: RestartFacts, refusal: Reading, prices: Prices) -> RestartAdvice:
    """Returns the /clear advice for a session that a usage limit has blocked, as of the time when the limit resets."""
    now, turns = situation.now, situation.turns
    at_rest = situation._replace(limit=None, now=max(now, refusal.resets), controller_at_work=False, agents_at_work=())
    cache = ""
    if refusal.resets and turns.rows and (expires := _cache_expiry(turns)):
        cache = "warm" if expires > max(now, refusal.resets) else "cold"
    context = turns.last_context() if cache else 0
    return _advice_for_reset(advise(at_rest, prices), refusal, situation.clear, now, cache, context)


def _advice_for_reset(
    then: RestartAdvice, limit: Limit | Reading, clear: str, now: int, cache: str = "", context: int = 0
) -> RestartAdvice:
    """Rewords advice as what to do when a reached limit resets. Its short form says both, for narrow screens."""
    name, has_reset, restarts = window_name(limit.window), 0 < limit.resets <= now, then.verdict == "restart"
    cause, when = f"{name[0].upper()}{name[1:]} reached", "after the reset"
    if limit.resets:
        time = clock_time(limit.resets, now)
        cause += f", {'reset' if has_reset else 'resets'} {time}"
        when = "now" if has_reset else f"at {time}"
    step = f"{clear} before you go on" if restarts else "resume this session" + ("" if has_reset else " afterwards")
    brief = f"{clear if restarts else 'Resume'} {when}"
    reason = f"the {name} {'has reset' if has_reset else 'is reached'}"
    if model_of(limit.window) and not has_reset:
        step, brief = f"switch model, or {step}", f"Switch model, or resume {when}"
    elif cache:
        brief += f" ({cache} cache)"
    if cache:
        state = "still warm" if cache == "warm" else f"cold, so the next turn writes {amount(context)} again"
        step += f"; the cache {'is' if has_reset else 'will be'} {state}"
    message = f"{cause}: {step}"
    return RestartAdvice(then.verdict, message, brief, reason, then.arithmetic, then.in_flight, is_about_a_limit=True)


def advice_near_limit(advice: RestartAdvice, limit: Limit, clear: str, now: int) -> RestartAdvice:
    """Replaces "no restart needed" with advice about the usage limit, which is near or reached. Other advice stays."""
    if not advice.is_all_clear or (advice.reason_stands_alone and not limit.reached):
        return advice
    if limit.reached:
        return _advice_for_reset(advice, limit, clear, now)
    brief, cause = "Do what matters first", "the limit is near"
    reason = f"{cause}; {clear} would save little"
    return RestartAdvice(
        "continue", f"{brief}: {reason}", brief, reason, advice.arithmetic, advice.in_flight, short_reason=cause
    )


def _verdict(situation: RestartFacts, arithmetic: RestartArithmetic, cold: bool) -> Verdict:
    context, fresh_start = arithmetic.context, arithmetic.fresh_start
    if context < 2 * fresh_start:
        return "continue"
    is_a_good_moment = not situation.controller_at_work and (cold or _plan_ended(situation))
    if context >= restart_due_context(arithmetic, is_a_good_moment):
        return "wait" if situation.controller_at_work or situation.agents_at_work else "restart"
    soon_from = min(arithmetic.context_that_pays_back(SOON_WITHIN_TURNS), 3 * fresh_start)
    return "soon" if context >= soon_from else "continue"


def _plan_ended(situation: RestartFacts) -> bool:
    return situation.plan is not None and not situation.plan.running


def _short_advice(verdict: Verdict, situation: RestartFacts) -> str:
    agents, in_plan = len(situation.agents_at_work), situation.plan is not None and situation.plan.running
    clear = situation.clear
    if verdict == "wait" and agents:
        return f"{clear} once {plural(agents, 'agent')} {'finishes' if agents == 1 else 'finish'}"
    if verdict == "wait":
        return f"{clear} at the next task boundary" if in_plan else f"{clear} once the controller is done"
    return {"continue": f"No {clear} needed", "soon": f"{clear} soon", "restart": f"{clear} now"}[verdict]


def _reason(verdict: Verdict, situation: RestartFacts, arithmetic: RestartArithmetic, cold: bool) -> tuple[str, str]:
    """Returns two phrases: why now is a good time to /clear (such as a cold cache, or ""), and what it would save."""
    context, break_even = arithmetic.context, arithmetic.break_even
    if verdict == "continue" or break_even is None:
        return "", f"the context is only {amount(context)}"
    saving = f"saves {amount(arithmetic.saved_tokens)} a turn"
    if arithmetic.priced and (share := in_points(10 * arithmetic.extra_per_turn, situation.points_per_dollar)):
        saving += f", {share} every 10 turns"
    payback = f"a restart pays for itself in {plural(math.ceil(break_even), 'turn')} and {saving}"
    if arithmetic.turns_left and arithmetic.turns_left <= break_even:
        until = f"until the client compacts, in about {plural(arithmetic.turns_left, 'turn')}"
        saving = f"saves {amount(arithmetic.saved_tokens)} a turn {until}"
        payback = f"a restart {saving}"
    if cold and context >= HEAVY_CONTEXT and not situation.controller_at_work:
        return f"the cache is cold, so the next turn writes all {amount(context)} again", f"a restart {saving}"
    if context >= HEAVY_CONTEXT and _plan_ended(situation):
        return f"the plan has ended but its {amount(context)} context goes on", payback
    return "", payback
