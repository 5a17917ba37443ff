"""The lines above and below the tree: totals, the leading alerts, the advice, and what could not be read."""

import math
from collections.abc import Iterable

from tokwatch.core.model.figures import Overhead
from tokwatch.core.model.snapshot import Advice, Reason, Row, SessionView, Snapshot, Verdict
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import amount, clean, estimate, percent, plural
from tokwatch.tui.text.spans import Line, clip, first_fitting, fit, spread, width_of, wrap
from tokwatch.tui.text.table import LEVEL_STYLES, fit_name, session_name

VERDICT_STYLES: dict[Verdict, str] = {"continue": "dim", "soon": "", "wait": "accent", "restart": "accent bold"}
_ONE_LINE_FROM = 110


def title_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """Always as many for one width, so that the tree below stays put."""
    sessions = snapshot.sessions
    if snapshot.every_live:
        name, about, status = plural(len(sessions), "live session"), "", ""
    else:
        session = sessions[0]
        name = session.project or session.id[:8]
        task = session.plan.task.lower() if session.plan and session.plan.running else ""
        about = "".join(f" · {part}" for part in (session.title, task) if part)
        status = _status(snapshot.reason, session, width)
    title = [(name, "bold"), (about, "")]
    if width < _ONE_LINE_FROM:
        return [spread(title, [(status, "dim")], width), [(_totals_text(snapshot, width), "")]]
    return [spread(title, [(f"{status}   " if status else "", "dim"), (_totals_text(snapshot, width - 50), "")], width)]


def _status(reason: Reason, session: SessionView, width: int) -> str:
    if reason == "newest on disk":
        return reason
    if not session.live:
        return "ended"
    here = "live here" if width < 60 else "live in this folder"
    return {"live here": here, "live above": f"live in {session.project}", "newest live": "newest live session"}.get(
        reason, "live"
    )


def unlogged_sentence(unlogged: Totals) -> str:
    figures = f"{amount(unlogged.tokens)} more, {cost_text(unlogged)}"
    return f"The client's own total has {figures}, in calls that left no line, such as prompt suggestions."


def cost_text(totals: Totals) -> str:
    return estimate(totals.cost) + (" + unpriced" if totals.partly_priced else "")


def overhead_sentence(overhead: Overhead, totals: Totals) -> str:
    paid_again, reread, cost, _ = overhead
    if not paid_again and not reread:
        return ""
    again = f", and paying it again for each subagent {amount(paid_again)}" if paid_again else ""
    price = f", {estimate(cost)}" if cost and not totals.unpriced_calls else ""
    share = percent(paid_again + reread, totals.tokens)
    return f"Re-reading start-up context took {amount(reread)}{again}: {share} of all tokens{price}."


