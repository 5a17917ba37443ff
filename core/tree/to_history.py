"""What history keeps of a stream, and the log that stands in for the stream once it has gone."""

from array import array
from collections.abc import Container, Iterator, Mapping

import msgspec
from msgspec.structs import astuple, replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import OUTPUT, TIME, TURN, WIDTH, Calls, Usage
from tokwatch.core.model.events import OWN, AgentFacts
from tokwatch.core.model.figures import PlanRole, Task
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.projects import checkout_of
from tokwatch.core.store.history.file import HistoryRecord, home_key, is_superseded
from tokwatch.core.store.history.records import AgentFigures, StreamFigures, adds_calls, decode_figures, merged_calls
from tokwatch.core.store.logs import AgentLog, ClientTotal, Invocation, StreamLog
from tokwatch.core.tree.ledger import AgentPart, session_of
from tokwatch.core.tree.plans import is_plan_work, part_in_plan, workflow_skill
from tokwatch.core.tree.session import Agent, Session

_VERBS: dict[PlanRole, str] = {"implementer": "Implement", "reviewer": "Review", "fix": "Fix", "final review": ""}


def record_name(stream: Stream, log: StreamLog) -> str:
    return f"{stream.kind} {stream.agent} {log.started}"


def history_records(session: Session, only: Container[str] | None = None) -> Iterator[HistoryRecord]:
    """Those on disk that hold any call, and a controller's if only its agents do. `only` holds stream ids."""
    described = {part: agent for agent in session.agents for part in agent.parts}
    agents: dict[Stream, dict[str, AgentFigures]] = {}
    for key in session.ledger.members.get(session.id, ()):
        for part in session.ledger.parts.get(key, ()):
            is_wanted = only is None or part.stream.id in only
            if is_wanted and part.session == session.id and not part.stream_log.from_history:
                agents.setdefault(part.stream, {})[part.name] = _kept_agent(part, described.get(part))
    latest = max(map(_last_call, agents.values()), default=0)
    for stream, kept in agents.items():
        log = session.ledger.logs[stream]
        totals = [
            (
                total.since,
                total.time,
                total.resumed,
                {model: list(astuple(usage)) for model, usage in total.by_model.items()},
            )
            for total in log.totals
        ]
        version, teammate = (log.opened.client_version, log.opened.teammate) if log.opened else ("", "")
        figures = StreamFigures(
            stream.kind, stream.agent, log.started, kept, version, teammate, sorted(log.aliases), totals, is_merged=True
        )
        if last_call := _last_call(kept) or (latest if stream.kind == "controller" else 0):
            about = home_key(stream.harness, stream.home), session_of(stream, log), record_name(stream, log)
            yield HistoryRecord(
                *about, checkout_of(session.cwd), last_call, log.version.modified, msgspec.msgpack.encode(figures)
            )


def log_from_record(kept: HistoryRecord, harness: str, home: str) -> tuple[Stream, StreamLog]:
    figures = decode_figures(kept.figures)
    log = StreamLog(
        version=Version(kept.modified),
        from_history=True,
        opened=events.Opened(OWN, 0, 0, kept.session, kept.project, figures.client_version, figures.teammate),
        started=figures.started,
        cwd=kept.project,
        aliases=set(figures.aliases),
        totals=_restored_totals(figures),
    )
    for name, agent in figures.agents.items():
        log.agents[name] = _restored_agent(agent)
        if agent.role not in (None, "controller"):
            log.facts[name] = _restored_facts(agent, name or figures.agent or kept.session)
    return Stream(harness, home, f"history {kept.session} {kept.name}", figures.kind, kept.session, figures.agent), log


def restore_lost_calls(log: StreamLog, kept: HistoryRecord) -> None:
    """Gives a log what its stream once held and holds no longer, as after a cut or the return of a backup."""
    figures = decode_figures(kept.figures)
    if is_superseded(kept, figures, log.version.modified):
        return
    for name, before in figures.agents.items():
        if name not in log.agents:
            log.agents[name] = _restored_agent(before)
        elif adds_calls(before, (agent := log.agents[name]).ids, agent.calls.column(OUTPUT)):
            ids, agent.calls = merged_calls(before, agent.ids, agent.calls)
            agent.ids, agent.turn_count = {call: index for index, call in enumerate(ids)}, len(agent.calls.turns())
            earlier, marked = _restored_agent(before), {(mark.time, mark.record_id) for mark in agent.invocations}
            agent.invocations += [mark for mark in earlier.invocations if (mark.time, mark.record_id) not in marked]
            agent.invocations.sort(key=lambda mark: mark.time)
            agent.launches |= earlier.launches
            agent.last_active = max(agent.last_active, earlier.last_active)
    log.aliases.update(figures.aliases)
    totalled = {(total.since, total.time) for total in log.totals}
    if lost := [total for total in _restored_totals(figures) if (total.since, total.time) not in totalled]:
        log.totals = sorted([*log.totals, *lost], key=lambda total: total.time)


