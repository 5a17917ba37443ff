"""Analyses the shell commands that agents run: shortens them, compares them, and tells whether they change anything."""

import posixpath
import re
from functools import lru_cache
from zlib import crc32

from tokwatch.core.model.events import ToolStarted

TARGET_LIMIT = 200
_SHOWN_LIMIT = 80
_LONGEST_PARSED = 6000  # characters
_WRITES = (
    r"(?i) (?:>>? ?[^ >&/$]|>>? ?/(?!dev/)|<<|(?:sed|perl) -\w*i|tee |patch "
    r"|git (?!status|log|diff|show|grep|blame|ls-)|(?:set|add|clear)-content|out-file"
    r"|(?:new|copy|move|remove|rename)-item|\[(?:system\.)?io\.file\]::write)"
)
_CHANGES_FILES = (
    r"\s*(?:(?:mv|cp|rm|mkdir|touch|ln|tee|patch|rsync|unzip)\s|(?:g?sed|perl)(?: -\w+)* -\w*i"
    r"|(?:set|add|clear)-content|out-file|(?:new|copy|move|remove|rename)-item)"
)
# For text in lower case, after a newline. That, and the shared \b, let the search pass over most characters at once.
_CHANGES = (
    r">(?<![-=<>]>)>? ?(?!/dev/|\$null|nul\b)[^\s>&=]"
    r"|-(?<=\s-)(?:-(?:fix|write|in-place)\b|(?:x ?|-(?:request|method) )(?:put|post|patch|delete))"
    rf"|[\n;&|(]{_CHANGES_FILES}|\b(?:(?:do|then|sudo|xargs(?: -\S+)*|-exec)\s{_CHANGES_FILES}"
    r"|git (?:-\S+ \S+ )*(?:commit|push|merge|rebase|cherry-pick|apply|am|mv|rm|revert|restore|tag -a)(?![\w-])"
    r"|(?:gh|glab) \w+ (?:create|comment|merge|edit|close|review)\b|(?:kubectl|terraform|helm) (?:apply|delete|upgrade)"
    r"|(?:npm|pnpm|yarn|bun|uv|cargo|pip) (?:add|remove|install \w))"
)
_SCRIPT_WRITES = r"\.write(?:_text|_bytes|lines)?\(|writeFile|\]::Write|INSERT INTO\b|DELETE FROM\b|ALTER TABLE\b"
_COUNTS_UP = r"(?i)(?:\b(?:sleep|echo|printf|tail|write-host|write-output)|\s#) [^;&|]*|\btimeout \d+"
_CHANGE_OF_FOLDER = r"(?i)^\s*(?:cd|set-location) +(\"[^\"]*\"|'[^']*'|\S+) *(?:&&|;|\n)\s*"
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"'`;&|(])+"""
_SET_UP = (
    rf"^(?:(?:source|\.|export|set|cd|nvm use|conda activate)(?: {_WORD})+ ?(?:&&|;) ?"
    rf"|(?:env )?\w+={_WORD}(?: ?&& ?| ?; ?| ))+(?=\S)"
)
_LAUNCHER = r"^(?:timeout \d+\w? |(?:uv|poetry|pipenv) run |(?:bundle|pnpm) exec |npx |\S*python[\d.]* -m |\S*/)+"
# Its name, with a subcommand or an interpreter's script.
_PROGRAM = r"(?:python[\d.]*|node|ruby|(?:ba)?sh) \S+|\S*(?: run)?(?: [a-z][\w:-]*(?!\S))?"
_VERBOSITY = r" (?:-[qvxs]+|--(?:verbose|quiet|silent|no-header|tb[= ]\w+))(?!\S)"
_SLEEP = r"(?i)(?:^|[;&|] ?|\bdo )(?:start-)?sleep [^;&|]+"
_TRIMMING = r"2>&1$|\|(?i:&?\s*(?:tail|head|select-object|select|out-string|cat)\b[^|;&]*|\|\s*true)$"
_VIEWER_NAMES = (
    "cat tail head less grep rg sed awk git gh ls find echo printf jq diff wc curl type get-content select-string"
)
NOTHING_FOUND = 1
_SEARCHES = ("grep ", "rg ", "diff ")
_VIEWERS = frozenset(_VIEWER_NAMES.split())
QUOTED = r"\"[^\"]*\"|'[^']*'"
_RUNS_TESTS = r"(?i)(?<![\w./-])(?:pytest|unittest|jest|vitest|mocha|rspec|tsc|invoke-pester|\w+ (?:next)?test)\b"


def checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


