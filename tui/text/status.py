"""A whole session in one line: what needs the user, the controller's context, the worst subagent, and the advice."""

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView
from tokwatch.core.words import amount, wall_clock
from tokwatch.tui.text.header import VERDICT_STYLES, advice_wordings, alarming_rows, alert_mark, brief_alert
from tokwatch.tui.text.limits import gauge_wordings
from tokwatch.tui.text.spans import Line, Span, clip, first_fitting, line_width
from tokwatch.tui.text.table import LEVEL_STYLES, fit_name

_GAP = (" · ", "dim")
_ROOM_FOR_AN_AGENT = 26
_WIDEST_AGENT = 48
_WIDEST_ADVICE = 64
_WIDEST_NEED = 60
_ROOM_FOR_A_NEED = 34
_ROOM_BESIDE_THE_GAUGE = 48
_ROOM_FOR_A_GIST = 24


def status_line(session: SessionView, width: int) -> Line:
    """A subscriber's ends with the gauge."""
    gauges = gauge_wordings(session.meter, wall_clock())
    if not gauges or session.unreadable_replies:
        return _session_part(session, width)

    def gauge_within(room: int) -> Span:
        return first_fitting(gauges, max(room, len(gauges[-1]))), ""

    gauge = gauge_within(max(width - _ROOM_BESIDE_THE_GAUGE, _ROOM_FOR_A_GIST, len(gauges[-2])))
    room = width - line_width([_GAP, gauge])
    if room >= _ROOM_FOR_A_NEED:
        return [*_session_part(session, room), _GAP, gauge]
    alarming = [row for _, row in alarming_rows((session,))]
    if not alarming:
        context = (f"ctx {amount(session.controller.context)}", "")
        return clip([context, _GAP, gauge_within(width - line_width([context, _GAP]))], width)
    alert = alarming[0].alerts[0]
    if alert.rule == "limit" and alert.level == "critical":  # when it resets matters more than who used it
        return clip([("▲ " + gauge_within(width - 2)[0], "critical")], width)
    if alert.rule == "limit":
        return _needs_first(alarming[:1], [(gauges[-1], "")], width)
    return clip([*_needs_first(alarming, [], width - len(_GAP[0] + gauges[-1])), _GAP, (gauges[-1], "")], width)


def _session_part(session: SessionView, width: int) -> Line:
    if session.unreadable_replies:
        return clip([("▲ tokwatch cannot read this client's usage; update it", "critical")], width)
    line: list[Span] = [(f"ctx {amount(session.controller.context)}", "")]
    advice = session.advice
    when = {"soon": "soon", "wait": "later", "restart": "now"}.get(advice.verdict)
    shortest = f"{session.traits.clear} {when}" if when else "carry on"
    if advice.is_about_a_limit:
        shortest = "limit reached"
    alarming = [row for _, row in alarming_rows((session,))]
    if needs := [row for row in alarming if row.alerts[0].needs_the_user]:
        rest = [line[0], (f"↻ {shortest}", VERDICT_STYLES[advice.verdict])]
        return _needs_first(needs, rest, width)
    at_work = [row for agent in session.active[1:] if (row := session.rows[agent]).state in AT_WORK]
    worst = next(iter(alarming), None) or max(at_work, key=lambda row: row.totals.tokens, default=None)
    if worst:
        room = width - line_width(line) - 8
        room -= len(advice.brief) if room - len(advice.brief) >= _ROOM_FOR_AN_AGENT else len(shortest)
        line += [_GAP, _agent(worst, min(room, _WIDEST_AGENT), len(at_work) - (worst in at_work))]
    wordings = [advice.brief] if advice.verdict == "continue" else advice_wordings(advice)
    text = first_fitting([*wordings, shortest], min(width - line_width(line) - 5, _WIDEST_ADVICE))
    return clip([*line, _GAP, (f"↻ {text}", VERDICT_STYLES[advice.verdict])], width)


def _needs_first(needs: list[Row], rest: list[Span], width: int) -> Line:
    """The rest follows only as far as it fits."""
    shown = needs[: 2 if width >= 2 * _ROOM_FOR_A_NEED + len(_GAP[0]) else 1]
    more = f" +{len(needs) - len(shown)}" if len(needs) > len(shown) else ""
    room = min((width - len(more) + len(_GAP[0])) // len(shown) - len(_GAP[0]), _WIDEST_NEED)
    line: list[Span] = []
    for row in shown:
        mark, style = alert_mark(row)
        line += [_GAP, (mark + brief_alert(row, room - len(mark)), style)]
    line = [*line[1:], (more, "dim")]
    for part in rest:
        if line_width([*line, _GAP, part]) <= width:
            line += [_GAP, part]
    return clip(line, width)


def _agent(row: Row, width: int, others: int) -> Span:
    more = f" +{others}" if others and width >= _ROOM_FOR_AN_AGENT else ""
    room = width - 2 - len(more)
    if row.urgency:
        text = brief_alert(row, room) if room >= 16 else row.alerts[0].brief
        return f"▲ {text}{more}", LEVEL_STYLES[row.urgency]
    turn = f"turn {len(row.turns)}"
    return f"● {fit_name(row.name, room - len(turn) - 2)}: {turn}{more}" if room >= 16 else f"● {turn}", ""
