"""Formats a subscription's usage limits: how full each is, and which agents used the one with the shortest window."""

from collections.abc import Iterable

from msgspec.structs import replace

from tokwatch.core.model.limits import Limit, Meter, Shares, points, short_name, window_length
from tokwatch.core.model.snapshot import Row, SessionView, Snapshot
from tokwatch.core.words import DAY, HOUR, MINUTE, age, clock_time
from tokwatch.tui.text.kit.grid import Column, grid
from tokwatch.tui.text.kit.spans import BLANK, Line, heading, wrap

_OLD_AFTER = 10 * MINUTE


def gauge_wordings(meter: Meter, now: int) -> list[str]:
    """Texts that show how full all of an account's usage limits are, longest first, for the caller to pick by width."""
    if not meter.limits:
        return []
    locking = [limit for limit in meter.limits if limit.locks_out]
    lead = max(locking, key=lambda limit: limit.resets, default=meter.limits[0])
    others = [limit for limit in meter.limits if limit is not lead]
    wordings = limit_wordings(lead, now)
    whole, preview, _ = wordings
    rest = [limit_wordings(limit, now) for limit in others]
    in_full = "".join(f" · {text}" for text, _, _ in rest)
    in_short = "".join(f" · {text}" for _, _, text in rest)
    return [whole + in_full, whole + in_short, preview + in_short, *wordings]


def limit_wordings(limit: Limit, now: int) -> list[str]:
    """Three texts for a limit's % used: with the times it will fill up and reset, with one time, and with neither."""
    name = short_name(limit.window)
    resets = f", resets {clock_time(limit.resets, now)}"
    if limit.reached:  # it stays so until the reset, however old the reading is
        use = f"{name} used up"
        return [use + resets, use + resets, use]
    use = f"{name} {limit.used:.0f}%"
    if limit.overtaken or now - limit.read_at > _OLD_AFTER:
        use += f" ({age(now - limit.read_at)} ago)"
    full = f", full {clock_time(limit.full_at, now)}" if limit.full_at else ""
    return [use + full + resets, use + (full or resets), use]


def used_elsewhere_note(meter: Meter) -> str:
    return f" · {points(meter.shares.elsewhere)} elsewhere" if meter.shares and meter.shares.elsewhere >= 1 else ""


def is_locked_out(row: Row, session: SessionView) -> bool:
    """Whether the agent was refused by a limit that is still in force."""
    refusal, limits = row.limit, session.meter.limits
    return refusal is not None and any(each.locks_out and each.window == refusal.window for each in limits)


def with_lockout_label(row: Row, session: SessionView) -> Row:
    """The row with "locked out" in place of a usage-limit error, whose details the limit's own alert already shows."""
    refusal = row.limit
    if refusal and is_locked_out(row, session) and all(each.read_at < refusal.resets for each in session.meter.limits):
        return replace(row, doing=row.doing if row.waits_for else "locked out", failure="")
    return row


def limit_shares_of(snapshot: Snapshot) -> list[Shares]:
    """For each session that has one, the breakdown by agent of the usage limit with the shortest window."""
    return [session.meter.shares for session in snapshot.sessions if session.meter.shares]


def points_title(shares: Iterable[Shares]) -> str:
    """The title of the column with each agent's % of a usage limit: "5H", "7D", or "LIM" if window lengths differ."""
    lengths = {window_length(each.window) for each in shares}
    if len(lengths) != 1:
        return "LIM"
    [length] = lengths
    return f"{length // DAY}D" if length >= DAY else f"{length / HOUR:.2g}H"


def points_cell(share: float | None) -> str:
    return points(share) if share else ""


def limits_section(session: SessionView, now: int, width: int) -> list[Line]:
    """The advice page's section on the limits and who used them. It is empty if no limit has been read."""
    if not session.meter.limits:
        return []
    lines = [BLANK, heading("Limits", width)]
    for limit in session.meter.limits:
        lines += wrap(limit_wordings(limit, now)[0], width)
    if shares := session.meter.shares:
        columns = [Column("WHO USED IT", is_text=True), Column(points_title([shares]), style="bold")]
        note = (
            "Rises are measured by the client. Shares are estimated: each rise is split among this machine's calls "
            "by their API price. The rest counts as elsewhere."
        )
        lines += [BLANK, *grid(columns, _limit_consumer_rows(session, shares), width), BLANK, *wrap(note, width, "dim")]
    return lines


def _limit_consumer_rows(session: SessionView, shares: Shares) -> list[tuple[str, str]]:
    rows = [("This session", points_cell(session.points) or "0%")]
    rows += [(f"  {user.name}", points(user.points)) for user in shares.heaviest if user.session == session.id]
    if others := sum(share for other, share in shares.by_session.items() if other != session.id):
        heaviest = [user for user in shares.heaviest if user.session != session.id]
        rows.append(("Other sessions", points(others)))
        rows += [(f"  {user.project or user.session[:8]}: {user.name}", points(user.points)) for user in heaviest]
    rows.append(("Elsewhere", points_cell(shares.elsewhere) or "0%"))
    return [*rows, ("Before the first reading", f"{shares.before:.0f}%")]
