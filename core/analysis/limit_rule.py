"""The `limit` rule. A window belongs to the account, so the alert goes on one row of all the sessions on show."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.analysis.restart import under_a_limit
from tokwatch.core.model.limits import FIVE_HOUR, Limit, Meter, User, points, window_name
from tokwatch.core.model.snapshot import Alert, SessionView
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import MINUTE, clock_time

_FULL_WITHIN = 30 * MINUTE


def pressing_limit(meter: Meter, threshold: int, now: int) -> Limit | None:
    """The limit to alert about: the reached one that resets last, or else the one that will be full first."""
    if not threshold:
        return None
    if reached := [limit for limit in meter.limits if limit.reached]:
        return max(reached, key=lambda limit: limit.resets)
    near = [limit for limit in meter.limits if limit.used >= threshold or 0 < limit.full_at <= now + _FULL_WITHIN]
    return min(near, key=lambda limit: (not limit.full_at, limit.full_at, -limit.used), default=None)


def with_limit_alert(sessions: Sequence[SessionView], harness: str, threshold: int, now: int) -> list[SessionView]:
    """Puts the alert on the heaviest agent if it is on show, so that w and x act on it. Else on a controller."""
    of_the_account = (session for session in sessions if session.traits.harness == harness)
    concerned = [session for session in of_the_account if session.live or session.controller.limit]
    limit = pressing_limit(concerned[0].meter, threshold, now) if concerned else None
    if limit is None:
        return list(sessions)
    user = _heaviest(concerned[0].meter, limit)
    holder = next((session for session in concerned if user and session.id == user.session), concerned[0])
    is_here = user is not None and user.session == holder.id
    row = holder.rows[user.agent if user and is_here and user.agent in holder.active else CONTROLLER]
    alerts = sorted((_alert(limit, user, is_here, now), *row.alerts), key=lambda alert: alert.rank)
    marked = holder._replace(rows={**holder.rows, row.id: replace(row, alerts=tuple(alerts))})
    changed = {session.id: session for session in (*concerned, marked)}
    for key, session in changed.items():
        changed[key] = session._replace(advice=under_a_limit(session.advice, limit, session.traits.clear, now))
    return [changed.get(session.id, session) for session in sessions]


def _heaviest(meter: Meter, limit: Limit) -> User | None:
    if meter.shares is None or not meter.shares.heaviest:
        return None
    return meter.shares.heaviest[0] if limit.reached else meter.shares.heaviest_now or meter.shares.heaviest[0]


def _alert(limit: Limit, user: User | None, is_here: bool, now: int) -> Alert:
    name, short = window_name(limit.window), "5h" if limit.window == FIVE_HOUR else "week"
    resets = f"resets {clock_time(limit.resets, now)}"
    if limit.reached:
        finding, brief = f"The {name} is reached and {resets}", f"{short} limit reached"
    elif limit.full_at:
        full = clock_time(limit.full_at, now)
        finding = f"The {name} is at {limit.used:.0f}%, full by {full} at this rate ({resets})"
        brief = f"{short} full {full}"
    else:
        finding, brief = f"The {name} is at {limit.used:.0f}% and {resets}", f"{short} {limit.used:.0f}%"
    who = blame = ""
    if user:
        who = user.name if user.agent != CONTROLLER else "the controller"
        who += "" if is_here else f" in {user.project or 'another session'}"
        of_what = "" if limit.window == FIVE_HOUR else f" of the {window_name(FIVE_HOUR)}"
        blame = f"; {who} {'used' if limit.reached else 'is using'} most ({points(user.points)}{of_what})"
    alert = Alert("limit", "warning", "", finding + blame, brief, True, limit.resets, who)
    return alert._replace(level="critical", without_reset=f"The {name} is reached{blame}") if limit.reached else alert
