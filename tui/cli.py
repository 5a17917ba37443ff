"""The `tokwatch` command. A command's modules load only once it is chosen: imports are most of a short run."""

import gc
import os
import sys

_INTERRUPTED = 130


def main() -> int:
    words = sys.argv[1:]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = _run(words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain again on exit
        return 0
    gc.freeze()  # spares the interpreter one last collection of everything
    return status


def _run(words: list[str]) -> int:
    # Claude Code calls these two. They skip argparse, whose exit status 2 would block a tool.
    asks_for_help = "-h" in words or "--help" in words
    if words[:1] == ["hook"] and not asks_for_help:
        from tokwatch.tui.commands.hook import run as run_hook

        return run_hook(words[1:])
    if words[:1] == ["statusline"] and not asks_for_help:
        from tokwatch.tui.commands.statusline import run as run_statusline

        return run_statusline()

    from importlib import import_module

    from tokwatch.core.errors import UserError
    from tokwatch.core.words import clean
    from tokwatch.tui.arguments import parse

    try:
        arguments = parse(words)
        import_module(f"tokwatch.tui.commands.{arguments.module}").run(arguments)
    except BrokenPipeError:
        raise
    except (UserError, OSError) as error:
        print(f"tokwatch: {clean(str(error), 2000)}", file=sys.stderr)
        return 1
    return 0
