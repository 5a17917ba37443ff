"""What a shell command is about, and what its output says, whichever client ran it."""

import re
from functools import lru_cache
from zlib import crc32

from tokwatch.core.words import clean

TARGET_LIMIT = 200
_ENDS = 6000  # characters at each end of an output, in which a failure is looked for
_COLOURS = r"\x1b\[[0-9;?]*[A-Za-z]"
_WRITES = (
    r"(?i) (?:>>? ?[^ >&/$]|>>? ?/(?!dev/)|<<|(?:sed|perl) -\w*i|tee |patch "
    r"|git (?:apply|checkout|commit|restore|stash)|(?:set|add|clear)-content|out-file"
    r"|(?:new|copy|move|remove|rename)-item|\[(?:system\.)?io\.file\]::write)"
)
_CHANGE_OF_FOLDER = r"(?i)^\s*(?:cd|set-location) +(?:\"[^\"]*\"|'[^']*'|\S+) *(?:&&|;|\n)\s*"
_TRIMMING = r"2>&1$|\|(?i:&?\s*(?:tail|head|select-object|select|out-string|cat)\b[^|;&]*|\|\s*true)$"
_VIEWERS = (
    "cat tail head less grep rg sed awk git gh ls find echo printf jq diff wc curl type get-content select-string"
)
_QUOTED = r"\"[^\"]*\"|'[^']*'"
_RUNS_TESTS = r"(?i)(?<![\w./-])(?:pytest|unittest|jest|vitest|mocha|rspec|tsc|invoke-pester|\w+ (?:next)?test)\b"
# The last lines of pytest, unittest, jest, vitest, mocha, rspec, minitest, ExUnit, cargo, go, dotnet, maven, tsc
# and Pester.
_RED_SUMMARY = (
    r"(?m)^[=\s]*(?:Tests?:?|Test Files|Test Suites:)?\s*(?:\d+ \w+[,|] *)*[1-9]\d* (?:failed|failing)\b"
    r"|^[=\s]*(?:\d+ \w+, )*[1-9]\d* errors? in \d"
    r"|^FAILED \((?:failures|errors)=|^test result: FAILED|^(?:--- )?FAIL\b|^Failed! +- |BUILD FAIL(?:URE|ED)"
    r"|^\d+ (?:examples?|tests?|runs?),.*\b[1-9]\d* failures?|^[#\u2139] fail [1-9]|^Found [1-9]\d* errors?\b"
    r"|^error: (?:could not compile|test (?:run )?failed)|^Tests Passed: \d+, Failed: [1-9]"
)
# A test that passed may have "error" in its name, and the code that a runner quotes changes with each edit.
_PASSED_OR_QUOTED = (
    r"\s*(?:[✓✔√]|\[\+\]|ok\s|PASS\b|--- PASS|=== RUN|Compiling |>?\s*\d+ ?\|)|.*(?: \.\.\. ok| PASSED\b)"
)
_GO_MESSAGE = r"\s*\S+\.go:\d+(?::\d+)?: .+"
# Best first. The first line that matches the best of these tells most about a failure.
_TELLING = (
    r"^FAILED .* - (.+)",
    r"^E {2,}(.+)",
    r"^\s*([\w.]*(?:Error|Exception)\b.*:.+)",
    rf"^\s*(panic: .+|assertion .*failed.*|expect\(.+|{_GO_MESSAGE})",
    r"(?i)^(.*\b(?:error|fatal|panicked|assert\w*|expected|not found|no such|denied|cannot)\b.*)",
    r"(?i)^(.*(?:\bfail|✗|✕|×).*)",
)
_ABOUT_A_FAILURE = (
    r"(?i)fail|error|exception|fatal|panic|expected|received|actual|not ok|^E {2,}"
    rf"|^\s*(?:[✗✕×●]|\[-\]|[-+] |(?:left|right|got|want):)|^{_GO_MESSAGE}"
)
# What differs between two runs that fail in the same way. An edit also moves the lines of a file.
_INCIDENTAL = (
    r"\d{4}-\d\d-\d\d(?:[T_ ][\d:._-]+Z?)?|\b\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?"
    r"|\b\d+(?:[.,]\d+)? ?(?:[nµum]?s|m|secs?|(?:milli)?seconds?|minutes?)(?![a-z])"
    r"|(?i:(?:/private)?(?:/var/folders|\bte?mp)[/\\][^\s:'\"]*|\btmp[\w.-]{4,}|(?<![\w.-])[\w.-]+\.te?mp\b)"
    r"|\b(?:\d{1,3}\.){3}\d{1,3}:\d{5}\b|\+0x[0-9a-f]+|0x[0-9a-fA-F]{6,}|\b[0-9a-f]{8}-[0-9a-f-]{27}\b"
    r"|(?<=[A-Za-z])(?::\d+)+|\(\d+,\d+\)|(?i:\b(?:line|pid|seed|duration_ms)[ :=]+[\d.]+)|\(\d{3,}\)"
)


def checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


@lru_cache(maxsize=256)
def essence(command: str) -> str:
    """Without a change of folder before it, and without what only trims its output."""
    command = re.sub(_CHANGE_OF_FOLDER, "", command).strip()
    while len(command) < _ENDS and (trimmed := re.sub(_TRIMMING, "", command).rstrip()) != command:
        command = trimmed
    return command


def may_write(command: str) -> bool:
    return re.search(_WRITES, " " + command[:TARGET_LIMIT]) is not None


def only_shows(command: str) -> bool:
    """Whether it prints text that was there before, so that a red summary in its output is no news."""
    first, *later = (step.strip() for step in re.split(r"&&|;", re.sub(_QUOTED, "", command[:_ENDS])))
    return _is_a_viewer(first) and not any(re.search(_RUNS_TESTS, step) for step in later if not _is_a_viewer(step))


def _is_a_viewer(command: str) -> bool:
    return command.partition(" ")[0].lower() in _VIEWERS.split()


def is_red(output: str) -> bool:
    """A test run that failed often exits 0 behind a pipe. The runner's own summary still tells."""
    ending = output[-_ENDS // 3 :]
    # Most outputs hold none of these, and looking for them is much quicker than the pattern.
    if "ail" not in ending and "AIL" not in ending and "error" not in ending:
        return False
    return re.search(_RED_SUMMARY, re.sub(_COLOURS, "", ending)) is not None


def failure(output: str) -> tuple[str, int]:
    """The line that tells most about it, and a key that is equal for the same failure."""
    if len(output) > 2 * _ENDS:
        output = output[:_ENDS].rpartition("\n")[0] + "\n" + output[-_ENDS:].partition("\n")[2]
    lines = [line[:400] for line in re.sub(_COLOURS + "|</?tool_use_error>", "", output).splitlines() if line.strip()]
    if len(lines) > 1 and lines[0].startswith("Exit code "):
        del lines[0]
    lines = [line for line in lines if not re.match(_PASSED_OR_QUOTED, line)] or lines
    matches = (re.search(pattern, line) for pattern in _TELLING for line in lines)
    telling = next((found[1] for found in matches if found), lines[0] if lines else "")
    about = [line for line in lines if telling in line or re.search(_ABOUT_A_FAILURE, line)]
    has_details = any(re.search(_ABOUT_A_FAILURE, line) for line in about)
    steady = re.sub(_INCIDENTAL, "", "\n".join(about if has_details else lines))
    return clean(telling.strip("= "), 160), checksum(" ".join(sorted(re.sub("[=_-]{2,}", "", steady).split())))
