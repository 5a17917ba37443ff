"""The command by which Claude Code starts tokwatch."""

import os
import re
import shlex
import shutil
import sys

from tokwatch.core.claude.layout import ancestors
from tokwatch.core.errors import UserError

_MODULE = "tokwatch.tui"
_RUN_CACHE = (
    r"[\\/](?:(?:archive|environments|builds)-v\d+|pipx[\\/](?:\.cache|Cache)|(?:\.cache|Caches)[\\/]pipx)[\\/]"
)
_LAUNCHER_WORD = r"\w+=.*|-[\w-]+|(?:.*[\\/])?(?:env|uv|uvx|pipx|run|tool|python[\d.]*w?)(?:\.exe)?"


def own_command() -> str:
    """How Claude Code's shell can start this tokwatch, today and next month."""
    script = os.path.abspath(shutil.which(sys.argv[0]) or sys.argv[0])
    # Without -P, a module in whichever project the client has open would be imported in place of the real one.
    words = [script] if _is_program(script) else [sys.executable, "-P", "-m", _MODULE]
    in_a_cache = any(os.path.exists(os.path.join(up, "CACHEDIR.TAG")) for up in ancestors(os.path.dirname(sys.prefix)))
    if in_a_cache or any(re.search(_RUN_CACHE, path + os.sep) for path in (words[0], os.path.realpath(sys.prefix))):
        raise UserError(
            f"{words[0]} is in a run cache (uvx or pipx run) and will not last; "
            "install tokwatch with `uv tool install` or `pipx install`, then run this again"
        )
    return shlex.join(word.replace(os.sep, "/") for word in words)  # on Windows, too, hooks run in a POSIX shell


def runs_only(command: str, subcommand: str) -> bool:
    """Whether the command runs this part of tokwatch, and nothing else that would be lost with it."""
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        return False
    if subcommand not in words[1:] or any(not word.strip("();<>|&") for word in words):
        return False
    *launcher, program = words[: words.index(subcommand, 1)]
    return (_is_program(program) or program == _MODULE) and all(re.fullmatch(_LAUNCHER_WORD, word) for word in launcher)


def _is_program(path: str) -> bool:
    return re.split(r"[\\/]", path)[-1].lower().removesuffix(".exe") == "tokwatch"
