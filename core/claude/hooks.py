"""What the client sends to a hook or a status line, what a hook may answer, and how settings name them."""

import os
from typing import NamedTuple

import orjson

from tokwatch.core.claude.fields import Record, table, tables, text
from tokwatch.core.claude.salvage import salvage

HOOK_EVENT = "PreToolUse"
HOOKS_PATH = ("hooks", HOOK_EVENT)
GROUP_HOOKS = "hooks"
COMMAND = "command"
ALL_HOOKS_OFF = "disableAllHooks"
STATUS_LINE = "statusLine"
_HOOK_TIMEOUT_SECONDS = 5
_STATUS_REFRESH_SECONDS = 5


class Request(NamedTuple):
    session: str
    transcript: str  # always the controller's
    event: str
    agent: str
    tool: str
    use_id: str


def parse_request(content: bytes) -> Request:
    try:
        fields = table(orjson.loads(content))
    except orjson.JSONDecodeError:  # a tool's input may hold a lone surrogate
        fields = next(iter(salvage(content)[0]), {})
    names = ("session_id", "transcript_path", "hook_event_name", "agent_id", "tool_name", "tool_use_id")
    return Request(*(text(fields.get(name)) for name in names))


def note_answer(note: str) -> Record:
    return {"hookSpecificOutput": {"hookEventName": HOOK_EVENT, "additionalContext": note}}


def denial_answer(reason: str) -> Record:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": HOOK_EVENT, **decision}}


def hook_group(command: str) -> Record:
    return {"matcher": "*", GROUP_HOOKS: [{"type": "command", "command": command, "timeout": _HOOK_TIMEOUT_SECONDS}]}


def status_line(command: str) -> Record:
    # Without an interval the line would stand still for as long as the controller waits for its agents.
    return {"type": "command", "command": command, "refreshInterval": _STATUS_REFRESH_SECONDS}


def command_of(entry: object) -> str:
    return text(table(entry).get(COMMAND))


def hooks_in(group: object) -> list[Record]:
    return tables(table(group).get(GROUP_HOOKS))


def user_settings(claude_dir: str) -> str:
    return os.path.join(claude_dir, "settings.json")


def project_settings(folder: str) -> tuple[str, str]:
    """The user's own for this project, and the shared one that it overrides."""
    return os.path.join(folder, ".claude", "settings.local.json"), os.path.join(folder, ".claude", "settings.json")
