"""Turns the records of a transcript or a headless log into events."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec.structs import replace

from tokwatch.core.model import events
from tokwatch.core.model.calls import TURN, CallInfo, Usage
from tokwatch.core.model.events import OWN, Detail, Event
from tokwatch.core.model.streams import Kind
from tokwatch.core.sources import commands
from tokwatch.core.sources.claude import calls, hooks, limits, startup, timers, tools
from tokwatch.core.sources.claude.cursor import CompactionCall, Cursor
from tokwatch.core.sources.claude.records import (
    RECORD,
    SIDE_REPLY,
    SIDE_REQUEST,
    TOOL_DETAILS,
    AgentToolResult,
    ApiUsage,
    Block,
    Message,
    Record,
    text_of,
)
from tokwatch.core.sources.claude.user_text import ENDINGS, UserTextReader
from tokwatch.core.sources.jsonl import Lines
from tokwatch.core.sources.prompts import markdown_file_in, prompt_key
from tokwatch.core.sources.records import time_of
from tokwatch.core.words import clean

_AGENT_ID = r"(?m)^agentId: ([\w-]+)"
_TURN_ENDINGS = ("end_turn", "stop_sequence", "refusal")
_RESULT_WITHIN, _USAGE_WITHIN = 500, 3000  # bytes from a line's start, and from its end
_NO_MESSAGE, _NO_USAGE, _NO_DETAILS = Message(), ApiUsage(), AgentToolResult()


class Reader:
    def __init__(self, kind: Kind, cursor: Cursor, detail: Detail) -> None:
        self.events: list[Event] = []
        self._kind, self._cursor = kind, cursor
        self._tells_sizes, self._tells_all = detail != "figures", detail == "all"
        self._user_text = UserTextReader(kind, cursor, detail, self.events)
        self._last_reply = Message()
        self._last_request: str | None = None

    def read(self, records: Iterable[tuple[int, Record]]) -> list[Event]:
        cursor, shares_file = self._cursor, self._kind == "controller"
        is_side = self._kind == "side"
        readers = {} if is_side else _READERS if self._tells_sizes else _READERS_OF_FIGURES
        if isinstance(records, Lines) and readers is _READERS_OF_FIGURES:
            records.passes_over = self._can_skip_for_totals
        for at, record in records:
            if not cursor.is_opened or cursor.awaits_a_time:
                self._read_session_start(record, at)
            is_inline = shares_file and (record.is_sidechain or record.spawner)
            agent = self._inline_subagent_id(record) if is_inline else OWN
            if reader := readers.get(record.type):
                reader(self, record, agent, at)
            elif is_side:
                self._read_compaction_call(record, at)
        return self.events

    def _can_skip_for_totals(self, line: bytes) -> bool:
        """Whether totals can skip this line: a request dump or plain tool result, with no reply joined on by damage."""
        cursor = self._cursor
        if cursor.awaits_a_time or not cursor.has_replies or line.find(b'"usage"', -_USAGE_WITHIN) >= 0:
            return False
        if not line.startswith(RECORD.unused):
            head, _, rest = line[:_RESULT_WITHIN].partition(b'"content":[{"tool_use_id":"')
            is_inline = self._kind == "controller" and b'"isSidechain":false' not in head
            if not rest or is_inline or rest.partition(b'"')[0].decode(errors="replace") in cursor.dispatches:
                return False
            cursor.copies_next_reply = False
        return line.endswith((b"}\n", b"}\r\n"))

    def _read_session_start(self, record: Record, at: int) -> None:
        cursor, time = self._cursor, time_of(record.timestamp)
        if cursor.awaits_a_time and time:
            cursor.awaits_a_time = False
            self.events.append(events.Resumed(OWN, time, at))
        if not cursor.is_opened and (record.cwd or (record.message and not record.type.startswith("api-"))):
            cursor.is_opened = bool(record.cwd)
            is_teammate = record.agent_name and record.team_name and record.agent_name != "team-lead"
            teammate = _teammate_key(f"{record.agent_name}@{record.team_name}") if is_teammate else ""
            session, version = clean(record.session), clean(record.version, 20)
            self.events.append(events.Opened(OWN, time, at, session, record.cwd, version, teammate))

    def _inline_subagent_id(self, record: Record) -> str:
        """Returns the id of the subagent that wrote this record. Old versions log subagents in the main transcript."""
        name = record.agent_id if record.is_sidechain else record.spawner
        if not name:
            threads, own = self._cursor.threads, record.uuid or ""
            name = threads[own] = threads.get(record.parent_uuid or "") or own or "inline"
        return clean(name) or "inline"

    def _read_assistant(self, record: Record, agent: str, at: int) -> None:
        message = record.message or _NO_MESSAGE
        if message.model == "<synthetic>":
            self._read_api_error(record, message, agent, at)
            return
        last, request, time = self._last_reply, record.request_id, 0
        # Each block of a reply has a line of its own, and most repeat all that the line before said.
        if (
            self._tells_all
            or request != self._last_request
            or not request
            or message.stop_reason != last.stop_reason
            or (message.id, message.model, message.usage) != (last.id, last.model, last.usage)
        ):
            self._last_reply, self._last_request, time = message, request, time_of(record.timestamp)
            self._read_usage(record, message, agent, time, at)
        if type(message.content) is not list:
            return
        for block in message.content:
            if block.type == "tool_use":
                if self._tells_sizes or block.name in _TOOLS_IN_FIGURES:
                    self._read_tool_use(block, record.cwd, agent, time or time_of(record.timestamp), at)
            elif self._tells_all and block.type == "text" and (words := text_of(block.text).lstrip()):
                self.events.append(events.ReplyText(agent, time, at, words))
            if self._tells_sizes and (size := calls.uncounted_size(block, message)):
                self.events.append(events.OutputUndercounted(agent, 0, at, size))

    def _read_usage(self, record: Record, message: Message, agent: str, time: int, at: int) -> None:
        cursor, counts = self._cursor, message.usage or _NO_USAGE
        usage, session = calls.usage_of(counts), record.session_id or record.headless_session
        made_in = record.request_session_id or (record.forked_from and record.forked_from.session_id) or session
        call_id = calls.call_id(record, message, usage, cursor.last_lines, cursor.prompts)
        if session != cursor.session or not cursor.has_replies:
            if cursor.first_command:
                self.events.append(replace(cursor.first_command, starts_turn=True))
                cursor.first_command = None
            cursor.session, cursor.has_replies = session, True
            self.events.append(events.SessionIdAdded(OWN, time, at, clean(session)))
        if cursor.copies_next_reply and not calls.is_random_id(message.id or ""):
            return  # a fork agent begins with its parent's reply, which has no id to be known by
        if not usage.context and not usage.output:
            # A fork zeroes its copies of the replies that a compaction kept. No real call is all zeros.
            if made_in == session and not 0 < time < cursor.compacted:
                self.events.append(events.UsageUnreadable(agent, time, at, call_id))
            return
        miss = message.diagnostics.cache_miss_reason if message.diagnostics else None
        label = _label(message.model, record.effort, counts.speed, counts.inference_geo, made_in, miss and miss.type)
        if counts.iterations and len(counts.iterations) > 1:
            usage = replace(usage, context=calls.final_context_size(counts.iterations) or usage.context)
            for place, kind, step in calls.extra_requests(counts):
                model = clean(step.model or "") or label.model
                beside = CallInfo(model, "", label.fast and model == label.model, label.regional, label.session, kind)
                self.events.append(events.Replied(agent, time, at, f"{call_id}/{place}", beside, calls.usage_of(step)))
        self.events.append(events.Replied(agent, time, at, call_id, label, usage, message.stop_reason in _TURN_ENDINGS))

    def _read_api_error(self, record: Record, message: Message, agent: str, at: int) -> None:
        if record.is_api_error_message or text_of(record.error):
            time = time_of(record.timestamp)
            words = text_of(message.content)[:300]
            limit = limits.reached_limit(record.quota_limits, words, time)
            error = words if self._tells_all else ""
            self.events.append(events.Ended(agent, time, at, "failed", "" if limit else "API error", limit, error))
            if limit:
                self.events.append(events.LimitMeasured(OWN, time, at, limit))

    def _read_tool_use(self, block: Block, cwd: str, agent: str, time: int, at: int) -> None:
        if self._tells_all:
            self.events.append(started := tools.tool_started(agent, time, at, block, cwd))
            if started.kind == "shell" and not commands.only_prints(started.target):
                self._cursor.checks.add(block.id)
            elif block.name == "TaskCreate":
                self._cursor.new_to_dos.add(block.id)
            elif block.name in timers.TOOLS:
                self._cursor.timer_requests[block.id] = timers.requested_timer(block, agent)
            elif started.kind == "to-do":
                self.events += tools.to_dos_changed(agent, time, at, block)
        elif self._tells_sizes:
            self.events.append(tools.tool_started(agent, time, at, block, is_judged=False))
        if block.name in tools.DISPATCH_TOOLS:
            given = tools.arguments_of(block)
            about = given.description, clean(given.subagent_type), given.model not in (None, "inherit")
            self._cursor.dispatches.add(block.id)
            self.events.append(events.Dispatched(agent, time, at, block.id, *about, prompt_key(given.prompt)))
            self._user_text.note_plan_file(given.prompt, agent, time, at)
        elif block.name == "Skill":
            given = tools.arguments_of(block)
            name, plan = clean(given.skill or given.command), markdown_file_in(given.args)
            self.events.append(events.SkillInvoked(agent, time, at, name, block.id, given.args, plan))

    def _read_user(self, record: Record, agent: str, at: int) -> None:
        content, cursor = (record.message or _NO_MESSAGE).content, self._cursor
        cursor.copies_next_reply = has_results = False
        has_words = type(content) is str
        for block in content if type(content) is list else ():
            if block.type == "tool_result":
                has_results = True
                if self._tells_sizes and not self._tells_all:
                    self.events.append(tools.tool_ended_with_size_only(agent, at, block))
                if self._tells_all or block.tool_use_id in cursor.dispatches or not cursor.has_replies:
                    self._read_tool_result(record, block, agent, at)
            elif block.type == "text":
                has_words = True
        if has_words:
            self._user_text.read(record, text_of(content).lstrip(), has_results, agent, at)

    def _read_tool_result(self, record: Record, block: Block, agent: str, at: int) -> None:
        cursor, time, use_id = self._cursor, time_of(record.timestamp), block.tool_use_id
        if self._tells_all:
            self.events.append(ended := tools.tool_ended(agent, time, at, block, record, use_id in cursor.checks))
            if ended.outcome == "refused":
                self.events += hooks.denial_events_in(text_of(block.content), agent, time, at)
            self._user_text.read_dialog_answer(record, block, agent, time, at)
            cursor.checks.discard(use_id)
            if (request := cursor.timer_requests.pop(use_id, None)) and not block.is_error:
                self.events.append(timers.confirmed_timer(request, block, time, at))
            if use_id in cursor.new_to_dos:
                cursor.new_to_dos.remove(use_id)
                self.events += tools.to_dos_created(agent, time, at, block)
        if agent in cursor.prompted and not cursor.has_replies:
            self.events.append(events.UsageUnreadable(agent, time, at, use_id))  # a result, yet no reply was recognised
        if use_id not in cursor.dispatches:
            return
        cursor.dispatches.remove(use_id)
        words, details = text_of(block.content), TOOL_DETAILS.one(record.tool_use_result or record.headless_tool_result)
        details = details or _NO_DETAILS
        if details.teammate:
            self.events.append(events.Launched(agent, time, at, use_id, _teammate_key(details.teammate), False))
        elif agent_id := details.agent_id or next(reversed(re.findall(_AGENT_ID, words)), ""):
            has_own_file = details.status in ("completed", "async_launched") and bool(record.session_id)
            self.events.append(events.Launched(agent, time, at, use_id, agent_id, has_own_file))
        if block.is_error:
            was_stopped = tools.was_refused_or_cancelled(record, words) or "interrupted" in words[:100]
            self.events.append(
                events.EndReport(agent, time, at, use_id, "stopped" if was_stopped else "failed", "result")
            )
        elif details.status == "completed" and not words.startswith(("Async agent launched", "Spawned ")):
            self.events.append(events.EndReport(agent, time, at, use_id, "done", "result"))

    def _read_queue_operation(self, record: Record, agent: str, at: int) -> None:
        if record.operation == "enqueue":
            self._user_text.read_agent_reports(text_of(record.content), "queued", agent, time_of(record.timestamp), at)

    def _read_attachment(self, record: Record, agent: str, at: int) -> None:
        attachment = record.attachment
        if attachment is None:
            return
        if attachment.type == "queued_command":
            words, time = text_of(attachment.prompt), time_of(record.timestamp)
            senders = ("human", "coordinator") if record.is_sidechain else ("human",)
            is_request = attachment.origin.kind in senders if attachment.origin else not attachment.is_meta
            if self._user_text.read_agent_reports(words, "delivered", agent, time, at) or not self._tells_sizes:
                return
            self.events.append(events.ContextLoaded(agent, 0, at, "queued prompt", "", len(words)))
            if is_request:
                self._user_text.add_typed_request(words, agent, time, at)
        elif attachment.type == "hook_stopped_continuation":
            time = time_of(record.timestamp)
            ours = hooks.stop_events_in(text_of(attachment.message), agent, time, at)
            ended = events.Ended(agent, time, at, "stopped", stopped_by="guard" if ours else "other hook")
            self.events += [*(ours if self._tells_all else ()), ended]
        elif self._tells_sizes:
            if attachment.type == "hook_additional_context":
                self.events += hooks.note_events_in(attachment.content, agent, time_of(record.timestamp), at)
            elif attachment.type == "hook_success":
                self.events += hooks.ask_events_in(text_of(attachment.stdout), agent, time_of(record.timestamp), at)
            parts = startup.attachment_sizes(attachment, record.rendered)
            self.events += [events.ContextLoaded(agent, 0, at, *part) for part in parts]

    def _read_prompt_and_tools(self, record: Record, agent: str, at: int) -> None:
        self.events += [events.ContextLoaded(agent, 0, at, *part) for part in startup.request_sizes(record.shape)]

    def _read_system(self, record: Record, agent: str, at: int) -> None:
        time = time_of(record.timestamp)
        if record.subtype == "compact_boundary":
            self._cursor.compacted = time
            self.events.append(events.Compacted(agent, time, at))
        elif record.subtype == "scheduled_task_fire":
            self._cursor.timer_fired = time
            self.events += timers.fired_timers(record, agent, time, at)
        elif record.subtype == "informational" and self._tells_all:
            self.events += hooks.holds_in(text_of(record.content), agent, time, at)
        elif record.subtype == "away_summary" and self._tells_all:
            self.events.append(events.Summarized(agent, time, at))
        elif record.subtype == "turn_duration":
            self.events.append(events.Ended(agent, time, at, "done"))
        elif record.subtype == "task_started" and record.use_id in self._cursor.dispatches:
            self.events.append(events.Launched(agent, time, at, record.use_id, record.task_id, has_own_stream=False))
        elif record.subtype == "task_notification" and (ending := ENDINGS.get(text_of(record.status))):
            self.events.append(events.EndReport(agent, time, at, record.task_id, ending, "queued"))

    def _read_run_result(self, record: Record, agent: str, at: int) -> None:
        time = time_of(record.timestamp)
        if record.agent_id is not None:  # a line of a workflow's journal
            self.events.append(events.EndReport(OWN, time, at, record.agent_id, "done", "queued"))
            return
        self.events += [
            events.ResultLogged(
                OWN, time, at, record.session, record.is_error, record.duration, _usage_by_model(record)
            ),
            events.Ended(OWN, time, at, "failed" if record.is_error else "done"),
            events.ClientExited(OWN, time, at),
        ]

    def _read_session_metadata(self, record: Record, agent: str, at: int) -> None:
        match record.type:
            case "cost-state":
                self._cursor.awaits_a_time = True
                if by_model := _usage_by_model(record):
                    self.events.append(events.TotalLogged(OWN, 0, at, record.start_time, by_model))
                self.events.append(events.ClientExited(OWN, 0, at))
            case "ai-title" | "custom-title":
                title = (record.custom_title or record.ai_title).strip()
                self.events.append(events.Titled(OWN, 0, at, title, by_user=bool(record.custom_title)))
            case "relocated":
                self.events.append(events.CwdChanged(OWN, 0, at, record.relocated_cwd))
            case "fork-context-ref":
                self._cursor.copies_next_reply = True
            case "rate_limit_event" if record.rate_limit:
                time = time_of(record.written_at or record.timestamp)
                self.events += [
                    events.LimitMeasured(OWN, time, at, each) for each in limits.limit_readings(record.rate_limit, time)
                ]

    def _read_compaction_call(self, record: Record, at: int) -> None:
        """Reads a compaction's API request or reply. A reply is paired by parent id, else with the latest request."""
        attachment, known = record.attachment, self._cursor.side_calls
        call = known.get(record.parent_uuid or "") or known.get("")
        if attachment and (sent := SIDE_REQUEST.one(attachment.sent)):
            caller = sent.caller.runs[0].agent_id if sent.caller and sent.caller.runs else ""
            effort = sent.output_config.effort if sent.output_config else ""
            label = replace(_label(sent.model, effort, None, None, record.session, None), kind="compaction")
            call = known[""] = CompactionCall(OWN if caller == record.agent_id else clean(caller), label)
        if call is None:
            return
        known[record.uuid or ""] = call
        if attachment and (came := SIDE_REPLY.one(attachment.came)) and came.usage:
            label = replace(call.label, fast=came.usage.speed == "fast", regional=came.usage.inference_geo == "us")
            call_id, usage = came.request_id or record.uuid or "", calls.usage_of(came.usage)
            self.events.append(events.Replied(call.agent, time_of(record.timestamp), at, call_id, label, usage))


