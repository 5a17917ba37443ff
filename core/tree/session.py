"""A session's agents, each joined to its parent, its dispatch and its calls."""

from collections import defaultdict

from msgspec.structs import replace

from tokwatch.core.model.calls import TIME
from tokwatch.core.model.events import OWN, AgentFacts, Dispatched
from tokwatch.core.model.runaways import Milestones
from tokwatch.core.model.snapshot import Role
from tokwatch.core.model.streams import CONTROLLER, AgentKey, agent_key, is_unique_agent_id
from tokwatch.core.store.activity import ToolActivity
from tokwatch.core.store.logs import AgentLog, ReportedEnding, StreamLog
from tokwatch.core.tree.ledger import AgentInStream, Ledger, OwnedCalls
from tokwatch.core.words import title_of_prompt

_ALIKE_FOR = 24  # characters, which is about what a narrow pane shows of a name
_NO_FACTS = AgentFacts()
_NO_LOG = AgentLog()


class Agent:
    """One agent of a session, with all the streams that hold its history."""

    def __init__(self, ledger: Ledger, key: AgentKey) -> None:
        self._ledger = ledger
        self.key = key
        self.id = self.name = key[1]
        self.parts = [part for part in ledger.parts.get(key, ()) if part.stream.kind != "side"]
        self.parts.sort(key=lambda part: (part.log.started or part.stream_log.version.modified, part.stream.id))
        self.facts = _merged_facts(list(ledger.facts.get(key, {}).values()))
        self.started = (self.parts[0].log.started if self.parts else 0) or self.facts.written
        self.role: Role = "controller"
        self.parent: str | None = None
        self.above: Agent | None = None  # its parent, if that is a subagent
        self.dispatch: Dispatched | None = None
        self.report: ReportedEnding | None = None

    @property
    def calls(self) -> OwnedCalls:
        return self._ledger.calls_of(self.key)

    @property
    def log(self) -> AgentLog:
        """The log of the stream in which the agent wrote last."""
        if len(self.parts) == 1:
            return self.parts[0].log
        return max((part.log for part in reversed(self.parts)), key=lambda log: log.last_active, default=_NO_LOG)

    @property
    def has_transcript(self) -> bool:
        """Whether any stream has records of the agent. An emptied transcript does not count."""
        return any(part.stream_log.started or part.log.started or part.log.ids for part in self.parts)

    @property
    def first_prompt_part(self) -> AgentInStream | None:
        """The agent's record in the stream that holds its first prompt, or None."""
        return next((part for part in self.parts if part.log.prompt), None)

    @property
    def run_began(self) -> int:
        """When the agent was last resumed, or zero. A prompt that opens a later stream, as after /clear, counts too."""
        later_prompts = (part.log.prompt for part in self.parts[1:])
        reopenings = [prompt.time for prompt in later_prompts if prompt and prompt.sender != "client"]
        return max([*reopenings, *(part.log.run_began for part in self.parts)], default=0)

    @property
    def opening(self) -> str:
        return next((part.log.prompt.opening for part in self.parts if part.log.prompt), "")

    @property
    def description(self) -> str:
        return self.facts.description or (self.dispatch.description if self.dispatch else "")

    @property
    def agent_type(self) -> str:
        if self.role == "controller":
            return CONTROLLER
        return self.facts.agent_type or (self.dispatch.agent_type if self.dispatch else "")

    @property
    def inherits_model(self) -> bool | None:
        """Whether the agent uses its parent's model, or None if the records do not tell."""
        if self.facts.inherits_model or self.facts.is_fork:
            return True
        return False if self.facts.model or (self.dispatch and self.dispatch.names_model) else None

    def activity(self) -> ToolActivity:
        """Returns the agent's tool activity over its whole run, even if a /clear split it between streams."""
        whole, turns = None, 0
        for log in (part.log for part in self.parts):
            if whole and log.tool_events is not None:
                whole = whole.continued(log.tool_events, turns)
            elif log.activity:
                recent = [replace(call, turn=call.turn + turns) for call in log.activity.recent] if turns else None
                edits = (whole.edits if whole else {}) | log.activity.edits
                streaks = (whole.streaks if whole else {}) | log.activity.streaks
                whole = replace(log.activity, recent=recent, edits=edits, streaks=streaks) if recent else log.activity
            turns += log.turn_count
        return whole or ToolActivity()

    def milestones(self) -> Milestones:
        """Merges the times of the agent's prompts, edits and wake-ups. Only a main agent's prompts count as human."""
        whole = Milestones()
        for part in self.parts:
            own = part.log.milestones
            if part.stream.kind == "controller" and part.name == OWN:
                whole.requests += own.requests
            whole.requests += [answered for _, answered in own.questions]
            whole.changes += own.changes
            whole.new_calls += own.new_calls
            whole.wake_ups += own.wake_ups
            whole.questions += own.questions
        return whole