def alert_lines(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    """At most `room` lines, the most urgent first."""
    drift = drift_lines(snapshot, width)
    return drift + _agent_alerts(snapshot, width, room - len(drift))


def drift_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """One line if any usage could not be read, else none."""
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


def advice_line(snapshot: Snapshot, width: int) -> Line:
    """Of several sessions, that of the one which most needs a restart."""
    session = max(snapshot.sessions, key=lambda session: list(VERDICT_STYLES).index(session.advice.verdict))
    if session.id in snapshot.unread_controllers:
        return [("↻ reading the controller…", "dim")]
    lead = f"↻ {session_name(session, snapshot)}: " if len(snapshot.sessions) > 1 else "↻ "
    text = first_fitting(advice_wordings(session.advice), width - width_of(lead))
    return clip([(lead + text, VERDICT_STYLES[session.advice.verdict])], width)


def advice_wordings(advice: Advice) -> list[str]:
    """From long to short."""
    cache = f" · {advice.cache_note}" if advice.cache_note else ""
    wordings = [advice.message, f"{advice.brief}: {advice.reason}{cache}"]
    break_even = advice.arithmetic.break_even if advice.arithmetic else None
    if break_even is not None and advice.verdict != "continue" and not advice.is_about_a_limit:
        turns = plural(math.ceil(break_even), "turn")
        wordings += [
            f"{advice.brief}: {payback}{note}"
            for note in (cache, "")
            for payback in (f"a restart pays for itself in {turns}", f"pays back in {turns}")
        ]
    elif advice.reason_stands_alone:
        wordings.append(advice.reason)
    return [*wordings, advice.brief + cache, advice.brief]


def flaws(snapshot: Snapshot) -> list[str]:
    """All that keeps the figures from being complete."""
    notes = []
    if snapshot.unread_files:
        notes.append(f"reading {plural(snapshot.unread_files, 'more file')}…")
    elif any(
        not session.live and not any(row.started for row in session.rows.values()) for session in snapshot.sessions
    ):
        notes.append("the session's transcript is empty or gone")
    if missing := [name for session in snapshot.sessions for name in session.missing]:
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        notes.append(f"transcript missing, so the total is too low: {missing[0]}{more}")
    notes += line_flaws(snapshot.damaged_lines, snapshot.too_long_lines)
    return notes + file_flaws(snapshot.unreadable)


def file_flaws(unreadable: Iterable[tuple[str, str]]) -> list[str]:
    return [f"cannot read ({reason}): {clean(path, 1000)}" for path, reason in unreadable]


def line_flaws(damaged: int, too_long: int) -> list[str]:
    counted = ((damaged, "damaged line", ""), (too_long, "line", " skipped as too long"))
    return [plural(count, noun) + rest for count, noun, rest in counted if count]


def _totals_text(snapshot: Snapshot, width: int) -> str:
    totals = total(session.totals for session in snapshot.sessions)
    if not totals.calls and any(session.unreadable_replies for session in snapshot.sessions):
        return "tokens unknown"
    resent = sum(session.overhead.resent for session in snapshot.sessions)
    unlogged = sum(session.unlogged.tokens for session in snapshot.sessions if session.unlogged)
    burn = sum(session.burn for session in snapshot.sessions)
    tokens = ("…" if snapshot.unread_files else "") + amount(totals.tokens)
    reread = f" · {percent(totals.cache_read + resent, totals.tokens, 1)} re-read" if totals.calls else ""
    cost, rate = f" · {cost_text(totals)}", f" · {amount(burn)}/min" if burn else ""
    beside = f" +{amount(unlogged)} unlogged" if unlogged else ""
    wordings = (f"{tokens} tokens{beside}{reread}", f"{tokens} tokens{beside}", tokens + beside, tokens)
    return first_fitting((wording + cost + rate for wording in wordings), width)


def alarming_rows(sessions: tuple[SessionView, ...]) -> list[tuple[SessionView, Row]]:
    return sorted(
        ((session, row) for session in sessions for row in session.alarming), key=lambda pair: -pair[1].urgency
    )


def _agent_alerts(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    rows = [row for _, row in alarming_rows(snapshot.sessions)]
    if not rows or room < 1:
        return []
    lines: list[Line] = []
    for position, row in enumerate(rows[:room], 1):
        style = LEVEL_STYLES[row.urgency]
        more = f" +{len(rows) - room}" if position == room < len(rows) else ""
        whole = wrap(row.alerts[0].message + more, width, style, ("▲ ", style))
        fits = len(whole) <= room - len(lines) - (min(len(rows), room) - position)
        lines += whole if fits else [[("▲ " + brief_alert(row, width - 2 - len(more)) + more, style)]]
    return lines


def brief_alert(row: Row, width: int) -> str:
    """The name gives way before the evidence does."""
    briefs = [alert.brief for alert in row.alerts if alert.level != "hint"]
    evidence = ": " + first_fitting((", ".join(briefs), briefs[0]), max(width - 2 - width_of(row.name), len(briefs[0])))
    return fit(fit_name(row.name, max(width - len(evidence), 4)) + evidence, width)
