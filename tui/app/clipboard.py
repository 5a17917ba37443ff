"""The way to the user's clipboard, where the escape sequence for it (OSC 52) does not get there."""

import os
import sys
from collections.abc import Mapping

from tokwatch.tui.app.notifier import Program


def copy_program(text: str, environment: Mapping[str, str] = os.environ, system: str = sys.platform) -> Program | None:
    """Apple Terminal lacks the sequence, and tmux by default drops it when it comes from a pane."""
    data = text.encode(errors="replace")
    if system == "darwin" and "SSH_CONNECTION" not in environment and "SSH_TTY" not in environment:
        return Program(["/usr/bin/pbcopy"], {"LC_ALL": "en_US.UTF-8"}, data)
    if environment.get("TMUX"):
        return Program(["tmux", "load-buffer", "-w", "-"], {}, data)  # -w passes it on to the terminal
    return None