@lru_cache(maxsize=1024)
def _label(
    model: str | None, effort: str | None, speed: str | None, region: str | None, session: str, miss: str | None
) -> CallInfo:
    about = clean(model or ""), clean(effort or "", 20)
    return CallInfo(*about, speed == "fast", region == "us", clean(session), TURN, clean(miss or "", 40))


def _teammate_key(teammate: str) -> str:
    """Returns a hash to use as a teammate's id. The real id holds its name, which history must not keep."""
    return f"@{commands.checksum(teammate):08x}"


def _usage_by_model(record: Record) -> dict[str, Usage]:
    return {
        clean(model): Usage(
            input=spent.input_tokens,
            cache_write=spent.cache_creation_input_tokens,
            cache_write_1h=min(spent.one_hour_tokens, spent.cache_creation_input_tokens),
            cache_read=spent.cache_read_input_tokens,
            output=spent.output_tokens,
            searches=spent.web_search_requests,
        )
        for model, spent in (record.model_usage or {}).items()
    }


_TOOLS_IN_FIGURES = frozenset({*tools.DISPATCH_TOOLS, "Skill"})  # those that bear on a report's figures
_BOOKKEEPING = ("cost-state", "ai-title", "custom-title", "relocated", "fork-context-ref", "rate_limit_event")
_READERS_OF_FIGURES: dict[str, Callable[[Reader, Record, str, int], None]] = {
    "assistant": Reader._read_assistant,
    "user": Reader._read_user,
    "attachment": Reader._read_attachment,
    "system": Reader._read_system,
    "queue-operation": Reader._read_queue_operation,
    "result": Reader._read_run_result,
    **dict.fromkeys(_BOOKKEEPING, Reader._read_session_metadata),
}
_READERS = _READERS_OF_FIGURES | {"api-request-shape": Reader._read_prompt_and_tools}
