"""The model calls of a group of sessions, each counted once under the agent that made it. Reports start from these."""

from msgspec import Struct

from tokwatch.core.costs.unlogged import unlogged_calls
from tokwatch.core.model.calls import Calls
from tokwatch.core.model.snapshot import Role
from tokwatch.core.model.streams import AgentKey
from tokwatch.core.projects import checkout_of
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.codec import storable
from tokwatch.core.store.history.file import home_key
from tokwatch.core.tree.plans import Plan, find_plans
from tokwatch.core.tree.session import Session


class SessionLabel(Struct, frozen=True, array_like=True, gc=False):
    id: str
    harness: str
    folder: str
    title: str
    short_id: str


class SessionSpend(Struct, array_like=True):
    name: SessionLabel
    account: str  # see `home_key`
    plans: list[Plan]
    unlogged: Calls | None


class AgentSpend(Struct, array_like=True):
    key: AgentKey
    session: str  # the first that holds it
    id: str
    name: str
    role: Role
    agent_type: str
    turns: Calls
    side: Calls  # its calls that are not turns
    first_context: int
    smallest_context: int
    from_history: list[str]  # the sessions whose transcript of it has gone
    streams: list[tuple[str, str]]  # the storable id of each that is on disk, and the agent's name in it
    is_fork: bool


class GroupSpend(Struct, array_like=True):
    """All the calls of one group of related sessions."""

    sessions: dict[str, SessionSpend]
    agents: list[AgentSpend]


def spend_of(sessions: list[Session], live: set[str], sources: Sources) -> GroupSpend:
    agents: dict[AgentKey, AgentSpend] = {}
    for session in sessions:
        for agent in session.agents:
            if agent.key not in agents:
                about = agent.key, session.id, agent.id, agent.name, agent.role, agent.agent_type
                on_disk = {part.session for part in agent.parts if not part.stream_log.from_history}
                gone = [part.session for part in agent.parts if part.session not in on_disk]
                streams = [(storable(p.stream.id), p.name) for p in agent.parts if not p.stream_log.from_history]
                agents[agent.key] = AgentSpend(*about, *agent.calls, gone, streams, agent.facts.is_fork)
    return GroupSpend(
        {session.id: _session_spend(session, session.id in live, sources) for session in sessions},
        list(agents.values()),
    )


def _session_spend(session: Session, is_live: bool, sources: Sources) -> SessionSpend:
    stream = next(iter(session.ledger.streams[session.id]))
    short_id = sources.of(stream).traits.short_id(session.id)
    return SessionSpend(
        name=SessionLabel(session.id, stream.harness, checkout_of(session.cwd), session.title, short_id),
        account=home_key(stream.harness, stream.home),
        plans=find_plans(session, is_live),
        unlogged=unlogged_calls(session),
    )
