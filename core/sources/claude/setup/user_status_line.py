"""Keeps the user's own status line running inside ours. It imports no tokwatch code, so our bugs cannot hide it."""

import json
import os
from binascii import a2b_base64, b2a_base64

AFTER = "--after"
RECORD_ONLY = "--record-only"
# What `install` added besides the command, and so what `uninstall` takes out.
NOTHING, INTERVAL, ENTRY = "nothing", "interval", "entry"
_COMMAND_VARIABLE = "TOKWATCH_KEPT_COMMAND"


class UserStatusLine:
    def __init__(self, literal: str, added: str) -> None:
        """`literal` is the user's command as raw JSON. `added` is what install added, for uninstall to remove."""
        self.literal, self.added = literal, added
        self.command = str(json.loads(literal))

    def argument(self) -> str:
        """Packs the status line into one word of URL-safe Base64, which no shell needs quoted."""
        packed = b2a_base64(f"{self.added} {self.literal}".encode(), newline=False).decode()
        return packed.rstrip("=").replace("+", "-").replace("/", "_")


def unpack_status_line(words: list[str]) -> UserStatusLine | None:
    """Returns the user's status line that follows `--after` in the words. Raises ValueError if it is damaged."""
    if AFTER not in words[:-1]:
        return None
    word = words[words.index(AFTER) + 1]
    added, _, literal = a2b_base64(word.replace("-", "+").replace("_", "/") + "==").decode().partition(" ")
    return UserStatusLine(literal, added)


def shell_command_for(command: str, on_windows: bool = os.name == "nt") -> tuple[list[str], dict[str, str] | None]:
    """Returns the arguments and the environment that run a command in a shell as Claude Code would."""
    if not on_windows:
        return ["/bin/sh", "-c", command], None
    from shutil import which

    candidates = [os.environ.get("CLAUDE_CODE_GIT_BASH_PATH", "")]
    # The `bash` on PATH may be WSL's. Git's own is beside git.exe, which is in cmd, bin or mingw64/bin.
    if git := which("git"):
        candidates += [os.path.normpath(os.path.join(git, up, "bin", "bash.exe")) for up in ("../..", "../../..")]
    # In a variable, because these shells do not undo Windows' quoting of arguments faithfully.
    environment = {**os.environ, _COMMAND_VARIABLE: command}
    if bash := next(filter(os.path.isfile, candidates), None):
        return [bash, "-c", f'eval "${_COMMAND_VARIABLE}"'], environment
    options = ["-NoProfile", "-NonInteractive", "-Command"]
    return [which("pwsh") or "powershell", *options, f"Invoke-Expression $env:{_COMMAND_VARIABLE}"], environment
