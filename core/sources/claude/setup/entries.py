"""Builds and recognises the hook and status line entries that tokwatch puts in Claude Code's settings."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from tokwatch.core.errors import UserError
from tokwatch.core.projects import ancestors
from tokwatch.core.sources.claude import hooks
from tokwatch.core.sources.claude.settings import JsonObject, dict_or_empty
from tokwatch.core.sources.claude.setup.user_status_line import AFTER, RECORD_ONLY, UserStatusLine, unpack_status_line

HOOKS = "hooks"
# The guard's events, each with its matcher if it takes one.
GUARD_EVENTS = {
    hooks.BEFORE_A_TOOL: "*",
    hooks.AFTER_TOOLS: None,
    hooks.ON_A_PROMPT: None,
    hooks.TURN_ENDS: None,
    hooks.SESSION_ENDS: hooks.BY_CLEARING,
    hooks.SESSION_STARTS: hooks.BY_CLEARING,
}
COMMAND = "command"
ARGUMENTS = "args"
ARGUMENTS_SINCE = "2.1.139"  # older clients ignore the field
STATUS_LINE = "statusLine"
# After its tools, an agent waits here while the brake asks the user. For all else the hook keeps to the short time-out.
_WAITING_TIMEOUT_SECONDS = 24 * 3600
REFRESH = "refreshInterval"
# Without an interval the line would stand still, and no reading arrive, while the controller waits for its agents.
_REFRESH_SECONDS = 5
# Each refresh cancels a line that is still running, and the user's own may be slow.
WRAPPED_REFRESH_SECONDS = 10
_ON_WINDOWS = os.name == "nt"
_MODULE = "tokwatch.tui"
_FALLBACK = " || eval "
_RUN_CACHE = (
    r"[\\/](?:(?:archive|environments|builds)-v\d+|pipx[\\/](?:\.cache|Cache)|(?:\.cache|Caches)[\\/]pipx)[\\/]"
)
_LAUNCHER_WORD = r"\w+=.*|-[\w-]+|(?:.*[\\/])?(?:env|uv|uvx|pipx|run|tool|python[\d.]*w?)(?:\.exe)?"


class EntryCommand(NamedTuple):
    """How a hook or status line is started: a line for the shell, or a program with arguments and no shell."""

    command: str
    arguments: tuple[str, ...] | None = None


def hook_entry(launch: EntryCommand, event: str) -> JsonObject:
    hook: JsonObject = {"type": "command", COMMAND: launch.command}
    if launch.arguments is not None:
        hook[ARGUMENTS] = list(launch.arguments)
    group: JsonObject = {"matcher": GUARD_EVENTS[event]} if GUARD_EVENTS[event] else {}
    may_wait = event == hooks.AFTER_TOOLS and "--brake" in hook_flags(launch)
    return group | {HOOKS: [hook | {"timeout": _WAITING_TIMEOUT_SECONDS if may_wait else hooks.TIMEOUT_SECONDS}]}


def status_line_entry(command: str, inherited: JsonObject) -> JsonObject:
    seconds = WRAPPED_REFRESH_SECONDS if inherited else _REFRESH_SECONDS
    return {"type": "command", COMMAND: command, REFRESH: seconds} | inherited | {COMMAND: command}


def command_of(entry: object) -> EntryCommand:
    command, arguments = dict_or_empty(entry).get(COMMAND), dict_or_empty(entry).get(ARGUMENTS)
    words = tuple(map(str, arguments)) if isinstance(arguments, list) else None
    return EntryCommand(command if isinstance(command, str) else "", words)


def hook_command(flags: Sequence[str]) -> EntryCommand:
    """Returns the hook's command: a shell line, or an argv list if a shell could misread its Windows path."""
    program, *arguments = words = [*_own_words(), "hook", *flags]
    if _ON_WINDOWS and shlex.quote(program) != program:
        return EntryCommand(program, tuple(arguments))
    return EntryCommand(shlex.join(words))


def hook_flags(hook: EntryCommand) -> list[str]:
    words = _argv_of(hook)
    return words[words.index("hook", 1) + 1 :]


