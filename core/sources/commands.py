"""What a shell command is about, and what its output says, whichever client ran it."""

import posixpath
import re
from functools import lru_cache
from zlib import crc32

from msgspec.structs import replace

from tokwatch.core.model.events import ToolStarted
from tokwatch.core.words import clean

TARGET_LIMIT = 200
_SHOWN_LIMIT = 80
_ENDS = 6000  # characters at each end of an output, in which a failure is looked for
_COLOURS = r"\x1b\[[0-9;?]*[A-Za-z]"
_WRITES = (
    r"(?i) (?:>>? ?[^ >&/$]|>>? ?/(?!dev/)|<<|(?:sed|perl) -\w*i|tee |patch "
    r"|git (?!status|log|diff|show|grep|blame|ls-)|(?:set|add|clear)-content|out-file"
    r"|(?:new|copy|move|remove|rename)-item|\[(?:system\.)?io\.file\]::write)"
)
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
_VIEWERS = frozenset(_VIEWER_NAMES.split())
_QUOTED = r"\"[^\"]*\"|'[^']*'"
_RUNS_TESTS = r"(?i)(?<![\w./-])(?:pytest|unittest|jest|vitest|mocha|rspec|tsc|invoke-pester|\w+ (?:next)?test)\b"
# What pytest, unittest, jest, vitest, mocha, rspec, minitest, ExUnit, cargo, go, dotnet, maven, tsc and Pester end
# with. Then, for a pipe that cuts that off: pytest's details, a compiler's error, and the end of a traceback.
_RED_LINE = (
    r"\n(?:[= \t]*(?:Tests?:?|Test Files|Test Suites:)? *(?:\d+ \w+[,|] *)*[1-9]\d* (?:failed|failing)\b"
    r"|[= \t]*(?:\d+ \w+, )*[1-9]\d* errors? in \d"
    r"|FAILED \((?:failures|errors)=|test result: FAILED|(?:--- )?FAIL\b|Failed! +- |.{0,80}BUILD FAIL(?:URE|ED)"
    r"|\d+ (?:examples?|tests?|runs?),.*\b[1-9]\d* failures?|[#\u2139] fail [1-9]|Found [1-9]\d* errors?\b"
    r"|error: (?:could not compile|test (?:run )?failed)|Tests Passed: \d+, Failed: [1-9]"
    r"|(?:FAILED|ERROR) \S+\.py\b|=+ (?:FAILURES|ERRORS) =|E {3,}(?:assert |[\w.]*Error\b)"
    r"|\S+(?:\d\):|\d:| -) (?:fatal )?error\b|error\[E\d+\]|\S+\.go:\d+:\d+: "
    r"|  .*\n[\w.]*(?:Error|Exception)(?::.*)?\s*\Z)"
)
_SIGNS_OF_RED = ("ail", "AIL", "rror", "RROR", "Exception", ".go:", "\nE ")
_PASSED = r"\s*(?:[✓✔√]|\[\+\]|ok\s|PASS\b|--- PASS)|.*(?: \.\.\. ok| PASSED\b)"
_PROGRESS_OR_CODE = r"\s*(?:=== RUN|Compiling |>?\s*\d+ ?\|)"  # the code that a runner quotes changes with each edit
_GO_MESSAGE = r"\s*\S+\.go:\d+(?::\d+)?: .+"
# Best first. The first line that matches the best of these tells most about a failure.
_TELLING = (
    r"\nFAILED .* - (.+)",
    r"\nE {2,}(.+)",
    r"\n\s*([\w.]*(?:Error|Exception)\b.*:.+)",
    rf"\n\s*(panic: .+|assertion .*failed.*|expect\(.+|{_GO_MESSAGE})",
)
# The next four are for text in lower case, which is searched several times as fast as by ignoring case.
_TELLING_WORDS = (r"\b(?:error|fatal|panicked|assert\w*|expected|not found|no such|denied|cannot)\b", r"\bfail|[✗✕×]")
_FAILURE_WORD = "fail|error|exception|fatal|panic|expected|received|actual|not ok"
_FAILURE_MARK = rf"e {{2,}}|\s*(?:[✗✕×●]|\[-\]|[-+] |(?:left|right|got|want):)|{_GO_MESSAGE}"
_COUNTS_FAILURES = r"[1-9]\d* (?:failed|failing|failures?|errors?)\b|fail(?:ed|ures)?[:= ]+[1-9]"
_DURATION = r"\d(?<!\w\d)\d*(?:[.,]\d+)? ?(?:[nµum]?s|m|secs?|(?:milli)?seconds?|minutes?)(?![a-z])"
_ASSERTS = r"(?i)\b(?:assert\w*|expected|received|want)\b"
# What differs between two runs that fail in the same way. An edit also moves the lines of a file.
# The look-ahead and the shared \b let the search pass over most characters at once.
_INCIDENTAL = (
    r"(?=[\d(+:])(?:\d{4}-\d\d-\d\d(?:[T_ ][\d:._-]+Z?)?|\b\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?|\b\d{10,}(?:\.\d+)?"
    r"|\b(?:\d\d?, |\d{4}, ){1,6}\d{4,6}(?=\)|, tzinfo)"  # Python's datetime.now()
    r"|\b(?:\d{1,3}\.){3}\d{1,3}:\d{5}\b|\+0x[0-9a-f]+|0x[0-9a-fA-F]{6,}"
    rf"|(?<=[A-Za-z])(?::\d+)+|\((?:\d+,\d+|\d{{3,}}|cached|{_DURATION})\))"
    r"|\b(?:[0-9a-f]{8}-[0-9a-f-]{27}\b|id='\d+|(?i:line|pid|seed|duration_ms|goroutine)[ :=]+[\d.]+)"
)
_TEMPORARY = r"(?i)(?:/private)?(?:/var/folders|\bte?mp)[/\\][^\s:'\"]*|\btmp[\w.-]{4,}|(?<![\w.-])[\w.-]+\.te?mp\b"
# In lower case. Looking for these is far quicker than masking, and few commands have one.
_SIGN_OF_A_SECRET = (
    r"pass(?:[wp=:]| )|pwd=|secret|token[=: ]|key[=: ]|auth[=:]|authorization|bearer |cookie:|://\S*@"
    r"|sk[-_](?<![a-z]sk.)|gh[pos]_|github_pat_|glpat-|xox|akia|eyj|mysql|redis-cli|curl .*-u"
)


def checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


@lru_cache(maxsize=256)
def essence(command: str) -> str:
    """Without a change of folder before it, and without what only trims its output."""
    command = re.sub(_CHANGE_OF_FOLDER, "", command).strip()
    if "|" not in command:  # the usual case, and far quicker than the next
        return command.removesuffix("2>&1").rstrip()
    while len(command) < _ENDS and (trimmed := re.sub(_TRIMMING, "", command).rstrip()) != command:
        command = trimmed
    return command


@lru_cache(maxsize=256)
def folder_of(command: str, cwd: str) -> int:
    """A key for the folder that it runs in."""
    if change := re.match(_CHANGE_OF_FOLDER, command):
        cwd = posixpath.normpath(posixpath.join(cwd, change[1].strip("\"'")))
    return checksum(cwd)


@lru_cache(maxsize=256)
def masked(text: str) -> str:
    """One short line, without the usual kinds of secret. It is masked first, as half of one looks harmless."""
    start = text[: 2 * TARGET_LIMIT]
    if not re.search(_SIGN_OF_A_SECRET, start.lower()):
        return clean(text)
    from tokwatch.core.secrets import mask_secrets  # the hook has no use for it

    return clean(mask_secrets(clean(start, len(start))))


def as_shown(tool: ToolStarted) -> ToolStarted:
    """With a command's set-up left out, and an ellipsis where a long target is cut."""
    if tool.kind in ("read", "edit"):
        return tool
    target = re.sub(_SET_UP, "", tool.target) if tool.kind == "shell" else tool.target
    return replace(tool, target=target if len(target) <= _SHOWN_LIMIT else target[: _SHOWN_LIMIT - 1] + "…")


