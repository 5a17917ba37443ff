"""The lines above and below the tree: the title, the totals, the advice, and what could not be read."""

import math
from collections.abc import Iterable

from tokwatch.core.model.figures import Overhead
from tokwatch.core.model.limits import Meter
from tokwatch.core.model.snapshot import PlanStatus, RestartAdvice, SessionView, Snapshot, Verdict
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.words import HOUR, amount, clean, estimate, percent, plural
from tokwatch.tui.text.kit.spans import BLANK, Line, Span, clip, first_fitting, fit, justify, line_width, width_of
from tokwatch.tui.text.monitor.alerts import alarming_rows, key_hint_spans
from tokwatch.tui.text.monitor.limits import gauge_wordings, used_elsewhere_note
from tokwatch.tui.text.monitor.table import session_name

VERDICT_STYLES: dict[Verdict, str] = {"continue": "dim", "soon": "", "wait": "accent", "restart": "accent bold"}
_ONE_LINE_FROM = 110
_ROOM_FOR_THE_NAME, _ROOM_BESIDE_A_GAUGE = 60, 48  # columns kept for the title where it shares a line with the figures
_ADVICE_LASTS = HOUR  # after a session has ended
_SHORTEST_TITLE = 8


def title_lines(snapshot: Snapshot, width: int) -> list[Line]:
    """The session's title and totals. How many lines they take depends only on the width, so the tree stays put."""
    sessions = snapshot.sessions
    if snapshot.every_live:
        name, about, progress, status = plural(len(sessions), "live session"), "", "", ""
    else:
        session = sessions[0]
        name = session.project or session.traits.short_id(session.id)
        about, progress = session.title, _plan_progress(session.plan)
        if snapshot.looked_for != session.traits.name:  # it could have been another client's
            name += f" ({session.traits.harness})"
        status = "live" if snapshot.reason == "named" else snapshot.reason
        if not session.live and snapshot.reason != "newest on disk":
            status = "ended"
    end: list[Span] = [(status, "dim")]
    below: list[Line] = []
    if width < _ONE_LINE_FROM:
        below.append([(_totals_and_limits_text(snapshot, width), "")])
    else:
        has_gauge = any(session.meter.limits for session in sessions)
        figures = _totals_and_limits_text(snapshot, width - (_ROOM_BESIDE_A_GAUGE if has_gauge else _ROOM_FOR_THE_NAME))
        end.append((("   " if status else "") + figures, ""))
    # The session's title gives way before the progress does.
    room = width - line_width(end) - 2 - width_of(f"{name} · {progress} · " if progress else f"{name} · ")
    about = fit(about, room) if room >= min(_SHORTEST_TITLE, width_of(about)) else ""
    return [
        justify([(name, "bold"), ("".join(f" · {part}" for part in (about, progress) if part), "")], end, width),
        *below,
    ]


def _plan_progress(plan: PlanStatus | None) -> str:
    if not plan or not plan.running:
        return ""
    if plan.total:
        return f"{plan.done} of {plural(plan.total, 'task')}"
    return f"{plural(plan.done, 'task')} done" if plan.done else plan.task.lower()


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


def advice_line(snapshot: Snapshot, width: int, is_under_an_alert: bool = False) -> Line:
    """The line of advice on when to /clear. Below an alert, it is blank if it is not urgent or repeats that alert."""
    session = advised_session(snapshot)
    if session is None:
        return BLANK
    if session.id in snapshot.unread_controllers:
        return BLANK if is_under_an_alert else [("↻ reading the controller…", "dim")]
    lead = f"↻ {session_name(session, snapshot)}: " if len(snapshot.sessions) > 1 else "↻ "
    advice, room = session.advice, width - width_of(lead)
    if session.is_armed:
        when = advice.brief if advice.verdict == "wait" else f"type {session.traits.clear}"
        text = first_fitting((f"Hand-over armed: {when}", f"Armed: {when}"), room)
        return clip([(lead + text, "accent bold")], width)
    is_told = advice.is_about_a_limit and top_alert_limit_reset(snapshot)
    if is_under_an_alert and advice.verdict in ("continue", "soon") and (is_told or not advice.is_about_a_limit):
        return BLANK
    keys = key_hint_spans({"h": "hand-over"}) if advice.verdict != "continue" and not advice.is_about_a_limit else []
    if width_of(advice.brief) + line_width(keys) > room:
        keys = []
    text = advice.brief if is_told else first_fitting(advice_wordings(advice), room - line_width(keys))
    return clip([(lead + text, VERDICT_STYLES[advice.verdict]), *keys], width)


