"""Estimates each agent's share of a usage limit, by splitting each increase between readings among the calls in it.

How much a token counts towards a limit is not published, so each call is weighted by its API price.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices
from tokwatch.core.limits.windows import LOGGED_WITHIN, Window
from tokwatch.core.model.calls import TIME, Calls
from tokwatch.core.model.limits import LimitConsumer, Shares, counts_against
from tokwatch.core.model.streams import AgentKey, agent_key
from tokwatch.core.words import MINUTE

_ROUNDING = 2  # points by which two whole-number readings may mislead
_MOST_TIMES_USUAL = 2.5  # a rise that is further above the usual rate is not all this machine's
_BREAK = 10 * MINUTE  # with no local call
_RISES_FOR_A_RATE, _POINTS_FOR_A_RATE = 3, 5
_HEAVIEST = 5
_LARGE_PART_OF_LATE = 1 / 3  # of the latest rises
_SMALL_PART_OF_LATE = 1 / 10
_AT_WORK_FOR = 5 * MINUTE  # after it was last seen working


class ConsumerCalls(NamedTuple):
    """The times and prices of one agent's calls in one session."""

    consumer: LimitConsumer
    times: list[int]
    prices: list[float]

    @classmethod
    def of(cls, consumer: LimitConsumer, calls: Calls, prices: Prices, window: str) -> "ConsumerCalls":
        """Collects the times and prices of the calls, leaving out those on a model that does not use this window."""
        runs = [run for label, run in calls.runs() if counts_against(window, label.model)]
        times = [time for run in runs for time in run.column(TIME)]
        return cls(consumer, times, [weight for run in runs for weight in prices.weights(run)])


class _Interval(NamedTuple):
    """The time between two readings of a usage limit: how much use increased, and each agent's spend in it."""

    end: int
    rise: float
    weights: dict[int, float]  # by the spender's index

    @property
    def weight(self) -> float:
        return sum(self.weights.values())


class _UsageIntervals:
    """The intervals between a usage limit's readings, with each agent's spend, and the usual increase per dollar."""

    def __init__(self, window: Window, agent_calls: list[ConsumerCalls]) -> None:
        readings = window.readings
        self.intervals = [_Interval(late.time, late.used - early.used, {}) for early, late in pairwise(readings)]
        self.intervals.append(_Interval(readings[-1].time + LOGGED_WITHIN, 0, {}))  # for calls that are logged late
        ends = [interval.end for interval in self.intervals]
        for place, calls in enumerate(agent_calls):
            for time, weight in zip(calls.times, calls.prices, strict=True):
                if readings[0].time < time <= ends[-1] and weight > 0:
                    shared = self.intervals[bisect_left(ends, time)].weights
                    shared[place] = shared.get(place, 0) + weight
        # The first reading after a break includes all that was used elsewhere meanwhile, so the rate leaves it out.
        # The exception is a user who pauses before every call, and so has no other readings.
        moments = sorted(chain([readings[0].time], *(calls.times for calls in agent_calls)))
        paid = [interval for interval in self.intervals[:-1] if interval.weights]
        steady = [interval for interval in paid if not _ends_a_break(moments, interval.end)]
        if not steady and len(paid) >= _RISES_FOR_A_RATE:
            steady = paid
        # The usual rate is the median by weight, which a jump beside one small call cannot move.
        rated = sorted((interval.rise / interval.weight, interval.weight) for interval in steady)
        sums = list(accumulate(weight for _, weight in rated))
        self.rate = rated[bisect_left(sums, sums[-1] / 2)][0] if rated else 0

    def local_increases(self, index: int) -> Iterator[tuple[float, dict[int, float]]]:
        """Yields (percentage points, spend by agent) for the part of an interval's increase that this machine caused.

        An increase far above what local spend explains is put down to use elsewhere, unless calls logged just after
        the interval account for it.
        """
        interval, following = self.intervals[index : index + 2]
        if interval.weights and interval.rise <= _MOST_TIMES_USUAL * self.rate * interval.weight + _ROUNDING:
            yield interval.rise, interval.weights
            return
        expected = self.rate * interval.weight
        if interval.weights:
            yield expected, interval.weights
        excess, unpaid = interval.rise - expected, self.rate * following.weight - following.rise
        if following.weights and following.end - interval.end <= LOGGED_WITHIN and excess <= 1.5 * max(unpaid, 0) + 1:
            yield excess, following.weights


