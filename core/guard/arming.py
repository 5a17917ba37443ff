"""Carries a hand-over, and news of stopped agents, from one session to the one that its /clear begins.

The new session is not told the old one's id. So the old session leaves its id in a mark named after its client.
"""

from collections.abc import Callable

from tokwatch.core.guard import marks, news
from tokwatch.core.guard.marks import ARMED, NOTE_KEPT_FOR
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import SECOND

_CLEARED = "cleared"
_CLEARING_TAKES = 30 * SECOND
_MAY_BE_STALE = "It was written some time before the /clear, so later work and requests may be missing."


def arm(session: str, note: str, agent: str = CONTROLLER) -> None:
    marks.write(session, ARMED, f"{agent}\n{note}")


def renew(session: str, write_note: Callable[[str], str]) -> None:
    """Has an armed note written afresh, given its agent. The old one stays if that fails, or the hook is cut off."""
    agent, note = _armed(session)
    if note:
        arm(session, f"{_MAY_BE_STALE}\n\n{note}", agent)
        if fresh := write_note(agent):
            arm(session, fresh, agent)


def is_armed(session: str) -> bool:
    return marks.age_of(session, ARMED) <= NOTE_KEPT_FOR


def session_ended(session: str, client: str, by_clearing: bool) -> None:
    if by_clearing:
        marks.write(client, _CLEARED, session)
    else:
        marks.remove(session, ARMED)


def pass_on_news(client: str, new_session: str) -> None:
    if old := _just_cleared(client):
        news.pass_on(old, new_session)


def take_carried(client: str) -> str | None:
    """The armed hand-over, once. Call it last, because it forgets which session was cleared."""
    old = _just_cleared(client)
    if not marks.remove(client, _CLEARED) or not old:
        return None
    _, note = _armed(old)
    marks.remove(old, ARMED)
    return note or None


def _armed(session: str) -> tuple[str, str]:
    """Whose hand-over is armed, and the note. Both are empty if none is."""
    content = marks.read(session, ARMED) if is_armed(session) else None
    agent, _, note = (content or "").partition("\n")
    return agent, note


def _just_cleared(client: str) -> str | None:
    return marks.read(client, _CLEARED) if marks.age_of(client, _CLEARED) <= _CLEARING_TAKES else None
