"""Where Claude Code's settings files are, and what they hold."""

import os
import sys
from contextlib import suppress
from typing import Any

import msgspec

from tokwatch.core.files import FolderLister
from tokwatch.core.projects import ancestors, checkout_of

JsonObject = dict[str, Any]
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}


def dict_or_empty(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def read_settings(paths: list[str]) -> dict[str, JsonObject]:
    """Returns the content of each settings file, leaving out those that cannot be read or parsed."""
    files = {}
    for path in paths:
        with suppress(OSError, ValueError, RecursionError), open(path, encoding="utf-8-sig") as file:
            files[path] = msgspec.json.decode(file.read(), type=JsonObject)
    return files


def user_settings(claude_dir: str) -> str:
    return os.path.join(claude_dir, "settings.json")


def local_settings(folder: str) -> str:
    """Returns the path of a project's `settings.local.json`, which is not shared with others."""
    return os.path.join(folder, ".claude", "settings.local.json")


def local_settings_in_force(cwd: str) -> list[str]:
    """Returns the `settings.local.json` paths that apply in a folder, with the repository root's except on Windows."""
    folders = [cwd, checkout_of(cwd)]
    if sys.platform != "win32":
        root = next((up for up in ancestors(cwd) if os.path.exists(os.path.join(up, ".git"))), cwd)
        folders += [root, checkout_of(root)]
    return [local_settings(folder) for folder in dict.fromkeys(folders)]


def settings_in_force(claude_dir: str, cwd: str) -> list[str]:
    """Returns the user's and the project's settings files for a folder. Each overrides those before it."""
    if not cwd:
        return [user_settings(claude_dir)]
    shared = [os.path.join(folder, ".claude", "settings.json") for folder in dict.fromkeys([checkout_of(cwd), cwd])]
    return [user_settings(claude_dir), *shared, *local_settings_in_force(cwd)]


def managed_settings() -> list[str]:
    """Returns the administrator's settings files. Each overrides those before it."""
    folder = os.environ.get("TOKWATCH_MANAGED_DIR") or _MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code")
    drop_ins = sorted(entry.path for entry in FolderLister().entries(os.path.join(folder, "managed-settings.d")))
    drop_ins = [path for path in drop_ins if path.endswith(".json") and not os.path.basename(path).startswith(".")]
    return [os.path.join(folder, "managed-settings.json"), *drop_ins]
