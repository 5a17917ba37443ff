"""Transcript records and stream-json events, turned into events. Format changes land here."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from tokwatch.core import events
from tokwatch.core.claude.fields import Record, count, counts, table, tables, text
from tokwatch.core.claude.tools import tool_use
from tokwatch.core.events import Ending, Event, Label, Usage
from tokwatch.core.words import DAY, clean

USAGE_NEEDLE = b'"usage"'
# A line with none of these says at most what the agent is doing, which its next call makes moot.
# A record type that must never be missed needs a needle here.
NEEDLES = (
    USAGE_NEEDLE,
    b'"assistant"',
    b"task-notification",
    b'"task_',
    b"command-name",
    b"compact_boundary",
    b'-title"',
    b'"relocated"',
    b'"result"',
)

_FIRST_CLIENT_TO_MARK_COPIES = (2, 1, 328)
_LATEST_TIME = 200 * 365 * DAY
_COUNT_KEYS = frozenset({"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens"})
_ENDINGS: dict[str, Ending] = {"completed": "done", "failed": "failed", "killed": "stopped", "stopped": "stopped"}
_NOTIFICATION = r"(?s)<task-id>([^<]{1,200})</task-id>.{0,2000}?<status>(\w+)</status>"
_COMMAND = r"<command-name>/?([^<]{1,200})</command-name>"
_AGENT_ID = r"(?m)^agentId: ([\w-]+)"
_LOCAL_OUTPUT = ("<local-command-", "<bash-", "Caveat: The messages below")


class Opening(NamedTuple):
    """What a file's first conversation record says about the whole file."""

    session: str
    cwd: str
    marks_copies: bool


class Thread(NamedTuple):
    """The place of a subagent's record that shares a file with its controller."""

    name: str  # empty where only the chain of parent links tells


def interpret(record: Record) -> Sequence[Event]:
    kind = record.get("type")
    reader = _READERS.get(kind) if type(kind) is str else None
    return reader(record) if reader else ()


def time_of(record: Record) -> int:
    """Zero for a record with no usable time."""
    try:
        moment = datetime.fromisoformat(record["timestamp"])
    except (KeyError, TypeError, ValueError):
        return 0
    time = int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000 + 0.5)
    return time if DAY < time < _LATEST_TIME else 0


def opening_of(record: Record) -> Opening | None:
    session, cwd = _session_of(record), text(record.get("cwd"))
    if not cwd and "message" not in record:
        return None
    version = tuple(map(int, re.findall(r"\d{1,6}", text(record.get("version")))))
    return Opening(session, cwd, version >= _FIRST_CLIENT_TO_MARK_COPIES)


def thread_of(record: Record) -> Thread | None:
    if record.get("isSidechain") is True:
        return Thread(text(record.get("agentId")))
    spawner = text(record.get("parent_tool_use_id"))
    return Thread(spawner) if spawner else None


def links_of(record: Record) -> tuple[str, str]:
    """The record's own id, and that of the record before it."""
    return text(record.get("uuid")), text(record.get("parentUuid"))


def is_whole_record(value: Record) -> bool:
    """Tells a record from an object nested in one, when both are found in a damaged line."""
    return "type" in value and ("sessionId" in value or "session_id" in value or "uuid" in value)


def text_of(content: object) -> str:
    if type(content) is str:
        return content
    return "\n".join(text(block.get("text")) for block in tables(content) if block.get("type") == "text")


def _session_of(record: Record) -> str:
    # In a transcript, `session_id` is the session before the last /clear. Only headless logs lack `sessionId`.
    return text(record.get("sessionId") or record.get("session_id"))


def _text_key(prompt: str) -> int:
    return crc32(prompt.strip().encode(errors="replace"))


@lru_cache(maxsize=1024)
def _label(model: str, effort: str, fast: bool, regional: bool, session: str) -> Label:
    return Label(clean(model), clean(effort, 20), fast, regional, clean(session))


