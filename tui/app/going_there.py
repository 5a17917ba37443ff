"""Brings a client's tmux pane to the front, or says where the client runs."""

import os
import subprocess
from contextlib import suppress

from tokwatch.core.model.fixes import shown_path
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.sources.processes import terminal_of

_TMUX_SECONDS = 3
_PANE = "#{pane_tty} #{pane_id} #{session_name}:#{window_index}.#{pane_index}"


def go_to_client(session: SessionView) -> str:
    """Selects the tmux pane of the session's client, if it has one, and returns a sentence on where it runs."""
    name, folder = session.traits.name, shown_path(session.cwd)
    if not session.live:
        return "That session has ended."
    pid = session.client.pid if session.client and session.client.running else 0
    if not pid:
        return f"{name} runs in {folder}"
    terminal = terminal_of(pid)
    for tty, pane, place in (line.split(" ", 2) for line in _tmux("list-panes", "-a", "-F", _PANE).splitlines()):
        if tty == terminal:
            _tmux("select-window", "-t", pane, ";", "select-pane", "-t", pane)
            if "TMUX" in os.environ:  # from outside, it would switch some other terminal
                _tmux("switch-client", "-t", pane)
            return f"{name} runs in the tmux pane {place}"
    return f"{name} runs in {folder}, as process {pid}" + (f" on {terminal}" if terminal else "")


def _tmux(*words: str) -> str:
    """Returns what a tmux command prints, or "" if there is no tmux."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(["tmux", *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TMUX_SECONDS)
        return done.stdout.decode(errors="replace")
    return ""
