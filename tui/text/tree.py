"""The tree printed once, as `tokwatch show` gives it."""

from tokwatch.core.judge.detail import text_at
from tokwatch.core.judge.snapshot import URGENCY, SessionView
from tokwatch.core.live.monitor import Snapshot
from tokwatch.core.words import amount
from tokwatch.tui.text import header
from tokwatch.tui.text.outline import Options, outline
from tokwatch.tui.text.spans import BLANK, Line, heading, paragraphs, wrap
from tokwatch.tui.text.table import LEVEL_STYLES, Table, session_name


def tree_text(snapshot: Snapshot, width: int, options: Options) -> list[Line]:
    sessions, table = snapshot.sessions, Table(width)
    lines = header.title_lines(snapshot, width)
    lines += header.drift_lines(snapshot, width)
    for _, row in header.alarming_rows(sessions):
        for alert in row.alerts:
            if style := LEVEL_STYLES[URGENCY[alert.level]]:
                lines += wrap(alert.message, width, style, ("▲ ", style))
    for session in sessions:
        style = header.VERDICT_STYLES[session.advice.verdict]
        lead = f"↻ {session_name(session, snapshot)}: " if snapshot.every_live else "↻ "
        lines += wrap(session.advice.message, width, style, (lead, style))
    lines += [BLANK, table.titles(), *(table.line(entry, snapshot) for entry in outline(sessions, options))]
    notes = [line for session in sessions for line in _notes(session, snapshot, width)]
    notes += [line for flaw in header.flaws(snapshot) for line in wrap(flaw, width, "warning")]
    if notes:
        lines += [BLANK, *notes]
    return lines + [line for session in sessions for line in _answers(session, width)]


def _notes(session: SessionView, snapshot: Snapshot, width: int) -> list[Line]:
    lines: list[Line] = []
    for row in (session.rows[agent] for agent in reversed(session.order)):
        for alert in row.alerts:
            if row.ended and row.role != "controller" and alert.level != "hint":
                lines += wrap(alert.message, width, "dim", ("▲ ", "warning dim"))
    if session.totals.calls:
        whose = f"{session_name(session, snapshot)}: " if snapshot.every_live else ""
        lines += wrap(whose + header.overhead_sentence(session.overhead, session.totals), width, "dim")
    if any(row.totals is not row.in_session for row in session.rows.values()):
        lines += wrap(
            "* The row includes calls in other sessions, which the share and the total leave out.", width, "dim"
        )
    if session.unattributed.tokens:
        rest = amount(session.unattributed.tokens)
        lines += wrap(
            f"The total holds {rest} tokens, mostly output, that the log reports only as a sum.", width, "dim"
        )
    return lines


def _answers(session: SessionView, width: int) -> list[Line]:
    lines: list[Line] = []
    for number, (place, failed) in enumerate(session.answers, 1):
        lines += [
            BLANK,
            heading(f"Result {number} of {len(session.answers)}" + (" (an error)" if failed else ""), width),
        ]
        lines += paragraphs(text_at(place), width)
    return lines
