"""What a hand-over tells, gathered from events and rows. None of it is tool output."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct, field

from tokwatch.core.model import events
from tokwatch.core.model.snapshot import Row, SessionView, ToolCall
from tokwatch.core.model.streams import CONTROLLER, Locator, Stream
from tokwatch.core.sources.commands import only_prints
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.prompts import plan_named_in
from tokwatch.core.store.store import read_batches
from tokwatch.core.store.turns import TurnTracker
from tokwatch.core.tree.plans import PLAN_SKILLS, workflow_skill

_CLEARS_FOLLOWED = 20
_EARLIER_BYTES = 100 << 20  # the most to read of the sessions before a /clear, so that the hook ends in time


class Request(NamedTuple):
    words: str
    is_earlier: bool  # from before the last /clear
    is_from_a_dialog: bool = False


class SubagentTask(Struct):
    """A task that was given to a subagent, and how far it got."""

    name: str
    agent: str = ""
    state: str = "outcome unknown"
    edits: list[str] = []
    is_earlier: bool = False


class Failure(NamedTuple):
    command: events.ToolStarted
    times: int


class HandoverFacts(Struct):
    requests: list[Request] = []
    plan_file: str = ""
    plan_skill: str = ""  # empty once the plan has been closed
    plan_is_earlier: bool = False
    jobs: dict[str, SubagentTask] = {}  # by agent, or by dispatch while the agent is unknown
    to_dos: list[events.ToDo] = []
    tracker: TurnTracker = field(default_factory=lambda: TurnTracker(keeps_all_calls=True))  # of all the agents' calls
    last_reply: Locator | None = None

    def calls_in_order(self) -> list[ToolCall]:
        return sorted(self.tracker.tool_calls.values(), key=lambda call: call.start.time)

    def files(self) -> dict[str, bool]:
        """Maps each file that was read or edited to whether it was edited, the most recently touched first."""
        edited = {path: True for job in self.jobs.values() for path in job.edits}
        for call in self.calls_in_order():
            if call.start.kind in ("read", "edit") and call.start.target and call.outcome in ("ok", "running"):
                edited[call.start.target] = edited.pop(call.start.target, False) or call.start.kind == "edit"
        return dict(reversed(edited.items()))

    def failures(self) -> list[Failure]:
        """Returns the commands whose latest run failed, the latest first."""
        failing: dict[str, Failure] = {}
        for call in self.calls_in_order():
            command = call.start.target
            if call.start.kind != "shell" or only_prints(command):
                continue
            if call.outcome == "failed":
                before = failing.pop(command, None)
                failing[command] = Failure(call.start, before.times + 1 if before else 1)
            elif call.outcome == "ok":  # a whole suite that passes also settles a run of one part of it
                failing = {each: kept for each, kept in failing.items() if not f"{each} ".startswith(f"{command} ")}
        return list(reversed(failing.values()))


def gather_facts(sources: Sources, session: SessionView, agent: str) -> HandoverFacts:
    found, row = HandoverFacts(), session.rows[agent]
    if agent == CONTROLLER:
        _take_earlier_sessions(found, sources, session)
    for stream, name in row.streams:
        _take_own_events(found, stream, _events_of(sources, stream, name), is_earlier=False)
    found.to_dos = list(row.to_dos) or found.to_dos
    descendants = {agent}
    for each in (session.rows[name] for name in session.order):
        if each.id != agent and each.role != "helper" and (agent == CONTROLLER or each.parent in descendants):
            descendants.add(each.id)
            _take_subagent(found, sources, each)
    # A dispatch of this session that has no row never began, or has its row under another id.
    found.jobs = {key: job for key, job in found.jobs.items() if job.is_earlier or key in descendants}
    return found


def _events_of(sources: Sources, stream: Stream, name: str = events.OWN, whole: bool = True) -> Iterator[events.Event]:
    with suppress(OSError):
        for batch in read_batches(sources.of(stream), stream, "all", with_requests=True):
            yield from (event for event in batch.events if event.agent == name)
            if not whole:
                break


def _take_earlier_sessions(found: HandoverFacts, sources: Sources, session: SessionView) -> None:
    source, chain = sources.of_harness(session.traits.harness), [session.id]
    while len(chain) <= _CLEARS_FOLLOWED and (before := source.predecessor(chain[-1])) and before not in chain:
        chain.append(before)
    streams = [stream for each in chain[1:] for stream in source.streams(each) if stream.session == each]
    controllers = [stream for stream in streams if stream.kind == "controller"]
    agents = [stream for stream in streams if stream.kind == "agent" and stream.agent not in session.rows]
    affordable, spent = set(), 0
    for stream in (*controllers, *agents):
        with suppress(OSError):
            spent += source.version(stream).size
            if spent <= _EARLIER_BYTES:
                affordable.add(stream)
    for stream in reversed(controllers):
        _take_own_events(found, stream, _events_of(sources, stream, whole=stream in affordable), is_earlier=True)
    for stream in reversed(agents):
        if stream in affordable and (job := found.jobs.get(stream.agent)):
            _take_earlier_agent(found, job, _events_of(sources, stream))


def _take_own_events(found: HandoverFacts, stream: Stream, happened: Iterator[events.Event], is_earlier: bool) -> None:
    dispatched: dict[str, SubagentTask] = {}
    to_dos: dict[str, events.ToDo] = {}
    result_at = -1  # what the user puts into a dialog is logged in the tool's result
    for event in happened:
        found.tracker.track(event)
        _take_plan(found, event, is_earlier)
        match event:
            case events.ToolEnded():
                result_at = event.at
            case events.Asked():
                request = Request(event.words, is_earlier, is_from_a_dialog=event.at == result_at)
                if request not in found.requests[-1:]:
                    found.requests.append(request)
            case events.Said():
                found.last_reply = Locator(stream, event.at)
            case events.Dispatched():
                dispatched[event.use_id] = found.jobs[event.use_id] = SubagentTask(
                    event.description, is_earlier=is_earlier
                )
            case events.Launched() if job := found.jobs.pop(event.use_id, None):
                job.agent = event.agent_id
                found.jobs[event.agent_id] = job
            case events.Reported() if job := found.jobs.get(event.about) or dispatched.get(event.about):
                job.state = event.ending
            case events.Listed():
                event.apply_to(to_dos)
                found.to_dos = list(to_dos.values())


def _take_plan(found: HandoverFacts, event: events.Event, is_earlier: bool) -> None:
    path = ""
    if isinstance(event, events.Invoked) and (skill := workflow_skill(event.name)):
        found.plan_skill = event.name if skill in PLAN_SKILLS else ""
        if found.plan_skill:
            path = event.plan_file or found.plan_file
    elif found.plan_skill and found.plan_file and found.plan_is_earlier == is_earlier:
        return  # a plan that is under way outranks one that is only mentioned
    elif isinstance(event, events.PlanNamed):
        path = event.path
    elif isinstance(event, events.ToolStarted) and event.kind == "edit":
        path = event.target if plan_named_in(event.target) else ""
    if path:
        found.plan_file, found.plan_is_earlier = path, is_earlier


def _take_earlier_agent(found: HandoverFacts, job: SubagentTask, happened: Iterator[events.Event]) -> None:
    ending = ""
    edits: dict[str, None] = {}
    for event in happened:
        call = found.tracker.track(event)
        if call and call.start.kind == "edit" and call.outcome == "ok":
            edits[call.start.target] = None
        elif isinstance(event, events.Ended):
            ending = event.ending
        elif isinstance(event, events.Replied):
            ending = "done" if event.ends_turn else ""
    job.state = ending or job.state  # a client may report a stopped agent as completed
    job.edits = list(edits)


def _take_subagent(found: HandoverFacts, sources: Sources, row: Row) -> None:
    found.jobs.pop(row.id, None)
    state = row.state if row.ended or row.state == "idle" else "running"
    found.jobs[row.id] = SubagentTask(row.name, row.id, state, [path for path, _ in row.edits])
    found.tracker.tool_calls |= {call.start.id: call for call in row.recent}
    if row.failing and row.state != "done":  # its recent calls may not hold every failure
        for stream, name in row.streams:
            for event in _events_of(sources, stream, name):
                found.tracker.track(event)
