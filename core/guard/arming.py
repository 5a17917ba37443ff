"""Carries a hand-over, and news of stopped agents, from one session to the one that its /clear begins.

The new session is not told the old one's id. So the old session leaves its id in a mark named after its client. Where
two clients cannot be told apart and clear at once, neither gets a note.
"""

from collections.abc import Callable

from tokwatch.core.guard import marks, requests
from tokwatch.core.guard.marks import ARMED, NOTE_KEPT_FOR
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import SECOND

_CLEARED = "cleared-"  # a step of the client, before the old session's id. It holds the project's folder.
_CLEARING_TAKES = 30 * SECOND
_MAY_BE_STALE = "It was written some time before the /clear, so later work and requests may be missing."


def arm(session: str, note: str, agent: str = CONTROLLER) -> None:
    marks.write(session, ARMED, f"{agent}\n{note}")


def renew(session: str, write_note: Callable[[str], str]) -> None:
    """Rewrites an armed hand-over with `write_note(agent)`. The old one stays if that fails, or the hook is cut off."""
    agent, note = _armed(session)
    if note:
        arm(session, f"{_MAY_BE_STALE}\n\n{note}", agent)
        if fresh := write_note(agent):
            arm(session, fresh, agent)


def is_armed(session: str) -> bool:
    return marks.age_of(session, ARMED) <= NOTE_KEPT_FOR


def remove_notes() -> None:
    """Removes every hand-over that has not been delivered."""
    for subject, step in marks.all_marks():
        if step == ARMED:
            marks.remove(subject, step)


def session_ended(session: str, client: str, project: str, by_clearing: bool) -> None:
    if by_clearing:
        marks.write(client, _CLEARED + session, project)
    else:
        marks.remove(session, ARMED)


def session_started(session: str, client: str, project: str) -> str | None:
    """Passes the cleared session's news on to the new one, and returns its armed hand-over, only once."""
    old = _just_cleared(client, project)
    if not old or not marks.remove(client, _CLEARED + old):
        return None
    requests.pass_news_on(old, session)
    _, note = _armed(old)
    marks.remove(old, ARMED)
    return note or None


def _armed(session: str) -> tuple[str, str]:
    """Returns the agent whose hand-over waits for the next /clear, and the note. Both are empty if none does."""
    content = marks.read(session, ARMED) if is_armed(session) else None
    agent, _, note = (content or "").partition("\n")
    return agent, note


def _just_cleared(client: str, project: str) -> str | None:
    """Returns the session that this process has just cleared, or None if that could be one of several."""
    recent = [
        old for old in marks.steps_of(client, _CLEARED) if marks.age_of(client, _CLEARED + old) <= _CLEARING_TAKES
    ]
    if len(recent) > 1:
        recent = [old for old in recent if marks.read(client, _CLEARED + old) == project]
    return recent[0] if len(recent) == 1 else None
