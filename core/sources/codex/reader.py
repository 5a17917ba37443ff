"""Turns the lines of a rollout into events."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct, field

from tokwatch.core.model import events
from tokwatch.core.model.calls import Label, Usage
from tokwatch.core.model.events import OWN, AgentFacts, Ending, Event, Outcome, Reading
from tokwatch.core.model.streams import CONTROLLER, Stream
from tokwatch.core.sources import commands, outputs
from tokwatch.core.sources.codex import limits, tools
from tokwatch.core.sources.codex.records import (
    Failure,
    FileChange,
    Item,
    Line,
    Payload,
    Tokens,
    blocks_of,
    text_of,
    unless_encrypted,
    words_of,
)
from tokwatch.core.sources.codex.rollout import head_in, spawn_of
from tokwatch.core.sources.jsonl import Position
from tokwatch.core.sources.patches import file_target, use_ids
from tokwatch.core.sources.prompts import opening_of, plan_named_in, prompt_key
from tokwatch.core.sources.records import time_of
from tokwatch.core.sources.searches import NOTHING_FOUND
from tokwatch.core.words import clean

_UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f-]{17}"
_UUID7_TIME = 13  # the first characters of such an id give its time
_ENDINGS: dict[str, Ending] = {"completed": "done", "interrupted": "stopped"}
_PATCH_FAILED = "Script error:\napply_patch "
_PARTS = {  # by how a block of injected context begins
    "# AGENTS.md": ("instructions", "AGENTS.md"),
    "<user_instructions": ("instructions", "AGENTS.md"),
    "<skills_instr": ("skill listing", ""),
    "<permissions ": ("permissions", ""),
    "<environment_context": ("environment", ""),
}


class OpenCall(Struct, array_like=True):
    """A tool call that awaits its result."""

    id: str
    uses: list[tools.Use]


class Cursor(Struct, array_like=True):
    """What the reader remembers of earlier lines, so that it can go on where it stopped."""

    position: Position = field(default_factory=Position)
    thread: str = ""
    cwd: str = ""
    origin: str = ""  # the first thread of a family of forks
    first_own_ordinal: int = 0  # a subagent's lines before it are copies of its parent's
    may_copy: bool = False  # true for a fork until its first own turn
    is_copying: bool = False
    turn: str = ""
    model: str = ""
    effort: str = ""
    is_fast: bool = False
    has_records: bool = False  # a `token_usage_record` was seen, so `token_count` only repeats it
    total: Tokens | None = None  # the running sum in the last `token_count`
    awaits_usage: bool = False  # the model has replied since the last call was counted
    used_a_tool: bool = False  # in that reply
    plain_reply: str = ""  # the id of this task's last call if it used no tool: it may have been a compaction
    in_task: bool = False
    task_prompt: int | None = None  # the key of the latest prompt in this task
    is_prompted: bool = False
    system_prompt_size: int = 0
    instructions_size: int = 0  # of the client's other instructions so far
    readings: dict[str, Reading] = {}  # the latest, by limit window
    children: dict[str, str] = {}  # thread ids by agent path
    spawns: set[str] = set()  # the ids of `spawn_agent` calls that await their result
    open: dict[str, OpenCall] = {}  # by tool call
    background: dict[str, OpenCall] = {}  # by the id that they are polled with
    command_failed: bool = False  # since the last tool result, as is the next
    patched: set[str] = set()  # files


class Reader:
    def __init__(self, stream: Stream, cursor: Cursor, detailed: bool) -> None:
        self.events: list[Event] = []
        self._stream, self._cursor, self._detailed = stream, cursor, detailed

    def read(self, lines: Iterable[tuple[int, Line]]) -> list[Event]:
        cursor = self._cursor
        for at, line in lines:
            payload = line.payload
            if payload is None:
                continue
            if line.type == "session_meta":
                self._meta(line, payload, at)
                continue
            if line.type == "turn_context" or payload.type in ("task_started", "turn_started"):
                self._note_turn(payload)
            if cursor.is_copying or (line.ordinal is not None and line.ordinal < cursor.first_own_ordinal):
                if payload.info:
                    cursor.total = payload.info.total_token_usage
            elif reader := _READERS.get((line.type, payload.type)):
                reader(self, payload, time_of(line.timestamp), at)
        return self.events

    def _meta(self, line: Line, meta: Payload, at: int) -> None:
        cursor, head = self._cursor, head_in(line)
        if head is None:
            return
        if cursor.thread:  # a copy of an original's first line
            if head.thread != cursor.thread and not cursor.turn:
                cursor.origin, cursor.may_copy = head.thread, True
            return
        cursor.thread, cursor.origin = head.thread, head.forked_from or head.thread
        cursor.first_own_ordinal, cursor.may_copy = meta.subagent_history_start_ordinal or 0, bool(head.forked_from)
        cursor.cwd = meta.cwd
        time, session = head.started, self._stream.session
        self.events.append(events.Resumed(OWN, time, at))
        self.events.append(events.Opened(OWN, time, at, session, meta.cwd, clean(meta.cli_version, 20)))
        if self._stream.agent:
            spawn = spawn_of(meta)
            facts = AgentFacts(
                description=clean((meta.agent_path or spawn.get("agent_path", "")).rpartition("/")[2]),
                agent_type=clean(meta.agent_role or spawn.get("agent_role", "")),
                parent=CONTROLLER if head.parent == session else head.parent,
                is_fork=bool(head.forked_from),
                written=time,
            )
            self.events.append(events.Described(OWN, time, at, facts))
        if self._detailed:
            cursor.system_prompt_size = len(text_of(meta.base_instructions))
            self.events.append(events.Loaded(OWN, time, at, "system prompt", "", cursor.system_prompt_size))

    def _note_turn(self, turn: Payload) -> None:
        cursor = self._cursor
        cursor.cwd = turn.cwd or cursor.cwd
        if turn.model:
            cursor.model, cursor.effort = turn.model, turn.effort or ""
        if turn.turn_id and re.fullmatch(_UUID7, turn.turn_id):
            cursor.turn = turn.turn_id
            # A copy may have a fresh timestamp, but its turn's id still tells that it is older than the thread.
            if cursor.may_copy and re.fullmatch(_UUID7, cursor.thread):
                cursor.may_copy = cursor.is_copying = cursor.turn[:_UUID7_TIME] < cursor.thread[:_UUID7_TIME]
        elif turn.turn_id and not cursor.is_copying:
            cursor.turn = ""

    def _settings(self, applied: Payload, time: int, at: int) -> None:
        if applied.thread_settings:
            self._cursor.is_fast = applied.thread_settings.service_tier in ("fast", "priority")

    # Calls

    def _usage_record(self, record: Payload, time: int, at: int) -> None:
        self._cursor.has_records = True
        call_id = record.response_id or f"{self._cursor.thread} {at}"
        if record.usage and (record.usage.input_tokens or record.usage.output_tokens):
            self._call(call_id, record.model, record.usage, time, at)
        else:
            self.events.append(events.Unreadable(OWN, time, at, call_id))

    def _token_count(self, count: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        if count.info and not cursor.has_records:
            last, total = count.info.last_token_usage, count.info.total_token_usage
            # A fork that copies nothing still begins with its original's last count.
            is_inherited = cursor.total is None and cursor.origin != cursor.thread and not cursor.awaits_usage
            if last and last.input_tokens and (total is None or total != cursor.total) and not is_inherited:
                place = f"{total.input_tokens} {total.cached_input_tokens} {total.output_tokens}" if total else at
                self._call(f"{cursor.turn or cursor.origin} {place}", None, last, time, at)
            cursor.total = total
        if count.rate_limits:
            news = limits.new_readings(count.rate_limits, time, cursor.readings)
            self.events += [events.Metered(OWN, time, at, reading) for reading in news]

    def _call(self, call_id: str, model: str | None, tokens: Tokens, time: int, at: int) -> None:
        cursor, read, written = self._cursor, tokens.cached_input_tokens, tokens.cache_write_input_tokens
        fresh = max(tokens.input_tokens - read - written, 0)
        usage = Usage(fresh, written, 0, read, tokens.output_tokens, tokens.input_tokens)
        label = _label(model or cursor.model, cursor.effort, cursor.is_fast)
        self.events.append(events.Replied(OWN, time, at, call_id, label, usage))
        cursor.plain_reply = "" if cursor.used_a_tool else call_id
        cursor.awaits_usage = cursor.used_a_tool = False

    def _compacted(self, compacted: Payload, time: int, at: int) -> None:
        # Older rollouts do not name the call. A compaction by the server has no summary, and no call to rename.
        cursor = self._cursor
        unnamed = cursor.plain_reply if text_of(compacted.message) else ""
        self.events.append(events.Compacted(OWN, time, at, compacted.compaction_response_id or unnamed))
        cursor.plain_reply = ""

    # Tasks

    def _began(self, _: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        cursor.in_task, cursor.task_prompt, cursor.plain_reply = True, None, ""
        cursor.open, cursor.patched = {}, set()
        cursor.awaits_usage = cursor.used_a_tool = cursor.command_failed = False
        self.events.append(events.Began(OWN, time, at))

    def _completed(self, task: Payload, time: int, at: int) -> None:
        self._cursor.in_task = False
        error = Failure(task.error) if isinstance(task.error, str) else task.error
        if error is None:
            self.events.append(events.Ended(OWN, time, at, "done"))
            return
        limit = None
        if error.codex_error_info == "usage_limit_exceeded":
            limit = limits.refusal(time, self._cursor.readings)
        inner = re.search(r'"message": ?"([^"]+)', error.message)  # it may be the server's whole answer
        words = clean(inner[1] if inner else error.message, 100) if self._detailed else ""
        self.events.append(events.Ended(OWN, time, at, "failed", "" if limit else "API error", limit, words))
        if limit:
            self.events.append(events.Metered(OWN, time, at, limit))

    def _aborted(self, task: Payload, time: int, at: int) -> None:
        self._cursor.in_task = False
        self.events.append(events.Ended(OWN, time, at, "stopped", clean(task.reason or "interrupted", 30)))

    # Messages

    def _item(self, completed: Payload, time: int, at: int) -> None:
        item = completed.item
        if item is None:
            return
        if item.type == "UserMessage":
            self._typed(completed, time, at)
        elif item.type == "AgentMessage":
            self._said(completed, time, at)
        elif item.type == "SubAgentActivity":
            self._child(item.kind, item.id, item.agent_thread_id, item.agent_path, time, at)
        elif item.type == "CommandExecution":
            self._executed(item, time, at)
        elif item.type == "FileChange" and item.status == "completed":
            self._note_patched(item.changes)

    def _executed(self, item: Item, time: int, at: int) -> None:
        """A command that outlasted its call ends here, since the model need never poll it."""
        cursor = self._cursor
        if cursor.background:
            signature, result = tools.execution_of(item)
            being_polled = {use.awaits for call in cursor.open.values() for use in call.uses}
            for key, call in cursor.background.items():
                if call.uses[-1].signature == signature and key not in being_polled:
                    self._end(cursor.background.pop(key), result, time, at)
                    return
        if item.exit_code and cursor.open:
            cursor.command_failed = True  # a script need not print the status

    def _patch_ended(self, patch: Payload, time: int, at: int) -> None:
        if patch.success:
            self._note_patched(patch.changes)

    def _note_patched(self, changes: dict[str, FileChange] | None) -> None:
        cursor = self._cursor
        if cursor.open and changes:
            cursor.patched |= {file_target(change.move_path or path, cursor.cwd) for path, change in changes.items()}

    def _activity(self, news: Payload, time: int, at: int) -> None:
        self._child(news.kind or "", news.event_id, news.agent_thread_id, news.agent_path or "", time, at)

    def _child(self, kind: str, use_id: str, thread: str, path: str, time: int, at: int) -> None:
        if kind == "started" and thread:
            self._cursor.children[path] = clean(thread)
            self.events.append(events.Launched(OWN, time, at, use_id, clean(thread)))
        elif kind in _ENDINGS:
            self.events.append(events.Reported(OWN, time, at, clean(thread), _ENDINGS[kind], "result"))

    def _typed(self, message: Payload, time: int, at: int) -> None:
        self._prompt(words_of(message), "agent" if self._stream.agent else "user", time, at)

    def _agent_message(self, mail: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        if not cursor.in_task:  # Codex only keeps it for the next task
            return
        is_from_below = mail.author.startswith(mail.recipient + "/")
        if not is_from_below:
            self._prompt(words_of(mail), "agent", time, at)
        elif (child := cursor.children.get(mail.author)) and "FINAL_ANSWER" in (text := text_of(mail.content))[:40]:
            ending: Ending = "failed" if words_of(mail).startswith("Agent errored") else "done"
            self.events.append(events.Reported(OWN, time, at, child, ending, "delivered", len(text)))

    def _prompt(self, words: str, sender: events.Sender, time: int, at: int) -> None:
        cursor, key = self._cursor, prompt_key(words)
        if key == cursor.task_prompt:  # some versions log it both as an event and as an item
            return
        if cursor.in_task and cursor.task_prompt is not None:
            sender = "client"  # words in the middle of a task begin no new run
        opening = "" if cursor.is_prompted else opening_of(words)
        cursor.is_prompted = True
        cursor.task_prompt = key if cursor.in_task else None
        self.events.append(events.Prompted(OWN, time, at, opening, key, len(words), sender))
        if not self._stream.agent and (path := plan_named_in(words)):
            self.events.append(events.PlanNamed(OWN, time, at, path))
        # An editor puts its open files before this heading.
        if self._detailed and (typed := words.rpartition("## My request for Codex:")[2].strip()):
            self.events.append(events.Asked(OWN, time, at, typed))

    def _said(self, message: Payload, time: int, at: int) -> None:
        if self._detailed and (words := clean(words_of(message).lstrip(), 160)):
            self.events.append(events.Said(OWN, time, at, words, before_usage=True))

    def _message(self, message: Payload, time: int, at: int) -> None:
        """Reads only what the client added to the context. Prompts and replies come from the `event_msg` lines."""
        cursor = self._cursor
        if message.role == "assistant":
            cursor.awaits_usage = True
        elif self._detailed or message.role == "user":
            for text in (block.text for block in blocks_of(message.content)):
                if skill := re.match(r"<skill>\s*<name>([^<]{1,200})</name>", text):
                    self.events.append(events.Invoked(OWN, time, at, clean(skill[1]), f"{cursor.turn} {skill[1]}"))
                elif self._detailed:
                    self._injected(text, message.role, time, at)

    def _injected(self, text: str, role: str, time: int, at: int) -> None:
        cursor = self._cursor
        if part := next((part for start, part in _PARTS.items() if text.startswith(start)), None):
            self.events.append(events.Loaded(OWN, time, at, *part, len(text)))
        elif role == "developer" and len(text) != cursor.system_prompt_size and not cursor.is_prompted:
            cursor.instructions_size += len(text)
            self.events.append(events.Loaded(OWN, time, at, "other instructions", "", cursor.instructions_size))

    def _tool_schemas(self, listed: Payload, time: int, at: int) -> None:
        if self._detailed:
            self.events.append(events.Loaded(OWN, time, at, "tool schemas", "", len(listed.tools)))

    def _reasoning(self, _: Payload, time: int, at: int) -> None:
        self._cursor.awaits_usage = True

    # Tools

    def _tool_call(self, call: Payload, time: int, at: int) -> None:
        cursor, call_id = self._cursor, call.call_id or call.id or f"at {at}"
        cursor.awaits_usage = cursor.used_a_tool = True
        if self._detailed:
            uses = tools.uses_of(call, cursor.cwd)
            for use_id, use in zip(use_ids(call_id, len(uses)), uses, strict=True):
                about = use.name, use.kind, use.target, use.signature, use.may_write
                self.events.append(events.ToolStarted(OWN, time, at, use_id, *about, True, use.folder))
                if use.to_dos is not None:
                    self.events.append(events.Listed(OWN, time, at, use.to_dos, is_whole=True))
            cursor.open[call_id] = OpenCall(call_id, uses)
        if call.name == "spawn_agent":
            given = tools.arguments_in(tools.input_of(call))
            name, agent_type = clean(given.task_name), clean(given.agent_type or "")
            key = prompt_key(unless_encrypted(given.message))
            self.events.append(events.Dispatched(OWN, time, at, call_id, name, agent_type, bool(given.model), key))
            cursor.spawns.add(call_id)

    def _tool_output(self, output: Payload, time: int, at: int) -> None:
        cursor, call_id = self._cursor, output.call_id or ""
        if call_id in cursor.spawns:
            cursor.spawns.remove(call_id)
            if named := re.search(r'"agent_id": ?"([\w-]+)"', text_of(output.output)):  # the older subagent tools
                self.events.append(events.Launched(OWN, time, at, call_id, named[1]))
        call = cursor.open.pop(call_id, None)
        if call is None:
            return
        result, last = tools.result_of(output), call.uses[-1]
        if cursor.command_failed and result.outcome == "ok" and _is_a_check(last) and not cursor.open:
            result = result._replace(outcome="failed")
        self._end(call, result, time, at)
        cursor.command_failed = False
        if not cursor.open:
            cursor.patched = set()
        # A slow command outlasts its call, and a later poll brings its result.
        if result.outcome == "running" and not last.awaits:
            cursor.background[result.goes_on_as] = OpenCall(call.id, [last])
        elif result.outcome != "running" and (polled := cursor.background.pop(last.awaits, None)):
            self._end(polled, result._replace(size=0), time, at)

    def _end(self, call: OpenCall, result: tools.Result, time: int, at: int) -> None:
        for use_id, use in zip(use_ids(call.id, len(call.uses)), call.uses, strict=True):
            outcome = _outcome_of(use, call, result)
            if use.kind == "edit" and use.target in self._cursor.patched:  # even if the script failed afterwards
                outcome = "ok"
            error = (
                outputs.failure(result.text)
                if outcome in ("failed", "refused")
                else ("", outputs.result_key(result.text))
            )
            size = result.size if use_id == call.id else 0
            self.events.append(events.ToolEnded(OWN, time, at, use_id, outcome, size, *error))


def _outcome_of(use: tools.Use, call: OpenCall, result: tools.Result) -> Outcome:
    """How one of the things that a call does came out. The result is that of the last, unless the call broke."""
    last = call.uses[-1]
    if result.outcome == "refused":
        return "refused"
    if use is not last:
        has_failed = result.is_broken or (result.outcome == "failed" and last.kind != "shell")
        return "failed" if has_failed else "ok"
    if use.kind == "shell" and result.exit_code is None and _PATCH_FAILED in result.text and result.is_broken:
        return "refused"  # the script ended before it came to this command
    if use.only_searches and result.exit_code == NOTHING_FOUND:
        return "ok"
    if result.outcome == "ok" and _is_a_check(use) and outputs.is_red(result.text):
        return "failed"
    return result.outcome


def _is_a_check(use: tools.Use) -> bool:
    """Whether its output may hold a test runner's verdict."""
    return use.kind == "shell" and not commands.only_shows(use.target)


