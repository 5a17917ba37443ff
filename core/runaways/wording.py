"""Says what a runaway is doing, what it has cost, and how fast."""

from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import cache_lifetime, read_rate, write_rate
from tokwatch.core.model.runaways import SESSION_RULES, Runaway
from tokwatch.core.model.snapshot import Row
from tokwatch.core.words import DAY, HOUR, MINUTE, SECOND, age, amount, estimate, plural

_WOKEN = {
    "timer": "woken by a timer",
    "hook": "sent back by a hook",
    "agent": "woken by other agents' messages",
    "client": "woken by the client",
}
_BRIEFS = {"timer": "timer loop", "hook": "hook loop", "agent": "message loop"}


def what_happens(runaway: Runaway, is_over: bool) -> str:
    """Describes a runaway: as words to follow the agent's name, or as a whole sentence if it is session-wide."""
    size, about, woken = runaway.size, runaway.about, _WOKEN.get(runaway.woken_by)
    be, at = "was" if is_over else "is", f"at {amount(runaway.context)}"
    which = f": {about}" if about else ""  # it is left out where names are hidden
    match runaway.rule:
        case "stuck" if runaway.takes_turns:
            return f"{be} stuck: {about or 'its calls'} failed in turn, {size} times"
        case "stuck":
            return f"{be} stuck: {about or 'one call'} failed the same way {size} times"
        case "loop":
            return f"{'' if is_over else 'has '}made the same call {size} times with no edit between{which}"
        case "polling" if woken:
            others = f", like {plural(len(runaway.others), 'more agent')}" if runaway.others else ""
            return f"{be} {woken} for nothing{others}: {size} turns {at}"
        case "polling":
            return f"{be} polling, for {size} turns {at}{which}"
        case "rebuilding" if woken:
            return f"{be} {woken} with a cold cache: {size} rebuilds {at}"
        case "rebuilding":
            return f"{be} missing the cache on every turn, {size} times {at}{which}"
        case "compacting":
            return f"{be} filling its context again and again: {size} compactions with no change"
        case "swarm":
            return f"A swarm of {size} agents started with no change and no prompt"
        case "respawning":
            return f"{size} sessions started with the same prompt and changed nothing"
    return f"{plural(size, 'call')} went by with no change and no prompt"


def sentence(runaway: Runaway, name: str, is_over: bool = False) -> str:
    """Describes a runaway in one sentence: the agent's name, what it is doing, its cost and its rate of spending."""
    subject = "" if runaway.rule in SESSION_RULES else f"{name} "
    return f"{subject}{what_happens(runaway, is_over)} ({cost_and_rate(runaway)})"


def brief(runaway: Runaway) -> str:
    """Names the runaway in two or three words, such as "stuck ×8" or "polling ≈$12"."""
    if runaway.rule in ("stuck", "loop"):
        return f"{runaway.rule} ×{runaway.size}"
    names = {"swarm": f"swarm of {runaway.size}", "unattended": "no progress", "polling": _BRIEFS.get(runaway.woken_by)}
    return f"{names.get(runaway.rule) or runaway.rule} {cost(runaway)}"


def cost(runaway: Runaway) -> str:
    """Formats what a runaway has spent: in dollars, or in tokens if any of it has no known price."""
    return f"{amount(runaway.spent.tokens)} tokens" if runaway.spent.unpriced_calls else estimate(runaway.spent.cost)


def cost_and_rate(runaway: Runaway) -> str:
    """Formats a runaway's cost and rate, as "≈$12, ≈$9 a minute". Longer runaways get a rate by the hour or day."""
    spent, length = runaway.spent, runaway.last - runaway.start
    if length < SECOND or spent.calls < 2:
        return cost(runaway)
    unit, name = (DAY, "a day") if length >= DAY else (HOUR, "an hour") if length >= HOUR / 2 else (MINUTE, "a minute")
    share = unit / length * (spent.calls - 1) / spent.calls  # the time of the last call is not over yet
    rate = amount(spent.tokens * share) if spent.unpriced_calls else estimate((spent.cost or 0) * share)
    return f"{cost(runaway)}, {rate} {name}"


def timer_words(row: Row, now: int, prices: Prices) -> str:
    """Says how often a timer wakes the agent and what a wake-up costs, or nothing if no timer is still firing."""
    # The client logs neither the end of a timer's life nor every way of cancelling it.
    timer = next((each for each in row.timers if now < max(each.time, row.since) + 2 * each.every + MINUTE), None)
    if timer is None or not row.turns.rows:
        return ""
    when = f"wakes every {age(timer.every)}" if timer.repeats else "wakes once more"
    woke, sender = row.milestones.wake_ups[-1] if row.milestones.wake_ups else (0, "user")
    if sender == "timer":
        price = prices.totals(row.turns.between(woke, now + 1)).cost
    elif rates := prices.rates_at(row.turns, -1):  # at least one turn, which may find the cache cold
        last = len(row.turns) - 1
        is_cold = timer.every > (cache_lifetime(row.turns, last) or timer.every)
        price = row.context * (write_rate(row.turns, last, rates) if is_cold else read_rate(row.turns, rates))
    else:
        price = None
    return f"{when}, {estimate(price) if price else amount(row.context)}{' each' if timer.repeats else ''}"
