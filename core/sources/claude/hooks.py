"""What the client sends to a hook or a status line, and what a hook may answer."""

from typing import Any

from msgspec import Struct, field

from tokwatch.core.sources.records import Decoder

BEFORE_A_TOOL = "PreToolUse"


class Request(Struct):
    session: str = field(default="", name="session_id")
    transcript: str = field(default="", name="transcript_path")  # always the controller's
    event: str = field(default="", name="hook_event_name")
    agent: str = field(default="", name="agent_id")
    tool: str = field(default="", name="tool_name")
    use_id: str = field(default="", name="tool_use_id")


def parse_request(content: bytes) -> Request:
    return Decoder(Request).one(content) or Request()


def note_answer(note: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": BEFORE_A_TOOL, "additionalContext": note}}


def denial_answer(reason: str) -> dict[str, Any]:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE_A_TOOL, **decision}}
