"""What each plan spent, and what was spent after it. A plan that goes on in several forks is one plan."""

from collections import defaultdict
from typing import NamedTuple

from tokwatch.core.history.selection import Selected, SessionName, Stretch, name_of
from tokwatch.core.judge.plans import OPEN, Plan, find_plans
from tokwatch.core.read.calls import CONTEXT, TIME, Calls
from tokwatch.core.tree.ledger import AgentKey
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.totals import Totals, median, total


class Size(NamedTuple):
    turns: int
    tokens: int


class PlanSpend(NamedTuple):
    session: SessionName  # the first
    plan: Plan
    controller: Totals
    subagents: Totals
    after: Totals
    agents: list[Size]
    controller_turns: int
    median_context: float


class _Tally:
    def __init__(self) -> None:
        self.controller: list[Totals] = []
        self.subagents: list[Totals] = []
        self.after: list[Totals] = []
        self.agents: dict[AgentKey, Size] = {}
        self.contexts: list[int] = []

    def add(self, stretch: Stretch, calls: Calls, totals: Totals) -> None:
        agent = stretch.agent
        if agent.role == "controller":
            self.controller.append(totals)
            self.contexts += calls.column(CONTEXT) if stretch.are_turns else ()
            return
        self.subagents.append(totals)
        if agent.role != "helper":
            turns, tokens = self.agents.get(agent.key, (0, 0))
            self.agents[agent.key] = Size(turns + len(calls) * stretch.are_turns, tokens + totals.tokens)


def plan_spends(selected: Selected, priced: list[tuple[Stretch, Totals]], prices: Prices) -> list[PlanSpend]:
    """A plan with no selected call in or after it is left out."""
    windows, firsts = _windows(selected)
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for stretch, whole in priced:
        for plan in windows.get(stretch.session.id, ()):
            during = stretch.calls.between(plan.start, plan.end)
            if during.rows:
                tallies[plan.record_id].add(
                    stretch, during, whole if during is stretch.calls else prices.totals(during)
                )
            if during is stretch.calls:
                break
            if (after := stretch.calls.between(plan.end, plan.after_end)).rows:
                tallies[plan.record_id].after.append(whole if after is stretch.calls else prices.totals(after))
    return [
        PlanSpend(
            *firsts[record_id],
            total(tally.controller),
            total(tally.subagents),
            total(tally.after),
            list(tally.agents.values()),
            len(tally.contexts),
            median(tally.contexts),
        )
        for record_id, tally in tallies.items()
    ]


def _windows(selected: Selected) -> tuple[dict[str, list[Plan]], dict[str, tuple[SessionName, Plan]]]:
    """Each session's plans, and each plan's first session."""
    copies: dict[str, list[tuple[Session, Plan]]] = defaultdict(list)
    for session in selected.sessions:
        for plan in find_plans(session, session.id in selected.live):
            copies[plan.record_id].append((session, plan))
    windows: dict[str, list[Plan]] = defaultdict(list)
    firsts = {}
    for record_id, found in copies.items():
        # Where one fork stops short, the plan has not ended: it went on in another.
        known = [plan for _, plan in found if plan.end != OPEN or not plan.inferred]
        last = max(known, key=lambda plan: plan.end, default=found[0][1])
        for session, plan in found:
            windows[session.id].append(plan._replace(end=last.end) if plan.inferred else plan)
        first = min((session for session, _ in found), key=_first_own_call) if len(found) > 1 else found[0][0]
        firsts[record_id] = name_of(first), last
    return windows, firsts


def _first_own_call(session: Session) -> tuple[int, str]:
    return min(session.controller.account.turns.made_in(session.id).column(TIME), default=OPEN), session.id
