"""The lines above and below the tree: totals, the leading alerts, the advice, and what could not be read."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from tokwatch.core.assess.alerts import need_words
from tokwatch.core.model.figures import Overhead
from tokwatch.core.model.snapshot import (
    Advice,
    Alert,
    ChoiceReason,
    PlanStatus,
    Row,
    SessionView,
    Snapshot,
    Verdict,
    pressing_first,
)
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import HOUR, amount, clean, estimate, percent, plural
from tokwatch.tui.text.kit.spans import (
    BLANK,
    DOT,
    Line,
    Span,
    clip,
    first_fitting,
    fit,
    line_width,
    spread,
    width_of,
    wrap,
)
from tokwatch.tui.text.monitor.guard import ways_to_end
from tokwatch.tui.text.monitor.limits import elsewhere_note, gauge_wordings, is_locked_out
from tokwatch.tui.text.monitor.table import LEVEL_STYLES, fit_name, session_name

VERDICT_STYLES: dict[Verdict, str] = {"continue": "dim", "soon": "", "wait": "accent", "restart": "accent bold"}
_ONE_LINE_FROM = 110
_ROOM_FOR_THE_NAME, _ROOM_BESIDE_A_GAUGE = 60, 48  # columns kept for the title where it shares a line with the figures
_ADVICE_LASTS = HOUR  # after a session has ended
_SHORTEST_TITLE = 8
_SHORTEST_NAME = 11
_SHORTEST_EVIDENCE = 12
_ENDING_IT_HELPS = ("limit", "stuck", "ignored", "loop", "turns", "outlier", "context")


def title_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """The number of lines depends only on the width, so that the tree below stays put."""
    sessions = snapshot.sessions
    if snapshot.every_live:
        name, about, progress, status = plural(len(sessions), "live session"), "", "", ""
    else:
        session = sessions[0]
        name = session.project or session.traits.short_id(session.id)
        about, progress = session.title, _progress(session.plan)
        if snapshot.looked_for != session.traits.name:  # it could have been another client's
            name += f" ({session.traits.harness})"
        status = _status(snapshot.reason, session, width)
    end: list[Span] = [(status, "dim")]
    below: list[Line] = []
    if width < _ONE_LINE_FROM:
        below.append([(_figures_text(snapshot, width), "")])
    else:
        has_gauge = any(session.meter.limits for session in sessions)
        figures = _figures_text(snapshot, width - (_ROOM_BESIDE_A_GAUGE if has_gauge else _ROOM_FOR_THE_NAME))
        end.append((("   " if status else "") + figures, ""))
    # The session's title gives way before the progress does.
    room = width - line_width(end) - 2 - width_of(f"{name} · {progress} · " if progress else f"{name} · ")
    about = fit(about, room) if room >= min(_SHORTEST_TITLE, width_of(about)) else ""
    return [
        spread([(name, "bold"), ("".join(f" · {part}" for part in (about, progress) if part), "")], end, width),
        *below,
    ]


def _progress(plan: PlanStatus | None) -> str:
    if not plan or not plan.running:
        return ""
    if plan.total:
        return f"{plan.done} of {plural(plan.total, 'task')}"
    return f"{plural(plan.done, 'task')} done" if plan.done else plan.task.lower()


def _status(reason: ChoiceReason, session: SessionView, width: int) -> str:
    if reason == "newest on disk":
        return reason
    if not session.live:
        return "ended"
    if width < 60:
        return "live" if reason == "named" else reason
    wordings = {
        "live here": "live in this folder",
        "live above": f"live in {session.project}",
        "newest live": "newest live session",
    }
    return wordings.get(reason, "live")


def unlogged_sentence(unlogged: Totals) -> str:
    figures = f"{amount(unlogged.tokens)} more, {cost_text(unlogged)}"
    return f"The client's own total has {figures}, in calls that left no line, such as prompt suggestions."


def cost_text(totals: Totals) -> str:
    return estimate(totals.cost) + (" + unpriced" if totals.partly_priced else "")


def overhead_sentence(overhead: Overhead, totals: Totals) -> str:
    paid_again, reread, cost, _ = overhead
    if not paid_again and not reread:
        return ""
    again = f", and {amount(paid_again)} to start subagents" if paid_again else ""
    price = f", {estimate(cost)}" if cost and not totals.unpriced_calls else ""
    share = percent(paid_again + reread, totals.tokens)
    return f"Start-up context took {share} of all tokens{price}: {amount(reread)} in re-reads{again}."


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
    session = advised_session(snapshot)
    if session is None:
        return BLANK
    if session.id in snapshot.unread_controllers:
        return [("↻ reading the controller…", "dim")]
    lead = f"↻ {session_name(session, snapshot)}: " if len(snapshot.sessions) > 1 else "↻ "
    advice, room = session.advice, width - width_of(lead)
    if session.is_armed:
        clear = session.traits.clear
        when = advice.brief if advice.verdict == "wait" else f"type {clear}"
        text = first_fitting((f"Hand-over armed: {when}", f"Armed: {when}"), room)
        return clip([(lead + text, "accent bold")], width)
    keys = _key_spans({"h": "hand-over"}) if advice.verdict != "continue" and not advice.is_about_a_limit else []
    if width_of(advice.brief) + line_width(keys) > room:
        keys = []
    text = first_fitting(advice_wordings(advice), room - line_width(keys))
    return clip([(lead + text, VERDICT_STYLES[advice.verdict]), *keys], width)


def advised_session(snapshot: Snapshot) -> SessionView | None:
    """Of several sessions, the one which most needs a restart."""
    advised = [session for session in snapshot.sessions if wants_advice(session, snapshot.now)]
    verdicts = list(VERDICT_STYLES)
    return max(advised, key=lambda session: (session.is_armed, verdicts.index(session.advice.verdict)), default=None)


def wants_advice(session: SessionView, now: int) -> bool:
    """There is nothing to restart in a session that ended long ago."""
    return session.live or now - session.controller.since < _ADVICE_LASTS


def advice_wordings(advice: Advice) -> list[str]:
    """From long to short."""
    cache = f" · {advice.cache_note}" if advice.cache_note else ""
    wordings = [advice.message, f"{advice.brief}: {advice.reason}{cache}"]
    if advice.short_reason:
        wordings.append(f"{advice.brief}: {advice.short_reason}")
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


def _figures_text(snapshot: Snapshot, width: int) -> str:
    """The totals, and a subscriber's gauge. The totals give way first."""
    totals, shorter = _totals_wordings(snapshot)
    by_use = sorted((each for each in snapshot.sessions if each.meter.limits), key=_fullest)
    accounts = {session.traits.harness: session for session in by_use}  # of each client, the one nearest a limit
    if not accounts:
        return first_fitting(totals, width)
    advised = advised_session(snapshot)
    advice_has_reset = advised is not None and advised.advice.is_about_a_limit
    metered = sorted(accounts.values(), key=lambda session: -_fullest(session))
    in_full, *gauges = _gauges(metered, snapshot, tells_reset=not advice_has_reset)
    usual, elsewhere = gauges[0], elsewhere_note(metered[0].meter) if len(metered) == 1 else ""
    choices = [f"{totals[0]} · {in_full}{elsewhere}"]
    choices += [f"{text} · {usual}{note}" for note in (elsewhere, "") for text in totals]
    choices += [f"{text} · {gauge}" for gauge in gauges for text in (totals[-1], *shorter)]
    return first_fitting(choices, width)


