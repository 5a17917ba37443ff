"""Sends desktop notifications, sets the terminal's title and copies to the clipboard."""

import ntpath
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from tokwatch.core.assess.episodes import Notice

_COMMAND_SECONDS = 30
# Both scripts are fixed. The message reaches them as an argument or a variable, so it is never read as code.
_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "tokwatch"\nend run'
_POWERSHELL_SCRIPT = (
    "$ErrorActionPreference = 'Stop'; "
    "$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, "
    "ContentType = WindowsRuntime]; "
    "$xml = $manager::GetTemplateContent('ToastText02'); "
    "$lines = $xml.GetElementsByTagName('text'); "
    "$lines.Item(0).InnerText = 'tokwatch'; "
    "$lines.Item(1).InnerText = $env:TOKWATCH_MESSAGE; "
    # Windows shows a toast only for a registered app, so this one goes under PowerShell's own id.
    r"$app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'; "
    "$manager::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($xml))"
)
# On Windows, a program that shared the console could change its title and modes.
_CREATION_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Program(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]
    stdin: bytes = b""


def desktop_program(message: str, environment: Mapping[str, str] = os.environ) -> Program | None:
    """The system's program for a desktop notification, or None where an escape sequence is the better way."""
    if _is_over_ssh(environment):  # it would show on the wrong machine
        return None
    terminal = _terminal_name(environment)
    if terminal == "apple_terminal":
        return Program(["/usr/bin/osascript", "-e", _APPLESCRIPT, "--", message], {})
    if terminal != "windows":
        return None
    powershell, variables = "powershell.exe", {"TOKWATCH_MESSAGE": message}
    if "SYSTEMROOT" in environment:  # given a bare name, Windows would look in the current folder first
        powershell = ntpath.join(environment["SYSTEMROOT"], "System32", "WindowsPowerShell", "v1.0", powershell)
    else:  # WSL passes on only the variables that are named here
        variables["WSLENV"] = "TOKWATCH_MESSAGE"
    return Program([powershell, "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL_SCRIPT], variables)


def desktop_sequence(message: str, environment: Mapping[str, str] = os.environ) -> str:
    """The escape sequence that makes this terminal show a notification. `message` must be one clean line."""
    text, terminal = message.replace(";", ","), _terminal_name(environment)
    if terminal in ("kitty", "vscode"):
        sequence = f"\x1b]99;;tokwatch: {text}\x1b\\"
    elif terminal in ("ghostty", "warpterminal", "rxvt", "foot", "vte", "windows"):
        sequence = f"\x1b]777;notify;tokwatch;{text}\a"
    else:
        sequence = f"\x1b]9;tokwatch: {text}\a"
    if "TMUX" in environment:
        return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return sequence


def copy_program(text: str, environment: Mapping[str, str] = os.environ, system: str = sys.platform) -> Program | None:
    """The program that copies `text`: pbcopy on a local Mac, or tmux inside tmux. None means to use OSC 52."""
    data = text.encode(errors="replace")
    if system == "darwin" and not _is_over_ssh(environment):
        return Program(["/usr/bin/pbcopy"], {"LC_ALL": "en_US.UTF-8"}, data)
    if environment.get("TMUX"):
        return Program(["tmux", "load-buffer", "-w", "-"], {}, data)  # -w passes it on to the terminal
    return None


def _is_over_ssh(environment: Mapping[str, str]) -> bool:
    return "SSH_CONNECTION" in environment or "SSH_TTY" in environment


def _terminal_name(environment: Mapping[str, str]) -> str:
    """The terminal's name in lower case, or nothing.

    TERM and TERM_PROGRAM come first, as the other variables may be left over from a terminal that started this one.
    tmux overwrites those two, and then the others are all there is.
    """
    if found := re.search("kitty|ghostty|rxvt|foot", environment.get("TERM", "")):
        return found[0]
    program = environment.get("TERM_PROGRAM", "").lower()
    if program not in ("", "tmux"):
        return program
    traces = {
        "VSCODE_GIT_ASKPASS_MAIN": "vscode",
        "KITTY_WINDOW_ID": "kitty",
        "GHOSTTY_RESOURCES_DIR": "ghostty",
        "VTE_VERSION": "vte",
        "WT_SESSION": "windows",
        "SYSTEMROOT": "windows",  # as the default terminal, Windows Terminal sets no variable of its own
    }
    if environment.get("__CFBundleIdentifier") == "com.apple.Terminal":
        return "apple_terminal"
    return next((name for variable, name in traces.items() if variable in environment), "")


def title_sequence(title: str) -> str:
    """The escape sequence that sets the window's title, and the icon's name, which iTerm2 shows on a tab."""
    return f"\x1b]0;{title}\a"


def notify_command_program(command: tuple[str, ...], notice: Notice) -> Program:
    fields = {name: value for name, value in notice._asdict().items() if name != "key"}
    facts = {f"TOKWATCH_{name.upper()}": value for name, value in fields.items()}
    # The fixed start keeps an agent's name from being read as an option.
    arguments = [os.path.expanduser(command[0]), *command[1:], f"{notice.level.capitalize()}: {notice.message}"]
    return Program(arguments, facts, msgspec.json.encode(fields))


def run(program: Program) -> str | None:
    """Runs the program to its end, and returns what went wrong, or None."""
    name = program.arguments[0]
    try:
        status = subprocess.run(**_options(program), input=program.stdin, timeout=_COMMAND_SECONDS).returncode
    except subprocess.TimeoutExpired:
        return f"{name} did not finish in {_COMMAND_SECONDS} seconds"
    except (OSError, ValueError) as error:
        return f"{name} could not be run: {getattr(error, 'strerror', error)}"
    return f"{name} exited with status {status}" if status else None


def start_detached(program: Program) -> None:
    """Starts the program so that it outlives this one, and so that nobody waits for its output."""
    with suppress(OSError, ValueError):
        process = subprocess.Popen(**_options(program), stdin=subprocess.PIPE, start_new_session=True)
        if process.stdin:
            with process.stdin:
                process.stdin.write(program.stdin)


def _options(program: Program) -> dict[str, Any]:
    """The arguments for `subprocess` that start the program with its variables, and throw its output away."""
    unseen = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "creationflags": _CREATION_FLAGS}
    return {"args": program.arguments, "env": os.environ | program.variables, **unseen}