def status_line_command(user_line: UserStatusLine | None, record_only: bool) -> str:
    program, *arguments = [*_own_words(), "statusline"]
    if user_line:
        arguments += [AFTER, user_line.argument()]
    if record_only:
        arguments.append(RECORD_ONLY)
    if _ON_WINDOWS:
        return f"{_quoted_for_windows_shells(program)} {shlex.join(arguments)}"
    command = shlex.join([program, *arguments])
    # The user's own line then shows even if tokwatch has been removed. The Windows shells share no syntax for this.
    return command + _FALLBACK + shlex.quote(user_line.command) if user_line else command


def wrapped_status_line(launch: EntryCommand) -> UserStatusLine | None:
    """Returns the user's own status line, if this is an entry of tokwatch's that wraps one."""
    ours = EntryCommand(launch.command.partition(_FALLBACK)[0])
    with suppress(ValueError):
        return unpack_status_line(_argv_of(ours)) if runs_only_tokwatch(ours, "statusline") else None
    return None


def is_our_status_line(launch: EntryCommand) -> bool:
    is_ours_alone = runs_only_tokwatch(launch, "statusline") and AFTER not in _argv_of(launch)
    return is_ours_alone or bool(wrapped_status_line(launch))


def calls_our_status_line(launch: EntryCommand) -> bool:
    """Whether any part of a longer command runs `tokwatch statusline`."""
    return any(_is_tokwatch(program) and word == "statusline" for program, word in pairwise(_argv_of(launch)))


def _quoted_for_windows_shells(path: str) -> str:
    """Quotes a path for both Git Bash and PowerShell, which cannot start a path that begins with a quote."""
    if re.fullmatch(r"[\w/:.-]+", path):
        return path
    # PowerShell takes curly apostrophes for quotes too.
    rest = re.sub("['\u2018-\u201b]", lambda quote: f"'\"{quote[0]}\"'", path[3:])
    return f"{path[:3]}'{rest}'"


def command_to_type() -> str:
    """Returns the command that a user types to run tokwatch: its name, or its full path if it is not on the PATH."""
    return "tokwatch" if shutil.which("tokwatch") else shlex.join(_own_words())


def _own_words() -> list[str]:
    """Returns the argv that runs this tokwatch. Raises UserError if it is in a temporary uvx or pipx cache."""
    script = os.path.abspath(shutil.which(sys.argv[0]) or sys.argv[0])
    if _ON_WINDOWS and not script.lower().endswith(".exe"):  # the launcher takes it off, and `args` needs it
        script += ".exe"
    # Without -P, a module in whichever project the client has open would be imported in place of the real one.
    words = [script] if _is_tokwatch(script) else [sys.executable, "-P", "-m", _MODULE]
    in_a_cache = any(os.path.exists(os.path.join(up, "CACHEDIR.TAG")) for up in ancestors(os.path.dirname(sys.prefix)))
    if in_a_cache or any(re.search(_RUN_CACHE, path + os.sep) for path in (words[0], os.path.realpath(sys.prefix))):
        raise UserError(
            f"{words[0]} is in a run cache (uvx or pipx run) and will not last; "
            "install tokwatch with `uv tool install` or `pipx install`, then run this again"
        )
    return [word.replace(os.sep, "/") for word in words]  # Git Bash would drop backslashes


def runs_only_tokwatch(launch: EntryCommand, subcommand: str) -> bool:
    """Whether an entry runs this subcommand of tokwatch and nothing else, so that removing it loses nothing."""
    words = _argv_of(launch)
    if subcommand not in words[1:] or any(not word.strip("();<>|&") for word in words):
        return False
    *launcher, program = words[: words.index(subcommand, 1)]
    return _is_tokwatch(program) and all(re.fullmatch(_LAUNCHER_WORD, word) for word in launcher)


def missing_program(launch: EntryCommand) -> str | None:
    """Returns any path in a hook's command that is missing or not executable. Bare program names are not checked."""
    words = _argv_of(launch)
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


def _argv_of(launch: EntryCommand) -> list[str]:
    if launch.arguments is not None:
        return [launch.command, *launch.arguments]
    lexer = shlex.shlex(launch.command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def _is_tokwatch(program: str) -> bool:
    return program == _MODULE or re.split(r"[\\/]", program)[-1].lower().removesuffix(".exe") == "tokwatch"
