"""The user's requests to one agent, to wrap up or to stop, and the news for its parent once it is stopped."""

import os

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.errors import UserError
from tokwatch.core.guard import marks
from tokwatch.core.model.clients import ClientTraits
from tokwatch.core.model.snapshot import RequestState, Row, SessionView
from tokwatch.core.sources.protocol import Source
from tokwatch.core.sources.records import Decoder

_LOST = "lost-"  # a step of the session, before the stopped agent's id. The hook's quick path looks for it.
_STEPS: tuple[RequestState, ...] = ("delivered", "pending", "stopping")  # if an agent has several, the last one shows


def ask_to_wrap_up(agent: str, seen_at: int | None = None) -> None:
    """Leaves a wrap-up request for the agent's run that was under way at the time `seen_at`; by default, now."""
    marks.write(agent, "pending", "" if seen_at is None else str(seen_at))


def ask_to_stop(agent: str, seen_at: int) -> None:
    marks.write(agent, "stopping", str(seen_at))


def no_guard_message(traits: ClientTraits) -> str:
    return f"The guard is Claude Code's, and does not run in {traits.name}. {traits.how_to_stop}"


def guard_obstacle(source: Source, cwd: str) -> str | None:
    """Says why the guard cannot work for a session that started in this folder, or returns None if it can."""
    try:
        if obstacle := source.hook_obstacle(cwd):
            return obstacle
        marks.write(str(os.getpid()), "probe")
    except UserError as error:
        return str(error)
    finally:
        marks.remove(str(os.getpid()), "probe")
    return None


def drop_requests_before(agent: str, run_began: int) -> None:
    for step in _STEPS:
        if _made_at(agent, step) < run_began:
            marks.remove(agent, step)


def is_to_stop(agent: str) -> bool:
    return marks.read(agent, "stopping") is not None


def take_wrap_up(agent: str) -> bool:
    return marks.move(agent, "pending", agent, "delivered")


def states_by_agent() -> dict[str, RequestState]:
    made = marks.all_marks()
    return {agent: step for step in _STEPS for agent, made_step in made if made_step == step}


def with_requests(view: SessionView) -> SessionView:
    """Returns the view with `request` set on each running agent that was asked to wrap up or stop."""
    progress = states_by_agent() if len(view.active) > 1 else {}
    rows = [view.rows[agent] for agent in view.active if agent in progress]
    asked = {
        row.id: replace(row, request=progress[row.id])
        for row in rows
        if _made_at(row.id, progress[row.id]) >= row.run_began
    }
    return view._replace(rows={**view.rows, **asked}) if asked else view


def _made_at(agent: str, step: str) -> int:
    seen_at = marks.read(agent, step) or ""
    return int(seen_at) if seen_at.isdecimal() else marks.written_at(agent, step)


class StopNews(Struct):
    agent: str
    parent: str  # empty for the controller
    why: str
    run_began: int
    turn: int

    def is_outdated(self, row: Row) -> bool:
        """Whether the agent was resumed, or went on and finished. The one turn of a wake-up is no further work."""
        return row.run_began > self.run_began or (row.state == "done" and len(row.turns) > self.turn + 1)


def post_news(session: str, stop: StopNews) -> None:
    """Leaves news for a stopped agent's parent, whom the client tells that it completed. It is left once a run."""
    if marks.make(stop.agent, f"stopped-in-run-{stop.run_began}"):
        marks.write(session, _LOST + stop.agent, msgspec.json.encode(stop).decode())


def waiting_news(session: str) -> list[StopNews]:
    contents = (marks.read(session, _LOST + agent) or "" for agent in sorted(marks.steps_of(session, _LOST)))
    return [stop for content in contents if (stop := Decoder(StopNews).one(content))]


def take_news(session: str, stop: StopNews) -> bool:
    """Removes news in order to deliver it, and returns False if another hook has taken it first."""
    return marks.remove(session, _LOST + stop.agent)


def pass_news_on(session: str, new_session: str) -> None:
    for agent in marks.steps_of(session, _LOST):
        marks.move(session, _LOST + agent, new_session, _LOST + agent)
