"""`tokwatch statusline --after`: the user's own status line, then ours. Nothing that fails in ours may hide theirs."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Thread

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.setup.user_status_line import RECORD_ONLY, shell_command_for, unpack_status_line
from tokwatch.tui.claude.statusline import cached_status_line

_THEIR_SECONDS = 9  # so that a line still shows before the next refresh cancels it
_OUR_EXTRA_SECONDS = 3
_RESET_COLOURS = b"\x1b[0m"


def run(words: list[str]) -> int:
    try:
        kept = unpack_status_line(words)
    except ValueError:  # before the input is read, so that the entry's fallback still gets it
        raise UserError("the word after --after is damaged; put your own status line back and install again") from None
    status_json = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    process = _start_user_command(kept.command) if kept else None
    lines: list[str] = []
    ours = Thread(target=_add_our_line, args=(lines, status_json, RECORD_ONLY in words), daemon=True)
    ours.start()
    theirs = _output_of(process, status_json) if process else b""
    sys.stdout.buffer.write(theirs)
    sys.stdout.buffer.flush()
    ours.join(_OUR_EXTRA_SECONDS)
    line = "".join(lines).encode(errors="replace")
    if line not in theirs:  # their script may call tokwatch itself
        newline = b"\n" if theirs and not theirs.endswith(b"\n") else b""
        reset = _RESET_COLOURS if b"\x1b[" in theirs else b""
        sys.stdout.buffer.write(newline + reset + line + b"\n")
    return 0  # the client shows nothing after any other status


def _start_user_command(command: str) -> subprocess.Popen[bytes] | None:
    words, environment = shell_command_for(command)
    try:
        group = None if sys.platform == "win32" else 0  # one of its own, so that its children can be ended with it
        return subprocess.Popen(
            words, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=group
        )
    except (OSError, ValueError) as error:
        print(f"tokwatch: cannot start your status line: {error}", flush=True)
        return None


def _output_of(process: subprocess.Popen[bytes], status_json: bytes) -> bytes:
    """Returns what the user's status line prints in time. If it is late or cancelled, it and its children are ended."""
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        return process.communicate(status_json, _THEIR_SECONDS)[0]
    except subprocess.TimeoutExpired as late:
        _end_with_children(process)
        return late.output or b""
    except (SystemExit, KeyboardInterrupt):
        _end_with_children(process)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):  # it has just ended by itself
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


def _add_our_line(lines: list[str], status_json: bytes, record_only: bool) -> None:
    """Appends our status line to `lines`. It runs on its own thread, so that no exception hides the user's line."""
    lines.append(cached_status_line(status_json, record_only))