class Session:
    def __init__(self, ledger: Ledger, session_id: str) -> None:
        self.id, self.ledger = session_id, ledger
        self.controller = Agent(ledger, agent_key(session_id, CONTROLLER))
        members = [Agent(ledger, key) for key in ledger.members.get(session_id, ()) if key != self.controller.key]
        self.subagents = sorted(members, key=lambda agent: (agent.started, agent.id))
        self._unseen: list[Dispatched] = []  # of agents that were launched, and of which no stream is there
        self._link_to_parents()
        self.subagents = [agent for agent in self.subagents if not _is_stray_line(agent)]
        _give_names(self.subagents)
        _adopt_orphans(self.subagents)
        self.agents = [self.controller, *self.subagents]

    @property
    def stream_log(self) -> StreamLog | None:
        logs = (part.stream_log for part in self.controller.parts)
        return max(logs, key=lambda log: log.version.modified, default=None)

    @property
    def cwd(self) -> str:
        return next((part.stream_log.cwd for agent in self.agents for part in agent.parts if part.stream_log.cwd), "")

    @property
    def title(self) -> str:
        log = self.stream_log
        if log is None:
            return ""
        return log.title.title if log.title else log.agents[OWN].command or title_of_prompt(self.controller.opening)

    @property
    def prompt_key(self) -> int:
        """A hash of the whole first prompt, or of the slash command that began the session."""
        log = self.controller.parts[0].log if self.controller.parts else _NO_LOG
        return log.command_key or (log.prompt.key if log.prompt else 0)

    def missing(self, before: int = 2**62) -> list[str]:
        """Returns the names of agents that began before that time and have no transcript."""
        return [name for began, name in self.gaps() if began < before]

    def gaps(self) -> list[tuple[int, str]]:
        """Returns the start time and the name of each agent that has no transcript."""
        lacking = (agent for agent in self.subagents if not agent.has_transcript)
        gaps = [(agent.dispatch.time if agent.dispatch else agent.started, agent.name) for agent in lacking]
        gaps += [(dispatch.time, dispatch.description or "an agent") for dispatch in self._unseen]
        # Old clients warm up as they start, and leave an empty transcript if the user then types nothing.
        witnesses = (agent for agent in self.subagents if agent.role != "helper" or not self.controller.parts)
        starts = [agent.started for agent in witnesses if any(part.session == self.id for part in agent.parts)]
        return [(min(starts), "the controller"), *gaps] if starts and not self.controller.has_transcript else gaps

    def only_copied(self, agent: Agent) -> bool:
        """Whether the agent made no turn in this session, and appears in it only because a fork copied its stream."""
        turns = agent.calls.turns
        return bool(turns.rows) and not turns.made_in(self.id).rows

    def _link_to_parents(self) -> None:
        spawners: dict[str, tuple[Agent, Dispatched]] = {}
        use_of: dict[str, str] = {}
        agent_of: dict[str, str] = {}
        for agent in (self.controller, *self.subagents):
            for part in agent.parts:
                for use_id, dispatch in part.log.dispatches.items():
                    if use_id != agent.facts.use_id:  # a fork's stream starts with a copy of its own dispatch
                        spawners.setdefault(use_id, (agent, dispatch))
                for use_id, launch in part.log.launches.items():
                    use_of.setdefault(launch.agent_id, use_id)
                    agent_of[use_id] = launch.agent_id
        uses = {a: a.facts.use_id or use_of.get(_teammate_id(a) or a.id, a.id) for a in self.subagents}
        unclaimed: dict[int, list[str]] = defaultdict(list)
        claimed, reports = set(uses.values()), self._reported_endings()
        for use_id, (_, dispatch) in reversed(spawners.items()):
            if use_id not in claimed:
                unclaimed[dispatch.prompt_key].append(use_id)
        for agent in self.subagents:
            agent.id = agent_of.get(agent.id, agent.id)  # a headless log names an agent's events after its dispatch
        for agent, use_id in uses.items():
            prompt = next((part.log.prompt for part in agent.parts if part.log.prompt), None)
            if use_id not in spawners and prompt and unclaimed.get(prompt.key):
                use_id = unclaimed[prompt.key].pop()
            spawner, agent.dispatch = spawners.get(use_id, (self.controller, None))
            agent.parent = agent.facts.parent or spawner.id
            agent.report = max((reports[name] for name in (agent.id, use_id) if name in reports), default=None)
            agent.role = _infer_role(agent)
        present = {agent.id for agent in self.subagents}
        left_over = (spawners[use_id] for use_ids in unclaimed.values() for use_id in use_ids)
        self._unseen = [dispatch for agent, dispatch in left_over if self._lacks_transcript(agent, dispatch, present)]

    def _reported_endings(self) -> dict[str, ReportedEnding]:
        """Returns each agent's newest reported ending, by the id of the agent or its dispatch."""
        reports: dict[str, ReportedEnding] = {}
        for stream, log in self.ledger.streams.get(self.id, {}).items():
            for own in log.agents.values() if stream.kind == "reports" else ():
                reports |= {name: replace(each, time=log.version.modified) for name, each in own.reports.items()}
        for agent in (self.controller, *self.subagents):
            for part in agent.parts:
                for name, report in part.log.reports.items():
                    if name != agent.facts.use_id and report >= reports.get(name, report):
                        reports[name] = report
        return reports

    def _lacks_transcript(self, spawner: Agent, dispatch: Dispatched, present: set[str]) -> bool:
        """Whether a dispatch launched an agent whose transcript is missing. One that a fork copied does not count."""
        launches = filter(None, (part.log.launches.get(dispatch.use_id) for part in spawner.parts))
        own_turns = spawner.calls.turns.made_in(self.id)
        is_own = bool(own_turns.rows) and own_turns.value(0, TIME) <= dispatch.time
        return is_own and any(launch.has_own_stream and launch.agent_id not in present for launch in launches)