@lru_cache(maxsize=256)
def bare_command(command: str) -> str:
    """Returns the command without a leading `cd`, and without what only trims its output, such as `| tail`."""
    command = re.sub(_CHANGE_OF_FOLDER, "", command).strip()
    if "|" not in command:  # the usual case, and far quicker than the next
        return command.removesuffix("2>&1").rstrip()
    while len(command) < _LONGEST_PARSED and (trimmed := re.sub(_TRIMMING, "", command).rstrip()) != command:
        command = trimmed
    return command


@lru_cache(maxsize=256)
def folder_checksum(command: str, cwd: str) -> int:
    """Returns a checksum of the folder that the command runs in, after any leading `cd`."""
    if change := re.match(_CHANGE_OF_FOLDER, command):
        cwd = posixpath.normpath(posixpath.join(cwd, change[1].strip("\"'")))
    return checksum(cwd)


def short_target(tool: ToolStarted) -> str:
    """Returns a tool call's file name, or its command without leading `cd` or `export` steps, cut short if long."""
    if tool.kind in ("read", "edit"):
        return tool.target.replace("\\", "/").rpartition("/")[2]
    target = re.sub(_SET_UP, "", tool.target) if tool.kind == "shell" else tool.target
    return target if len(target) <= _SHOWN_LIMIT else target[: _SHOWN_LIMIT - 1] + "…"


def describe(tool: ToolStarted) -> str:
    return f"{tool.name.removeprefix('mcp__')} {short_target(tool)}".strip()


def call_label(tool: ToolStarted) -> str:
    """Names a tool call in a few words: a shell call by its command alone, any other by its tool and target."""
    return short_target(tool) if tool.kind == "shell" and tool.target else describe(tool)


def repeat_key(tool: ToolStarted) -> int:
    """Returns a hash that is equal for repeats of a tool call, ignoring numbers such as sleep times and counters."""
    if tool.kind == "poll" or tool.name.lower().replace("_", "") in ("sendmessage", "sendinput"):
        return checksum(tool.name)
    # Any other number may name the next page, issue or file.
    if tool.kind == "shell" and len(tool.target) < TARGET_LIMIT:
        return checksum(re.sub(_COUNTS_UP, lambda step: re.sub(r"\d+", "", step[0]), tool.target))
    return tool.signature


@lru_cache(maxsize=256)
def program_of(command: str) -> str:
    """Returns the program that a command runs, such as "pytest" or "npm run lint", without launcher or arguments."""
    found = re.match(_PROGRAM, re.sub(_LAUNCHER, "", re.sub(_SET_UP, "", command)))
    return found[0] if found else ""


@lru_cache(maxsize=256)
def without_verbosity(command: str) -> str:
    return re.sub(_VERBOSITY, "", command)


def sleeps(command: str) -> bool:
    return "leep " in command and re.search(_SLEEP, command) is not None


def ends_in_sleep(command: str) -> bool:
    return "leep " in command and re.search(_SLEEP + "$", command) is not None


def may_write(command: str) -> bool:
    """Whether the command might change something. True unless it is known to be read-only, as `cat` and `grep` are."""
    return not _is_a_viewer(command) or re.search(_WRITES, " " + command[:TARGET_LIMIT]) is not None


def is_known_to_write(command: str) -> bool:
    """Whether the command is known to change something: a file, a repository, or a service."""
    head, heredoc, body = command[:_LONGEST_PARSED].partition("<<")
    steps = re.sub(QUOTED, "x", head + heredoc + body.partition("\n")[0])
    return bool(re.search(_CHANGES, "\n" + steps.lower()) or re.search(_SCRIPT_WRITES, command))


def makes_git_commit(command: str) -> bool:
    return "git commit" in command


def only_prints(command: str) -> bool:
    """Whether the command only prints existing text, so that a test failure in its output is not a new one."""
    if not _is_a_viewer(command.partition(";")[0]):  # the usual case, and far quicker than the next
        return False
    first, *later = (step.strip() for step in re.split(r"&&|;", re.sub(QUOTED, "", command[:_LONGEST_PARSED])))
    return _is_a_viewer(first) and not any(re.search(_RUNS_TESTS, step) for step in later if not _is_a_viewer(step))


def _is_a_viewer(command: str) -> bool:
    program, _, arguments = command.partition(" ")
    return program.lower() in _VIEWERS or arguments.startswith(("logs ", "compose logs"))


def only_searches(command: str) -> bool:
    """Whether every step of the command is a search or a comparison."""
    if not command.lstrip().startswith(_SEARCHES):  # the usual case, and far quicker than the next
        return False
    steps = re.split(r"&&|;|\n", re.sub(QUOTED, "''", command))
    return all(step.lstrip().startswith(_SEARCHES) for step in steps)
