"""Carries a hand-over, and news of stopped agents, from one session to the one that its /clear begins.

The new session is not told the old one's id. So the old session leaves its id in a mark named after its client.
"""

from tokwatch.core.guard import marks
from tokwatch.core.guard.marks import ARMED, LOST_CHILD, NOTE_KEPT_FOR
from tokwatch.core.words import SECOND

_CLEARED = "cleared"
_CLEARING_TAKES = 30 * SECOND


def arm(session: str, note: str) -> None:
    marks.write(session, ARMED, note)


def is_armed(session: str) -> bool:
    return marks.age_of(session, ARMED) <= NOTE_KEPT_FOR


def session_ended(session: str, client: str, by_clearing: bool) -> None:
    if by_clearing:
        marks.write(client, _CLEARED, session)
    else:
        marks.remove(session, ARMED)


def pass_on_news(client: str, new_session: str) -> None:
    if old := _just_cleared(client):
        for child in marks.steps_of(old, LOST_CHILD):
            marks.move(old, LOST_CHILD + child, new_session, LOST_CHILD + child)


def take_carried(client: str) -> str | None:
    """The armed hand-over, once. Call it last, because it forgets which session was cleared."""
    old = _just_cleared(client)
    if not marks.remove(client, _CLEARED) or not old:
        return None
    note = marks.read(old, ARMED) if is_armed(old) else None
    marks.remove(old, ARMED)
    return note


def _just_cleared(client: str) -> str | None:
    return marks.read(client, _CLEARED) if marks.age_of(client, _CLEARED) <= _CLEARING_TAKES else None
