"""The tree printed once, as `tokwatch show` gives it."""

from tokwatch.core.model.limits import window_name
from tokwatch.core.model.snapshot import SessionView, Snapshot
from tokwatch.core.sources.known import Sources
from tokwatch.core.words import amount
from tokwatch.tui.text.kit.long_text import wrap_long
from tokwatch.tui.text.kit.spans import BLANK, Line, heading, wrap
from tokwatch.tui.text.monitor import header
from tokwatch.tui.text.monitor.alerts import alarming_rows, alert_icon, unreadable_usage_lines
from tokwatch.tui.text.monitor.limits import is_locked_out, limit_shares_of, points_title, used_elsewhere_note
from tokwatch.tui.text.monitor.outline import TreeOptions, outline
from tokwatch.tui.text.monitor.table import TreeTable, session_name


def tree_lines(snapshot: Snapshot, width: int, options: TreeOptions) -> list[Line]:
    sessions, table = snapshot.sessions, TreeTable(snapshot, width)
    lines = header.title_lines(snapshot, width)
    lines += unreadable_usage_lines(snapshot, width)
    for other in snapshot.elsewhere:
        icon, style = alert_icon(other.row)
        lines += wrap(f"{other.project}: {other.message}", width, style, (icon, style))
    for _, row in alarming_rows(sessions, every_warning=True):
        first, *others = row.alerts
        icon, style = alert_icon(row)
        findings = [alert.finding if alert.subject == first.subject else alert.message for alert in others]
        lines += wrap(" · ".join([first.message, *findings]), width, style, (icon, style))
    for session in sessions:
        if session.advice.is_all_clear and not header.needs_advice(session, snapshot.now):
            continue
        style = header.VERDICT_STYLES[session.advice.verdict]
        lead = f"↻ {session_name(session, snapshot)}: " if snapshot.every_live else "↻ "
        is_told = session.advice.is_about_a_limit and header.top_alert_limit_reset(snapshot)
        lines += wrap(session.advice.brief if is_told else session.advice.message, width, style, (lead, style))
    lines += [BLANK, table.titles(), *map(table.line, outline(sessions, options))]
    notes = [line for session in sessions for line in _footnotes(session, snapshot, width)]
    notes += [line for flaw in header.missing_data_notes(snapshot) for line in wrap(flaw, width, "warning")]
    if notes:
        lines += [BLANK, *notes]
    return lines


def _footnotes(session: SessionView, snapshot: Snapshot, width: int) -> list[Line]:
    lines: list[Line] = []
    for row in (session.rows[agent] for agent in reversed(session.order)):
        for alert in row.alerts if row.ended and row.role != "controller" else ():
            if alert.level != "hint" and not (alert.rule == "failed" and is_locked_out(row, session)):
                lines += wrap(alert.message, width, "dim", ("▲ ", "warning"))
    if overhead := header.overhead_sentence(session.overhead, session.totals):
        whose = f"{session_name(session, snapshot)}: " if snapshot.every_live else ""
        lines += wrap(whose + overhead, width, "dim")
    if session.meter.shares and session is next(each for each in snapshot.sessions if each.meter.shares):
        title = points_title(limit_shares_of(snapshot))
        limit = "its shortest limit" if title == "LIM" else f"the {window_name(session.meter.shares.window)}"
        note = f"{title} is each agent's estimated share of the measured rises in {limit}"
        lines += wrap(note + used_elsewhere_note(session.meter) + ".", width, "dim")
    if any(row.spans_sessions for row in session.rows.values()):
        which = "the share leaves" if session.run and not snapshot.every_live else "the share and the total leave"
        lines += wrap(f"* The row includes calls in other sessions, which {which} out.", width, "dim")
    if session.unlogged and session.unlogged.tokens:
        lines += wrap(header.unlogged_sentence(session.unlogged), width, "dim")
    if session.unattributed.tokens:
        rest = amount(session.unattributed.tokens)
        note = f"The total holds {rest} tokens, mostly output, that the log reports only as a sum."
        lines += wrap(note, width, "dim")
    return lines


def result_lines(snapshot: Snapshot, sources: Sources, width: int) -> list[Line]:
    """The final results that a headless run logged, each under a heading."""
    lines: list[Line] = []
    for session in snapshot.sessions:
        for number, answer in enumerate(session.answers, 1):
            title = f"Result {number} of {len(session.answers)}" + (" (an error)" if answer.failed else "")
            lines += [BLANK, heading(title, width), *wrap_long(sources.text(answer.text), width)]
    return lines
