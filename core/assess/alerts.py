"""The alert rules. Each looks at one agent and gives one sentence with its evidence, or nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.costs.prices import Prices, Rates, is_claude, model_key
from tokwatch.core.costs.turns import (
    FORECAST_TURNS,
    cache_lifetime,
    forecast,
    is_compacted_when_idle,
    is_uncached,
    read_rate,
    write_rate,
)
from tokwatch.core.model.calls import CONTEXT, TIME, WRITE
from tokwatch.core.model.figures import AutoCompaction, CacheRebuild
from tokwatch.core.model.limits import PointsPerDollar, in_points
from tokwatch.core.model.runaways import SESSION_RULES, Runaway
from tokwatch.core.model.snapshot import Alert, Row
from tokwatch.core.model.totals import Totals
from tokwatch.core.runaways import wording
from tokwatch.core.runaways.finder import is_a_warning
from tokwatch.core.settings import Thresholds
from tokwatch.core.sources.commands import describe, short_target
from tokwatch.core.tree.plans import Plan, names_several_tasks
from tokwatch.core.words import MINUTE, age, amount, dollars, duration, estimate, plural

HEAVY_CONTEXT = 150_000
FEWEST_PEERS = 5
_TOP_TIER_INPUT_PRICE = 4e-6
_SEARCH_AGENT_TYPES = ("explore",)
_TINY_TASK_TURNS = 3
_SIZE_RULES = ("turns", "outlier", "context")
_PROGRESS_WITHIN = 25  # turns


class SessionFacts(NamedTuple):
    """The thresholds, clock, prices and session-wide figures that an alert rule gets beside the agent's row."""

    thresholds: Thresholds
    now: int
    live: bool
    prices: Prices
    typical_tokens: float  # zero until enough agents have finished
    totals: Totals
    plans: list[Plan]
    agents_at_work: int
    points_per_dollar: PointsPerDollar | None
    runaways: Mapping[str, Sequence[Runaway]]  # the open ones, by agent
    auto_compaction: AutoCompaction
    just_compacted: bool  # the controller has made no turn since


