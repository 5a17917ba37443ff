"""The agent that the cursor goes to until the user moves it."""

from collections.abc import Container, Sequence

from tokwatch.core.model.snapshot import AT_WORK, Row, SessionView, pressing_first
from tokwatch.tui.text.outline import Key

_LEAD = 1.25  # times the tokens that it takes to draw the cursor from an agent with an equal claim
_WAITING, _ALARMING, _WORKING = range(3)


def worth_watching(sessions: Sequence[SessionView], shown: Container[Key], present: Key | None) -> Key | None:
    """What needs the user, or else the subagent at work that has used most."""
    claims = {}
    for session in sessions:
        for agent in (*session.active, *session.just_failed):
            key, row = (session.id, agent), session.rows[agent]
            if key in shown and (claim := _claim(row)):
                claims[key] = claim, -row.totals.tokens * (_LEAD if key == present else 1)
    return min(claims, key=claims.__getitem__, default=None)


def _claim(row: Row) -> tuple[object, ...]:
    """The least is the strongest. Empty for an agent that has none."""
    if row.state == "waiting":
        return _WAITING, row.asked_at
    if row.urgency:
        rank, is_quiet, _ = pressing_first(row)
        return _ALARMING, rank, is_quiet
    return (_WORKING,) if row.state in AT_WORK and row.role in ("subagent", "teammate") else ()