@lru_cache(maxsize=256)
def program_of(command: str) -> str:
    """Such as "pytest" or "npm run lint", however it is launched and whatever its arguments."""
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
    """Any command may, unless it is known only to show something."""
    return not _is_a_viewer(command) or re.search(_WRITES, " " + command[:TARGET_LIMIT]) is not None


def only_shows(command: str) -> bool:
    """Whether it prints text that was there before, so that a red summary in its output is no news."""
    if not _is_a_viewer(command.partition(";")[0]):  # the usual case, and far quicker than the next
        return False
    first, *later = (step.strip() for step in re.split(r"&&|;", re.sub(_QUOTED, "", command[:_ENDS])))
    return _is_a_viewer(first) and not any(re.search(_RUNS_TESTS, step) for step in later if not _is_a_viewer(step))


def _is_a_viewer(command: str) -> bool:
    program, _, arguments = command.partition(" ")
    return program.lower() in _VIEWERS or arguments.startswith(("logs ", "compose logs"))


def is_red(output: str) -> bool:
    """A test run or a build that failed often exits 0 behind a pipe. Its own words still tell."""
    ending = "\n" + output[-_ENDS // 3 :]
    # Most outputs hold none of these, and looking for them is much quicker than the pattern.
    if not any(sign in ending for sign in _SIGNS_OF_RED):
        return False
    return re.search(_RED_LINE, re.sub(_COLOURS, "", ending)) is not None


def result_key(output: str) -> int:
    """For a call that succeeded. It is equal for the same output, apart from a closing "in 0.3s"."""
    rest, _, last_line = output.rstrip().rpartition("\n")
    return checksum(rest + last_line[:-40] + re.sub(_DURATION, "", last_line[-40:]))


def failure(output: str) -> tuple[str, int]:
    """The line that tells most about it, and a key that is equal for the same failure."""
    if len(output) > 2 * _ENDS:
        output = output[:_ENDS].rpartition("\n")[0] + "\n" + output[-_ENDS:].partition("\n")[2]
    lines = [line[:400] for line in re.sub(_COLOURS + "|</?tool_use_error>", "", output).splitlines() if line.strip()]
    if len(lines) > 1 and lines[0].startswith("Exit code "):
        del lines[0]
    is_code, has_passed = re.compile(_PROGRESS_OR_CODE).match, re.compile(_PASSED).match
    lines = [line for line in lines if not is_code(line)] or lines
    suspects = [line for line in lines if not has_passed(line)] or lines  # a test's name may have "error" in it
    telling = _telling_line(suspects)
    has_word, has_mark = re.compile(_FAILURE_WORD).search, re.compile(_FAILURE_MARK).match
    about = [line for line in suspects if has_word(lower := line.lower()) or has_mark(lower)]
    if not about:
        about = suspects
    elif not re.search(_COUNTS_FAILURES, "\n".join(about).lower()):
        # With no count to go by, any line may be a finding. Those that are indented are mostly code or a stack.
        about += [line for line in lines if not line[0].isspace()]
    words = steady("\n".join(dict.fromkeys([*about, telling]))).split()
    return masked(telling.strip("= "))[:160], checksum(" ".join(sorted(words)))


def _telling_line(lines: list[str]) -> str:
    text = "\n" + "\n".join(lines)
    for pattern in _TELLING:
        if found := re.search(pattern, text):
            return found[1]
    lower = text.lower()
    for pattern in _TELLING_WORDS:
        if found := re.search(pattern, lower):
            return lines[lower.count("\n", 0, found.start()) - 1]
    return lines[0] if lines else ""


def steady(text: str) -> str:
    """Without what differs between two runs that fail in the same way. A duration that is asserted on stays."""
    if re.search("te?mp|/var/folders", text.lower()):
        text = re.sub(_TEMPORARY, "", text)
    text = re.sub(_INCIDENTAL, "", text)

    def unless_asserted(found: re.Match[str]) -> str:
        start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end())
        return found[0] if re.search(_ASSERTS, text[start:] if end < 0 else text[start:end]) else ""

    return re.sub("[=_-][=_-]+", "", re.sub(_DURATION, unless_asserted, text))
