"""The agents' alerts as lines above the tree, and in short for the status line and the title."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.assess.alerts import need_words
from tokwatch.core.model.runaways import RULES
from tokwatch.core.model.snapshot import Alert, Row, SessionView, Snapshot, pressing_first
from tokwatch.core.runaways.wording import cost
from tokwatch.core.words import clock_time
from tokwatch.tui.text.kit.spans import (
    DOT,
    Line,
    Span,
    first_fitting,
    fit,
    line_width,
    width_of,
    wrap,
)
from tokwatch.tui.text.monitor.activity import keys_to_end
from tokwatch.tui.text.monitor.limits import is_locked_out
from tokwatch.tui.text.monitor.table import LEVEL_STYLES, fit_name, session_name

_SHORTEST_NAME = 11
_SHORTEST_EVIDENCE = 12
_ENDING_IT_HELPS = (*RULES, "limit", "ignored", "turns", "outlier", "context")


def alert_lines(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    """The alerts to show above the tree, in at most `room` lines, the most urgent first."""
    lines, rows = unreadable_usage_lines(snapshot, width), alarming_rows(snapshot.sessions)
    shown = rows[: max(room - len(lines), 0)]
    for position, (session, row) in enumerate(shown, 1):
        more = f" +{len(rows) - len(shown)}" if position == len(shown) < len(rows) else ""
        height = room - len(lines) - (len(shown) - position)
        lines += _alert_text(_named_by_session(row, session, snapshot), session, more, width, height)
    return lines


def unreadable_usage_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """A line that warns that the figures are too low, if any reply's usage could not be read."""
    replies = sum(session.unreadable_replies for session in snapshot.sessions)
    if not replies:
        return []
    counted = f"{replies:,} {'reply has' if replies == 1 else 'replies have'}"
    choices = (
        f"{counted} no readable usage, so the figures are too low. The format may have changed: update tokwatch",
        f"Figures too low: {counted} no readable usage. Update tokwatch",
        "Figures too low: usage unreadable",
    )
    return [[("▲ " + first_fitting(choices, width - 2), "critical")]]


def alarming_rows(sessions: Sequence[SessionView], every_warning: bool = False) -> list[tuple[SessionView, Row]]:
    """The agents that get a line above the tree, the most pressing first, each with its session.

    A row has only the alerts that its line tells. With `every_warning`, those that are meant for the row stay too.
    """
    found = []
    for session in sessions:
        rows = {row.id: told for row in session.alarming if (told := _told(row, session, every_warning)).alerts}
        for row in (session.rows[agent] for agent in session.active):
            if row.state == "waiting" and not any(alert.rule in ("waiting", "held") for alert in row.alerts):
                need, others = need_words(row), rows[row.id].alerts if row.id in rows else ()
                rows[row.id] = replace(row, alerts=(Alert("waiting", "warning", row.name, need, need), *others))
        found += [(session, row) for row in rows.values()]
    return sorted(found, key=lambda pair: pressing_first(pair[1]))


def _told(row: Row, session: SessionView, every_warning: bool) -> Row:
    """The row with the alerts that are worth words. A limit's refusals are not, as the limit has its own alert."""
    alerts = (alert for alert in row.alerts if alert.level != "hint" and (every_warning or not alert.is_row_only))
    if row.alerts[0].rule == "held":  # its reason is the runaway
        alerts = (alert for alert in alerts if not alert.runaway)
    is_refused = is_locked_out(row, session)
    return replace(row, alerts=tuple(alert for alert in alerts if not (is_refused and alert.rule == "failed")))


def alert_icon(row: Row) -> Span:
    """The symbol that begins a line about the row's alerts, and the style of that line."""
    if row.is_past and row.alerts[0].rule != "limit":
        return "✗ " if row.state == "failed" else "■ ", "warning"
    return ("? ", "accent bold") if row.alerts[0].rule == "waiting" else ("▲ ", LEVEL_STYLES[row.urgency])


def _named_by_session(row: Row, session: SessionView, snapshot: Snapshot) -> Row:
    """The row, with a controller renamed after its session if several sessions are on screen."""
    if row.role != "controller" or len(snapshot.sessions) == 1:
        return row
    name = session_name(session, snapshot)
    return replace(row, name=name, alerts=tuple(a._replace(subject=a.subject and name) for a in row.alerts))


