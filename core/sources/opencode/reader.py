"""Turns an OpenCode session's messages into events. OpenCode rewrites rows as it works, but no event is repeated."""

import re

from msgspec import Struct

from tokwatch.core.model import events
from tokwatch.core.model.calls import TURN, CallInfo
from tokwatch.core.model.events import OWN, AgentFacts, Ending, Event
from tokwatch.core.model.streams import CONTROLLER, Stream
from tokwatch.core.sources import outputs
from tokwatch.core.sources.actions import action_ids
from tokwatch.core.sources.opencode import messages, tools
from tokwatch.core.sources.opencode.database import Database
from tokwatch.core.sources.opencode.messages import MessageRow
from tokwatch.core.sources.opencode.records import Error, Message, MessagePart
from tokwatch.core.sources.opencode.sessions import SessionRow
from tokwatch.core.sources.opencode.usage import usage_of
from tokwatch.core.sources.prompts import plan_named_in, prompt_key
from tokwatch.core.words import clean

_REPORT = r'<(?:task id|subagent sessionID)="([\w-]{1,200})" state="(\w+)"'
_PREAMBLE = "You are a subagent spawned by another session.\n"  # 2.x puts it before the parent's words
_ENDINGS: dict[str, Ending] = {
    "completed": "done",
    "succeeded": "done",
    "error": "failed",
    "failed": "failed",
    "cancelled": "stopped",
    "interrupted": "stopped",
}


class Cursor(Struct, array_like=True):
    starts: dict[str, int] = {}  # by table: the order of the oldest message that may still change
    sent: dict[str, set[str]] = {}  # by message from there on: which of its events have been sent
    directory: str | None = None  # None before the first read
    title: str = ""
    agent_type: str = ""
    last_prompt_time: int = 0


