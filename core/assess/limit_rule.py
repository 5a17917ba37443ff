"""The alert for a usage limit that is near or reached. Sessions share a limit, so only one agent's row gets it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.assess.restart import advice_near_limit
from tokwatch.core.limits.shares import is_at_work
from tokwatch.core.model.limits import Limit, LimitConsumer, Meter, is_account_wide, points, short_name, window_name
from tokwatch.core.model.snapshot import AT_WORK, Alert, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import MINUTE, clock_time

_LONGEST_PROJECT = 15
_FULL_WITHIN = 30 * MINUTE
_FEWEST_POINTS_NAMED = 5
_LARGE_PART = 1 / 4  # of a full window


def pressing_limit(limits: Sequence[Limit], threshold: int, now: int) -> Limit | None:
    """Returns the usage limit to alert about: the reached one that resets last, else the near one that fills first."""
    if not threshold:
        return None
    if locking := [limit for limit in limits if limit.locks_out]:
        return max(locking, key=lambda limit: limit.resets)
    filling = (limit for limit in limits if not limit.reached)
    near = [limit for limit in filling if limit.used >= threshold or 0 < limit.full_at <= now + _FULL_WITHIN]
    return min(near, key=lambda limit: (not limit.full_at, limit.full_at, -limit.used), default=None)


def with_limit_alerts(sessions: Sequence[SessionView], threshold: int, now: int) -> list[SessionView]:
    """Returns the sessions with an alert for each one's most urgent usage limit. A shared limit gets only one alert."""
    concerned: dict[tuple[str, str, int], tuple[Limit, list[SessionView]]] = {}
    for session in sessions:
        limit = pressing_limit(session.meter.limits, threshold, now)
        if limit and (session.live or session.controller.limit):
            concerned.setdefault((session.traits.harness, limit.window, limit.resets), (limit, []))[1].append(session)
    changed = {each.id: each for limit, own in concerned.values() for each in _with_alert(own, limit, sessions, now)}
    return [changed.get(session.id, session) for session in sessions]


def _with_alert(
    concerned: list[SessionView], limit: Limit, on_show: Sequence[SessionView], now: int
) -> list[SessionView]:
    """Returns the sessions with the limit's alert on the top spender (else a main agent), and their advice updated.

    Once the limit is reached nobody is spending, so the alert is not put in a session outside `concerned`.
    """
    meter = concerned[0].meter
    consumer = _agent_to_blame(meter, limit, on_show, now)
    possible = concerned if limit.reached else on_show
    holder = next((session for session in possible if consumer and session.id == consumer.session), concerned[0])
    is_here = consumer is not None and consumer.session == holder.id
    row = holder.rows[consumer.agent if consumer and is_here and consumer.agent in holder.active else CONTROLLER]
    alerts = sorted((_alert(limit, meter, consumer, is_here, now), *row.alerts), key=lambda alert: alert.rank)
    marked = holder._replace(rows={**holder.rows, row.id: replace(row, alerts=tuple(alerts))})
    changed = [marked, *(session for session in concerned if session is not holder)]
    return [each._replace(advice=advice_near_limit(each.advice, limit, each.traits.clear, now)) for each in changed]


def _points_if_mostly_elsewhere(meter: Meter, limit: Limit) -> float:
    """Returns the percentage of a limit that was used outside this machine, if that is over half its use, else 0."""
    elsewhere = meter.shares.elsewhere if meter.shares and limit.window == meter.shares.window else 0
    return elsewhere if elsewhere > limit.used / 2 else 0


def _agent_to_blame(meter: Meter, limit: Limit, on_show: Sequence[SessionView], now: int) -> LimitConsumer | None:
    """Returns the agent with a large share of a limit's use, or None. Until the limit is hit, it must be working."""
    shares = meter.shares
    if (
        shares is None
        or not shares.heaviest
        or _points_if_mostly_elsewhere(meter, limit)
        or not is_account_wide(limit.window)
    ):
        return None
    if limit.reached:  # points of a shorter window do not tell who used up a longer one
        consumer = shares.heaviest[0]
        return consumer if limit.window == shares.window and consumer.points >= _LARGE_PART * limit.used else None
    busiest = shares.heaviest_now
    if busiest is None or busiest.points < _FEWEST_POINTS_NAMED:
        return None
    for session in on_show:
        if session.id == busiest.session and (row := session.rows.get(busiest.agent)):
            return busiest if session.live and row.state in AT_WORK else None
    return busiest if is_at_work(busiest, now) else None


def _alert(limit: Limit, meter: Meter, consumer: LimitConsumer | None, is_here: bool, now: int) -> Alert:
    name, short = window_name(limit.window), short_name(limit.window)
    resets = f"resets {clock_time(limit.resets, now)}"
    if limit.reached:
        finding, brief = f"The {name} is reached and {resets}", f"{short} limit reached, {resets}"
    elif limit.full_at:
        full = clock_time(limit.full_at, now)
        finding = f"The {name} is at {limit.used:.0f}%, full by {full} at this rate ({resets})"
        brief = f"{short} full {full}"
    else:
        finding, brief = f"The {name} is at {limit.used:.0f}% and {resets}", f"{short} {limit.used:.0f}%"
    evidence = blame = ""
    if consumer and meter.shares:
        who = evidence = consumer.name if consumer.agent != CONTROLLER else "the controller"
        if not is_here:
            project = consumer.project or "another session"
            who, evidence = f"{who} in {project}", f"{project[:_LONGEST_PROJECT]}: {who}"  # a narrow line cuts the end
        of_what = "" if limit.window == meter.shares.window else f" of the {window_name(meter.shares.window)}"
        blame = f"; {who} {'used' if limit.reached else 'is using'} most ({points(consumer.points)}{of_what})"
    elif elsewhere := _points_if_mostly_elsewhere(meter, limit):
        blame = f"; most was used elsewhere ({points(elsewhere)})"
    if limit.reached:
        return Alert("limit", "critical", "", finding + blame, brief, True, limit.resets)
    return Alert("limit", "warning", "", finding + blame, brief, True, limit.resets, evidence)
