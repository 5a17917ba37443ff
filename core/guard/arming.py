"""Carries a hand-over note, and news of stopped agents, across a /clear to the new session.

The new session is not told the old one's id, so the old one leaves it in a marker file named after the client process.
If two clients cannot be told apart and clear at once, neither gets a note.
"""

from collections.abc import Callable
from typing import NamedTuple

from tokwatch.core.guard import marks, requests
from tokwatch.core.guard.marks import ARMED, NOTE_KEPT_FOR
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.words import SECOND, clean

_CLEARED = "cleared-"  # a step of the client, before the old session's id. It holds the project's folder.
_CLEARING_TAKES = 30 * SECOND
_MAY_BE_STALE = "It was written some time before the /clear, so later work and requests may be missing."


class PendingHandover(NamedTuple):
    agent: str
    say: str
    note: str


def arm(session: str, note: str, agent: str = CONTROLLER, say: str = "") -> None:
    """Saves a hand-over note to deliver after the session's next /clear. `say` is the user's line, kept on rewrites."""
    marks.write(session, ARMED, f"{agent}\t{clean(say, requests.LONGEST_SAY)}\n{note}")


def disarm(session: str) -> bool:
    """Removes the hand-over note saved for the session's next /clear, and returns whether there was one."""
    was_armed = is_armed(session)
    return marks.remove(session, ARMED) and was_armed


def refresh_note(session: str, write_note: Callable[[str, str], str]) -> None:
    """Refreshes the note saved for /clear with `write_note(agent, say)`. The old one stays if that does not finish."""
    agent, say, note = armed(session)
    if note:
        arm(session, f"{_MAY_BE_STALE}\n\n{note}", agent, say)
        if fresh := write_note(agent, say):
            arm(session, fresh, agent, say)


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
    """After a /clear, moves news of stopped agents to the new session, and returns the saved hand-over note, once."""
    old = _just_cleared(client, project)
    if not old or not marks.remove(client, _CLEARED + old):
        return None
    requests.move_stop_news(old, session)
    note = armed(old).note
    marks.remove(old, ARMED)
    return note or None


def armed(session: str) -> PendingHandover:
    """Returns the hand-over that waits for the session's next /clear. Its fields are empty if none does."""
    content = marks.read(session, ARMED) if is_armed(session) else None
    head, _, note = (content or "").partition("\n")
    agent, _, say = head.partition("\t")
    return PendingHandover(agent, say, note)


def _just_cleared(client: str, project: str) -> str | None:
    """Returns the session that this process has just cleared, or None if that could be one of several."""
    recent = [
        old for old in marks.steps_of(client, _CLEARED) if marks.age_of(client, _CLEARED + old) <= _CLEARING_TAKES
    ]
    if len(recent) > 1:
        recent = [old for old in recent if marks.read(client, _CLEARED + old) == project]
    return recent[0] if len(recent) == 1 else None