def _fullest(session: SessionView) -> float:
    return max(limit.used for limit in session.meter.limits)


def _gauges(metered: list[SessionView], snapshot: Snapshot, tells_reset: bool) -> list[str]:
    """Wordings from long to short. With several clients each account is named; the shortest has only the first."""
    if len({session.traits.harness for session in snapshot.sessions}) == 1:
        return gauge_wordings(metered[0].meter, snapshot.now, tells_reset)
    named = [
        [f"{session.traits.harness} {text}" for text in gauge_wordings(session.meter, snapshot.now, tells_reset)]
        for session in metered
    ]
    return [*(" · ".join(texts) for texts in zip(*named, strict=True)), named[0][-1]]


def _totals_wordings(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Returns wordings of the totals from long to short, and shorter ones that leave out the rate, then the cost."""
    run = None if snapshot.every_live else snapshot.sessions[0].run
    totals = run.totals if run else total(session.totals for session in snapshot.sessions)
    if not totals.calls and any(session.unreadable_replies for session in snapshot.sessions):
        return ["tokens unknown"], []
    resent = sum(session.overhead.resent for session in snapshot.sessions)
    unlogged = sum(session.unlogged.tokens for session in snapshot.sessions if session.unlogged)
    burn = sum(session.burn for session in snapshot.sessions)
    tokens = ("…" if snapshot.unread_files else "") + amount(totals.tokens)
    reread = f" · {percent(totals.cache_read + resent, totals.tokens, 1)} re-read" if totals.calls else ""
    cost, rate = f" · {cost_text(totals)}", f" · {amount(burn)}/min" if burn else ""
    beside = f" +{amount(unlogged)} unlogged" if unlogged else ""
    wordings = (f"{tokens} tokens{beside}{reread}", f"{tokens} tokens{beside}", tokens + beside, tokens)
    if run:
        tokens = f"run of {len(run.sessions)}: {tokens}"
        saved = f" · restart saved ≈{amount(run.saved_tokens)}" if run.saved_tokens > 0 else ""
        wordings = (f"{tokens} tokens{beside}{saved}", tokens + saved, f"{tokens} tokens", tokens)
    return [wording + cost + rate for wording in wordings], [tokens + cost, tokens]


def alarming_rows(sessions: tuple[SessionView, ...]) -> list[tuple[SessionView, Row]]:
    """The most pressing first. An agent that waits for the user is among them before its alert is due."""
    found = []
    for session in sessions:
        rows = {row.id: told for row in session.alarming if (told := without_repeats(row, session)).urgency}
        for row in (session.rows[agent] for agent in session.active):
            if row.state == "waiting" and not any(alert.rule == "waiting" for alert in row.alerts):
                need = need_words(row)
                rows[row.id] = replace(row, alerts=(Alert("waiting", "warning", row.name, need, need), *row.alerts))
        found += [(session, row) for row in rows.values()]
    return sorted(found, key=lambda pair: pressing_first(pair[1]))


def without_repeats(row: Row, session: SessionView) -> Row:
    """While a limit is reached, drops the alerts for its refusals, and its reset, which the advice or title has."""
    if not any(limit.reached for limit in session.meter.limits):
        return row
    alerts = []
    for alert in row.alerts:
        if alert.rule == "limit":
            alerts.append(alert._replace(finding=alert.without_reset or alert.finding))
        elif alert.rule != "failed" or not is_locked_out(row, session):
            alerts.append(alert)
    return replace(row, alerts=tuple(alerts))


def alert_mark(row: Row) -> Span:
    """What a line about the row's alerts begins with, and the style of that line."""
    return ("? ", "accent bold") if row.alerts[0].rule == "waiting" else ("▲ ", LEVEL_STYLES[row.urgency])


def _agent_alerts(snapshot: Snapshot, width: int, room: int) -> list[Line]:
    rows = alarming_rows(snapshot.sessions)
    lines: list[Line] = []
    for position, (session, row) in enumerate(rows[: max(room, 0)], 1):
        more = f" +{len(rows) - room}" if position == room < len(rows) else ""
        height = room - len(lines) - (min(len(rows), room) - position)
        lines += _alert_text(_named_by_session(row, session, snapshot), session, more, width, height)
    return lines


def _named_by_session(row: Row, session: SessionView, snapshot: Snapshot) -> Row:
    """Among several sessions, a controller goes by its session's name."""
    if row.role != "controller" or len(snapshot.sessions) == 1:
        return row
    name = session_name(session, snapshot)
    return replace(row, name=name, alerts=tuple(a._replace(subject=a.subject and name) for a in row.alerts))


def _alert_text(row: Row, session: SessionView, more: str, width: int, height: int) -> list[Line]:
    """All of an agent's alerts as one item. What needs the user is always one line; the rest may wrap."""
    first, (mark, style) = row.alerts[0], alert_mark(row)
    room = width - len(mark) - len(more)
    others = _other_alerts(row)
    offered = keys_that_act(row, session)
    keys, first_key = _key_spans(offered), _key_spans(dict(list(offered.items())[:1]))
    wordings = [(first.message + others, keys)]
    if first.needs_the_user:
        gist = brief_alert(row, room)
        wordings += [(first.message, keys), (gist, keys), (gist, first_key)]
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
            return [[(mark + text + more, style), *shown_keys]]
    whole = wrap(first.message + more, width, style, (mark, style))
    if len(whole) <= height and first.rule not in ("waiting", "stuck", "limit"):
        return whole
    return [[(mark + brief_alert(row, room) + more, style)]]


def keys_that_act(row: Row, session: SessionView) -> dict[str, str]:
    """The keys that an alert's line offers, and what each does."""
    would_help = row.state == "running" and row.request != "stopping" and row.alerts[0].rule in _ENDING_IT_HELPS
    return ways_to_end(row, session) if would_help else {}


def _key_spans(keys: dict[str, str]) -> list[Span]:
    return [span for key, does in keys.items() for span in (DOT, (key, "bold"), (f" {does}", "dim"))]


def brief_alert(row: Row, width: int) -> str:
    """The row's alerts in one short line. The name is cut before the evidence is."""
    if row.alerts[0].rule in ("waiting", "stuck"):
        return _gist(row, width)
    if row.alerts[0].rule == "limit":
        return _limit_gist(row, width)
    if row.alerts[0].rule == "failed" and row.was_stopped_by_the_guard and row.turns.rows:
        return _stopped_gist(row, width)
    briefs = [alert.brief for alert in row.alerts if alert.level != "hint"]
    evidence = ": " + first_fitting((", ".join(briefs), briefs[0]), max(width - 2 - width_of(row.name), len(briefs[0])))
    return fit(fit_name(row.name, max(width - len(evidence), 4)) + evidence, width)


def _stopped_gist(row: Row, width: int) -> str:
    when = f": stopped at turn {len(row.turns)}"
    gists = (f"{when}; each turn re-read {amount(row.context)}", when, ": stopped")
    gist = first_fitting(gists, max(width - min(width_of(row.name), 16), len(gists[-1])))
    return fit(fit_name(row.name, max(width - len(gist), 4)) + gist, width)


def _limit_gist(row: Row, width: int) -> str:
    """Names the agent that uses most, which need not be the row's."""
    alert, others = row.alerts[0], _other_alerts(row)
    room = width - len(alert.brief) - 2
    if not alert.evidence or room < 4:
        return first_fitting((alert.brief + others, alert.brief), width)
    who = f"{alert.brief}: {fit_name(alert.evidence, room)}"
    most = " used most" if alert.level == "critical" else " is using most"
    return first_fitting((who + most + others, who + most, who), width)


def _gist(row: Row, width: int) -> str:
    """For a stuck or waiting agent: who, what is wrong, and with which command."""
    alert = row.alerts[0]
    what, about = " " + (need_words(row, briefly=True) if alert.rule == "waiting" else alert.brief), alert.evidence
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