def _ends_a_break(moments: list[int], read_at: int) -> bool:
    """Whether the usage-limit reading at `read_at` is the first after a long time with no calls on this machine."""
    earlier = bisect_left(moments, read_at - LOGGED_WITHIN)
    return earlier > 0 and read_at - moments[earlier - 1] >= _BREAK


def estimate_shares(window: Window, agent_calls: list[ConsumerCalls], now: int) -> Shares:
    rises = _UsageIntervals(window, agent_calls)
    recent = window.recent(now)
    whole, lately = defaultdict[int, float](float), defaultdict[int, float](float)
    for index, interval in enumerate(rises.intervals[:-1]):
        for rise, weights in rises.local_increases(index):
            per_weight = rise / sum(weights.values())
            for place, weight in weights.items():
                whole[place] += per_weight * weight
                if recent and interval.end > recent[0].time:
                    lately[place] += per_weight * weight
    consumers, by_session = _consumers(whole, agent_calls), defaultdict[str, float](float)
    for place, share in whole.items():
        by_session[agent_calls[place].consumer.session] += share
    first, explained = window.readings[0].used, sum(whole.values())
    late_rise = window.used - recent[0].used if recent else 0
    late = _consumers(lately, agent_calls).items()
    busy = {key: each.points for key, each in late if each.points >= _LARGE_PART_OF_LATE * late_rise}
    at_work = [key for key in busy if is_at_work(consumers[key], now)]
    paid = [interval.weight for interval in rises.intervals[:-1] if interval.weights]
    has_a_rate = len(paid) >= _RISES_FOR_A_RATE and explained >= _POINTS_FOR_A_RATE
    return Shares(
        window=window.name,
        by_agent={key: consumer.points for key, consumer in consumers.items()},
        by_session=dict(by_session),
        before=first,
        elsewhere=round(max(window.used - first - explained, 0), 6),
        per_dollar=explained / sum(paid) if has_a_rate else 0,
        heaviest=tuple(sorted(consumers.values(), key=lambda consumer: -consumer.points)[:_HEAVIEST]),
        heaviest_now=consumers[max(at_work, key=lambda key: busy[key])] if at_work else None,
        ended_at=_top_spenders_ended_at(lately, agent_calls, late_rise),
    )


def _top_spenders_ended_at(lately: dict[int, float], agent_calls: list[ConsumerCalls], rise: float) -> int:
    """If agents that have ended caused most of the recent increase in use, returns their last call's time, else 0."""
    ended = {place: share for place, share in lately.items() if not agent_calls[place].consumer.seen_working}
    if sum(ended.values()) <= rise / 2:
        return 0
    least = min(_SMALL_PART_OF_LATE * rise, max(ended.values()))
    return max(agent_calls[place].times[-1] for place, share in ended.items() if share >= least)


def is_at_work(consumer: LimitConsumer, now: int) -> bool:
    return now - consumer.seen_working < _AT_WORK_FOR


def _consumers(shares: dict[int, float], agent_calls: list[ConsumerCalls]) -> dict[AgentKey, LimitConsumer]:
    """Sums the shares of a usage limit by agent. One that outlives /clear spends in two sessions, and counts once."""
    consumers: dict[AgentKey, LimitConsumer] = {}
    for place in sorted(shares, key=lambda place: agent_calls[place].times[-1]):
        consumer = agent_calls[place].consumer
        key = agent_key(consumer.session, consumer.agent)
        consumers[key] = consumer._replace(points=shares[place] + (consumers[key].points if key in consumers else 0))
    return consumers
