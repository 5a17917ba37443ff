"""The agent that the cursor goes to until the user moves it."""

from collections.abc import Container, Sequence

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView, pressing_first
from tokwatch.tui.text.outline import Key

_LEAD = 1.25  # the cursor leaves its agent only for one that has used this many times its tokens
_WAITING, _ALARMING, _WORKING = range(3)


def worth_watching(sessions: Sequence[SessionView], shown: Container[Key], present: Key | None) -> Key | None:
    """What needs the user, or else the subagent at work that has used most."""
    priorities = {}
    for session in sessions:
        for agent in (*session.active, *session.just_failed):
            key, row = (session.id, agent), session.rows[agent]
            if key in shown and (priority := _priority(row)):
                priorities[key] = priority, -row.totals.tokens * (_LEAD if key == present else 1)
    return min(priorities, key=priorities.__getitem__, default=None)


def _priority(row: Row) -> tuple[object, ...]:
    """A sort key, lowest first. Empty for an agent that is not worth watching."""
    if row.state == "waiting":
        return _WAITING, row.asked_at
    if row.urgency:
        rank, is_quiet, _ = pressing_first(row)
        return _ALARMING, rank, is_quiet
    return (_WORKING,) if row.state in AT_WORK and row.role in ("subagent", "teammate") else ()