def advised_session(snapshot: Snapshot) -> SessionView | None:
    """The session whose advice the header shows: the one that most needs a restart, or None."""
    advised = [session for session in snapshot.sessions if needs_advice(session, snapshot.now)]
    verdicts = list(VERDICT_STYLES)
    return max(advised, key=lambda session: (session.is_armed, verdicts.index(session.advice.verdict)), default=None)


def needs_advice(session: SessionView, now: int) -> bool:
    """Whether restart advice is of use: the session is live, or was active within the last hour."""
    return session.live or now - session.controller.since < _ADVICE_LASTS


def advice_wordings(advice: RestartAdvice) -> list[str]:
    """The ways to word the advice, from long to short."""
    cache = f" · {advice.cache_note}" if advice.cache_note else ""
    if advice.is_all_clear:
        return [
            *[advice.reason + cache, advice.reason] * advice.reason_stands_alone,
            advice.brief + cache,
            advice.brief,
        ]
    wordings = [advice.message, f"{advice.brief}: {advice.reason}{cache}"]
    if advice.short_reason:
        wordings.append(f"{advice.brief}: {advice.short_reason}")
    break_even = advice.arithmetic.break_even if advice.arithmetic else None
    if break_even is not None and advice.verdict != "continue" and not advice.is_about_a_limit:
        payback = f"{advice.brief}: pays back in {plural(math.ceil(break_even), 'turn')}"
        wordings += [payback + cache, payback]
    return [*wordings, advice.brief + cache, advice.brief]


def missing_data_notes(snapshot: Snapshot) -> list[str]:
    """A note for each thing that keeps the figures from being complete, such as an unreadable file."""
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


def _totals_and_limits_text(snapshot: Snapshot, width: int) -> str:
    """The header's totals and a subscriber's limit gauge, fitted to the width. The totals are shortened first."""
    totals, shorter = _totals_wordings(snapshot)
    accounts = _meters_by_client(snapshot)
    if not accounts:
        return first_fitting(totals, width)
    is_named = len({session.traits.harness for session in snapshot.sessions}) > 1
    each = [
        [f"{harness} {text}" if is_named else text for text in gauge_wordings(meter, snapshot.now)]
        for harness, meter in accounts.items()
    ]
    in_full, *gauges = *map(" · ".join, zip(*each, strict=True)), each[0][-1]
    usual, elsewhere = gauges[0], used_elsewhere_note(*accounts.values()) if len(accounts) == 1 else ""
    choices = [f"{totals[0]} · {in_full}{elsewhere}"]
    choices += [f"{text} · {usual}{note}" for note in (elsewhere, "") for text in totals]
    choices += [f"{text} · {gauge}" for gauge in gauges for text in (totals[-1], *shorter)]
    return first_fitting(choices, width)


def top_alert_limit_reset(snapshot: Snapshot) -> int | None:
    """If the top alert is about a usage limit, returns that limit's reset time, which identifies it. Otherwise None."""
    leading = (row.alerts[0] for _, row in alarming_rows(snapshot.sessions)[:1])
    return next((alert.episode for alert in leading if alert.rule == "limit"), None)


def _meters_by_client(snapshot: Snapshot) -> dict[str, Meter]:
    """Each client's usage limits for the header, the most used first. A limit that the top alert shows is left out."""
    told, accounts = top_alert_limit_reset(snapshot), dict[str, Meter]()
    limits = [(limit, each) for each in snapshot.sessions for limit in each.meter.limits if limit.resets != told]
    for _, session in sorted(limits, key=lambda pair: -pair[0].used):
        untold = tuple(limit for limit, each in limits if each is session)
        accounts.setdefault(session.traits.harness, session.meter._replace(limits=untold))
    return accounts


def _totals_wordings(snapshot: Snapshot) -> tuple[list[str], list[str]]:
    """Returns two lists of texts for the totals, longest first: with cost and tokens/min, and fallbacks without."""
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
