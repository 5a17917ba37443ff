"""Gets the attention of someone who is looking elsewhere."""

import os
import re
import subprocess
from collections.abc import Mapping

import orjson

from tokwatch.core.judge.episodes import Notice

_COMMAND_SECONDS = 30


def desktop_sequence(message: str, environment: Mapping[str, str] = os.environ) -> str:
    """A desktop notification in the terminal's own dialect. The message is one clean line already."""
    text = message.replace(";", ",")
    terminal = " ".join(environment.get(name, "") for name in ("TERM", "TERM_PROGRAM")).lower()
    if "kitty" in terminal or "KITTY_WINDOW_ID" in environment:
        sequence = f"\x1b]99;;tokwatch: {text}\x1b\\"
    elif re.search("ghostty|warp|rxvt|foot", terminal) or {"GHOSTTY_RESOURCES_DIR", "VTE_VERSION"} & environment.keys():
        sequence = f"\x1b]777;notify;tokwatch;{text}\a"
    else:
        sequence = f"\x1b]9;tokwatch: {text}\a"
    if "TMUX" in environment:
        return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return sequence


def title_sequence(title: str) -> str:
    return f"\x1b]2;{title}\a"


def run_command(command: tuple[str, ...], notice: Notice) -> str | None:
    """Returns what went wrong, if anything did."""
    facts = {f"TOKWATCH_{name.upper()}": value for name, value in notice._asdict().items()}
    # The fixed start keeps an agent's name from being read as an option.
    arguments = [os.path.expanduser(command[0]), *command[1:], f"{notice.level.capitalize()}: {notice.message}"]
    try:
        status = subprocess.run(
            arguments,
            input=orjson.dumps(notice._asdict()),
            env=os.environ | facts,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_COMMAND_SECONDS,
        ).returncode
    except subprocess.TimeoutExpired:
        return f"{command[0]} did not finish in {_COMMAND_SECONDS} seconds"
    except (OSError, ValueError) as error:
        return f"{command[0]} could not be run: {getattr(error, 'strerror', error)}"
    return f"{command[0]} exited with status {status}" if status else None
