"""A session's agents, each joined to its parent, its dispatch and its calls."""

from typing import Literal

from tokwatch.core.claude.layout import is_unique_agent_id
from tokwatch.core.claude.sidecars import Meta
from tokwatch.core.events import Dispatch
from tokwatch.core.read.digest import Digest
from tokwatch.core.read.track import Report, Track
from tokwatch.core.tree.ledger import CONTROLLER, Account, AgentKey, Ledger, Part, agent_key

# A helper is the client's own: a warm-up, a compaction or a side question. It is spend, but not a task.
Role = Literal["controller", "subagent", "teammate", "helper"]

_HELPERS = {"acompact-": "compaction", "aside_question-": "side question", "aprompt_suggestion-": "prompt suggestion"}
_NO_META = Meta()
_NO_TRACK = Track()


class Agent:
    __slots__ = ("_ledger", "dispatch", "id", "key", "meta", "name", "parent", "parts", "report", "role", "started")

    def __init__(self, ledger: Ledger, key: AgentKey) -> None:
        self._ledger = ledger
        self.key = key
        self.id = self.name = key[1]
        self.parts = [part for part in ledger.parts.get(key, ()) if part.digest.kind != "side"]
        if len(self.parts) > 1:
            self.parts.sort(key=lambda part: (part.track.started or part.digest.modified, part.path))
        self.meta = _merged(list(ledger.metas.get(key, {}).values()))
        self.started = (self.parts[0].track.started if self.parts else 0) or self.meta.written
        self.role: Role = "controller"
        self.parent: str | None = None
        self.dispatch: Dispatch | None = None
        self.report: Report | None = None

    @property
    def account(self) -> Account:
        return self._ledger.account(self.key)

    @property
    def track(self) -> Track:
        """Where the agent wrote last."""
        if len(self.parts) == 1:
            return self.parts[0].track
        return max(
            (part.track for part in reversed(self.parts)), key=lambda track: track.activity.time, default=_NO_TRACK
        )

    @property
    def prompted(self) -> Part | None:
        """The file that holds the agent's first prompt."""
        return next((part for part in self.parts if part.track.prompt_offset >= 0), None)

    @property
    def agent_type(self) -> str:
        if self.role == "controller":
            return CONTROLLER
        return self.meta.agent_type or (self.dispatch.agent_type if self.dispatch else "")

    @property
    def inherits_model(self) -> bool | None:
        """None where the files do not tell. An agent's definition may name a model that its dispatch did not."""
        if self.meta.inherits_model or self.meta.is_fork:
            return True
        return False if self.meta.model or (self.dispatch and self.dispatch.names_model) else None


class Session:
    def __init__(self, ledger: Ledger, session_id: str) -> None:
        self.id = session_id
        self.controller = Agent(ledger, agent_key(session_id, CONTROLLER))
        members = [Agent(ledger, key) for key in ledger.members.get(session_id, ()) if key != self.controller.key]
        members.sort(key=lambda agent: (agent.started, agent.id))
        self.subagents = members
        self._link(ledger)
        self.agents = [self.controller, *members]

    @property
    def digest(self) -> Digest | None:
        parts = self.controller.parts
        return max((part.digest for part in parts), key=lambda digest: digest.modified) if parts else None

    @property
    def cwd(self) -> str:
        return next((part.digest.cwd for agent in self.agents for part in agent.parts if part.digest.cwd), "")

    @property
    def title(self) -> str:
        digest = self.digest
        return (digest.title.title or digest.main.opening_words) if digest else ""

    def only_copied(self, agent: Agent) -> bool:
        """Whether the agent is here only because /branch copied its file."""
        turns = agent.account.turns
        return bool(turns.rows) and not turns.made_in(self.id).rows

    def _link(self, ledger: Ledger) -> None:
        spawners: dict[str, tuple[Agent, Dispatch]] = {}
        use_of: dict[str, str] = {}
        agent_of: dict[str, str] = {}
        reports: dict[str, Report] = {}
        for journal in ledger.journals.get(self.id, {}).values():
            reports |= {name: report._replace(time=journal.modified) for name, report in journal.main.reports.items()}
        for agent in (self.controller, *self.subagents):
            for part in agent.parts:
                for use_id, dispatch in part.track.dispatches.items():
                    if use_id != agent.meta.use_id:  # a fork's file starts with a copy of its own dispatch
                        spawners.setdefault(use_id, (agent, dispatch))
                for use_id, agent_id in part.track.launched.items():
                    use_of.setdefault(agent_id, use_id)
                    agent_of[use_id] = agent_id
                for name, report in part.track.reports.items():
                    if name != agent.meta.use_id and report >= reports.get(name, report):
                        reports[name] = report
        uses = {agent: agent.meta.use_id or use_of.get(agent.id, agent.id) for agent in self.subagents}
        unclaimed: dict[int, list[str]] = {}
        claimed = set(uses.values())
        for use_id, (_, dispatch) in reversed(spawners.items()):
            if use_id not in claimed:
                unclaimed.setdefault(dispatch.prompt_key, []).append(use_id)
        for agent in self.subagents:
            agent.id = agent_of.get(agent.id, agent.id)  # a headless log names an agent's events after its dispatch
        for agent, use_id in uses.items():
            prompted = agent.prompted
            if use_id not in spawners and prompted and unclaimed.get(prompted.track.prompt_key):
                use_id = unclaimed[prompted.track.prompt_key].pop()
            spawner, agent.dispatch = spawners.get(use_id, (self.controller, None))
            agent.parent = agent.meta.parent or spawner.id
            agent.report = max((reports[name] for name in (agent.id, use_id) if name in reports), default=None)
            agent.role, agent.name = _role_and_name(agent, prompted.track.opening_words if prompted else "")
        _root_strays(self.subagents)


def _merged(metas: list[Meta]) -> Meta:
    """After /clear an agent has a meta file in each session. The newest knows how it ended."""
    if len(metas) < 2:
        return metas[0] if metas else _NO_META
    metas.sort(key=lambda meta: (meta.written, meta.finished))
    described = next((meta for meta in metas if meta.description), metas[0])
    newest = metas[-1]
    return described._replace(finished=newest.finished, stopped_by_user=newest.stopped_by_user, written=newest.written)


def _role_and_name(agent: Agent, opening_words: str) -> tuple[Role, str]:
    description = agent.meta.description or (agent.dispatch.description if agent.dispatch else "")
    if "-" in agent.id:
        for prefix, name in _HELPERS.items():
            if agent.id.startswith(prefix) and not agent.meta.is_teammate:
                return "helper", name
    if not description and agent.meta is _NO_META:
        unprompted_call = not opening_words and not is_unique_agent_id(agent.id) and len(agent.track.ids) == 1
        if opening_words == "Warmup" or unprompted_call:
            return "helper", "warm-up"
    name = description or opening_words or agent.agent_type or f"agent {agent.id[:8]}"
    return "teammate" if agent.meta.is_teammate else "subagent", name


def _root_strays(subagents: list[Agent]) -> None:
    """An agent whose parent is missing, or whose parents form a circle, hangs from the controller."""
    by_id = {agent.id: agent for agent in subagents}
    rooted = {CONTROLLER}
    for agent in subagents:
        trail = {agent.id}
        while agent.parent not in rooted:
            if agent.parent is None or agent.parent not in by_id or agent.parent in trail:
                agent.parent = CONTROLLER
            else:
                agent = by_id[agent.parent]
                trail.add(agent.id)
        rooted |= trail