def lost_facts(session: Session, stored: Mapping[tuple[str, str], HistoryRecord]) -> dict[Stream, StreamLog]:
    """What history knows of agents that are still on disk, where the stream that described them has gone."""
    logs: dict[Stream, StreamLog] = {}
    nameless = (agent for agent in session.subagents if not (agent.agent_type or agent.description))
    for part in (part for agent in nameless if agent.role != "helper" for part in agent.parts):
        kept = stored.get((session_of(part.stream, part.stream_log), record_name(part.stream, part.stream_log)))
        known = decode_figures(kept.figures).agents.get(part.name) if kept else None
        if known and known.agent_type:
            facts = _restored_facts(known, part.key[1])
            if not known.is_plan_work:  # its prompt gives it a better name
                facts = replace(facts, description="")
            stream = replace(part.stream, id=f"history {part.stream.id}", kind="facts", session=part.session)
            logs.setdefault(stream, StreamLog(from_history=True)).facts[part.key[1]] = facts
    return logs


def without_calls_before(kept: HistoryRecord, start: int) -> HistoryRecord | None:
    """Without what came before."""
    if kept.last_call < start:
        return None
    if not kept.figures:
        return kept
    figures = decode_figures(kept.figures)
    for agent in figures.agents.values():
        keep = [time >= start for time in agent.calls[TIME::WIDTH]]
        agent.ids = [call for call, is_kept in zip(agent.ids, keep, strict=True) if is_kept]
        agent.calls = Calls(array("q", agent.calls)).where(keep).rows.tolist()
    if any(since < start for since, *_ in figures.totals):  # they would count the forgotten calls as unlogged
        figures.totals = []
    return kept._replace(figures=msgspec.msgpack.encode(figures))


def call_ids_before(kept: HistoryRecord, before: int) -> list[str]:
    """Their ids."""
    agents = decode_figures(kept.figures).agents.values() if kept.figures else ()
    timed = (pair for agent in agents for pair in zip(agent.ids, agent.calls[TIME::WIDTH], strict=True))
    return [call for call, time in timed if time < before]


def _last_call(agents: dict[str, AgentFigures]) -> int:
    return max((max(agent.calls[TIME::WIDTH]) or 1 for agent in agents.values() if agent.ids), default=0)


def _kept_agent(part: AgentPart, agent: Agent | None) -> AgentFigures:
    log = part.log
    kept = AgentFigures(log.started, list(log.ids), log.calls.rows.tolist(), list(log.calls.labels))
    if agent:
        kept.role, kept.parent, kept.is_fork = agent.role, agent.parent or "", agent.facts.is_fork
        kept.marks = [
            (m.time, skill, m.record_id, m.plan_key) for m in log.invocations if (skill := workflow_skill(m.name))
        ]
        kept.teammates = [
            (launch.time, launch.agent_id) for launch in log.launches.values() if not launch.has_own_stream
        ]
    if agent and agent.role == "helper":
        kept.helper = agent.name
    elif agent and agent.role != "controller":
        kept.agent_type, kept.task, kept.is_plan_work = (
            agent.agent_type,
            part_in_plan(agent.name),
            is_plan_work(agent.name),
        )
    return kept


def _restored_totals(figures: StreamFigures) -> list[ClientTotal]:
    return [
        ClientTotal(since, time, {model: Usage(*counts) for model, counts in by_model.items()}, resumed)
        for since, time, resumed, by_model in figures.totals
    ]


def _restored_agent(kept: AgentFigures) -> AgentLog:
    calls = kept.as_calls()
    return AgentLog(
        calls=calls,
        ids=dict(zip(kept.ids, range(len(kept.ids)), strict=True)),
        turn_count=len(calls.labelled(lambda label: label.kind == TURN)),
        started=kept.started,
        launches={name: events.Launched(OWN, time, 0, name, name, False) for time, name in kept.teammates},
        invocations=[Invocation(time, skill, record_id, plan_key=key) for time, skill, record_id, key in kept.marks],
        last_active=calls.value(-1, TIME) if kept.ids else kept.started,
        exited=True,
    )


def _restored_facts(kept: AgentFigures, agent_id: str) -> AgentFacts:
    """Its name has gone, so it gets one that says only what part it played."""
    facts = AgentFacts(
        agent_type=kept.agent_type, parent=kept.parent, is_fork=kept.is_fork, is_teammate=kept.role == "teammate"
    )
    if kept.helper:
        return replace(facts, helper=kept.helper)
    if kept.task:
        return replace(facts, description=f"{_VERBS[kept.task[1]]} {Task(0, *kept.task).name}".strip())
    return replace(facts, description=f"{'review' if kept.is_plan_work else 'agent'} {agent_id[:8]}")
