"""What an agent is doing, and what the guard has asked of it or done to it, in a few words."""

from typing import NamedTuple

from tokwatch.core.assess.alerts import describe_awaited, need_words
from tokwatch.core.model.events import GuardMessage
from tokwatch.core.model.snapshot import AT_WORK, CLOCK_STEP, Row, SessionView
from tokwatch.core.sources.commands import call_label
from tokwatch.core.words import MINUTE, age, plural
from tokwatch.tui.text.kit.spans import Line, Span, clip, first_fitting, fit, width_of

_OUTCOME_ICONS = {"ok": "✓", "failed": "✗", "refused": "✗ refused:"}
_CALLS_THAT_ARE_NEWS = 4
_ACTS = {
    "note": ("wrap-up sent", "accent"),
    "denial": ("denied by tokwatch", "warning"),
    "stop": ("stopped by tokwatch", "warning"),
    "hold": ("held by tokwatch", "warning"),
    "news": ("told by tokwatch", "accent"),
}


def activity_cell(row: Row, now: int, width: int) -> Span:
    elapsed = now - row.since if row.since else 0
    files = f" · {plural(len(row.edits), 'file')}" if row.edits else ""
    if row.ended:
        when = f" {age(elapsed)} ago" if elapsed >= MINUTE else ""
        ending, why = row.state + when, f": {row.doing}" if row.doing else ""
        if stuck := next((alert for alert in row.alerts if alert.rule == "stuck"), None):
            long, short = f"{ending}{why}, {stuck.brief}", f"{row.state}, {stuck.brief}"
            return first_fitting((f"{long}: {stuck.evidence}", long, short, stuck.brief), width), "dim"
        return first_fitting((ending + why + files, ending + why, ending, row.state), width), "dim"
    if row.state == "waiting" and row.request != "held":
        waited = age(now - row.asked_at if row.asked_at else elapsed)
        question = row.need == "answer" and describe_awaited(row)
        need = fit(f"asks: {question}", width - len(waited) - 3) if question else need_words(row, briefly=True)
        return first_fitting((f"{need} · {waited}", need), width), "accent"
    if row.waits_for:  # the children's rows have the ages that matter
        return fit(row.doing, width), ""
    text, style = _activity(row)
    separator = " · " if " " in text else " "
    when = separator + age(elapsed - elapsed % CLOCK_STEP) if elapsed >= CLOCK_STEP else ""
    if row.state == "running" and width_of(text + files + when) <= width:
        return text + files + when, style
    if row.recent and row.recent[-1].start.kind == "shell" and width_of(text + when) > width:
        text = text.removeprefix(f"{row.recent[-1].start.name} ")  # the command says more than the tool
    if style == "failed" and elapsed < MINUTE and width_of(text + when) > width:
        return fit(text, width), style
    return fit(text, width - len(when)) + when, style


def _activity(row: Row) -> Span:
    """What the agent is doing: a run of failures, else the running call, else the last call and its outcome."""
    if row.state not in AT_WORK or not row.recent:
        return row.doing or row.state, ""
    streak, last = row.failing, row.recent[-1]
    if streak and streak.count > 1:
        is_stuck = any(alert.rule == "stuck" for alert in row.alerts)
        if is_stuck or streak.call in row.recent[-_CALLS_THAT_ARE_NEWS:]:
            return f"✗ {streak.count}× {call_label(streak.call.start)}", "failed"
    # A dispatch returns while its agent works on, so a tick would mislead.
    if not row.is_thinking or last.outcome == "running" or last.start.kind == "dispatch":
        return row.doing, ""
    return f"{_OUTCOME_ICONS[last.outcome]} {call_label(last.start)}", "" if last.outcome == "ok" else "failed"


class GuardStatus(NamedTuple):
    long: str
    short: str
    style: str


def guard_status(row: Row) -> GuardStatus | None:
    """A label for the guard's most serious action, done or pending, since the agent last started, or None."""
    kinds = [act.event.kind for act in row.guard if act.event.time >= row.run_began]
    if row.request == "held" or (row.ended and "hold" in kinds):
        return GuardStatus("held", "held", "warning")
    if row.ended:
        return GuardStatus("stopped", "stopped", "dim") if "stop" in kinds else None
    if row.request == "stopping":
        return GuardStatus("stopping", "stopping", "warning")
    if denials := kinds.count("denial"):
        return GuardStatus(f"denied ×{denials}", f"denied×{denials}", "warning")
    if row.ignored_for:
        return GuardStatus(f"ignored for {plural(row.ignored_for, 'turn')}", "↩ignored", "warning")
    if row.request == "pending":
        return GuardStatus("wrap-up pending", "↩pending", "accent")
    if row.request == "delivered" or "note" in kinds:
        return GuardStatus("wrap-up sent", "↩sent", "accent")
    return None


def keys_to_end(row: Row, session: SessionView) -> dict[str, str]:
    """The keys that can end this agent, and what each does. Wrap-up is left out once the guard has acted."""
    if not session.traits.has_guard or row.role == "helper" or row.ended:
        return {}
    if row.role != "subagent":
        return {"x": "stop"} if row.urgency and not (row.limit or row.is_past) else {}
    return {"x": "stop"} if guard_status(row) else {"w": "wrap up", "x": "stop"}


def guard_action_line(turn: int, act: GuardMessage, width: int) -> Line:
    what, style = _ACTS[act.kind]
    words = f"  {act.words}" if act.kind in ("news", "hold") else ""
    return clip([(f"{max(turn, 0):>4} ", "dim"), (f"↩ {what}", style), (words, "dim")], width)
