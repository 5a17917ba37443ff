"""Stores holds: blocks that the spending brake or `tokwatch stop` puts on a session until the user types in it."""

from typing import Literal
from zlib import crc32

from msgspec import Struct

from tokwatch.core.guard import marks

# A hold is a mark of its session. The hook's quick path looks for this step.
_HELD = "held-"
# asking: the user has a question. refusing: the next wake-up, round or start is turned away.
# ending: nobody can answer, so agents save their work and are then stopped. capping: no further agent starts.
Manner = Literal["asking", "refusing", "ending", "capping", "stopped"]


class Hold(Struct, frozen=True):
    name: str  # the same for every hook that finds the same incident
    home: str  # a copy of the session in another config folder is not held
    manner: Manner
    rule: str  # a runaway's, "budget", or "stop" if the user asked for it
    agents: tuple[str, ...]  # the first carries it on screen. With none, it holds the whole session.
    reason: str
    last_request: int  # when a person had last typed. A later prompt lifts the hold.
    since: int = 0  # the time of the last call before it
    worth: float = 0

    def concerns(self, agent: str) -> bool:
        return not self.agents or agent in self.agents


def hold_id(*parts: object) -> str:
    return f"{crc32(ascii(parts).encode()):08x}"


def put_hold(session: str, hold: Hold) -> None:
    marks.write_json(session, _HELD + hold.name, hold)


def lift_hold(session: str, hold: Hold) -> None:
    marks.remove(session, _HELD + hold.name)


def holds_on(session: str, home: str) -> list[Hold]:
    """Returns the session's stored holds, skipping damaged ones. It includes any that a later prompt has made void."""
    found = (marks.read_json(session, _HELD + name, Hold) for name in sorted(marks.steps_of(session, _HELD)))
    return [hold for hold in found if hold and hold.home == home]


def stop_session(session: str, home: str, last_request: int, say: str = "") -> None:
    """Stores a hold that stops every agent of the session at its next tool call, and blocks wake-ups by timers."""
    reason = "the user asked for that" + (f", and says: {say}" if say else "")
    put_hold(session, Hold(hold_id(home, "stop"), home, "stopped", "stop", (), reason, last_request))
