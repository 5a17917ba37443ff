"""Builds an agent's `Row`: its state, tokens, cost and recent activity. Alerts are added later."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import find_rebuilds, startup_of
from tokwatch.core.model.calls import CONTEXT, Calls
from tokwatch.core.model.figures import CacheRebuild, StartupCost
from tokwatch.core.model.snapshot import GuardMessageAtTurn, Row
from tokwatch.core.model.streams import AgentKey, Locator
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.tree.ledger import OwnedCalls
from tokwatch.core.tree.plans import Plan, plan_task_of
from tokwatch.core.tree.presence import SessionLiveness
from tokwatch.core.tree.session import Agent, Session
from tokwatch.core.tree.states import Status, statuses


class _AgentFigures(NamedTuple):
    calls: OwnedCalls
    turns: Calls
    side: Calls
    peak_context: int
    totals: Totals
    in_session: Totals
    startup: StartupCost
    rebuilds: tuple[CacheRebuild, ...]


class RowMaker:
    """Builds agents' rows, and works out an agent's figures again only when its calls have changed."""

    def __init__(self, session: str, prices: Prices) -> None:
        self._session, self._prices = session, prices
        self._figures: dict[AgentKey, _AgentFigures] = {}

    def row(self, agent: Agent, status: Status, plans: list[Plan]) -> Row:
        figures = self._figures.get(agent.key)
        if figures is None or figures.calls is not agent.calls:
            figures = self._figures[agent.key] = self._figures_of(agent)
        turns, prompted, activity = figures.turns, agent.first_prompt_part, agent.activity()
        label = turns.label(-1) if turns.rows else None
        copied = sum(part.log.turn_count for part in agent.parts) - len(turns)
        recent, failing = activity.recent, activity.longest_failure()
        streaks = [*activity.streaks.values()]
        if copied:
            streaks = [streak for streak in streaks if streak.call.turn > copied]
            recent = [replace(call, turn=call.turn - copied) for call in recent if call.turn > copied]
            failing = failing if failing and failing.call.turn > copied else None
        streaks += [streak for streak in (failing, activity.repeat) if streak and streak not in streaks]
        spoke = next((part for part in reversed(agent.parts) if part.log.said_at >= 0), None)
        return Row(
            id=agent.id,
            parent=agent.parent,
            name=agent.name,
            role=agent.role,
            agent_type=agent.agent_type,
            model=label.model if label else agent.facts.model,
            effort=label.effort if label else "",
            inherits_model=agent.inherits_model,
            is_fork=agent.facts.is_fork,
            started=agent.started,
            run_began=agent.run_began,
            turns=turns,
            side=figures.side,
            context=turns.last_context(),
            peak_context=figures.peak_context,
            totals=figures.totals,
            in_session=figures.in_session,
            startup=figures.startup,
            rebuilds=figures.rebuilds,
            unreadable_replies=sum(len(part.log.unreadable) for part in agent.parts),
            recent=tuple(recent),
            edits=tuple(activity.edits.items()),
            repeat=activity.repeat,
            failing=failing,
            streaks=tuple(streaks),
            milestones=agent.milestones(),
            timers=tuple(sorted(agent.log.timers.values(), key=lambda timer: timer.every)),
            last_words=agent.log.words,
            last_reply=Locator(spoke.stream, spoke.log.said_at) if spoke else None,
            guard=tuple(act for act in _guard_messages(agent, copied) if act.turn >= 0),
            to_dos=tuple(agent.log.to_dos.values()),
            streams=tuple((part.stream, part.name) for part in agent.parts),
            copied_turns=copied,
            prompt=Locator(prompted.stream, prompted.log.prompt.at) if prompted and prompted.log.prompt else None,
            task=plan_task_of(agent, plans) if agent.role == "subagent" else None,
            **status._asdict(),
        )

    def _figures_of(self, agent: Agent) -> _AgentFigures:
        """Sums up an agent's calls: all of a subagent's, but only those that a controller made in this session."""
        calls, prices = agent.calls, self._prices
        turns = own_turns = calls.turns.made_in(self._session)
        side = own_side = calls.side.made_in(self._session)
        totals = in_session = self._sum(own_turns, own_side)
        if agent.role != "controller" and len(own_turns) + len(own_side) < len(calls.turns) + len(calls.side):
            turns, side, totals = calls.turns, calls.side, self._sum(calls.turns, calls.side)
        startup, peak = startup_of(own_turns, calls.first_context, prices), max(turns.column(CONTEXT), default=0)
        return _AgentFigures(calls, turns, side, peak, totals, in_session, startup, find_rebuilds(turns, prices))

    def _sum(self, turns: Calls, side: Calls) -> Totals:
        totals = self._prices.totals(turns)
        return total((totals, self._prices.totals(side))) if side.rows else totals


def rows_of(session: Session, prices: Prices, is_live: bool = False) -> list[Row]:
    """Builds a row for each agent of a session, the controller's first, without alerts or plan tasks."""
    found, maker = (
        statuses(session.controller, session.subagents, SessionLiveness(is_live), 0),
        RowMaker(session.id, prices),
    )
    own = (agent for agent in session.agents if agent is session.controller or not session.only_copied(agent))
    return [maker.row(agent, found[agent.id], []) for agent in own]


def _guard_messages(agent: Agent, copied: int) -> Iterator[GuardMessageAtTurn]:
    turns_before = -copied
    for part in agent.parts:
        yield from (replace(act, turn=act.turn + turns_before) for act in part.log.guard)
        turns_before += part.log.turn_count
