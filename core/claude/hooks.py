"""What the client sends to a hook or a status line, what a hook may answer, and how settings name them."""

import os
import sys
from typing import NamedTuple

import orjson

from tokwatch.core.claude.fields import Record, table, tables, text
from tokwatch.core.claude.layout import Listing, ancestors, main_checkout
from tokwatch.core.claude.salvage import salvage

HOOK_EVENT = "PreToolUse"
HOOKS_PATH = ("hooks", HOOK_EVENT)
GROUP_HOOKS = "hooks"
COMMAND = "command"
ARGUMENTS = "args"
ARGUMENTS_SINCE = "2.1.139"  # older clients ignore the field
ALL_HOOKS_OFF = "disableAllHooks"
ONLY_MANAGED_HOOKS = "allowManagedHooksOnly"
STATUS_LINE = "statusLine"
_HOOK_TIMEOUT_SECONDS = 5
_STATUS_REFRESH_SECONDS = 5
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}


class Launch(NamedTuple):
    """A line for the shell; or, with arguments, a program that the client starts without a shell."""

    command: str
    arguments: tuple[str, ...] | None = None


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


def is_from_a_sender(prompt: Record) -> bool:
    """False for what the client itself adds in the middle of a run, such as a skill's text."""
    return not prompt.get("isMeta") or "origin" in prompt


def note_answer(note: str) -> Record:
    return {"hookSpecificOutput": {"hookEventName": HOOK_EVENT, "additionalContext": note}}


def denial_answer(reason: str) -> Record:
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": HOOK_EVENT, **decision}}


def hook_group(launch: Launch) -> Record:
    hook: Record = {"type": "command", COMMAND: launch.command}
    if launch.arguments is not None:
        hook[ARGUMENTS] = list(launch.arguments)
    return {"matcher": "*", GROUP_HOOKS: [hook | {"timeout": _HOOK_TIMEOUT_SECONDS}]}


def status_line(command: str) -> Record:
    # Without an interval the line would stand still for as long as the controller waits for its agents.
    return {"type": "command", "command": command, "refreshInterval": _STATUS_REFRESH_SECONDS}


def launch_of(entry: object) -> Launch:
    command, arguments = text(table(entry).get(COMMAND)), table(entry).get(ARGUMENTS)
    return Launch(command, tuple(map(str, arguments)) if isinstance(arguments, list) else None)


def hooks_in(group: object) -> list[Record]:
    return tables(table(group).get(GROUP_HOOKS))


def user_settings(claude_dir: str) -> str:
    return os.path.join(claude_dir, "settings.json")


def local_settings(folder: str) -> str:
    """The user's own for this project."""
    return os.path.join(folder, ".claude", "settings.local.json")


def shared_settings(folder: str) -> str:
    return os.path.join(folder, ".claude", "settings.json")


def local_settings_in_force(cwd: str) -> list[str]:
    """Except on Windows, a session that starts in a subfolder also reads the file at the repository's root."""
    folders = [cwd, main_checkout(cwd)]
    if sys.platform != "win32":
        root = next((up for up in ancestors(cwd) if os.path.exists(os.path.join(up, ".git"))), cwd)
        folders += [root, main_checkout(root)]
    return [local_settings(folder) for folder in dict.fromkeys(folders)]


def settings_in_force(claude_dir: str, cwd: str) -> list[str]:
    """The files below the managed ones. Each overrides those before it."""
    if not cwd:
        return [user_settings(claude_dir)]
    shared = [shared_settings(folder) for folder in dict.fromkeys([main_checkout(cwd), cwd])]
    return [user_settings(claude_dir), *shared, *local_settings_in_force(cwd)]


def managed_settings() -> list[str]:
    """An administrator's files. Each overrides those before it."""
    folder = os.environ.get("TOKWATCH_MANAGED_DIR") or _MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code")
    drop_ins = sorted(entry.path for entry in Listing().entries(os.path.join(folder, "managed-settings.d")))
    drop_ins = [path for path in drop_ins if path.endswith(".json") and not os.path.basename(path).startswith(".")]
    return [os.path.join(folder, "managed-settings.json"), *drop_ins]