def _alert_text(row: Row, session: SessionView, more: str, width: int, height: int) -> list[Line]:
    """All of an agent's alerts as text for the header. What needs the user is one line; the rest may wrap."""
    first, (icon, style) = row.alerts[0], alert_icon(row)
    room = width - len(icon) - len(more)
    if first.rule == "held":
        return [[(icon + _held_summary(session.rows[row.id], row.name, room) + more, style)]]
    others = _other_alerts(row)
    offered = offered_keys(row, session)
    keys, first_key = key_spans(offered), key_spans(dict(list(offered.items())[:1]))
    wordings = [(first.message + others, keys)]
    if first.needs_the_user:
        preview = brief_alert(row, room)
        wordings += [(first.message, keys), (preview, keys), (preview, first_key)]
        beside_keys = room - line_width(first_key)
        if first.rule == "ignored":  # the way out matters more than the count, which the tail has
            wordings.append((fit_name(row.name, max(beside_keys - len(": ignored"), 4)) + ": ignored", keys))
        if first.rule == "limit" and beside_keys >= len(first.brief) + 2 + _SHORTEST_NAME:
            wordings.append((brief_alert(row, beside_keys), first_key))
        wordings.append((first.message, []))
    else:
        wordings += [(first.message + others, []), (first.message, [])]
    for text, shown_keys in wordings:
        if width_of(text) + line_width(shown_keys) <= room:
            return [[(icon + text + more, style), *shown_keys]]
    whole = wrap(first.message + more, width, style, (icon, style))
    if len(whole) <= height and first.rule not in ("waiting", "stuck", "limit"):
        return whole
    return [[(icon + brief_alert(row, room) + more, style)]]


def offered_keys(row: Row, session: SessionView) -> dict[str, str]:
    """The keys that an alert's line offers, and what each does."""
    if row.is_past and row.alerts[0].rule != "limit":
        return {"d": "dismiss"}
    would_help = row.state == "running" and row.request != "stopping" and row.alerts[0].rule in _ENDING_IT_HELPS
    return keys_to_end(row, session) if would_help else {}


def key_spans(keys: dict[str, str]) -> list[Span]:
    return [span for key, does in keys.items() for span in (DOT, (key, "bold"), (f" {does}", "dim"))]


def brief_alert(row: Row, width: int) -> str:
    """The row's alerts in one short line. The name is cut before the evidence is."""
    if row.alerts[0].rule in ("waiting", "stuck"):
        return _stuck_or_waiting_summary(row, width)
    if row.alerts[0].rule == "limit":
        return _limit_summary(row, width)
    briefs = [alert.brief for alert in row.alerts if alert.level != "hint"]
    if row.alerts[0].runaway and not row.alerts[0].subject:
        return fit(briefs[0], width)
    evidence = ": " + first_fitting((", ".join(briefs), briefs[0]), max(width - 2 - width_of(row.name), len(briefs[0])))
    return fit(fit_name(row.name, max(width - len(evidence), 4)) + evidence, width)


def _held_summary(row: Row, name: str, width: int) -> str:
    """One line about a held agent: who, why, and how to go on. The reason gives way first, as the row has it too."""
    held, *others = row.alerts
    why = held.brief.removeprefix("held")
    if runaway := next((each.runaway for each in others if each.rule in ("stuck", "loop") and each.runaway), None):
        why += f", {cost(runaway)}"
    way_on = f". {held.evidence}"
    short = f"{fit_name(name, max(width - len(way_on) - len(' held'), 4))} held{way_on}"
    return first_fitting((f"{name} is held{why.replace(',', ':', 1)}{way_on}" if why else held.message, short), width)


def _limit_summary(row: Row, width: int) -> str:
    """One line about a limit alert: a reached one's reset, or else the agent that uses most, on whichever row."""
    alert, others = row.alerts[0], _other_alerts(row)
    if alert.level == "critical":
        return first_fitting((f"{alert.brief}, resets {clock_time(alert.episode, row.since)}", alert.brief), width)
    room = width - len(alert.brief) - 2
    if not alert.evidence or room < 4:
        return first_fitting((alert.brief + others, alert.brief), width)
    who = f"{alert.brief}: {fit_name(alert.evidence, room)}"
    return first_fitting((f"{who} is using most{others}", f"{who} is using most", who), width)


def _stuck_or_waiting_summary(row: Row, width: int) -> str:
    """One line about a stuck or waiting agent: its name, what is wrong, and the command concerned."""
    alert = row.alerts[0]
    what, about = " " + (need_words(row, briefly=True) if alert.rule == "waiting" else alert.brief), alert.evidence
    what = f" was{what}" if alert.is_over else what
    room = width - len(what)
    if alert.rule == "stuck":
        name = fit_name(row.name, max(room - 2 - width_of(about), min(max(_SHORTEST_NAME, room // 3), room), 4))
    else:
        name = fit_name(row.name, max(room, 4))
    room -= width_of(name) + 2
    if about and room >= min(width_of(about), _SHORTEST_EVIDENCE if alert.rule == "waiting" else 4):
        what += f": {fit(about, room)}"
    return first_fitting((name + what + _other_alerts(row), name + what), width)


def _other_alerts(row: Row) -> str:
    return "".join(f" · {alert.brief}" for alert in row.alerts[1:] if alert.level != "hint")
