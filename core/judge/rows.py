"""One agent's row, before any rule has looked at it."""

from typing import NamedTuple

from tokwatch.core.judge.costs import Rebuild, Startup, startup_of
from tokwatch.core.judge.plans import Plan, task_of
from tokwatch.core.judge.snapshot import Place, Row
from tokwatch.core.judge.tally import Tallies
from tokwatch.core.read.calls import Calls
from tokwatch.core.tree.ledger import Account, AgentKey
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.session import Agent
from tokwatch.core.tree.states import Status
from tokwatch.core.tree.totals import Totals, total


class _Figures(NamedTuple):
    account: Account
    turns: Calls
    context: int
    peak_context: int
    totals: Totals
    in_session: Totals
    startup: Startup
    rebuilds: tuple[Rebuild, ...]


class RowMaker:
    """Works out an agent's figures again only when its calls have changed."""

    def __init__(self, session: str, prices: Prices) -> None:
        self._session, self._prices = session, prices
        self._tallies = Tallies(prices)
        self._figures: dict[AgentKey, _Figures] = {}

    def row(self, agent: Agent, status: Status, plans: list[Plan]) -> Row:
        figures = self._figures.get(agent.key)
        if figures is None or figures.account is not agent.account:
            figures = self._figures[agent.key] = self._work_out(agent)
        turns, prompted = figures.turns, agent.prompted
        label = turns.label(-1) if turns.rows else None
        return Row(
            id=agent.id,
            parent=agent.parent,
            name=agent.name,
            role=agent.role,
            agent_type=agent.agent_type,
            model=label.model if label else agent.meta.model.replace("inherit", ""),
            effort=label.effort if label else "",
            inherits_model=agent.inherits_model,
            state=status.state,
            doing=status.doing,
            started=agent.started,
            since=status.since,
            turns=turns,
            context=figures.context,
            peak_context=figures.peak_context,
            totals=figures.totals,
            in_session=figures.in_session,
            startup=figures.startup,
            rebuilds=figures.rebuilds,
            unreadable_replies=sum(part.track.unreadable_replies for part in agent.parts),
            prompt=Place(prompted.path, prompted.track.prompt_offset) if prompted else None,
            task=task_of(agent, plans) if agent.role == "subagent" else None,
        )

    def _work_out(self, agent: Agent) -> _Figures:
        account, first_context = agent.account, agent.account.first_context
        turns = own_turns = account.turns.made_in(self._session)
        own_compactions = account.compactions.made_in(self._session)
        tally = own = self._tallies.of((agent.key, self._session), own_turns, first_context)
        totals = in_session = self._plus(own.totals, own_compactions)
        if agent.role != "controller" and (own_turns, own_compactions) != (account.turns, account.compactions):
            turns, tally = account.turns, self._tallies.of(agent.key, account.turns, first_context)
            totals = self._plus(tally.totals, account.compactions)
        startup = startup_of(own_turns, first_context, own.startup_reads, self._prices)
        context = turns.first_context(backwards=True)
        return _Figures(account, turns, context, tally.peak_context, totals, in_session, startup, tally.rebuilds)

    def _plus(self, totals: Totals, compactions: Calls) -> Totals:
        return total((totals, self._prices.totals(compactions))) if compactions.rows else totals
