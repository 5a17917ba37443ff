"""The command by which Claude Code starts tokwatch."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from tokwatch.core.errors import UserError
from tokwatch.core.projects import ancestors
from tokwatch.core.sources.claude.setup.entries import Launch
from tokwatch.core.sources.claude.setup.kept import AFTER, RECORD_ONLY, Kept, kept_in

_ON_WINDOWS = os.name == "nt"
_MODULE = "tokwatch.tui"
_FALLBACK = " || eval "
_RUN_CACHE = (
    r"[\\/](?:(?:archive|environments|builds)-v\d+|pipx[\\/](?:\.cache|Cache)|(?:\.cache|Caches)[\\/]pipx)[\\/]"
)
_LAUNCHER_WORD = r"\w+=.*|-[\w-]+|(?:.*[\\/])?(?:env|uv|uvx|pipx|run|tool|python[\d.]*w?)(?:\.exe)?"


def hook_launch(flags: Sequence[str]) -> Launch:
    """A shell line, since old clients ignore `args`. Only a Windows path that a shell could misread uses `args`."""
    program, *arguments = words = [*_own_words(), "hook", *flags]
    if _ON_WINDOWS and shlex.quote(program) != program:
        return Launch(program, tuple(arguments))
    return Launch(shlex.join(words))


def flags_of(hook: Launch) -> list[str]:
    words = _words_of(hook)
    return words[words.index("hook", 1) + 1 :]


def status_line_command(kept: Kept | None, record_only: bool) -> str:
    program, *arguments = [*_own_words(), "statusline"]
    if kept:
        arguments += [AFTER, kept.word()]
    if record_only:
        arguments.append(RECORD_ONLY)
    if _ON_WINDOWS:
        return f"{_for_both_shells(program)} {shlex.join(arguments)}"
    command = shlex.join([program, *arguments])
    # The user's own line then shows even if tokwatch has been removed. The Windows shells share no syntax for this.
    return command + _FALLBACK + shlex.quote(kept.command) if kept else command


def kept_by(launch: Launch) -> Kept | None:
    """The user's own status line, if this is an entry of ours that carries one."""
    ours = Launch(launch.command.partition(_FALLBACK)[0])
    with suppress(ValueError):
        return kept_in(_words_of(ours)) if runs_only(ours, "statusline") else None
    return None


def is_our_status_line(launch: Launch) -> bool:
    return bool(kept_by(launch)) or (runs_only(launch, "statusline") and AFTER not in _words_of(launch))


def calls_our_status_line(launch: Launch) -> bool:
    """Whether any part of a longer command runs `tokwatch statusline`."""
    return any(_is_ours(program) and word == "statusline" for program, word in pairwise(_words_of(launch)))


def _for_both_shells(path: str) -> str:
    """For Git Bash and PowerShell. PowerShell starts a path with quotes in it, but not one that begins with a quote."""
    if re.fullmatch(r"[\w/:.-]+", path):
        return path
    # PowerShell takes curly apostrophes for quotes too.
    rest = re.sub("['\u2018-\u201b]", lambda quote: f"'\"{quote[0]}\"'", path[3:])
    return f"{path[:3]}'{rest}'"


def _own_words() -> list[str]:
    """The words that start this tokwatch. It refuses a path in a cache, which will not last."""
    script = os.path.abspath(shutil.which(sys.argv[0]) or sys.argv[0])
    if _ON_WINDOWS and not script.lower().endswith(".exe"):  # the launcher takes it off, and `args` needs it
        script += ".exe"
    # Without -P, a module in whichever project the client has open would be imported in place of the real one.
    words = [script] if _is_program(script) else [sys.executable, "-P", "-m", _MODULE]
    in_a_cache = any(os.path.exists(os.path.join(up, "CACHEDIR.TAG")) for up in ancestors(os.path.dirname(sys.prefix)))
    if in_a_cache or any(re.search(_RUN_CACHE, path + os.sep) for path in (words[0], os.path.realpath(sys.prefix))):
        raise UserError(
            f"{words[0]} is in a run cache (uvx or pipx run) and will not last; "
            "install tokwatch with `uv tool install` or `pipx install`, then run this again"
        )
    return [word.replace(os.sep, "/") for word in words]  # Git Bash would drop backslashes


def runs_only(launch: Launch, subcommand: str) -> bool:
    """Whether it runs this part of tokwatch, and nothing else that would be lost with it."""
    words = _words_of(launch)
    if subcommand not in words[1:] or any(not word.strip("();<>|&") for word in words):
        return False
    *launcher, program = words[: words.index(subcommand, 1)]
    return _is_ours(program) and all(re.fullmatch(_LAUNCHER_WORD, word) for word in launcher)


def missing_program(launch: Launch) -> str | None:
    """What a hook of ours names but cannot start. A bare name is not judged: the client's PATH may not be ours."""
    words = _words_of(launch)
    for word in words[: words.index("hook", 1)]:
        path = os.path.expanduser(word)
        if not os.path.isabs(path) or "$" in path:
            continue
        if not (os.path.isfile(path) and os.access(path, os.X_OK)) and not shutil.which(path):
            return path
        with suppress(OSError), open(path, "rb") as script:
            interpreter = re.match(rb"#!(/\S+)\n", script.readline(4096))
            if interpreter and not os.path.exists(interpreter[1]):
                return os.fsdecode(interpreter[1])
    return None


def _words_of(launch: Launch) -> list[str]:
    if launch.arguments is not None:
        return [launch.command, *launch.arguments]
    lexer = shlex.shlex(launch.command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def _is_ours(program: str) -> bool:
    return _is_program(program) or program == _MODULE


def _is_program(path: str) -> bool:
    return re.split(r"[\\/]", path)[-1].lower().removesuffix(".exe") == "tokwatch"