def _usage(usage: Record) -> Usage:
    get = usage.get
    lifetimes = get("cache_creation")
    fresh, write, for_an_hour, read, output = counts(
        get("input_tokens", 0),
        get("cache_creation_input_tokens", 0),
        lifetimes.get("ephemeral_1h_input_tokens", 0) if type(lifetimes) is dict else 0,
        get("cache_read_input_tokens", 0),
        get("output_tokens", 0),
    )
    context = fresh + write + read
    if get("iterations"):
        # With an advisor the top level sums several requests, and only the last of the model's own is its context.
        steps = [step for step in tables(usage["iterations"]) if step.get("type") == "message"]
        if steps:
            context = _usage(steps[-1] | {"iterations": None})[5] or context
    searches = count(table(usage["server_tool_use"]).get("web_search_requests")) if "server_tool_use" in usage else 0
    return fresh, write, for_an_hour if for_an_hour < write else write, read, output, context, searches


def _modifiers(usage: Record) -> tuple[bool, bool]:
    return usage.get("speed") == "fast", usage.get("inference_geo") == "us"


def _assistant(record: Record) -> Sequence[Event]:
    message = table(record.get("message"))
    model = text(message.get("model"))
    if model == "<synthetic>":
        return (events.Ended("failed", "API error"),) if record.get("isApiErrorMessage") or record.get("error") else ()
    call_id = text(message.get("id")) or text(record.get("requestId")) or text(record.get("uuid"))
    usage = table(message.get("usage"))
    counted = _usage(usage)
    # A fork zeroes some of its copies, so zeros are a usage. Counts that are missing or are no numbers are not.
    if not call_id or (not any(counted) and (_COUNT_KEYS.isdisjoint(usage) or any(map(usage.get, _COUNT_KEYS)))):
        return (events.UnreadableReply(call_id),)
    filed_under = made_in = _session_of(record)
    if "requestSessionId" in record or "forkedFrom" in record:
        copied_from = record.get("requestSessionId") or table(record.get("forkedFrom")).get("sessionId")
        made_in = text(copied_from) or filed_under
    fast, regional = _modifiers(usage)
    label = _label(model, text(record.get("effort")), fast, regional, made_in)
    tools: list[events.ToolUse] = []
    ends_turn = message.get("stop_reason") in ("end_turn", "stop_sequence", "refusal")
    found: list[Event] = [events.Reply(call_id, label, counted, tools, ends_turn, filed_under)]
    content = message.get("content")
    for block in content if type(content) is list else ():
        if type(block) is dict and block.get("type") == "tool_use":
            tools.append(tool := tool_use(block))
            if tool.kind == "dispatch":
                found.append(_dispatch(tool.id, table(block.get("input"))))
            elif tool.name == "Skill":
                arguments = table(block.get("input"))
                found.append(events.Invoked(clean(text(arguments.get("skill") or arguments.get("command"))), call_id))
    return found


def _dispatch(use_id: str, arguments: Record) -> events.Dispatch:
    return events.Dispatch(
        use_id,
        clean(text(arguments.get("description"))),
        clean(text(arguments.get("subagent_type"))),
        arguments.get("model") not in (None, "inherit"),
        _text_key(text(arguments.get("prompt"))),
    )


def _user(record: Record) -> Sequence[Event]:
    content = table(record.get("message")).get("content")
    found = [
        event
        for block in tables(content)
        if block.get("type") == "tool_result"
        for event in _tool_result(record, block)
    ]
    words = text_of(content).lstrip()
    if words.startswith("[Request interrupted by user"):
        found.append(events.Ended("stopped", "interrupted"))
    elif words.startswith("<command-") and (command := re.search(_COMMAND, words)):
        is_for_the_model = words.startswith("<command-message>")  # the client's own commands start with their name
        found.append(events.Invoked(clean(command[1]), text(record.get("uuid")), is_for_the_model))
    elif reports := _reports(words, announced=table(record.get("origin")).get("kind") == "task-notification"):
        found += reports
    elif words and not found and _asks_for_a_reply(record, words):
        found.append(events.Prompt(words, _text_key(words)))
    return found


def _asks_for_a_reply(record: Record, words: str) -> bool:
    if record.get("isCompactSummary") or words.startswith(_LOCAL_OUTPUT):
        return False
    return not record.get("isMeta") or record.get("isSidechain") is True


