"""The table of supported clients, used to build the CLI's flags, help and display names. It imports nothing slow."""

import os
from collections.abc import Callable
from typing import NamedTuple


class Client(NamedTuple):
    name: str
    source_class: str  # in `<harness>/source.py`, which is imported only once that client's folder is opened
    default_folder: Callable[[], str]
    default_folder_help: str
    file_prefix: str = ""  # tells one of its files, on a machine where the client has never run


def _opencode_data() -> str:
    """Returns OpenCode's data folder, which is the same on every system, or the database that OPENCODE_DB names."""
    folder = os.path.join(_env_or_home("XDG_DATA_HOME", ".local", "share"), "opencode")
    database = os.environ.get("OPENCODE_DB", "")
    return folder if database in ("", ":memory:") else os.path.join(folder, database)


def _env_or_home(variable: str, *default: str) -> str:
    return os.environ.get(variable) or os.path.join("~", *default)


CLIENTS = {  # by harness, which is also the name of the client's package
    "claude": Client(
        "Claude Code",
        "ClaudeSource",
        lambda: _env_or_home("CLAUDE_CONFIG_DIR", ".claude"),
        "$CLAUDE_CONFIG_DIR, else ~/.claude",
    ),
    "opencode": Client("OpenCode", "OpenCodeSource", _opencode_data, "~/.local/share/opencode", "opencode"),
    "codex": Client(
        "Codex", "CodexSource", lambda: _env_or_home("CODEX_HOME", ".codex"), "$CODEX_HOME, else ~/.codex", "rollout-"
    ),
}
