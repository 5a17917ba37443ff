"""Formats alerts: as lines above the agent tree, and in short for the status line and the terminal's title."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.assess.alerts import need_words
from tokwatch.core.model.runaways import RULES
from tokwatch.core.model.snapshot import Alert, Row, SessionView, Snapshot, pressing_first
from tokwatch.tui.text.kit.spans import DOT, Line, Span, first_fitting, fit, flow, line_width, width_of, wrap
from tokwatch.tui.text.monitor.activity import keys_to_end
from tokwatch.tui.text.monitor.limits import is_locked_out
from tokwatch.tui.text.monitor.table import LEVEL_STYLES, fit_name, session_name

_SHORTEST_NAME = 11
_SHORTEST_EVIDENCE = 8
_READ_AS_A_VERB = ("waiting", "question", "stuck", "held", "failed")  # these rules' briefs follow a name with no colon
_ENDING_IT_HELPS = (*RULES, "limit", "ignored", "turns", "outlier", "context")


def alert_lines(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    """The alerts to show above the tree, in at most `room` lines, the most urgent first."""
    lines, rows = unreadable_usage_lines(snapshot, width), alarming_rows(snapshot.sessions)
    shown = rows[: max(room - len(lines), 0)]
    for position, (session, row) in enumerate(shown, 1):
        more = len(rows) - len(shown) if position == len(shown) else 0
        height = room - len(lines) - (len(shown) - position)
        where = session_name(session, snapshot) if row.role == "controller" and len(snapshot.sessions) > 1 else ""
        lines += _alert_text(row, where, offered_keys(row, session, snapshot), more, width, height)
    return lines


def other_session_alerts(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    """The most urgent alert of the live sessions that are not displayed, with a count of the others. Empty if none."""
    if not snapshot.elsewhere:
        return []
    first, *rest = snapshot.elsewhere
    return _alert_text(first.row, first.project, {"o": "go there", "n": "show"}, len(rest), width, room)


def unreadable_usage_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """A line that warns that the figures are too low, if any reply's usage could not be read."""
    replies = sum(session.unreadable_replies for session in snapshot.sessions)
    if not replies:
        return []
    counted = f"{replies:,} {'reply has' if replies == 1 else 'replies have'}"
    whole = f"Figures too low: {counted} no readable usage. Update tokwatch"
    return [[("▲ " + first_fitting((whole, "Figures too low: usage unreadable"), width - 2), "critical")]]


def alarming_rows(sessions: Sequence[SessionView], every_warning: bool = False) -> list[tuple[SessionView, Row]]:
    """The agents that get an alert line above the tree, the most urgent first, each with its session.

    Each row keeps only the alerts for that line. `every_warning` also keeps those that normally only flag the row.
    """
    found = []
    for session in sessions:
        rows = {row.id: told for row in session.alarming if (told := _shown_alerts(row, session, every_warning)).alerts}
        for row in (session.rows[agent] for agent in session.active):
            if row.state == "waiting" and not any(alert.rule in ("waiting", "held") for alert in row.alerts):
                need, others = need_words(row), rows[row.id].alerts if row.id in rows else ()
                rows[row.id] = replace(row, alerts=(Alert("waiting", "warning", row.name, need, need), *others))
        found += [(session, row) for row in rows.values()]
    return sorted(found, key=lambda pair: pressing_first(pair[1]))


def _shown_alerts(row: Row, session: SessionView, every_warning: bool) -> Row:
    """The row with only the alerts to spell out: no hints, and no failure due to a usage limit, which alerts itself."""
    alerts = (alert for alert in row.alerts if alert.level != "hint" and (every_warning or not alert.is_row_only))
    if row.alerts[0].rule == "held":  # its reason is the runaway
        alerts = (alert for alert in alerts if not alert.runaway)
    is_refused = is_locked_out(row, session)
    return replace(row, alerts=tuple(alert for alert in alerts if not (is_refused and alert.rule == "failed")))


def alert_icon(row: Row) -> Span:
    """The symbol that begins a line about the row's alerts, and the style of that line."""
    if row.is_past and row.alerts[0].rule != "limit":
        return "✗ " if row.state == "failed" else "■ ", "warning"
    asks = row.alerts[0].rule in ("waiting", "question")
    return ("? ", "accent bold") if asks else ("▲ ", LEVEL_STYLES[row.urgency])


