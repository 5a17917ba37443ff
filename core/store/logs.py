"""The state built up from one transcript's events. It can be cached, so that reading resumes where it stopped."""

from msgspec import Struct, field
from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import CONTEXT, TIME, TURN, Calls, Usage
from tokwatch.core.model.events import OWN, AgentFacts, Ending, Event, Reading
from tokwatch.core.model.plan_keys import plan_key
from tokwatch.core.model.runaways import Milestones
from tokwatch.core.model.snapshot import GuardMessageAtTurn, ToolCall
from tokwatch.core.model.streams import Version
from tokwatch.core.sources import commands
from tokwatch.core.sources.protocol import Batch
from tokwatch.core.store.activity import RECENT_CALLS, ToolActivity, ToolEvent
from tokwatch.core.store.turns import TurnTracker
from tokwatch.core.words import title_of_command


class ReportedEnding(Struct, frozen=True, order=True, array_like=True, gc=False):
    time: int
    ending: Ending


class Invocation(Struct, array_like=True, gc=False):
    """A skill or a command that was invoked."""

    time: int
    name: str
    record_id: str
    plan_file: str = ""
    plan_key: int = 0

    def set_plan_file(self, path: str) -> None:
        self.plan_file, self.plan_key = path, plan_key(path)


class ClientReportedUsage(Struct, array_like=True):
    since: int
    time: int
    by_model: dict[str, Usage]
    resumed: int = 0  # when the session went on after it, if it did


