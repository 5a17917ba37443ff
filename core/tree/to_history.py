"""Converts a transcript's log to a history record, and back again once the transcript has been deleted."""

from array import array
from collections.abc import Container, Iterator, Mapping

import msgspec
from msgspec.structs import astuple, replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import OUTPUT, TIME, WIDTH, Calls, Usage
from tokwatch.core.model.events import OWN, AgentFacts
from tokwatch.core.model.figures import PlanRole, PlanTask
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.projects import checkout_of
from tokwatch.core.store.history.file import HistoryRecord, home_key, is_superseded
from tokwatch.core.store.history.records import AgentFigures, StreamFigures, adds_calls, decode_figures, merged_calls
from tokwatch.core.store.logs import AgentLog, ClientReportedUsage, Invocation, StreamLog
from tokwatch.core.tree.ledger import AgentInStream, session_of
from tokwatch.core.tree.plans import is_plan_work, parse_task_and_role, workflow_skill
from tokwatch.core.tree.session import Agent, Session

_VERBS: dict[PlanRole, str] = {"implementer": "Implement", "reviewer": "Review", "fix": "Fix", "final review": ""}


def record_name(stream: Stream, log: StreamLog) -> str:
    """The name of a stream's record within its session. It stays the same when the file is moved."""
    return f"{stream.kind} {stream.agent} {log.started}"


def history_records(session: Session, only: Container[str] | None = None) -> Iterator[HistoryRecord]:
    """Yields a history record for the main transcript and each other one with calls. `only` filters by stream id."""
    described = {part: agent for agent in session.agents for part in agent.parts}
    agents: dict[Stream, dict[str, AgentFigures]] = {}
    for key in session.ledger.members.get(session.id, ()):
        for part in session.ledger.parts.get(key, ()):
            is_wanted = only is None or part.stream.id in only
            if is_wanted and part.session == session.id and not part.stream_log.from_history:
                agents.setdefault(part.stream, {})[part.name] = _agent_figures(part, described.get(part))
    latest = max(map(_last_call_time, agents.values()), default=0)
    for stream, own in agents.items():
        log = session.ledger.logs[stream]
        totals = [
            (each.since, each.time, each.resumed, {model: [*astuple(usage)] for model, usage in each.by_model.items()})
            for each in log.totals
        ]
        version, teammate = (log.opened.client_version, log.opened.teammate) if log.opened else ("", "")
        figures = StreamFigures(
            stream.kind, stream.agent, log.started, own, version, teammate, sorted(log.aliases), totals, is_merged=True
        )
        if last_call := _last_call_time(own) or (latest if stream.kind == "controller" else 0):
            about = home_key(stream.harness, stream.home), session_of(stream, log), record_name(stream, log)
            yield HistoryRecord(
                *about, checkout_of(session.cwd), last_call, log.version.modified, msgspec.msgpack.encode(figures)
            )


def log_from_record(record: HistoryRecord, harness: str, home: str) -> tuple[Stream, StreamLog]:
    """A stream and its log, made from a record, to stand in for a transcript that has been deleted."""
    figures = decode_figures(record.figures)
    log = StreamLog(
        version=Version(record.modified),
        from_history=True,
        opened=events.Opened(OWN, 0, 0, record.session, record.project, figures.client_version, figures.teammate),
        started=figures.started,
        cwd=record.project,
        aliases=set(figures.aliases),
        totals=_restored_totals(figures),
    )
    for name, agent in figures.agents.items():
        log.agents[name] = _restored_agent(agent)
        if agent.role not in (None, "controller"):
            log.facts[name] = _restored_facts(agent, name or figures.agent or record.session)
    stream_id = f"history {record.session} {record.name}"
    return Stream(harness, home, stream_id, figures.kind, record.session, figures.agent), log


def restore_lost_calls(log: StreamLog, record: HistoryRecord) -> None:
    """Adds to the log the calls that history has and the transcript has lost, as by truncation or a restored backup."""
    figures = decode_figures(record.figures)
    if is_superseded(record, figures, log.version.modified):
        return
    for name, before in figures.agents.items():
        if name not in log.agents:
            log.agents[name] = _restored_agent(before)
        elif adds_calls(before, (agent := log.agents[name]).ids, agent.calls.column(OUTPUT)):
            ids, agent.calls = merged_calls(before, agent.ids, agent.calls)
            agent.ids, agent.turn_count = {call: index for index, call in enumerate(ids)}, len(agent.calls.turns())
            earlier, known = _restored_agent(before), {(each.time, each.record_id) for each in agent.invocations}
            agent.invocations += [each for each in earlier.invocations if (each.time, each.record_id) not in known]
            agent.invocations.sort(key=lambda each: each.time)
            agent.launches |= earlier.launches
            agent.last_active = max(agent.last_active, earlier.last_active)
    log.aliases.update(figures.aliases)
    totalled = {(total.since, total.time) for total in log.totals}
    if lost := [total for total in _restored_totals(figures) if (total.since, total.time) not in totalled]:
        log.totals = sorted([*log.totals, *lost], key=lambda total: total.time)