def _teammate_id(agent: Agent) -> str:
    """Returns the id under which a teammate with its own session was launched. Empty for any other agent."""
    opened = agent.parts[0].stream_log.opened if agent.parts and agent.parts[0].name == OWN else None
    return opened.teammate if opened and agent.parts[0].stream.kind == "controller" else ""


def _merged_facts(described: list[AgentFacts]) -> AgentFacts:
    """Merges an agent's metadata from the sessions it spanned through /clear. The newest says how it ended."""
    if len(described) < 2:
        return described[0] if described else _NO_FACTS
    described.sort(key=lambda facts: (facts.written, facts.finished))
    fullest, newest = next((facts for facts in described if facts.description), described[0]), described[-1]
    return replace(fullest, finished=newest.finished, stopped_by_user=newest.stopped_by_user, written=newest.written)


def _infer_role(agent: Agent) -> Role:
    if agent.facts.is_teammate or _teammate_id(agent):
        return "teammate"
    if agent.description:
        return "subagent"
    # One call that nothing prompted or described is an old client's warm-up.
    is_unprompted = agent.facts is _NO_FACTS and not agent.first_prompt_part and not is_unique_agent_id(agent.id)
    return "helper" if agent.facts.helper or (is_unprompted and len(agent.log.ids) == 1) else "subagent"


def _is_stray_line(agent: Agent) -> bool:
    """Whether an agent is only stray records in the controller's stream, with no call and no dispatch."""
    is_inline = bool(agent.parts) and all(part.name != OWN for part in agent.parts)
    return is_inline and not agent.dispatch and not any(part.log.ids or part.log.unreadable for part in agent.parts)


def _give_names(subagents: list[Agent]) -> None:
    """Names each subagent by its description, or else by the part of its prompt that sets it apart."""
    alike: dict[str, list[Agent]] = defaultdict(list)
    for agent in subagents:
        if agent.role == "helper":
            agent.name = agent.facts.helper or "warm-up"
        elif agent.description or not agent.opening:
            agent.name = agent.description or agent.agent_type or f"agent {agent.id[:8]}"
        else:
            alike[agent.opening[:_ALIKE_FOR]].append(agent)
    for agents in alike.values():
        for agent, name in zip(agents, _distinct_names([agent.opening.split() for agent in agents]), strict=True):
            agent.name = name


def _distinct_names(prompts: list[list[str]]) -> list[str]:
    shared, names = set(prompts[0]).intersection(*prompts), []
    for words in prompts:
        differs = next((place for place, word in enumerate(words) if word not in shared), 0)
        start = max(differs - 1, 0)  # the word before a difference often says what it is, as in "file a.py"
        names.append(("… " if start else "") + title_of_prompt(" ".join(words[start:])))
    if len(set(names)) == len(names):
        return names
    return [f"#{number} {name}" for number, name in enumerate(names, 1)]


def _adopt_orphans(subagents: list[Agent]) -> None:
    """Makes the controller the parent of each agent whose parent is missing, or whose parents form a circle."""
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
    for agent in subagents:
        agent.above = by_id[agent.parent] if agent.parent and agent.parent != CONTROLLER else None
