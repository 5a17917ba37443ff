"""Turns the lines of a Codex transcript (a rollout) into events."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import CallInfo, Usage
from tokwatch.core.model.events import OWN, AgentFacts, Ending, Event
from tokwatch.core.model.streams import CONTROLLER, Stream
from tokwatch.core.sources.codex import limits, names
from tokwatch.core.sources.codex.cursor import Cursor
from tokwatch.core.sources.codex.records import Failure, Payload, RolloutLine, Tokens, blocks_of, message_text, text_of
from tokwatch.core.sources.codex.rollout import parse_head, subagent_field
from tokwatch.core.sources.codex.tool_calls import TOOL_READERS, ToolCallTracker
from tokwatch.core.sources.prompts import masked_title, plan_named_in, prompt_key
from tokwatch.core.sources.records import time_of, version_numbers
from tokwatch.core.words import clean

_UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f-]{17}"
_UUID7_TIME = 13  # the first characters of such an id give its time
_FIRST_WITH_RECORDS = (0, 154)  # the earliest release that is known to write a `token_usage_record`
_HARMLESS_ERRORS = ("thread_rollback_failed", "active_turn_not_steerable")  # the task goes on after these
# `default_service_tier` in the model catalogue of Codex 0.177. It holds until the rollout names a tier.
_DEFAULT_TIERS = {"gpt-6-sol": "priority", "gpt-6-luna": "priority"}
_ENDINGS: dict[str, Ending] = {"completed": "done", "interrupted": "stopped"}
_PARTS = {  # by how a block of injected context begins
    "# AGENTS.md": ("instructions", "AGENTS.md"),
    "<user_instructions": ("instructions", "AGENTS.md"),
    "<skills_instr": ("skill listing", ""),
    "<permissions ": ("permissions", ""),
    "<environment_context": ("environment", ""),
}


class Reader:
    def __init__(self, stream: Stream, cursor: Cursor, detailed: bool) -> None:
        self.events: list[Event] = []
        self._stream, self._cursor, self._detailed = stream, cursor, detailed
        self._tool_calls = ToolCallTracker(cursor, self.events, detailed)

    def read(self, lines: Iterable[tuple[int, RolloutLine]]) -> list[Event]:
        cursor = self._cursor
        for at, line in lines:
            payload = line.payload
            if payload is None:
                continue
            if line.type == "session_meta":
                self._read_session_meta(line, payload, at)
                continue
            if cursor.may_copy and 0 < cursor.first_own_ordinal <= (line.ordinal or 0):
                cursor.may_copy = cursor.is_copying = False
            if line.type == "turn_context" or payload.type in ("task_started", "turn_started"):
                self._read_turn_context(payload)
            if payload.thread_settings:  # a fork inherits the settings that it copies
                cursor.tier = payload.thread_settings.service_tier or ""
            elif cursor.is_copying:
                if payload.info:
                    cursor.total = payload.info.total_token_usage
            else:
                kind, told = (payload.type, payload.item) if payload.item else (line.type, payload)
                if reader := _READERS.get((kind, told.type)):
                    reader(self, told, time_of(line.timestamp), at)
                elif tool_reader := TOOL_READERS.get((kind, told.type)):
                    tool_reader(self._tool_calls, told, time_of(line.timestamp), at)
        return self.events

    def _read_session_meta(self, line: RolloutLine, meta: Payload, at: int) -> None:
        cursor, head = self._cursor, parse_head(line)
        if head is None:
            return
        if cursor.thread:  # a copy of an original's first line
            if head.thread != cursor.thread and not cursor.turn:
                cursor.origin = head.thread
                cursor.may_copy = cursor.is_copying = cursor.inherits_count = True
            return
        cursor.thread, cursor.origin = head.thread, head.forked_from or head.thread
        cursor.cwd, cursor.first_own_ordinal = meta.cwd, meta.subagent_history_start_ordinal or 0
        cursor.may_copy = bool(head.forked_from or cursor.first_own_ordinal)
        # A subagent that inherits only the last turns begins with copies that no turn's id comes before.
        cursor.is_copying = bool(head.forked_from) and not meta.history_base
        cursor.dates_turns = bool(meta.agent_path)
        cursor.inherits_count = bool(head.forked_from or meta.history_base)
        cursor.has_records = bool(meta.history_base) and version_numbers(meta.cli_version) >= _FIRST_WITH_RECORDS
        time, session = head.started, self._stream.session
        self.events.append(events.Resumed(OWN, time, at))
        self.events.append(events.Opened(OWN, time, at, session, meta.cwd, clean(meta.cli_version, 20)))
        if self._stream.agent:
            facts = AgentFacts(
                description=names.subagent_task_name(meta),
                agent_type=clean(subagent_field(meta, "agent_role")),
                helper=names.internal_agent_name(meta),
                parent=CONTROLLER if head.parent == session else head.parent,
                is_fork=bool(head.forked_from),
                written=time,
            )
            nickname = clean(subagent_field(meta, "agent_nickname"), 40)
            if nickname and not (facts.description or facts.helper):
                facts = cursor.nicknamed = replace(facts, description=nickname)
            self.events.append(events.AgentDescribed(OWN, time, at, facts))
        elif helper := names.internal_agent_name(meta):  # older clients do not say whom it helps
            self.events.append(events.Titled(OWN, time, at, helper))
        if self._detailed:
            cursor.system_prompt_size = len(text_of(meta.base_instructions))
            self.events.append(events.ContextLoaded(OWN, time, at, "system prompt", "", cursor.system_prompt_size))

    def _read_turn_context(self, turn: Payload) -> None:
        cursor = self._cursor
        cursor.cwd = turn.cwd or cursor.cwd
        if turn.model:
            cursor.model, cursor.effort = turn.model, turn.effort or ""
        if turn.turn_id and re.fullmatch(_UUID7, turn.turn_id):
            cursor.turn, cursor.dates_turns = turn.turn_id, True
            # A copy may have a fresh timestamp, but its turn's id still tells that it is older than the thread.
            if cursor.may_copy:
                is_older = cursor.turn[:_UUID7_TIME] < cursor.thread[:_UUID7_TIME]
                cursor.may_copy = cursor.is_copying = is_older and bool(re.fullmatch(_UUID7, cursor.thread))
        elif not cursor.dates_turns:  # such a fork's copies get their originals' ids, and so count once
            cursor.is_copying = False
        elif turn.turn_id and not cursor.is_copying:
            cursor.turn = ""

    def _read_rename(self, news: Payload, time: int, at: int) -> None:
        if news.thread_name and not self._stream.agent:
            self.events.append(events.Titled(OWN, time, at, news.thread_name))

    # Calls

    def _read_usage_record(self, record: Payload, time: int, at: int) -> None:
        self._cursor.has_records = True
        call_id = record.response_id or f"{self._cursor.thread} {at}"
        if record.usage and (record.usage.input_tokens or record.usage.output_tokens):
            self._add_model_call(call_id, record.model, record.usage, time, at)
        else:
            self.events.append(events.UsageUnreadable(OWN, time, at, call_id))

    def _read_token_count(self, count: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        if count.info and not cursor.has_records:
            last, total = count.info.last_token_usage, count.info.total_token_usage
            is_inherited = cursor.total is None and cursor.inherits_count and not cursor.awaits_usage
            if last and last.input_tokens and (total is None or total != cursor.total) and not is_inherited:
                place = f"{total.input_tokens} {total.cached_input_tokens} {total.output_tokens}" if total else at
                self._add_model_call(f"{cursor.turn or cursor.origin} {place}", None, last, time, at)
            cursor.total = total
        if count.rate_limits:
            news = limits.new_readings(count.rate_limits, time, cursor.readings, cursor.model)
            self.events += [events.LimitMeasured(OWN, time, at, reading) for reading in news]

    def _add_model_call(self, call_id: str, model: str | None, tokens: Tokens, time: int, at: int) -> None:
        cursor, read, written = self._cursor, tokens.cached_input_tokens, tokens.cache_write_input_tokens
        fresh = max(tokens.input_tokens - read - written, 0)
        usage = Usage(fresh, written, 0, read, tokens.output_tokens, tokens.input_tokens)
        label = _label(model or cursor.model, cursor.effort, cursor.tier)
        self.events.append(events.Replied(OWN, time, at, call_id, label, usage))
        cursor.plain_reply = "" if cursor.used_a_tool else call_id
        cursor.awaits_usage = cursor.used_a_tool = cursor.has_failed = False

    def _read_compaction(self, compacted: Payload, time: int, at: int) -> None:
        # Older rollouts do not name the call. A compaction by the server has no summary, and no call to rename.
        cursor = self._cursor
        unnamed = cursor.plain_reply if text_of(compacted.message) else ""
        self.events.append(events.Compacted(OWN, time, at, compacted.compaction_response_id or unnamed))
        cursor.plain_reply = ""
        if self._detailed and text_of(compacted.message):
            self.events.append(events.Summarized(OWN, time, at))

    def _read_rollback(self, rollback: Payload, time: int, at: int) -> None:
        self.events.append(events.PromptsUndone(OWN, time, at, rollback.num_turns))

    # Tasks

    def _read_task_start(self, _: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        cursor.in_task, cursor.task_prompt, cursor.plain_reply = True, None, ""
        cursor.awaits_usage = cursor.used_a_tool = cursor.has_failed = False
        # The calls that the last task left open are forgotten. Its background commands go on.
        cursor.open, cursor.patched, cursor.mcp_failures, cursor.command_failed = {}, set(), set(), False
        self.events.append(events.Began(OWN, time, at))

    def _read_task_end(self, task: Payload, time: int, at: int) -> None:
        self._cursor.in_task = False
        error = Failure(task.error) if isinstance(task.error, str) else task.error
        if error:
            self._add_failure(error, time, at)
        elif not self._cursor.has_failed:
            self.events.append(events.Ended(OWN, time, at, "done"))

    def _read_error(self, error: Payload, time: int, at: int) -> None:
        """Reads an error event. Older versions log a failure only here, and then end the task as if all were well."""
        if not any(kind in str(error.codex_error_info) for kind in _HARMLESS_ERRORS):
            self._add_failure(Failure(text_of(error.message), error.codex_error_info), time, at)

    def _add_failure(self, error: Failure, time: int, at: int) -> None:
        if self._cursor.has_failed:  # some versions log it in both ways
            return
        self._cursor.has_failed, limit = True, None
        if error.codex_error_info == "usage_limit_exceeded" or "hit your usage limit" in error.message:
            limit = limits.reached_limit(time, self._cursor.readings)
        inner = re.search(r'"message": ?"([^"]+)', error.message)  # it may be the server's whole answer
        words = (inner[1] if inner else error.message) if self._detailed else ""
        self.events.append(events.Ended(OWN, time, at, "failed", "" if limit else "API error", limit, words))
        if limit:
            self.events.append(events.LimitMeasured(OWN, time, at, limit))

    def _read_abort(self, task: Payload, time: int, at: int) -> None:
        self._cursor.in_task = False
        self.events.append(events.Ended(OWN, time, at, "stopped", clean(task.reason or "interrupted", 30)))

    # Messages

    def _read_subagent_activity(self, news: Payload, time: int, at: int) -> None:
        thread = clean(news.agent_thread_id)
        if news.kind == "started" and thread:
            self._cursor.children[news.agent_path or ""] = thread
            self.events.append(events.Launched(OWN, time, at, news.event_id or news.id or "", thread))
        elif news.kind in _ENDINGS:
            self.events.append(events.EndReport(OWN, time, at, thread, _ENDINGS[news.kind], "result"))

    def _read_typed_prompt(self, message: Payload, time: int, at: int) -> None:
        words = message_text(message)
        # The app's scheduled prompts have no mark but their tag.
        sender: events.Sender = "timer" if words.lstrip().startswith("<heartbeat>") else "user"
        self._add_prompt(words, "agent" if self._stream.agent else sender, time, at)

    def _read_agent_message(self, mail: Payload, time: int, at: int) -> None:
        cursor = self._cursor
        if not cursor.in_task:  # Codex only keeps it for the next task
            return
        is_from_below = mail.author.startswith(mail.recipient + "/")
        if not is_from_below:
            self._add_prompt(message_text(mail), "agent", time, at)
        elif (child := cursor.children.get(mail.author)) and "FINAL_ANSWER" in (text := text_of(mail.content))[:40]:
            ending: Ending = "failed" if message_text(mail).startswith("Agent errored") else "done"
            self.events.append(events.EndReport(OWN, time, at, child, ending, "delivered", len(text)))

    def _add_prompt(self, words: str, sender: events.Sender, time: int, at: int) -> None:
        cursor, key = self._cursor, prompt_key(words)
        if key == cursor.task_prompt:  # some versions log it both as an event and as an item
            return
        if cursor.in_task and cursor.task_prompt is not None:
            sender = "client"  # words in the middle of a task begin no new run
        opening = "" if cursor.is_prompted else names.title_text_of(words).strip()
        if cursor.nicknamed and opening:
            description = f"{cursor.nicknamed.description}: {masked_title(opening)}"
            self.events.append(events.AgentDescribed(OWN, time, at, replace(cursor.nicknamed, description=description)))
        cursor.is_prompted = True
        cursor.task_prompt = key if cursor.in_task else None
        self.events.append(events.Prompted(OWN, time, at, opening, key, len(words), sender))
        if not self._stream.agent and (path := plan_named_in(words)):
            self.events.append(events.PlanNamed(OWN, time, at, path))
        if self._detailed and sender != "timer" and (typed := names.user_typed_text(words)):
            self.events.append(events.Asked(OWN, time, at, typed))

    def _read_reply(self, message: Payload, time: int, at: int) -> None:
        if self._detailed and (words := message_text(message).lstrip()):
            self.events.append(events.ReplyText(OWN, time, at, words, before_usage=True))

    def _read_message(self, message: Payload, time: int, at: int) -> None:
        """Reads the context that Codex injected, such as AGENTS.md. Prompts and replies come from `event_msg` lines."""
        cursor = self._cursor
        if message.role == "assistant":
            cursor.awaits_usage = True
        elif self._detailed or message.role == "user":
            for text in (block.text for block in blocks_of(message.content)):
                if skill := re.match(r"<skill>\s*<name>([^<]{1,200})</name>", text):
                    self.events.append(events.SkillInvoked(OWN, time, at, clean(skill[1]), f"{cursor.turn} {skill[1]}"))
                elif self._detailed and text.startswith('<codex_internal_context source="user_goal">'):
                    self.events.append(events.Asked(OWN, time, at, "/goal"))
                elif self._detailed:
                    self._add_injected_context(text, message.role, time, at)

    def _add_injected_context(self, text: str, role: str, time: int, at: int) -> None:
        cursor = self._cursor
        if part := next((part for start, part in _PARTS.items() if text.startswith(start)), None):
            self.events.append(events.ContextLoaded(OWN, time, at, *part, len(text)))
        elif role == "developer" and len(text) != cursor.system_prompt_size and not cursor.is_prompted:
            cursor.instructions_size += len(text)
            self.events.append(events.ContextLoaded(OWN, time, at, "other instructions", "", cursor.instructions_size))

    def _read_tool_schemas(self, listed: Payload, time: int, at: int) -> None:
        if self._detailed:
            self.events.append(events.ContextLoaded(OWN, time, at, "tool schemas", "", len(listed.tools)))

    def _read_reasoning(self, _: Payload, time: int, at: int) -> None:
        self._cursor.awaits_usage = True


@lru_cache(maxsize=256)
def _label(model: str, effort: str, tier: str) -> CallInfo:
    tier = tier or _DEFAULT_TIERS.get(model, "")
    return CallInfo(clean(model), clean(effort, 20), fast=tier in ("fast", "priority"), flex=tier == "flex")


_READERS: dict[tuple[str, str], Callable[[Reader, Payload, int, int], None]] = {
    ("token_usage_record", ""): Reader._read_usage_record,
    ("compacted", ""): Reader._read_compaction,
    ("event_msg", "token_count"): Reader._read_token_count,
    ("event_msg", "thread_name_updated"): Reader._read_rename,
    ("event_msg", "thread_rolled_back"): Reader._read_rollback,
    ("event_msg", "error"): Reader._read_error,
    ("event_msg", "task_started"): Reader._read_task_start,
    ("event_msg", "turn_started"): Reader._read_task_start,
    ("event_msg", "task_complete"): Reader._read_task_end,
    ("event_msg", "turn_complete"): Reader._read_task_end,
    ("event_msg", "turn_aborted"): Reader._read_abort,
    ("event_msg", "user_message"): Reader._read_typed_prompt,
    ("event_msg", "agent_message"): Reader._read_reply,
    ("event_msg", "sub_agent_activity"): Reader._read_subagent_activity,
    ("item_completed", "UserMessage"): Reader._read_typed_prompt,
    ("item_completed", "AgentMessage"): Reader._read_reply,
    ("item_completed", "SubAgentActivity"): Reader._read_subagent_activity,
    ("response_item", "agent_message"): Reader._read_agent_message,
    ("response_item", "message"): Reader._read_message,
    ("response_item", "reasoning"): Reader._read_reasoning,
    ("response_item", "additional_tools"): Reader._read_tool_schemas,
}