class AgentLog(TurnTracker, Struct):
    """One agent's calls, tool activity and current state, as read from a single transcript."""

    calls: Calls = field(default_factory=Calls)  # its turns and any spend beside them, in the order of `ids`
    unreadable: set[str] = set()  # ids of replies
    started: int = 0
    prompt: events.Prompted | None = None  # the one that it began with
    command: str = ""  # or the command that it began with
    command_key: int = 0  # the key of that command as it was typed
    dispatches: dict[str, events.Dispatched] = {}  # dispatches and launches are keyed by tool call
    launches: dict[str, events.Launched] = {}
    reports: dict[str, ReportedEnding] = {}  # by agent id, or by the tool call that dispatched it
    undelivered: set[str] = set()
    invocations: list[Invocation] = []
    plan_named: str = ""  # by the latest prompt or dispatch
    # The present moment
    last_active: int = 0
    woke: int = 0  # a report from before this moment is about an earlier run
    run_began: int = 0  # when it was last resumed. News from its own agents wakes it, but within the same run.
    stopped_at: int | None = None  # the turn at which the guard last stopped it in this run
    ended: events.Ended | None = None
    exited: bool = False
    just_compacted: bool = False
    pending: dict[str, events.ToolStarted] = {}
    used_a_tool: bool = False  # in its newest turn
    said_at: int = -1
    guard: list[GuardMessageAtTurn] = []
    to_dos: dict[str, events.ToDo] = {}
    timers: dict[str, events.TimerSet] = {}
    milestones: Milestones = field(default_factory=Milestones)
    recent_kinds: list[int] = []  # `repeat_key` of its latest tool calls
    activity: ToolActivity | None = None
    tool_events: list[ToolEvent] | None = None  # kept only in a stream that takes up an agent in mid-run

    def _record_model_call(self, reply: events.Replied) -> None:
        is_turn = reply.label.kind == TURN
        if self.count_call(reply):
            time = reply.time or (self.calls.value(-1, TIME) if self.calls.rows else self.started)
            self.calls.add(time, reply.usage, reply.label, is_turn and self.just_compacted)
            if self.unreadable:
                self.unreadable.discard(reply.id)
            if is_turn:
                self._begin_turn(time)
        else:
            self._update_call(self.ids[reply.id], reply)
        if is_turn and reply.time > self.last_active:
            self.last_active = reply.time
        if reply.ends_turn and not self.used_a_tool and self.ended is None and reply.id == self.newest_turn:
            # A stopped agent that is woken, and only answers, has done no more of its work.
            if self.stopped_at == self.turn_count - 1:
                self.ended, self.stopped_at = _STILL_STOPPED, self.turn_count
            else:
                self.ended = _FINISHED

    def take(self, event: Event) -> ToolCall | None:
        """Takes the agent's next event, and returns the tool call that it starts or ends, if any."""
        if type(event) is events.Replied:
            self._record_model_call(event)
            return None
        call = self.track(event)
        match event:
            case events.ToolStarted():
                self.pending[event.id], self.used_a_tool = event, True
                if self.ended and self.ended.ending == "done":
                    self.ended = None
                self._note_activity(ToolEvent(self.turn_count, call), event.time)
                if (likeness := commands.repeat_key(event)) not in self.recent_kinds:
                    self.milestones.new_calls.append(event.time)
                self.recent_kinds = [*self.recent_kinds[-RECENT_CALLS:], likeness]
            case events.ToolEnded():
                self.pending.pop(event.id, None)
                self._note_activity(ToolEvent(self.turn_count, call, event), event.time)
                if call and event.outcome in ("ok", "failed"):
                    self._note_progress(call.start, event)
            case events.ReplyText():
                self.said_at = event.at
            case events.Asked():
                self._note_new_request()
                self.milestones.requests.append(event.time)
            case events.TimerSet() if event.every:
                self.timers[event.id] = event
            case events.TimerSet():
                self.timers.pop(event.id, None)
            case events.GuardMessage():
                self.guard.append(GuardMessageAtTurn(self.turn_count, event))
            case events.ToDosListed():
                event.apply_to(self.to_dos)
            case events.Prompted():
                self._take_prompt(event)
            case events.Ended() if event.ending != "done" or self.ended is None:
                self.ended, self.last_active = event, max(self.last_active, event.time)
                if event.stopped_by == "guard":
                    self.stopped_at = self.turn_count
            case events.Began():
                self._mark_active(event.time)
            case events.ClientExited():
                self.exited, self.timers = True, {}
            case events.Dispatched():
                self.dispatches[event.use_id] = event
            case events.Launched():
                self.launches[event.use_id] = event
            case events.EndReport():
                self._note_subagent_ending(event)
            case events.SkillInvoked():
                self._take_invocation(event)
            case events.PlanNamed():
                self.plan_named = event.path
                if self.invocations and not self.invocations[-1].plan_file:
                    self.invocations[-1].set_plan_file(event.path)
            case events.Compacted():
                self.just_compacted, self.last_active = True, max(self.last_active, event.time)
                if (index := self.ids.get(event.call_id)) is not None:
                    label = replace(self.calls.label(index), kind="compaction")
                    self.calls.replace(index, self.calls.usage(index), label)
            case events.UsageUnreadable() if event.id not in self.ids:
                self.unreadable.add(event.id)
        return call

    def _take_prompt(self, prompt: events.Prompted) -> None:
        resumes = prompt.sender not in ("client", "hook")
        if self.prompt is None and not self.ids:
            self.prompt = prompt
        elif resumes:  # an agent that was killed logged no ending
            self.run_began, self.stopped_at = prompt.time, None
        if prompt.sender == "timer":
            self.timers = {name: timer for name, timer in self.timers.items() if timer.repeats}
        self.plan_named = ""
        self._mark_active(prompt.time, resumes, prompt.sender)

    def _note_progress(self, tool: events.ToolStarted, result: events.ToolEnded) -> None:
        """Records a user's answer or a file change as progress. A repeated command counts only if it is a commit."""
        if tool.kind == "question" and result.outcome == "ok":
            self.milestones.questions.append((tool.time, result.time))
        elif tool.kind == "edit" and result.outcome == "ok":
            self.milestones.changes.append(result.time)
        elif tool.changes and tool.kind != "edit" and self.activity:
            runs = sum(call.start.signature == tool.signature for call in self.activity.recent)
            if runs <= 1 or (result.outcome == "ok" and commands.makes_git_commit(tool.target)):
                self.milestones.changes.append(result.time)

    def _begin_turn(self, time: int) -> None:
        if self.ended:
            self._mark_active(time)
        if self.pending:  # some clients log a call's usage only after its tools have begun
            current = (call.start for call in self.tool_calls.values() if call.turn == self.turn_count)
            self.pending = {tool.id: tool for tool in current if tool.id in self.pending}
        self.last_active = self.woke = time
        self.just_compacted = self.exited = False
        self.used_a_tool = bool(self.activity and self.activity.last_turn == self.turn_count)

    def _update_call(self, index: int, reply: events.Replied) -> None:
        """Updates a known call from a later record of it, as early records carry estimates and placeholders."""
        known = self.calls.usage(index)
        usage = reply.usage if reply.usage.context else known
        usage = replace(
            usage, output=max(known.output, reply.usage.output), searches=max(known.searches, reply.usage.searches)
        )
        label = self.calls.label(index)
        if usage != known or reply.label != label:
            self.calls.replace(
                index,
                usage,
                replace(reply.label, kind=label.kind, cache_miss=reply.label.cache_miss or label.cache_miss),
            )

    def _mark_active(self, time: int, resumes: bool = True, sender: events.Sender = "client") -> None:
        if self.ended or (self.ids and sender != "client"):
            self.milestones.wake_ups.append((time, sender))
        if self.ended:
            if resumes:
                self.run_began, self.stopped_at = time, None
            if self.activity:  # an agent that has ended keeps its count, but a new piece of work begins afresh
                self.activity.reset_repeats()
        self.last_active = self.woke = max(self.last_active, time)
        self.pending, self.ended, self.exited = {}, None, False

    def _note_activity(self, event: ToolEvent, time: int) -> None:
        if self.activity is None:
            self.activity = ToolActivity()
            self.tool_events = None if self.prompt or self.invocations else []
        self.activity.take(event)
        if self.tool_events is not None:
            self.tool_events.append(event)
        if time > self.last_active:
            self.last_active = time

    def _note_new_request(self) -> None:
        if self.activity:
            self._note_activity(ToolEvent(self.turn_count), 0)

    def _note_subagent_ending(self, report: events.EndReport) -> None:
        # A report is logged when queued and again when delivered. By then the agent may have been resumed.
        if report.route != "delivered" or report.about not in self.undelivered:
            self.reports[report.about] = ReportedEnding(report.time, report.ending)
        if report.route == "queued":
            self.undelivered.add(report.about)
        elif report.route == "delivered":
            self.undelivered.discard(report.about)
            if self.ended:  # the delivery starts a turn
                self._mark_active(report.time, resumes=False)

    def _take_invocation(self, invoked: events.SkillInvoked) -> None:
        if invoked.starts_turn:
            self._mark_active(invoked.time)
            self._note_new_request()
            if self.prompt is None and not self.ids:
                self.command = self.command or title_of_command(invoked.name, invoked.arguments)
                self.command_key = self.command_key or invoked.key
        # A skill that the model invokes begins with the call that did so.
        by_the_model = self.ids and not invoked.starts_turn and self.ended is None
        time = self.calls.value(-1, TIME) if by_the_model else invoked.time
        if not any(known.record_id == invoked.record_id != "" for known in self.invocations[-8:]):
            self.invocations.append(Invocation(time, invoked.name, invoked.record_id))
            self.invocations[-1].set_plan_file(invoked.plan_file or self.plan_named)

    def context_bounds(self) -> tuple[int, int]:
        """Returns the agent's first context size and its smallest, counting turns that a fork copied."""
        contexts = list(filter(None, self.calls.turns().column(CONTEXT)))
        return (contexts[0], min(contexts)) if contexts else (0, 0)


