"""News of a stopped agent. The client reports such an agent as completed, so the hook tells its parent otherwise."""

import msgspec
from msgspec import Struct

from tokwatch.core.guard import marks
from tokwatch.core.model.snapshot import Row
from tokwatch.core.sources.records import Decoder

_LOST = "lost-"  # a step of the session, before the stopped agent's id. The hook's quick path looks for it.


class Stop(Struct):
    agent: str
    parent: str  # empty for the controller
    why: str
    run_began: int
    turn: int

    def is_outdated(self, row: Row) -> bool:
        """Whether the agent was resumed, or went on and finished. The one turn of a wake-up is no further work."""
        return row.run_began > self.run_began or (row.state == "done" and len(row.turns) > self.turn + 1)


def post(session: str, stop: Stop) -> None:
    """Once for a run, though parallel calls and wake-ups are each stopped."""
    if marks.make(stop.agent, f"stopped-in-run-{stop.run_began}"):
        marks.write(session, _LOST + stop.agent, msgspec.json.encode(stop).decode())


def waiting(session: str) -> list[Stop]:
    contents = (marks.read(session, _LOST + agent) or "" for agent in sorted(marks.steps_of(session, _LOST)))
    return [stop for content in contents if (stop := Decoder(Stop).one(content))]


def take(session: str, stop: Stop) -> bool:
    """Of several hooks that run at once, only one gets it."""
    return marks.remove(session, _LOST + stop.agent)


def pass_on(session: str, new_session: str) -> None:
    for agent in marks.steps_of(session, _LOST):
        marks.move(session, _LOST + agent, new_session, _LOST + agent)
