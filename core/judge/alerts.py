"""The alert rules. Each looks at one agent and gives one sentence with its evidence, or nothing."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from tokwatch.core.claude.tools import describe
from tokwatch.core.judge.costs import FORECAST_TURNS, cache_lifetime, forecast, write_rate
from tokwatch.core.judge.plans import Plan, names_several_tasks
from tokwatch.core.judge.snapshot import URGENCY, Alert, Row
from tokwatch.core.quantities import Budget
from tokwatch.core.read.calls import CONTEXT, TIME
from tokwatch.core.read.track import Track
from tokwatch.core.settings import Thresholds
from tokwatch.core.tree.prices import Prices, model_key
from tokwatch.core.tree.totals import Totals
from tokwatch.core.words import MINUTE, age, amount, dollars, duration, estimate, plural

HEAVY_CONTEXT = 150_000
FEWEST_PEERS = 5
_TOP_TIER_INPUT_PRICE = 4e-6
_SEARCH_AGENT_TYPES = ("explore",)
_TINY_TASK_TURNS = 3


class Scene(NamedTuple):
    """What a rule may know about the session around an agent."""

    now: int
    live: bool
    prices: Prices
    typical_turns: float  # zero until enough agents have finished, as is the next
    typical_tokens: float
    totals: Totals
    plans: list[Plan]
    agents_at_work: int


class Case(NamedTuple):
    row: Row
    track: Track
    silence_explained: bool


class Rule(Protocol):
    def check(self, case: Case, scene: Scene) -> Iterator[Alert]: ...


class TooManyTurns(NamedTuple):
    warning: int
    critical: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        row, turns = case.row, len(case.row.turns)
        critical = 0 < self.critical <= turns
        if row.role == "controller" or not (critical or 0 < self.warning <= turns):
            return
        times = turns / scene.typical_turns if scene.typical_turns else 0
        compared = f", {times:.0f}× a typical agent here" if times >= 2 else ""
        if row.ended:
            message = (
                f"{row.name} ran {turns} turns{compared}: {amount(row.totals.tokens)}, {estimate(row.totals.cost)}"
            )
        else:
            ahead = forecast(row.turns, scene.prices)
            price = f"{amount(ahead.tokens)}, {estimate(ahead.cost)}"
            message = f"{row.name} is at turn {turns}{compared}. Its next {FORECAST_TURNS} turns: {price}"
        brief = f"{turns} turns" if row.ended else f"turn {turns}"
        yield Alert("turns", "critical" if critical else "warning", message, brief, interrupts=critical)


class Outlier(NamedTuple):
    multiple: int
    least_tokens: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        row, typical = case.row, scene.typical_tokens
        tokens = row.totals.tokens
        if row.role != "controller" and typical and tokens >= max(self.multiple * typical, self.least_tokens):
            times = f"{tokens / typical:.0f}×"
            message = f"{row.name} has used {amount(tokens)} tokens, {times} the median here ({amount(typical)})"
            yield Alert("outlier", "warning", message, f"{times} median tokens")


class SecondController(NamedTuple):
    growth: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        row = case.row
        if row.role == "controller" or not row.turns.rows:
            return
        first = row.turns.value(0, CONTEXT)
        context = row.peak_context if row.ended else row.context
        if context - first >= self.growth:
            message = f"{row.name} grew from {amount(first)} to {amount(context)} of context: a second controller"
            yield Alert("context", "warning", message, f"{amount(context)} context")


class Loop(NamedTuple):
    repeats: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        track, row = case.track, case.row
        tool, times = track.repeats.tool, track.repeats.most
        resting = row.role == "controller" and row.state != "running"
        if tool and times >= self.repeats and not resting:
            message = f"{row.name} has made the same call {times} times with no edit between: {describe(tool)}"
            yield Alert("loop", "warning", message, f"loop ×{times}", interrupts=True, episode=track.repeats.began)


class Stalled(NamedTuple):
    silence: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        row = case.row
        silence = scene.now - row.since
        if (
            row.role != "controller"
            and row.state == "running"
            and not case.silence_explained
            and silence >= self.silence
        ):
            message = (
                f"{row.name} has been silent for {duration(silence)}, with no command, child or prompt to wait for"
            )
            yield Alert("stalled", "warning", message, f"silent {age(silence)}", interrupts=True, episode=row.since)


class OverBudget(NamedTuple):
    budget: Budget

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        limit, in_dollars = self.budget
        spent = (scene.totals.cost or 0) if in_dollars else scene.totals.tokens
        if case.row.role == "controller" and spent > limit:
            used, allowed = (
                (estimate(spent), dollars(limit)) if in_dollars else (f"{amount(spent)} tokens", amount(limit))
            )
            message = f"The session has used {used}, past its budget of {allowed}"
            yield Alert("budget", "critical", message, f"over {allowed}", interrupts=True)
        elif case.row.role == "controller" and in_dollars and scene.totals.unpriced_calls:
            unpriced = plural(scene.totals.unpriced_calls, "call")
            message = f"The budget of {dollars(limit)} cannot be checked: {unpriced} on a model with no known price"
            yield Alert("budget", "warning", message, "budget unchecked")


class CacheLoss(NamedTuple):
    large_cache: int

    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        row = case.row
        if row.rebuilds:
            last = row.rebuilds[-1]
            count = f" ({len(row.rebuilds)} rebuilds in all)" if len(row.rebuilds) > 1 else ""
            premium = "" if last.premium is None else f", {estimate(last.premium)} more than reading it"
            message = (
                f"{row.name} rebuilt {amount(last.tokens)} of cache at turn {last.turn}: {last.cause}{premium}{count}"
            )
            yield Alert("cache", "hint", message, "cache rebuilt")
        if (
            row.role == "controller"
            and scene.live
            and row.state in ("idle", "waiting")
            and row.context >= self.large_cache
        ):
            yield from self._about_to_expire(row, scene)

    def _about_to_expire(self, row: Row, scene: Scene) -> Iterator[Alert]:
        last = len(row.turns) - 1
        lifetime, used = cache_lifetime(row.turns, last), row.turns.value(last, TIME)
        left = used + lifetime - scene.now
        if 0 < left <= min(5 * MINUTE, lifetime // 5):
            rates = scene.prices.rates_at(row.turns, last)
            price = f" for {estimate(row.context * write_rate(row.turns, last, rates))}" if rates else ""
            when = f"in {age(left)}" if left >= MINUTE else "within a minute"
            message = (
                f"The controller's {amount(row.context)} cache expires {when}; a later turn writes it again{price}"
            )
            # While agents work, the user has no turn to take, so there is nothing to interrupt them for.
            yield Alert("cache", "warning", message, f"cache expires {when}", not scene.agents_at_work, episode=used)


class PoorDispatch(NamedTuple):
    def check(self, case: Case, scene: Scene) -> Iterator[Alert]:
        hints = (
            self._of_controller(case.row, scene) if case.row.role == "controller" else self._of_agent(case.row, scene)
        )
        for message, brief in hints:
            yield Alert("dispatch", "hint", message, brief)

    def _of_controller(self, row: Row, scene: Scene) -> Iterator[tuple[str, str]]:
        if scene.plans:
            first = row.turns.first_from(scene.plans[-1].start)
            context = row.turns.value(first, CONTEXT) if first < len(row.turns) else 0
            if context >= HEAVY_CONTEXT:
                yield f"The plan began in {amount(context)} of context, which each of its turns re-reads", "heavy start"

    def _of_agent(self, row: Row, scene: Scene) -> Iterator[tuple[str, str]]:
        if names_several_tasks(row.name):
            yield f"{row.name} was given several tasks at once; a fresh agent for each re-reads less", "several tasks"
        if not row.turns.rows:
            return
        if row.agent_type.lower() in _SEARCH_AGENT_TYPES:
            rates = scene.prices.rates_at(row.turns, 0)
            if rates and rates.input >= _TOP_TIER_INPUT_PRICE:
                yield (
                    f"{row.name} only searches, yet runs on {model_key(row.model)}, a top-priced model",
                    "costly search",
                )
        first = row.turns.value(0, CONTEXT)
        work = max(row.context - first, 0)
        if row.state == "done" and len(row.turns) <= _TINY_TASK_TURNS and work * 10 < first:
            done = f"{amount(work)} of work in {plural(len(row.turns), 'turn')}"
            yield f"{row.name} took {amount(first)} tokens to start, for {done}", "tiny task"


def rules_for(limits: Thresholds) -> list[Rule]:
    """The rules that are switched on. Of two alerts of one urgency, the earlier rule's leads."""
    rules: list[Rule | None] = [
        OverBudget(limits.budget) if limits.budget else None,
        Loop(limits.loop) if limits.loop else None,
        Stalled(limits.stalled) if limits.stalled else None,
        TooManyTurns(limits.turns, limits.critical_turns),
        Outlier(limits.outlier, limits.outlier_tokens) if limits.outlier else None,
        SecondController(limits.context) if limits.context else None,
        CacheLoss(limits.cache) if limits.cache else None,
        PoorDispatch() if limits.dispatch else None,
    ]
    return [rule for rule in rules if rule is not None]


def alerts_for(case: Case, scene: Scene, rules: list[Rule]) -> tuple[Alert, ...]:
    if case.row.role == "helper":
        return ()
    alerts = [alert for rule in rules for alert in rule.check(case, scene)]
    return tuple(sorted(alerts, key=lambda alert: -URGENCY[alert.level]))