class StreamLog(Struct, array_like=True):
    version: Version = Version()
    cursor: bytes = b""
    is_detailed: bool = False
    from_history: bool = False
    damaged: int = 0
    too_long: int = 0
    reshapes: int = 0  # counts the events that can change the shape of the tree
    agents: dict[str, AgentLog] = {}
    facts: dict[str, AgentFacts] = {}
    opened: events.Opened | None = None
    started: int = 0
    cwd: str = ""
    title: events.Titled | None = None
    aliases: set[str] = set()
    totals: list[ClientReportedUsage] = []
    answers: list[events.ResultLogged] = []
    readings: list[Reading] = []

    @property
    def last_active(self) -> int:
        return self.version.last_active(max((agent.last_active for agent in self.agents.values()), default=0))

    def agent(self, name: str) -> AgentLog:
        if name not in self.agents:
            self.agents[name] = AgentLog()
            self.reshapes += 1
        return self.agents[name]

    def take(self, batch: Batch) -> None:
        """Adds a batch's events to the log, and moves the cursor past them."""
        self.cursor, agents = batch.cursor, self.agents
        self.damaged += batch.damaged
        self.too_long += batch.too_long
        for event in batch.events:
            if type(event) in _ABOUT_THE_STREAM:
                self._take_stream_event(event)
                continue
            agent = agents.get(event.agent) or self.agent(event.agent)
            if not agent.started:
                agent.started = event.time
            self.reshapes += type(event) in _RESHAPING
            agent.take(event)

    def _take_stream_event(self, event: Event) -> None:
        match event:
            case events.Opened():
                self.opened, self.cwd = event, event.cwd
                self.reshapes += 1
            case events.CwdChanged():
                self.cwd = event.cwd or self.cwd
            case events.Titled() if event.title and (event.by_user or not (self.title and self.title.by_user)):
                self.title = event
            case events.SessionIdAdded():
                self.aliases.add(event.session)
            case events.AgentDescribed() if event.facts != self.facts.get(event.agent):
                self.facts[event.agent] = event.facts
                self.reshapes += 1
            case events.TotalLogged():
                self.totals.append(ClientReportedUsage(event.since, self.agent(OWN).last_active, event.by_model))
                self.reshapes += 1
            case events.Resumed():
                self.started = self.started or event.time
                for total in self.totals[-2:]:
                    total.resumed = total.resumed or event.time
            case events.ResultLogged():
                self.answers.append(event)
            case events.LimitMeasured():
                self.readings.append(event.reading)


_FINISHED = events.Ended(OWN, 0, 0, "done")
_STILL_STOPPED = events.Ended(OWN, 0, 0, "stopped", stopped_by="guard")
_RESHAPING = frozenset({events.Prompted, events.Dispatched, events.Launched, events.EndReport, events.SkillInvoked})
_ABOUT_THE_STREAM = frozenset(
    {events.Opened, events.CwdChanged, events.Titled, events.SessionIdAdded, events.AgentDescribed, events.Resumed}
    | {events.TotalLogged, events.ResultLogged, events.LimitMeasured, events.ContextLoaded, events.OutputUndercounted}
)
