"""`tokwatch statusline`: one line for Claude Code's own status line, which asks every few seconds, all day."""

import os
import sys
import time

from tokwatch.core.guard.shortcuts import Shortcuts
from tokwatch.tui.lean_imports import import_msgspec

_ALWAYS_NEW = b'"total_duration_ms":'


def run() -> int:
    print(cached_status_line(b"" if sys.stdin.isatty() else sys.stdin.buffer.read()))
    return 0


def cached_status_line(status: bytes, record_only: bool = False) -> str:
    """Saves the usage-limit readings from the status JSON, and returns our status line, cached if nothing changed."""
    began = time.time_ns()
    shortcuts = Shortcuts([str(record_only), *(os.environ.get(name, "") for name in ("COLUMNS", "NO_COLOR", "TERM"))])
    before, _, after = status.partition(_ALWAYS_NEW)
    question = before + after.lstrip(b" 0123456789")
    if (line := shortcuts.status_line(question)) is not None:
        return line
    import_msgspec()
    from contextlib import suppress

    from tokwatch.core.words import wall_clock
    from tokwatch.tui.claude.status_answer import answer

    line, made_from = answer(status, record_only)
    with suppress(OSError, ValueError):
        shortcuts.keep_status_line(question, line, wall_clock(), made_from, began)
    return line
