"""Shares each measured rise of a window among the calls that this machine made since the reading before.

What a token weighs in a limit is not published, so a call weighs its API price.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.windows import Window
from tokwatch.core.model.calls import TIME, Calls
from tokwatch.core.model.limits import Shares, User
from tokwatch.core.model.streams import AgentKey, agent_key
from tokwatch.core.words import MINUTE

_ROUNDING = 2  # points by which two whole-number readings may mislead
_DEAREST = 2.5  # times the usual rate. One model may weigh that much more than its price says.
_LOGGED_WITHIN = MINUTE  # a reading comes with the start of a reply, and the call is logged at its end
_RISES_FOR_A_RATE, _POINTS_FOR_A_RATE = 3, 5
_HEAVIEST = 5


class Spender(NamedTuple):
    """One agent's calls in one session."""

    user: User
    times: list[int]
    costs: list[float]

    @classmethod
    def of(cls, user: User, calls: Calls, prices: Prices) -> "Spender":
        return cls(user, list(calls.column(TIME)), list(prices.weights(calls)))


class _Stretch(NamedTuple):
    """From one reading to the next."""

    end: int
    rise: float
    costs: dict[int, float]  # by the spender's place

    @property
    def cost(self) -> float:
        return sum(self.costs.values())


def share_out(window: Window, spenders: list[Spender], now: int) -> Shares:
    stretches = _stretches(window, spenders)
    usual_rate = _usual_rate(stretches[:-1])
    recent = window.recent(now)
    lately_from = recent[0].time if recent else now
    whole, lately = defaultdict[int, float](float), defaultdict[int, float](float)
    explained = 0.0
    for stretch, following in pairwise(stretches):
        for rise, costs in _explain(stretch, following, usual_rate):
            explained, cost = explained + rise, sum(costs.values())
            for place, part in costs.items():
                whole[place] += rise * part / cost
                if stretch.end > lately_from:
                    lately[place] += rise * part / cost
    users, by_session = _users(whole, spenders), defaultdict[str, float](float)
    for place, share in whole.items():
        by_session[spenders[place].user.session] += share
    recent_users, first = _users(lately, spenders), window.readings[0].used
    paid = [stretch.cost for stretch in stretches[:-1] if stretch.costs]
    has_a_rate = len(paid) >= _RISES_FOR_A_RATE and explained >= _POINTS_FOR_A_RATE
    return Shares(
        by_agent={key: user.points for key, user in users.items()},
        by_session=dict(by_session),
        before=first,
        elsewhere=round(max(window.used - first - explained, 0), 6),
        per_dollar=explained / sum(paid) if has_a_rate else 0,
        heaviest=tuple(sorted(users.values(), key=lambda user: -user.points)[:_HEAVIEST]),
        heaviest_now=users[max(recent_users, key=lambda key: recent_users[key].points)] if recent_users else None,
    )


def _stretches(window: Window, spenders: list[Spender]) -> list[_Stretch]:
    """The last has no rise: it holds the calls that were logged just after the newest reading."""
    readings = window.readings
    stretches = [_Stretch(later.time, later.used - earlier.used, {}) for earlier, later in pairwise(readings)]
    stretches.append(_Stretch(readings[-1].time + _LOGGED_WITHIN, 0, {}))
    ends = [stretch.end for stretch in stretches]
    for place, spender in enumerate(spenders):
        for time, cost in zip(spender.times, spender.costs, strict=True):
            if readings[0].time < time <= ends[-1] and cost > 0:
                costs = stretches[bisect_left(ends, time)].costs
                costs[place] = costs.get(place, 0) + cost
    return stretches


def _usual_rate(stretches: Iterable[_Stretch]) -> float:
    """Points for a dollar: the median by cost, which a jump beside one small call cannot move."""
    rated = sorted((stretch.rise / stretch.cost, stretch.cost) for stretch in stretches if stretch.costs)
    sums = list(accumulate(cost for _, cost in rated))
    return rated[bisect_left(sums, sums[-1] / 2)][0] if rated else 0


def _explain(stretch: _Stretch, following: _Stretch, rate: float) -> Iterator[tuple[float, dict[int, float]]]:
    """The parts of a rise that local calls account for, each with those calls.

    Use on another machine is seen only with the reply to a local call, so a rise far above its calls is not theirs.
    """
    expected = rate * stretch.cost
    if stretch.costs and stretch.rise <= _DEAREST * expected + _ROUNDING:
        yield stretch.rise, stretch.costs
        return
    if stretch.costs:
        yield expected, stretch.costs
    excess, unpaid = stretch.rise - expected, rate * following.cost - following.rise
    is_soon = following.end - stretch.end <= _LOGGED_WITHIN
    if following.costs and is_soon and excess <= 1.5 * max(unpaid, 0) + 1:
        yield excess, following.costs


def _users(shares: dict[int, float], spenders: list[Spender]) -> dict[AgentKey, User]:
    """An agent that outlives /clear spends in two sessions, and is one user."""
    users: dict[AgentKey, User] = {}
    for place in sorted(shares, key=lambda place: spenders[place].times[-1]):
        user = spenders[place].user
        key = agent_key(user.session, user.agent)
        users[key] = user._replace(points=shares[place] + (users[key].points if key in users else 0))
    return users