@lru_cache(maxsize=256)
def _label(model: str, effort: str, is_fast: bool) -> Label:
    return Label(clean(model), clean(effort, 20), is_fast)


_READERS: dict[tuple[str, str], Callable[[Reader, Payload, int, int], None]] = {
    ("token_usage_record", ""): Reader._usage_record,
    ("compacted", ""): Reader._compacted,
    ("event_msg", "token_count"): Reader._token_count,
    ("event_msg", "thread_settings_applied"): Reader._settings,
    ("event_msg", "task_started"): Reader._began,
    ("event_msg", "turn_started"): Reader._began,
    ("event_msg", "task_complete"): Reader._completed,
    ("event_msg", "turn_complete"): Reader._completed,
    ("event_msg", "turn_aborted"): Reader._aborted,
    ("event_msg", "item_completed"): Reader._item,
    ("event_msg", "user_message"): Reader._typed,
    ("event_msg", "agent_message"): Reader._said,
    ("event_msg", "sub_agent_activity"): Reader._activity,
    ("event_msg", "patch_apply_end"): Reader._patch_ended,
    ("response_item", "agent_message"): Reader._agent_message,
    ("response_item", "message"): Reader._message,
    ("response_item", "reasoning"): Reader._reasoning,
    ("response_item", "additional_tools"): Reader._tool_schemas,
    ("response_item", "function_call"): Reader._tool_call,
    ("response_item", "custom_tool_call"): Reader._tool_call,
    ("response_item", "local_shell_call"): Reader._tool_call,
    ("response_item", "function_call_output"): Reader._tool_output,
    ("response_item", "custom_tool_call_output"): Reader._tool_output,
}
