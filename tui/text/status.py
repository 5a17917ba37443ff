"""A whole session in one line: the controller's context, the worst running subagent, and the advice."""

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView
from tokwatch.core.words import amount
from tokwatch.tui.text.header import VERDICT_STYLES, advice_wordings, brief_alert
from tokwatch.tui.text.spans import Line, Span, clip, first_fitting, line_width
from tokwatch.tui.text.table import LEVEL_STYLES, fit_name

_GAP = (" · ", "dim")
_ROOM_FOR_AN_AGENT = 26
_WIDEST_AGENT = 48
_WIDEST_ADVICE = 64


def status_line(session: SessionView, width: int) -> Line:
    if session.unreadable_replies:
        return clip([("▲ tokwatch cannot read this client's usage; update it", "critical")], width)
    line: list[Span] = [(f"ctx {amount(session.controller.context)}", "")]
    advice = session.advice
    shortest = {"continue": "carry on", "soon": "/clear soon", "wait": "/clear later", "restart": "/clear now"}[
        advice.verdict
    ]
    if advice.is_about_a_limit:
        shortest = "limit reached"
    at_work = [row for agent in session.active[1:] if (row := session.rows[agent]).state in AT_WORK]
    worst = next(iter(session.alarming), None) or max(at_work, key=lambda row: row.totals.tokens, default=None)
    if worst:
        room = width - line_width(line) - 8
        room -= len(advice.brief) if room - len(advice.brief) >= _ROOM_FOR_AN_AGENT else len(shortest)
        line += [_GAP, _agent(worst, min(room, _WIDEST_AGENT), len(at_work) - (worst in at_work))]
    wordings = [advice.brief] if advice.verdict == "continue" else advice_wordings(advice)
    text = first_fitting([*wordings, shortest], min(width - line_width(line) - 5, _WIDEST_ADVICE))
    return clip([*line, _GAP, (f"↻ {text}", VERDICT_STYLES[advice.verdict])], width)


def _agent(row: Row, width: int, others: int) -> Span:
    more = f" +{others}" if others and width >= _ROOM_FOR_AN_AGENT else ""
    room = width - 2 - len(more)
    if row.urgency:
        text = brief_alert(row, room) if room >= 16 else row.alerts[0].brief
        return f"▲ {text}{more}", LEVEL_STYLES[row.urgency]
    turn = f"turn {len(row.turns)}"
    return f"● {fit_name(row.name, room - len(turn) - 2)}: {turn}{more}" if room >= 16 else f"● {turn}", ""