def lost_facts(session: Session, stored: Mapping[tuple[str, str], HistoryRecord]) -> dict[Stream, StreamLog]:
    """Recovers from history the type and name of subagents whose metadata file is gone, as logs for the ledger."""
    logs: dict[Stream, StreamLog] = {}
    nameless = (agent for agent in session.subagents if not (agent.agent_type or agent.description))
    for part in (part for agent in nameless if agent.role != "helper" for part in agent.parts):
        record = stored.get((session_of(part.stream, part.stream_log), record_name(part.stream, part.stream_log)))
        known = decode_figures(record.figures).agents.get(part.name) if record else None
        if known and known.agent_type:
            facts = _restored_facts(known, part.key[1])
            if not known.is_plan_work:  # its prompt gives it a better name
                facts = replace(facts, description="")
            stream = replace(part.stream, id=f"history {part.stream.id}", kind="facts", session=part.session)
            logs.setdefault(stream, StreamLog(from_history=True)).facts[part.key[1]] = facts
    return logs


def without_calls_before(record: HistoryRecord, start: int) -> HistoryRecord | None:
    """The record without its calls before this time, or None if it has no later one."""
    if record.last_call < start:
        return None
    if not record.figures:
        return record
    figures = decode_figures(record.figures)
    for agent in figures.agents.values():
        keep = [time >= start for time in agent.calls[TIME::WIDTH]]
        agent.ids = [call for call, is_kept in zip(agent.ids, keep, strict=True) if is_kept]
        agent.calls = Calls(array("q", agent.calls)).where(keep).rows.tolist()
    if any(since < start for since, *_ in figures.totals):  # they would count the forgotten calls as unlogged
        figures.totals = []
    return record._replace(figures=msgspec.msgpack.encode(figures))


def call_ids_before(record: HistoryRecord, before: int) -> list[str]:
    """The ids of a record's calls before this time."""
    agents = decode_figures(record.figures).agents.values() if record.figures else ()
    timed = (pair for agent in agents for pair in zip(agent.ids, agent.calls[TIME::WIDTH], strict=True))
    return [call for call, time in timed if time < before]


def _last_call_time(agents: dict[str, AgentFigures]) -> int:
    return max((max(agent.calls[TIME::WIDTH]) or 1 for agent in agents.values() if agent.ids), default=0)


def _agent_figures(part: AgentInStream, agent: Agent | None) -> AgentFigures:
    log = part.log
    figures = AgentFigures(log.started, list(log.ids), log.calls.rows.tolist(), list(log.calls.labels))
    if agent:
        figures.role, figures.parent, figures.is_fork = agent.role, agent.parent or "", agent.facts.is_fork
        figures.marks = [
            (m.time, skill, m.record_id, m.plan_key) for m in log.invocations if (skill := workflow_skill(m.name))
        ]
        figures.teammates = [
            (launch.time, launch.agent_id) for launch in log.launches.values() if not launch.has_own_stream
        ]
    if agent and agent.role == "helper":
        figures.helper = agent.name
    elif agent and agent.role != "controller":
        figures.agent_type = agent.agent_type
        figures.task, figures.is_plan_work = parse_task_and_role(agent.name), is_plan_work(agent.name)
    return figures


def _restored_totals(figures: StreamFigures) -> list[ClientReportedUsage]:
    return [
        ClientReportedUsage(since, time, {model: Usage(*counts) for model, counts in by_model.items()}, resumed)
        for since, time, resumed, by_model in figures.totals
    ]


def _restored_agent(figures: AgentFigures) -> AgentLog:
    calls = figures.as_calls()
    return AgentLog(
        calls=calls,
        ids=dict(zip(figures.ids, range(len(figures.ids)), strict=True)),
        turn_count=len(calls.turns()),
        started=figures.started,
        launches={name: events.Launched(OWN, time, 0, name, name, False) for time, name in figures.teammates},
        invocations=[Invocation(time, skill, record_id, plan_key=key) for time, skill, record_id, key in figures.marks],
        last_active=calls.value(-1, TIME) if figures.ids else figures.started,
        exited=True,
    )


def _restored_facts(figures: AgentFigures, agent_id: str) -> AgentFacts:
    """Rebuilds an agent's metadata from history. Names are not stored, so one is made from its task or its id."""
    name = f"{'review' if figures.is_plan_work else 'agent'} {agent_id[:8]}"
    if figures.task:
        name = f"{_VERBS[figures.task[1]]} {PlanTask(0, *figures.task).name}".strip()
    facts = AgentFacts("" if figures.helper else name, figures.agent_type, parent=figures.parent, helper=figures.helper)
    return replace(facts, is_fork=figures.is_fork, is_teammate=figures.role == "teammate")
