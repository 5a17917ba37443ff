"""What one file says about one agent."""

from typing import NamedTuple

from tokwatch.core import events
from tokwatch.core.events import Dispatch, Ending, Event, ToolUse, Usage
from tokwatch.core.read.calls import CONTEXT, INPUT, TIME, Calls
from tokwatch.core.read.repeats import Repeats
from tokwatch.core.words import clean

_OPENING_WORDS = 60


class Report(NamedTuple):
    time: int
    ending: Ending


class Mark(NamedTuple):
    time: int
    name: str
    record_id: str


class Activity:
    """What has happened since the agent's newest call began. The next call replaces all of it."""

    __slots__ = ("answered", "asked", "ended", "exited", "time", "woke")

    def __init__(self, time: int = 0) -> None:
        self.time = time
        self.woke = time  # a report from before this moment is about an earlier run
        self.asked: dict[str, ToolUse] = {}
        self.answered: list[str] = []
        self.ended: events.Ended | None = None
        self.exited = False

    def wake(self, time: int) -> None:
        self.time = self.woke = max(self.time, time)
        self.answered = list(self.asked)
        self.ended, self.exited = None, False

    @property
    def pending(self) -> list[ToolUse]:
        return [tool for use_id, tool in self.asked.items() if use_id not in self.answered]


class Track:
    def __init__(self) -> None:
        self.calls = Calls()
        self.ids: dict[str, int] = {}
        self.smallest_context = 0  # zero only until a call has any
        self.newest_id = ""
        self._newest_usage: Usage | None = None
        self._unreadable: set[str] = set()
        self._stray_results: set[str] = set()
        self.activity = Activity()
        self.started = 0
        self.opening_words = ""
        self.prompt_key = 0
        self.prompt_offset = -1
        self.just_compacted = False
        self.dispatches: dict[str, Dispatch] = {}
        self.launched: dict[str, str] = {}  # tool-use id to agent id
        self.reports: dict[str, Report] = {}  # by agent id, or by the tool-use id of its dispatch
        self.marks: list[Mark] = []
        self.signals = 0  # counts the events that can change the shape of the tree
        self.repeats = Repeats()
        self._turn_ended = False
        self._undelivered: set[str] = set()

    @property
    def unreadable_replies(self) -> int:
        # After a /clear, an agent's new file can begin with the results of its last turn in the old one.
        return len(self._unreadable) or (len(self._stray_results) if self.prompt_offset >= 0 else 0)

    @property
    def awaits_dispatch(self) -> bool:
        activity = self.activity
        if not self.dispatches or self.dispatches.keys().isdisjoint(activity.asked):
            return False
        return any(tool.kind == "dispatch" for tool in activity.pending)

    def take_reply(self, reply: events.Reply, time: int, offset: int) -> None:
        call_id, _, usage, tools, ends_turn, _ = reply
        row = self.ids.get(call_id)
        if row is None:
            self._begin_call(reply, time, offset)
        elif call_id != self.newest_id:
            self._raise(row, usage)
            return
        elif usage != self._newest_usage:
            self._raise(row, usage)
        activity = self.activity
        if time > activity.time:
            activity.time = time
        for tool in tools:
            if tool.id not in activity.asked:
                activity.asked[tool.id] = tool
                self.repeats = self.repeats.after(tool, len(self.ids))
        if activity.asked:
            if activity.ended and activity.ended.ending == "done":
                activity.ended = None
        elif ends_turn and activity.ended is None:
            activity.ended, self._turn_ended = _FINISHED, True

    def take(self, event: Event, time: int, offset: int) -> None:
        activity = self.activity
        match event:
            case events.ToolResult(use_id, ending):
                if ending and self._awaits(use_id):
                    self._report(use_id, Report(time, ending))
                activity.answered.append(use_id)
                activity.time = max(activity.time, time)
                if not self.ids:  # results for calls that were never seen: the replies have changed their shape
                    self._stray_results.add(use_id)
            case events.Prompt(text, key):
                if self.prompt_offset < 0 and not self.ids:
                    self.opening_words, self.prompt_key, self.prompt_offset = clean(text, _OPENING_WORDS), key, offset
                    self.signals += 1
                activity.wake(time)
            case events.Ended():
                if event.ending != "done" or activity.ended is None:
                    activity.ended = event
                    activity.time = max(activity.time, time)
            case events.Exited():
                activity.exited = True
            case events.Dispatch(use_id):
                self.dispatches[use_id] = event
                self.signals += 1
            case events.Launched(use_id, agent_id) if self._awaits(use_id):
                self.launched[use_id] = agent_id
                self.signals += 1
            case events.AgentReport(agent_id, ending, queued):
                # A report is logged when queued and again when delivered. By then the agent may have been resumed.
                if queued or agent_id not in self._undelivered:
                    self._report(agent_id, Report(time, ending))
                if queued:
                    self._undelivered.add(agent_id)
                else:
                    self._undelivered.discard(agent_id)
                    if activity.ended:  # the delivery starts a turn
                        activity.wake(time)
            case events.Invoked(name, record_id, starts_turn):
                if starts_turn:
                    activity.wake(time)
                row = self.ids.get(record_id)
                mark = Mark(time if row is None else self.calls.value(row, TIME), name, record_id)
                if mark not in self.marks[-8:]:
                    self.marks.append(mark)
                    self.signals += 1
            case events.Compacted():
                self.just_compacted = True
            case events.UnreadableReply(call_id) if call_id not in self.ids:
                self._unreadable.add(call_id)

    def _awaits(self, use_id: str) -> bool:
        return use_id in self.dispatches and use_id in self.activity.asked and use_id not in self.activity.answered

    def _begin_call(self, reply: events.Reply, time: int, offset: int) -> None:
        if not self.ids:
            self._stray_results = set()
        if self._unreadable:
            self._unreadable.discard(reply.id)
        time = time or (self.calls.value(-1, TIME) if self.ids else self.started)
        self.ids[reply.id] = len(self.ids)
        self.newest_id, self._newest_usage = reply.id, reply.usage
        self.calls.add(time, reply.usage, offset, self.just_compacted, reply.label)
        context = reply.usage[CONTEXT - INPUT]
        if context and not 0 < self.smallest_context <= context:
            self.smallest_context = context
        self.just_compacted = False
        self.activity = Activity(time)
        if self._turn_ended:  # an agent that has ended keeps its count, but a new piece of work begins afresh
            self.repeats, self._turn_ended = Repeats(len(self.ids)), False

    def _raise(self, row: int, usage: Usage) -> None:
        context_grows = usage[CONTEXT - INPUT] > self.calls.value(row, CONTEXT)
        self.calls.raise_to(row, usage)
        if context_grows:
            self.smallest_context = min(filter(None, self.calls.column(CONTEXT)))

    def _report(self, key: str, report: Report) -> None:
        self.reports[key] = report
        self.signals += 1


_FINISHED = events.Ended("done")