def _alert_text(row: Row, where: str, keys: dict[str, str], more: int, width: int, height: int) -> list[Line]:
    """Draws an agent's alerts: in full if they fit on one line, and otherwise shortened or on a second line.

    `where` names the session, and replaces a controller's name. `more` is the number of agents left without a line.
    """
    first, (icon, style), count = row.alerts[0], alert_icon(row), f" +{more}" if more else ""
    lead, hints = f"{fit(where, width // 3)}: " if where else "", key_hint_spans(keys)
    name = "" if where and row.role == "controller" else row.name
    room = width - width_of(icon + lead + count)

    def line(who: str, text: str, end: Line = ()) -> Line:
        return [(icon, style), (lead + who, "bold"), (text + count, style), *end]

    subject = first.subject and name
    finding = f" {first.finding}" if subject else first.finding
    who, what, about, rest = _brief_parts(row, name)
    for end in (hints,) if first.needs_the_user else (hints, []):
        wordings = [(subject, finding + _other_alerts_suffix(row)), (subject, finding)]
        if first.needs_the_user:
            wordings += [(who, what + about + rest), (who, what + about)]
        for named, text in wordings:
            if width_of(named + text) + line_width(end) <= room:
                return [line(named, text, end)]
    if first.needs_the_user and height > 1 and about:
        top, second = (
            line(fit_name(who, max(room - len(what), 4)), what),
            [("  " + fit_name(about[2:], width - 2), style)],
        )
        keyed = _with_keys(second, keys, width)
        return [_with_keys(top, keys if keyed == second else {}, width), keyed]
    whole = wrap(lead + subject + finding + count, width, style, (icon, style))
    if len(whole) <= height and not first.needs_the_user:
        return whole
    if where and "o" in keys:  # the footer does not name it
        room = max(room - line_width(key_hint_spans({"o": keys["o"]})), len(what))
    return [_with_keys(line(*_fitted_brief(row, name, room)), keys, width)]


def _with_keys(line: Line, keys: dict[str, str], width: int) -> Line:
    """The line, cut to the width, followed by as many key hints as fit."""
    return flow([line, *(key_hint_spans({key: does})[1:] for key, does in keys.items())], DOT, width)[0]


def offered_keys(row: Row, session: SessionView, snapshot: Snapshot) -> dict[str, str]:
    """The keys that an alert's line offers, and what each does."""
    rule = row.alerts[0].rule
    if row.is_past and rule != "limit":
        return {"d": "dismiss"}
    if rule == "held":  # the key goes first to another session that needs the user
        return {"o": "go there"} if session.client and session.client.running and not snapshot.elsewhere else {}
    would_help = row.state == "running" and row.request != "stopping" and rule in _ENDING_IT_HELPS
    return keys_to_end(row, session) if would_help else {}


def key_hint_spans(keys: dict[str, str]) -> list[Span]:
    return [span for key, does in keys.items() for span in (DOT, (key, "bold"), (f" {does}", "dim"))]


def brief_alert(row: Row, width: int) -> str:
    """The row's alerts in one short line."""
    return fit("".join(_fitted_brief(row, row.name, width)), width)


def _brief_parts(row: Row, name: str) -> tuple[str, str, str, str]:
    """The row's alerts in brief: who, what is wrong, the evidence, and the rest. Each begins with its separator."""
    alert = row.alerts[0]
    what = need_words(row, briefly=True) if alert.rule == "waiting" else alert.brief
    about = alert.evidence and (". " if alert.rule == "held" else ": ") + alert.evidence
    rest = (" is using most" if about and alert.rule == "limit" else "") + _other_alerts_suffix(row)
    if not name or alert.rule == "limit" or (alert.runaway and not alert.subject):  # it is not about one agent
        return "", what, about, rest
    joint = ":" if alert.rule not in _READ_AS_A_VERB else " was" if alert.is_over else ""
    return name, f"{joint} {what}", about, rest


def _fitted_brief(row: Row, name: str, width: int) -> tuple[str, str]:
    """Returns (agent name, short alert text), fitted to the width. The name is shortened before the alert's details."""
    who, what, about, rest = _brief_parts(row, name)
    room = width - len(what)
    least = room if row.alerts[0].rule == "waiting" else min(max(_SHORTEST_NAME, room // 3), room)
    who = fit_name(who, max(room - width_of(about), least, 4))
    room -= width_of(who)
    if about and room >= min(width_of(about), _SHORTEST_EVIDENCE):
        what += about[:2] + fit_name(about[2:], room - 2)
    return who, what + rest if width_of(who + what + rest) <= width else what


def _other_alerts_suffix(row: Row) -> str:
    return "".join(f" · {alert.brief}" for alert in row.alerts[1:] if alert.level != "hint")