def _tool_result(record: Record, block: Record) -> Sequence[Event]:
    use_id, words = text(block.get("tool_use_id")), text_of(block.get("content"))
    details = table(record.get("toolUseResult") or record.get("tool_use_result"))
    ending: Ending | None = "done"
    if block.get("is_error"):
        by_user = "toolDenialKind" in record or "toolCallEnded" in record or "interrupted" in words[:100]
        ending = "stopped" if by_user else "failed"
    elif details.get("status", "completed") != "completed" or words.startswith(("Async agent launched", "Spawned ")):
        ending = None
    agent_id = text(details.get("agentId")) or ("agentId: " in words and (re.findall(_AGENT_ID, words) or [""])[-1])
    result = events.ToolResult(use_id, ending, words)
    return (events.Launched(use_id, agent_id), result) if agent_id else (result,)


def _reports(words: str, announced: bool = False, queued: bool = False) -> Sequence[Event]:
    # A person or a file may quote a notification; a real one opens the message.
    if "<task-notification>" not in words or not (announced or words.lstrip().startswith(("<task-", "<system-", "["))):
        return ()
    return [
        events.AgentReport(agent_id, _ENDINGS[status], queued, len(words))
        for agent_id, status in re.findall(_NOTIFICATION, words)
        if status in _ENDINGS
    ]


def _queue_operation(record: Record) -> Sequence[Event]:
    return _reports(text_of(record.get("content")), queued=True) if record.get("operation") == "enqueue" else ()


def _attachment(record: Record) -> Sequence[Event]:
    attachment = table(record.get("attachment"))
    match attachment.get("type"):
        case "queued_command":
            return _reports(text_of(attachment.get("prompt")))
        case "hook_stopped_continuation":
            return (events.Ended("stopped", "by a hook"),)
        case "model_call" if sent := table(attachment.get("sent")):
            runs = tables(table(sent.get("from")).get("runs"))
            agent_id = text(runs[0].get("agentId")) if runs else ""
            effort = text(table(sent.get("output_config")).get("effort"))
            label = _label(text(sent.get("model")), effort, False, False, _session_of(record))
            return (events.SideRequest("" if agent_id == record.get("agentId") else agent_id, label),)
        case "model_call" if usage := table(table(attachment.get("came")).get("usage")):
            call_id = text(attachment["came"].get("requestId")) or text(record.get("uuid"))
            return (events.SideReply(call_id, _usage(usage), *_modifiers(usage)),)
    return ()


def _system(record: Record) -> Sequence[Event]:
    match record.get("subtype"):
        case "compact_boundary":
            return (events.Compacted(),)
        case "turn_duration":
            return (events.Ended("done"),)
        case "task_started":
            return (events.Launched(text(record.get("tool_use_id")), text(record.get("task_id"))),)
        case "task_notification" if ending := _ENDINGS.get(text(record.get("status"))):
            return (events.AgentReport(text(record.get("task_id")), ending, queued=True),)
    return ()


def _result(record: Record) -> Sequence[Event]:
    if "agentId" in record:  # a line of a workflow's journal
        return (events.AgentReport(text(record["agentId"]), "done", queued=True),)
    usage_by_model: dict[str, Usage] = {}
    for model, spent in table(record.get("modelUsage")).items():
        fresh, write, read, output, searches = (
            count(table(spent).get(key))
            for key in (
                "inputTokens",
                "cacheCreationInputTokens",
                "cacheReadInputTokens",
                "outputTokens",
                "webSearchRequests",
            )
        )
        usage_by_model[clean(model)] = (fresh, write, 0, read, output, 0, searches)
    failed = record.get("is_error") is True
    duration = count(record.get("duration_ms"))
    result = events.RunResult(_session_of(record), text(record.get("result")), failed, duration, usage_by_model)
    return result, events.Ended("failed" if failed else "done"), events.Exited()


_READERS: dict[str, Callable[[Record], Sequence[Event]]] = {
    "assistant": _assistant,
    "user": _user,
    "attachment": _attachment,
    "system": _system,
    "queue-operation": _queue_operation,
    "result": _result,
    "cost-state": lambda record: (events.Exited(),),
    "ai-title": lambda record: (events.Titled(clean(text(record.get("aiTitle"))), by_user=False),),
    "custom-title": lambda record: (events.Titled(clean(text(record.get("customTitle"))), by_user=True),),
    "relocated": lambda record: (events.Moved(text(record.get("relocatedCwd"))),),
}
