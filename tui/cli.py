"""The `tokwatch` command. A command's modules load only once it is chosen: imports are most of a short run."""

import errno
import gc
import os
import sys

from tokwatch.core.errors import UserError
from tokwatch.tui.command_word import split_command
from tokwatch.tui.lean_imports import import_msgspec

_INTERRUPTED = 130
_MODULES = {  # every other command has a module of its own name in `commands`
    "": "commands.monitor",
    "stop": "commands.act",
    "wrap-up": "commands.act",
    "install": "claude.install",
    "uninstall": "claude.install",
}


def start() -> int:
    """Runs the installed `tokwatch` program, and returns its exit status."""
    status = main()
    if status == 0 and split_command(sys.argv[1:])[0] in ("statusline", "hook"):
        os._exit(0)  # all is written and closed, and taking the modules apart would add a twentieth to the run
    return status


def main() -> int:
    command, words = split_command(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = _run(command, words)
        if sys.stdout:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (UserError, OSError) as error:
        if command == "hook" or _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain again on exit
            return 0
        from tokwatch.core.words import clean

        print(f"tokwatch: {clean(str(error), 2000)}", file=sys.stderr)
        status = 1
    gc.freeze()  # spares the interpreter one last collection of everything
    return status


def _run(command: str, words: list[str]) -> int:
    gc.disable()  # imports would set off many collections, and leave next to no garbage
    if command != "help" and ("-h" in words or "--help" in words):
        words = ["--help"]
    # Claude Code calls these two. They skip argparse, whose exit status 2 would block a tool.
    elif command == "hook":
        from tokwatch.tui.claude.hook import run as run_hook

        return run_hook(words)
    elif command == "statusline" and words:
        from tokwatch.tui.claude.chained import run as run_chained

        return run_chained(words)
    elif command == "statusline":
        from tokwatch.tui.claude.statusline import run as run_statusline

        return run_statusline()

    from importlib import import_module

    from tokwatch.tui.arguments import parse

    arguments = parse(command, words)
    import_msgspec()
    module = import_module("tokwatch.tui." + _MODULES.get(arguments.command, f"commands.{arguments.command}"))
    gc.freeze()
    gc.enable()
    module.run(arguments)
    return 0


def _is_closed_pipe(error: Exception) -> bool:
    if isinstance(error, OSError) and error.errno == errno.EINVAL:
        # Windows says "invalid argument" for a closed pipe, and for much else. Only the pipe fails a second write.
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)
