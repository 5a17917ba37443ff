"""What Claude Code sends to a hook, what a hook may answer, and how tokwatch's answers appear in a transcript."""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct, field

from tokwatch.core.model.events import ASKS, HOLDS, SIGNATURE, STOPS, GuardKind, GuardMessage, Reading
from tokwatch.core.model.limits import FIVE_HOUR, SEVEN_DAY
from tokwatch.core.sources.claude.records import text_of
from tokwatch.core.sources.records import Decoder, is_list
from tokwatch.core.words import SECOND

BEFORE_A_TOOL, AFTER_TOOLS, ON_A_PROMPT = "PreToolUse", "PostToolBatch", "UserPromptSubmit"
SESSION_STARTS, SESSION_ENDS = "SessionStart", "SessionEnd"
TURN_ENDS = "Stop"
TIMEOUT_SECONDS = 5
BY_CLEARING = "clear"
LONGEST_NOTE = 10_000  # characters; the client puts a longer one into a file, and passes on only its start
_LATEST_SECONDS = 10**10
_FRAMING = 80  # characters that the client may put before a denial's reason


class _LimitWindow(Struct):
    used_percentage: float | None = None
    resets_at: float = 0


class _ToolCall(Struct):
    tool_name: str = ""


class _HookOutput(Struct, rename="camel"):
    hook_specific_output: dict[str, str] = {}


class HookRequest(Struct):
    session: str = field(default="", name="session_id")
    transcript: str = field(default="", name="transcript_path")  # always the controller's
    event: str = field(default="", name="hook_event_name")
    agent: str = field(default="", name="agent_id")
    tool: str = field(default="", name="tool_name")
    use_id: str = field(default="", name="tool_use_id")
    tool_calls: list[_ToolCall] = []  # after tools
    cwd: str = ""
    prompt: str = ""
    stop_hook_active: bool = False  # a Stop hook has already sent this turn back
    source: str = ""  # why a session starts
    reason: str = ""  # why it ends
    rate_limits: dict[str, _LimitWindow | None] | None = None  # for the status line of a subscriber

    @property
    def readings(self) -> list[Reading]:
        """The subscription usage percentages in this input. They get time 0, as an idle session repeats stale ones."""
        windows = ((name, (self.rate_limits or {}).get(name)) for name in (FIVE_HOUR, SEVEN_DAY))
        return [
            Reading(0, name, round(min(window.used_percentage, 100), 4), round(window.resets_at) * SECOND)
            for name, window in windows
            if window and window.used_percentage is not None and 0 <= window.used_percentage < 1000
            if 0 < window.resets_at < _LATEST_SECONDS
        ]


def parse_hook_request(content: bytes) -> HookRequest:
    return Decoder(HookRequest).one(content) or HookRequest()


def add_context_answer(event: str, note: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": note}}


def permission_answer(decision: Literal["deny", "ask"], reason: str) -> dict[str, Any]:
    fields = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE_A_TOOL, **fields}}


def stop_answer(event: str, reason: str) -> dict[str, Any]:
    """Returns the answer that stops an agent. Before a tool it also denies that tool, which would otherwise run."""
    denial = permission_answer("deny", reason) if event == BEFORE_A_TOOL else {}
    return {"continue": False, "stopReason": reason, **denial}


def block_answer(reason: str) -> dict[str, Any]:
    return {"decision": "block", "reason": reason}


def holds_in(text: str, agent: str, time: int, at: int) -> list[GuardMessage]:
    """Returns a "hold" event if this text is tokwatch's message that it has held the session, else an empty list."""
    start = text.find(HOLDS, 0, _FRAMING + len(HOLDS))
    return [_guarded(agent, time, at, "hold", text[start + len(HOLDS) :].lstrip())] if start >= 0 else []


def ask_events_in(output: str, agent: str, time: int, at: int) -> list[GuardMessage]:
    """Returns a "hold" event if this hook output is tokwatch's permission prompt, which is logged nowhere else."""
    answer = Decoder(_HookOutput).one(output) if HOLDS in output else None
    asked = answer.hook_specific_output if answer else {}
    is_a_question = asked.get("permissionDecision") == "ask"
    return holds_in(asked.get("permissionDecisionReason", ""), agent, time, at) if is_a_question else []


def note_events_in(content: Raw, agent: str, time: int, at: int) -> list[GuardMessage]:
    """Returns an event for each message from tokwatch in the text that hooks added to the model's context."""
    entries = msgspec.json.decode(content, type=list[Raw]) if is_list(content) else [content]
    notes = [words for words in map(text_of, entries) if words.startswith(SIGNATURE)]
    held = [event for words in notes for event in holds_in(words, agent, time, at)]
    return held or [_guarded(agent, time, at, "note" if words.startswith(ASKS) else "news", words) for words in notes]


def denial_events_in(output: str, agent: str, time: int, at: int) -> list[GuardMessage]:
    start = output.find(ASKS, 0, _FRAMING + len(ASKS))
    return [_guarded(agent, time, at, "denial", output[start:])] if start >= 0 else holds_in(output, agent, time, at)


def stop_events_in(message: str, agent: str, time: int, at: int) -> list[GuardMessage]:
    is_ours = message.startswith((STOPS, HOLDS))
    return [*holds_in(message, agent, time, at), _guarded(agent, time, at, "stop", message)] if is_ours else []


def _guarded(agent: str, time: int, at: int, kind: GuardKind, words: str) -> GuardMessage:
    return GuardMessage(agent, time, at, kind, words.removeprefix(SIGNATURE).lstrip(":, ").partition("\n")[0])