def _too_many_turns(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    turns = len(row.turns)
    critical = 0 < facts.thresholds.critical_turns <= turns
    if row.role == "controller" or not (critical or 0 < facts.thresholds.turns <= turns):
        return
    if row.ended:
        finding = f"ran {turns} turns: {amount(row.totals.tokens)}, {estimate(row.totals.cost)}"
    else:
        ahead = forecast(row.turns, facts.prices, facts.auto_compaction)
        price = in_points(ahead.cost, facts.points_per_dollar) or estimate(ahead.cost)
        finding = f"is at turn {turns}. Its next {FORECAST_TURNS} turns: {amount(ahead.tokens)}, {price}"
    brief = f"{turns} turns" if row.ended else f"turn {turns}"
    yield Alert("turns", "critical" if critical else "warning", row.name, finding, brief, interrupts=critical)


def _token_outlier(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    tokens, typical = row.totals.tokens, facts.typical_tokens
    least = max(facts.thresholds.outlier * typical, facts.thresholds.outlier_tokens)
    if row.role != "controller" and typical and tokens >= least:
        times = f"{tokens / typical:.0f}×"
        finding = f"has used {amount(tokens)} tokens, {times} the median here ({amount(typical)})"
        yield Alert("outlier", "warning", row.name, finding, f"{times} median tokens")


def _context_growth(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.role == "controller" or not row.turns.rows:
        return
    first = row.turns.value(0, CONTEXT)
    context = row.peak_context if row.ended else row.context
    if context - first >= facts.thresholds.context:
        finding = f"grew from {amount(first)} to {amount(context)} of context: a second controller"
        yield Alert("context", "warning", row.name, finding, f"{amount(context)} context")


def _runaway_alerts(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    for runaway in facts.runaways.get(row.id, ()):
        is_resting = (
            row.state == "idle" if runaway.rule == "stuck" else row.role == "controller" and row.state != "running"
        )
        if runaway.rule not in ("stuck", "loop") or not is_resting:
            yield runaway_alert(runaway, row, facts.thresholds, _is_over(runaway, row, facts))


def _is_over(runaway: Runaway, row: Row, facts: SessionFacts) -> bool:
    """Whether a runaway has ended: its agent or session has, or the controller is idle and nothing will wake it."""
    if row.ended or not facts.live:
        return True
    may_be_woken = row.will_wake or (runaway.woken_by != "user" and facts.now - row.since < MINUTE)
    rests = row.role == "controller" and row.state == "idle" and not facts.agents_at_work
    return rests and not may_be_woken and runaway.rule != "respawning"


def runaway_alert(runaway: Runaway, row: Row, thresholds: Thresholds, is_over: bool) -> Alert:
    """Builds the alert for a runaway agent or session, worded in the past tense if `is_over`."""
    warns = is_a_warning(runaway, thresholds)
    return Alert(
        runaway.rule,
        "warning" if warns else "hint",
        "" if runaway.rule in SESSION_RULES else row.name,
        f"{wording.what_happens(runaway, is_over)} ({wording.cost_and_rate(runaway)})",
        wording.brief(runaway),
        interrupts=warns,
        episode=runaway.start,
        evidence=runaway.about if runaway.rule == "stuck" else "",
        runaway=runaway,
        is_over=is_over and runaway.rule != "respawning",  # the next session may start at any time
    )


def _waiting_for_user(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.state == "waiting" and facts.now - row.asked_at >= facts.thresholds.waiting:
        yield waiting_alert(row, facts.now)


def waiting_alert(row: Row, now: int) -> Alert:
    need, about = need_words(row), describe_awaited(row)
    finding = f"{need} ({age(now - row.asked_at)})" + (f": {about}" if about else "")
    briefest = "" if row.need_is_guessed else row.need
    return Alert("waiting", "warning", row.name, finding, need, True, row.asked_at, about, briefest=briefest)


def _ignored_wrap_up(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.ignored_for and not row.ended:
        length = f"for {plural(row.ignored_for, 'turn')}"
        yield Alert("ignored", "warning", row.name, f"has ignored a wrap-up note {length}", f"ignored {length}")


def _failed_run(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.was_stopped_by_the_guard:
        yield _stopped_alert(row, facts)
    elif row.failure:
        yield Alert("failed", "warning", row.name, f"failed: {row.failure}", "failed", evidence=row.failure)


def _stopped_alert(row: Row, facts: SessionFacts) -> Alert:
    """Makes the alert for an agent that the guard stopped, with what each further turn would have cost."""
    finding = f"was stopped unfinished at turn {len(row.turns)}"
    if row.turns.rows:
        rates = facts.prices.rates_at(row.turns, -1)
        cost = row.context * read_rate(row.turns, rates) if rates else None
        price = in_points(cost, facts.points_per_dollar) or estimate(cost)
        finding += f"; each further turn would have re-read {amount(row.context)}, {price}"
    # A stopped controller has not ended, but nothing is left to do about it.
    return Alert("failed", "warning", row.name, finding, "stopped", is_over=not row.ended)


def _long_silence(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    silence = facts.now - row.since
    should_be_busy = row.role != "controller" and row.state == "running" and not row.silence_explained
    if should_be_busy and silence >= facts.thresholds.stalled:
        finding = f"has been silent for {duration(silence)}, with no command, child or prompt to wait for"
        yield Alert("stalled", "warning", row.name, finding, f"silent {age(silence)}", True, row.since)


def _over_budget(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.role != "controller" or facts.thresholds.budget is None:
        return
    limit, in_dollars = facts.thresholds.budget
    spent = (facts.totals.cost or 0) if in_dollars else facts.totals.tokens
    if spent > limit:
        used = estimate(spent) if in_dollars else f"{amount(spent)} tokens"
        allowed = dollars(limit) if in_dollars else amount(limit)
        finding = f"The session has used {used}, past its budget of {allowed}"
        yield Alert("budget", "critical", "", finding, f"over {allowed}", interrupts=True)
    elif in_dollars and facts.totals.unpriced_calls:
        unpriced = plural(facts.totals.unpriced_calls, "call")
        finding = f"The budget of {dollars(limit)} cannot be checked: {unpriced} on a model with no known price"
        yield Alert("budget", "warning", "", finding, "budget unchecked")


def _cache_loss(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.rebuilds and not any(each.rule == "rebuilding" for each in facts.runaways.get(row.id, ())):
        last = row.rebuilds[-1]
        count = f" ({len(row.rebuilds)} rebuilds in all)" if len(row.rebuilds) > 1 else ""
        premium = "" if last.premium is None else f", {estimate(last.premium)} more than reading it"
        what, brief = rebuild_words(row, last)
        yield Alert("cache", "hint", row.name, f"{what} at turn {last.turn}: {last.cause}{premium}{count}", brief)
    is_resting = row.role == "controller" and facts.live and row.state in ("idle", "waiting") and not row.limit
    if is_resting and row.context >= facts.thresholds.cache and not is_uncached(row.turns):
        yield from _cache_about_to_expire(row, facts)


def _cache_about_to_expire(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    last = len(row.turns) - 1
    lifetime, used = cache_lifetime(row.turns, last), row.turns.value(last, TIME)
    if lifetime is None or facts.just_compacted:
        return
    is_idle = row.state == "idle" and not facts.agents_at_work
    if is_idle and is_compacted_when_idle(row.turns, last, row.context, facts.auto_compaction):
        return
    left = used + lifetime - facts.now
    if 0 < left <= min(5 * MINUTE, lifetime // 5):
        rates = facts.prices.rates_at(row.turns, last)
        price = f" for {estimate(row.context * write_rate(row.turns, last, rates))}" if rates else ""
        when = f"in {age(left)}" if left >= MINUTE else "within a minute"
        finding = f"The controller's {amount(row.context)} cache expires {when}; a later turn writes it again{price}"
        # While agents work, the user has no turn to take, so there is nothing to interrupt them for.
        yield Alert("cache", "warning", "", finding, f"cache expires {when}", not facts.agents_at_work, used)


def _wasteful_delegation(row: Row, facts: SessionFacts) -> Iterator[Alert]:
    if row.role != "controller":
        yield from (Alert("dispatch", "hint", row.name, *hint) for hint in _delegation_hints(row, facts))
    elif facts.plans:
        first = row.turns.first_from(facts.plans[-1].start)
        context = row.turns.value(first, CONTEXT) if first < len(row.turns) else 0
        if context >= HEAVY_CONTEXT:
            finding = f"The plan began in {amount(context)} of context, which each of its turns re-reads"
            yield Alert("dispatch", "hint", "", finding, "heavy start")


def _delegation_hints(row: Row, facts: SessionFacts) -> Iterator[tuple[str, str]]:
    if names_several_tasks(row.name):
        yield "was given several tasks at once; a fresh agent for each re-reads less", "several tasks"
    if not row.turns.rows:
        return
    if is_costly_search(row.agent_type, facts.prices.rates_at(row.turns, 0)):
        model = model_key(row.model) if is_claude(row.model) else row.model
        yield f"only searches, yet runs on {model}, a top-priced model", "costly search"
    first = row.turns.usage(0)
    work = max(row.context - first.context, 0)
    began_from_the_cache = row.is_fork or first.cache_read * 2 > first.context
    is_tiny = row.state == "done" and len(row.turns) <= _TINY_TASK_TURNS and work * 10 < first.context
    if is_tiny and not began_from_the_cache:
        done = f"{amount(work)} of work in {plural(len(row.turns), 'turn')}"
        yield f"took {amount(first.context)} tokens to start, for {done}", "tiny task"


def rebuild_words(row: Row, rebuild: CacheRebuild) -> tuple[str, str]:
    """Returns a long and a short text for a cache rebuild. It says "missed" if the provider logged no cache write."""
    if row.turns.value(rebuild.turn - 1, WRITE):
        return f"rebuilt {amount(rebuild.tokens)} of cache", "cache rebuilt"
    return f"sent {amount(rebuild.tokens)} again uncached", "cache missed"


def need_words(row: Row, briefly: bool = False) -> str:
    """Says what a waiting agent needs, such as "needs your answer" or, briefly, "may need permission"."""
    your = "" if briefly and row.need == "permission" else "your "
    return f"{'may need' if row.need_is_guessed else 'needs'} {your}{row.need}"


def describe_awaited(row: Row) -> str:
    """Describes what an agent waits on the user for: its question, or its first pending tool call (for permission)."""
    pending = [call.start for call in row.recent if call.end is None and call.start.kind != "dispatch"]
    if row.need == "answer":
        return next((short_target(tool) for tool in reversed(pending) if tool.kind == "question"), "")
    others = f" or {len(pending) - 1} more" if len(pending) > 1 else ""
    return describe(pending[0]) + others if pending else ""


def is_costly_search(agent_type: str, rates: Rates | None) -> bool:
    return agent_type.lower() in _SEARCH_AGENT_TYPES and rates is not None and rates.input >= _TOP_TIER_INPUT_PRICE


# Each rule, with the setting that switches it off, if one does. Of two alerts of one rank, the earlier rule's leads.
_RULES = {
    _over_budget: "budget",
    _waiting_for_user: "waiting",
    _runaway_alerts: None,
    _ignored_wrap_up: None,
    _failed_run: "failed",
    _long_silence: "stalled",
    _too_many_turns: None,
    _token_outlier: "outlier",
    _context_growth: "context",
    _cache_loss: "cache",
    _wasteful_delegation: "dispatch",
}


def with_alerts(row: Row, facts: SessionFacts) -> Row:
    """Returns the row with the alerts of every rule that is switched on, the most pressing first."""
    if row.role == "helper":
        return row
    rules = (rule for rule, setting in _RULES.items() if setting is None or getattr(facts.thresholds, setting))
    alerts = sorted((alert for rule in rules for alert in rule(row, facts)), key=lambda alert: alert.rank)
    if not alerts:
        return row
    if any(alert.runaway and alert.level != "hint" for alert in alerts):  # one incident is told, and notifies, once
        alerts = [
            each._replace(is_row_only=True, interrupts=False) if each.rule in _SIZE_RULES else each for each in alerts
        ]
    elif _makes_progress(row):
        alerts = [each._replace(is_row_only=each.rule in _SIZE_RULES and not each.interrupts) for each in alerts]
    return replace(row, alerts=tuple(alerts))


def _makes_progress(row: Row) -> bool:
    """Whether the agent has made a change, such as an edit or a commit, in its latest turns."""
    changes = row.milestones.changes
    return bool(changes) and len(row.turns) - row.turns.first_from(changes[-1]) < _PROGRESS_WITHIN
