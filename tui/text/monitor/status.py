"""A whole session in one line: what needs the user, the controller's context, the worst subagent, and the advice."""

from msgspec.structs import replace

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView, pressing_first
from tokwatch.core.words import amount, wall_clock
from tokwatch.tui.text.kit.spans import DOT, Line, Span, clip, first_fitting, flow, line_width
from tokwatch.tui.text.monitor.alerts import alarming_rows, alert_icon, brief_alert
from tokwatch.tui.text.monitor.header import VERDICT_STYLES, advice_wordings
from tokwatch.tui.text.monitor.limits import gauge_wordings, limit_wordings
from tokwatch.tui.text.monitor.table import LEVEL_STYLES, fit_name

_ROOM_FOR_AN_AGENT = 26
_WIDEST_AGENT = 48
_WIDEST_ADVICE = 64
_WIDEST_NEED = 60
_WIDEST_LIMIT = 72
_ROOM_FOR_A_NAME = 20
_ROOM_FOR_A_NEED = 34
_ROOM_BESIDE_THE_GAUGE = 48


def status_line(session: SessionView, width: int) -> Line:
    """Draws a session as one line for the client's status line. A usage limit comes first if it is the top alert."""
    if session.unreadable_replies:
        return clip([("▲ tokwatch cannot read this client's usage; update it", "critical")], width)
    now, told = wall_clock(), [row for _, row in alarming_rows((session,))]
    alarming = sorted((row for row in map(_without_limit, told) if row.alerts), key=pressing_first)
    if not (gauges := gauge_wordings(session.meter, now)):
        return _status_without_limits(session, alarming, width)
    if told and told[0].alerts[0].rule == "limit":
        return _line_led_by_limit(told[0], session, alarming, width, now)
    is_pressing = any(alert.rule == "limit" for row in told for alert in row.alerts)
    is_tight = alarming and width - len(gauges[-2]) - len(DOT[0]) < _ROOM_FOR_A_NEED
    text = gauges[-1] if is_tight else first_fitting(gauges, max(width - _ROOM_BESIDE_THE_GAUGE, len(gauges[-2])))
    gauge = [DOT, (text, "warning" if is_pressing else "")]
    return clip([*_status_without_limits(session, alarming, width - line_width(gauge)), *gauge], width)


def _without_limit(row: Row) -> Row:
    return replace(row, alerts=tuple(alert for alert in row.alerts if alert.rule != "limit"))


def _line_led_by_limit(row: Row, session: SessionView, alarming: list[Row], width: int, now: int) -> Line:
    """The status line when the top alert is a usage limit. Once reached, it shows the reset time, not who used it."""
    alert, limits = row.alerts[0], session.meter.limits
    pressing = max(limits, key=lambda limit: (limit.resets == alert.episode, limit.used))
    room = min(width, _WIDEST_LIMIT) - 2
    for_a_name = _ROOM_FOR_A_NAME if alert.evidence else 0
    brief = first_fitting([*limit_wordings(pressing, now)[:2], alert.brief], max(room - for_a_name, len(alert.brief)))
    text = brief_alert(replace(row, alerts=(alert._replace(brief=brief),)), room)
    line: list[Span] = [(f"▲ {text}", "critical" if pressing.reached else "warning")]
    others = [(limit_wordings(limit, now)[-1], "") for limit in limits if limit is not pressing]
    all_limits = [*line, *(span for other in others for span in (DOT, other)), DOT]
    if (room := width - line_width(all_limits)) >= _ROOM_FOR_A_NEED:
        return [*all_limits, *_status_without_limits(session, alarming, room)]
    return flow([line, *([span] for span in (*others, _context_span(session)))], DOT, width)[0]


def _context_span(session: SessionView) -> Span:
    return f"ctx {amount(session.controller.context)}", ""


def _status_without_limits(session: SessionView, alarming: list[Row], width: int) -> Line:
    line: list[Span] = [_context_span(session)]
    advice = session.advice
    when = {"soon": "soon", "wait": "later", "restart": "now"}.get(advice.verdict)
    shortest = f"{session.traits.clear} {when}" if when and not advice.is_about_a_limit else advice.brief
    if session.meter.limits and (advice.is_about_a_limit or not (when or advice.is_all_clear)):
        shortest = ""  # it would only repeat the gauge
    if needs := [row for row in alarming if row.alerts[0].needs_the_user]:
        if shortest and not advice.is_all_clear:
            line.append((f"↻ {shortest}", VERDICT_STYLES[advice.verdict]))
        return _line_led_by_alerts(needs, line, width)
    at_work = [row for agent in session.active[1:] if (row := session.rows[agent]).state in AT_WORK]
    worst = next(iter(alarming), None) or max(at_work, key=lambda row: row.totals.tokens, default=None)
    if worst and width >= _ROOM_FOR_A_NEED:
        room = width - line_width(line) - 8
        if room - len(advice.brief) >= _ROOM_FOR_AN_AGENT:
            room -= len(advice.brief)
        elif not advice.is_all_clear:
            room -= len(shortest)
        others = [row for row in at_work if row.id != worst.id]
        line += [DOT, _agent_span(_without_limit(worst), min(room, _WIDEST_AGENT), len(others))]
    room = min(width - line_width(line) - 5, _WIDEST_ADVICE)
    if not shortest or room < len(shortest):
        return clip(line, width)
    wordings = [advice.brief] if advice.verdict == "continue" else advice_wordings(advice)
    text = first_fitting([*wordings, shortest], room)
    return [*line, DOT, (f"↻ {text}", VERDICT_STYLES[advice.verdict])]


def _line_led_by_alerts(needs: list[Row], rest: list[Span], width: int) -> Line:
    """A line with the agents that need the user, and then as much of `rest` as fits."""
    shown = needs[: 2 if width >= 2 * _ROOM_FOR_A_NEED + len(DOT[0]) else 1]
    more = f" +{len(needs) - len(shown)}" if len(needs) > len(shown) else ""
    room = min((width - len(more) + len(DOT[0])) // len(shown) - len(DOT[0]), _WIDEST_NEED)
    line: list[Span] = []
    for row in shown:
        icon, style = alert_icon(row)
        line += [DOT, (icon + brief_alert(row, room - len(icon)), style)]
    return flow([[*line[1:], (more, "dim")], *([span] for span in rest)], DOT, width)[0]


def _agent_span(row: Row, width: int, others: int) -> Span:
    more = f" +{others}" if others and width >= _ROOM_FOR_AN_AGENT else ""
    room = width - 2 - len(more)
    if row.urgency:
        text = brief_alert(row, room) if room >= 16 else row.alerts[0].brief
        return f"▲ {text}{more}", LEVEL_STYLES[row.urgency]
    turn = f"turn {len(row.turns)}"
    return f"● {fit_name(row.name, room - len(turn) - 2)}: {turn}{more}" if room >= 16 else f"● {turn}", ""
