"""How the client's settings name a hook or a status line, and which settings files are in force."""

import os
import sys
from typing import NamedTuple

from tokwatch.core.files import Lister
from tokwatch.core.projects import ancestors, checkout_of
from tokwatch.core.sources.claude import hooks
from tokwatch.core.sources.claude.setup.settings_file import JsonObject, table

HOOKS = "hooks"
# The guard's events, each with its matcher if it takes one.
GUARD_EVENTS = {
    hooks.BEFORE_A_TOOL: "*",
    hooks.AFTER_TOOLS: None,
    hooks.ON_A_PROMPT: None,
    hooks.SESSION_ENDS: hooks.BY_CLEARING,
    hooks.SESSION_STARTS: hooks.BY_CLEARING,
}
GROUP_HOOKS = "hooks"
COMMAND = "command"
ARGUMENTS = "args"
ARGUMENTS_SINCE = "2.1.139"  # older clients ignore the field
ALL_HOOKS_OFF = "disableAllHooks"
ONLY_MANAGED_HOOKS = "allowManagedHooksOnly"
ONLY_FROM_PLUGINS = "strictPluginOnlyCustomization"  # true, or a list of kinds such as "hooks"
STATUS_LINE = "statusLine"
_HOOK_TIMEOUT_SECONDS = 5
REFRESH = "refreshInterval"
# Without an interval the line would stand still, and no reading arrive, while the controller waits for its agents.
_REFRESH_SECONDS = 5
# Each refresh cancels a line that is still running, and the user's own may be slow.
KEPT_REFRESH_SECONDS = 10
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}


class Launch(NamedTuple):
    """A line for the shell; or, with arguments, a program that the client starts without a shell."""

    command: str
    arguments: tuple[str, ...] | None = None


def hook_group(launch: Launch, event: str) -> JsonObject:
    hook: JsonObject = {"type": "command", COMMAND: launch.command}
    if launch.arguments is not None:
        hook[ARGUMENTS] = list(launch.arguments)
    group: JsonObject = {"matcher": GUARD_EVENTS[event]} if GUARD_EVENTS[event] else {}
    return group | {GROUP_HOOKS: [hook | {"timeout": _HOOK_TIMEOUT_SECONDS}]}


def status_line(command: str, inherited: JsonObject) -> JsonObject:
    seconds = KEPT_REFRESH_SECONDS if inherited else _REFRESH_SECONDS
    return {"type": "command", COMMAND: command, REFRESH: seconds} | inherited | {COMMAND: command}


def launch_of(entry: object) -> Launch:
    command, arguments = table(entry).get(COMMAND), table(entry).get(ARGUMENTS)
    return Launch(
        command if isinstance(command, str) else "", tuple(map(str, arguments)) if isinstance(arguments, list) else None
    )


def hooks_in(group: object) -> list[JsonObject]:
    members = table(group).get(GROUP_HOOKS)
    return [hook for hook in members if isinstance(hook, dict)] if isinstance(members, list) else []


def user_settings(claude_dir: str) -> str:
    return os.path.join(claude_dir, "settings.json")


def local_settings(folder: str) -> str:
    """The project's settings file that is not shared with others."""
    return os.path.join(folder, ".claude", "settings.local.json")


def local_settings_in_force(cwd: str) -> list[str]:
    """Except on Windows, a session that starts in a subfolder also reads the file at the repository's root."""
    folders = [cwd, checkout_of(cwd)]
    if sys.platform != "win32":
        root = next((up for up in ancestors(cwd) if os.path.exists(os.path.join(up, ".git"))), cwd)
        folders += [root, checkout_of(root)]
    return [local_settings(folder) for folder in dict.fromkeys(folders)]


def settings_in_force(claude_dir: str, cwd: str) -> list[str]:
    """The files below the managed ones. Each overrides those before it."""
    if not cwd:
        return [user_settings(claude_dir)]
    shared = [os.path.join(folder, ".claude", "settings.json") for folder in dict.fromkeys([checkout_of(cwd), cwd])]
    return [user_settings(claude_dir), *shared, *local_settings_in_force(cwd)]


def managed_settings() -> list[str]:
    """An administrator's files. Each overrides those before it."""
    folder = os.environ.get("TOKWATCH_MANAGED_DIR") or _MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code")
    drop_ins = sorted(entry.path for entry in Lister().entries(os.path.join(folder, "managed-settings.d")))
    drop_ins = [path for path in drop_ins if path.endswith(".json") and not os.path.basename(path).startswith(".")]
    return [os.path.join(folder, "managed-settings.json"), *drop_ins]
