"""Carries a hand-over from one session to the one that its /clear begins, once.

The new session is not told the old one's id. So the note passes from the old session to its client as that session
ends, and from the client to the next session that it starts.
"""

from tokwatch.core.guard import marks
from tokwatch.core.guard.marks import ARMED, CARRIED, NOTE_KEPT_FOR
from tokwatch.core.words import SECOND

_CLEARING_TAKES = 30 * SECOND


def arm(session: str, note: str) -> None:
    marks.write(session, ARMED, note)


def is_armed(session: str) -> bool:
    return marks.age_of(session, ARMED) <= NOTE_KEPT_FOR


def session_ended(session: str, client: str, by_clearing: bool) -> None:
    note = marks.read(session, ARMED) if by_clearing and is_armed(session) else None
    marks.remove(client, CARRIED)
    if marks.remove(session, ARMED) and note:
        marks.write(client, CARRIED, note)


def take_carried(client: str) -> str | None:
    note = marks.read(client, CARRIED) if marks.age_of(client, CARRIED) <= _CLEARING_TAKES else None
    return note if marks.remove(client, CARRIED) else None