class Reader:
    def __init__(self, stream: Stream, session: SessionRow, cursor: Cursor, detailed: bool) -> None:
        self.events: list[Event] = []
        self.damaged = 0
        self._stream, self._session, self._cursor, self._detailed = stream, session, cursor, detailed
        self._sent: set[str] = set()

    def read(self, database: Database) -> None:
        cursor, session = self._cursor, self._session
        self._add_start_or_move()
        rows = messages.rows_from(database, session.id, cursor.starts)
        in_flight: MessageRow | None = None
        for row in rows:
            if row.time < session.created:  # a fork's copy
                continue
            message = messages.load(database, row)
            self._sent = cursor.sent.setdefault(row.id, set())
            if message is None:
                if self._is_new("damage"):
                    self.damaged += 1
            elif message.role in ("assistant", "compaction"):
                in_flight = None if message.is_finished else row
                self._read_model_call(row, message)
            elif message.role == "idle":
                in_flight = None
                self._add_ending(row.time, row.at, _ENDINGS.get(message.outcome, "done"), message.error)
            else:
                self._read_incoming(row, message)
        cursor.starts |= {row.table: row.order for row in rows}
        if in_flight:
            cursor.starts[in_flight.table] = in_flight.order
        cursor.sent = {row.id: cursor.sent.get(row.id, set()) for row in rows if row.order >= cursor.starts[row.table]}
        self._add_title_or_agent_info()

    def _is_new(self, what: str) -> bool:
        """Returns True the first time that it sees this event key for the current message, and False after that."""
        is_new = what not in self._sent
        self._sent.add(what)
        return is_new

    def _add_start_or_move(self) -> None:
        cursor, session = self._cursor, self._session
        if cursor.directory is None:
            version = clean(session.version, 20)
            self.events.append(events.Resumed(OWN, session.created, 0))
            self.events.append(events.Opened(OWN, session.created, 0, self._stream.session, session.directory, version))
        elif cursor.directory != session.directory:
            self.events.append(events.CwdChanged(OWN, 0, 0, session.directory))
        cursor.directory = session.directory

    def _add_title_or_agent_info(self) -> None:
        cursor, session = self._cursor, self._session
        if self._stream.kind == "agent":
            parent = CONTROLLER if session.parent == self._stream.session else session.parent
            agent_type = clean(session.agent or cursor.agent_type)
            facts = AgentFacts(session.name, agent_type, parent=parent, written=session.created)
            self.events.append(events.AgentDescribed(OWN, 0, 0, facts))
        elif session.name != cursor.title:
            cursor.title = session.name
            self.events.append(events.Titled(OWN, 0, 0, session.name))

    def _read_incoming(self, row: MessageRow, message: Message) -> None:
        """Reads a prompt, a subagent's report or a notice. In 1.x it may be empty, as its text is written later."""
        words, texts = message.words, message.texts
        if not words or not self._is_new("words"):
            return
        is_typed = message.role == "user" and (bool(message.text) or not all(part.synthetic for part in texts))
        size = len(message.text) + sum(len(part.text) for part in texts)
        if not is_typed and (report := re.match(_REPORT, words)) and report[2] in _ENDINGS:
            agent, ending = report[1], _ENDINGS[report[2]]
            self.events.append(events.EndReport(OWN, row.time, row.at, agent, ending, "delivered", size))
        elif message.role == "user":
            self._add_prompt(row, words.removeprefix(_PREAMBLE), size, is_typed)
        elif self._detailed:
            self.events.append(events.ContextLoaded(OWN, row.time, row.at, "notices", "", size))
        if message.role == "user":
            self._cursor.last_prompt_time = row.time

    def _add_prompt(self, row: MessageRow, words: str, size: int, is_typed: bool) -> None:
        typist: events.Sender = "agent" if self._stream.kind == "agent" else "user"
        sender = typist if is_typed else "client"
        opening = "" if self._cursor.last_prompt_time else words
        self.events.append(events.Prompted(OWN, row.time, row.at, opening, prompt_key(words), size, sender))
        if is_typed:
            self._note_plan_file(words, row.time, row.at)
            if self._detailed:
                self.events.append(events.Asked(OWN, row.time, row.at, words))

    def _note_plan_file(self, prompt: str, time: int, at: int) -> None:
        if self._stream.kind == "controller" and (path := plan_named_in(prompt)):
            self.events.append(events.PlanNamed(OWN, time, at, path))

    def _read_model_call(self, row: MessageRow, message: Message) -> None:
        usage, ended = usage_of(message, self._session.version), message.time.completed or row.time
        if not message.is_compaction and self._is_new("step"):
            self.events.append(events.Began(OWN, row.time, row.at))
        if usage and self._is_new(f"usage {usage.context} {usage.output}"):
            variant = message.variant or message.model.variant
            label = CallInfo(
                model=clean(message.model_id or message.model.id),
                effort="" if variant == "default" else clean(variant, 20),
                session=self._stream.session,
                kind="compaction" if message.is_compaction else TURN,
            )
            self.events.append(events.Replied(OWN, message.time.streamed or row.time, row.at, row.id, label, usage))
        if message.is_compaction:
            has_worked = message.is_finished and not message.error and message.status != "failed"
            if has_worked and self._is_new("compaction"):
                self.events.append(events.Compacted(OWN, ended, row.at))
                if self._detailed:
                    self.events.append(events.Summarized(OWN, ended, row.at))
        else:
            self._cursor.agent_type = self._cursor.agent_type or message.agent
            self._read_content(row, message, before_usage=usage is None)
            if message.ends_turn and not usage and not message.error and self._is_new("no usage"):
                self.events.append(events.UsageUnreadable(OWN, ended, row.at, row.id))
        if message.error:
            self._add_ending(ended, row.at, "stopped" if message.error.is_abort else "failed", message.error)
        elif message.is_compaction or self._cursor.last_prompt_time > row.time:  # a prompt was queued meanwhile
            return
        elif message.ends_turn:
            self._add_ending(ended, row.at, "done")
        elif message.is_finished and any(map(tools.was_declined, message.content)):
            self._add_ending(ended, row.at, "stopped")

    def _add_ending(self, time: int, at: int, ending: Ending, error: Error | None = None) -> None:
        if self._is_new("ending"):
            reason = {"done": "", "failed": "API error", "stopped": "interrupted"}[ending]
            words = error.words if error and ending == "failed" and self._detailed else ""
            self.events.append(events.Ended(OWN, time, at, ending, reason, error=words))

    def _read_content(self, row: MessageRow, message: Message, before_usage: bool) -> None:
        called = [part for part in message.content if part.type == "tool" and part.use_id]
        has_spoken = self._detailed and (called or message.is_finished)
        if has_spoken and (words := message.words.lstrip()) and self._is_new("words"):
            self.events.append(events.ReplyText(OWN, message.time.streamed or row.time, row.at, words, before_usage))
        for part in called:
            # Until it runs, its input is still arriving.
            if part.state.status in ("running", "completed", "error") and self._is_new(f"start {part.use_id}"):
                self._add_tool_start(row, part, before_usage)
        for part in called:
            child = part.state.metadata.child_v1 or part.state.metadata.child_v2
            if child and tools.kind_of(part) == "dispatch" and self._is_new(f"launch {part.use_id}"):
                self.events.append(events.Launched(OWN, _start_time(row, part), row.at, use_id_of(row, part), child))
            if self._detailed and part.state.status in ("completed", "error") and self._is_new(f"end {part.use_id}"):
                self._add_tool_end(row, part)

    def _add_tool_end(self, row: MessageRow, part: MessagePart) -> None:
        time, use_id = part.state.time.end or part.time.completed or row.time, use_id_of(row, part)
        outcome, output = tools.outcome_of(part), part.state.result
        error = ("", outputs.result_key(output)) if outcome == "ok" else outputs.failure_and_key(output)
        count = len(tools.actions_of(part, self._session.directory)) if tools.kind_of(part) == "edit" else 1
        for each in action_ids(use_id, count):
            size = len(output) if each == use_id else 0
            self.events.append(events.ToolEnded(OWN, time, row.result_at, each, outcome, size, *error))
        if (to_dos := tools.to_dos_of(part)) is not None:
            self.events.append(events.ToDosListed(OWN, time, row.result_at, to_dos, is_whole=True))

    def _add_tool_start(self, row: MessageRow, part: MessagePart, before_usage: bool) -> None:
        time, use_id, kind = _start_time(row, part), use_id_of(row, part), tools.kind_of(part)
        if self._detailed:
            actions = tools.actions_of(part, self._session.directory)
            for action_id, action in zip(action_ids(use_id, len(actions)), actions, strict=True):
                self.events.append(action.started(OWN, time, row.at, action_id, before_usage))
        if kind == "dispatch":
            given = tools.arguments_of(part)
            about = given.description, clean(given.subagent_type or given.agent), bool(given.model)
            self.events.append(events.Dispatched(OWN, time, row.at, use_id, *about, prompt_key(given.prompt)))
            self._note_plan_file(given.prompt, time, row.at)
        elif part.tool_name == "skill":
            given = tools.arguments_of(part)
            self.events.append(events.SkillInvoked(OWN, time, row.at, clean(given.name or given.id), use_id))


def use_id_of(row: MessageRow, part: MessagePart) -> str:
    """Returns a unique id for a tool call by prefixing its message's id, as some providers reuse ids in each reply."""
    return f"{row.id}/{part.use_id}"


def _start_time(row: MessageRow, part: MessagePart) -> int:
    return part.state.time.start or part.time.created or row.time
