"""Analyses a tool's output: whether it shows failed tests or builds, and whether it repeats an earlier output."""

import re

from tokwatch.core.sources.commands import checksum

IMAGE_SIZE = 6000  # in characters of text that take about as many tokens
_ENDS = 6000  # characters at each end of an output, in which a failure is looked for
_COLOURS = r"\x1b\[[0-9;?]*[A-Za-z]"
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
_FAILURE_SIGN = rf"e {{2,}}|\s*(?:[✗✕×●]|\[-\]|[-+] |(?:left|right|got|want):)|{_GO_MESSAGE}"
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
    # A hash, or the id of a request or a container
    r"|(?<![A-Za-z0-9])(?:(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,}|(?=(?:[A-Za-z]*\d){3})[A-Za-z0-9]{16,})(?![A-Za-z0-9])"
)
_TEMPORARY = r"(?i)(?:/private)?(?:/var/folders|\bte?mp)[/\\][^\s:'\"]*|\btmp[\w.-]{4,}|(?<![\w.-])[\w.-]+\.te?mp\b"


def shows_failure(output: str) -> bool:
    """Whether the output ends like a failed test run or build. Behind a pipe, such a command often exits 0."""
    ending = "\n" + output[-_ENDS // 3 :]
    # Most outputs hold none of these, and looking for them is much quicker than the pattern.
    if not any(sign in ending for sign in _SIGNS_OF_RED):
        return False
    return re.search(_RED_LINE, re.sub(_COLOURS, "", ending)) is not None


def result_key(output: str) -> int:
    """Returns a checksum of a successful call's output, which ignores a closing duration such as "in 0.3s"."""
    rest, _, last_line = output.rstrip().rpartition("\n")
    return checksum(rest + last_line[:-40] + re.sub(_DURATION, "", last_line[-40:]))


def failure_and_key(output: str) -> tuple[str, int]:
    """Returns the most informative line of a failed call's output, and a key that is equal for the same failure."""
    if len(output) > 2 * _ENDS:
        output = output[:_ENDS].rpartition("\n")[0] + "\n" + output[-_ENDS:].partition("\n")[2]
    lines = [line[:400] for line in re.sub(_COLOURS + "|</?tool_use_error>", "", output).splitlines() if line.strip()]
    if len(lines) > 1 and lines[0].startswith("Exit code "):
        del lines[0]
    is_code, has_passed = re.compile(_PROGRESS_OR_CODE).match, re.compile(_PASSED).match
    lines = [line for line in lines if not is_code(line)] or lines
    suspects = [line for line in lines if not has_passed(line)] or lines  # a test's name may have "error" in it
    telling = _most_informative_line(suspects)
    has_word, has_sign = re.compile(_FAILURE_WORD).search, re.compile(_FAILURE_SIGN).match
    about = [line for line in suspects if has_word(lower := line.lower()) or has_sign(lower)]
    if not about:
        about = suspects
    elif not re.search(_COUNTS_FAILURES, "\n".join(about).lower()):
        # With no count to go by, any line may be a finding. Those that are indented are mostly code or a stack.
        about += [line for line in lines if not line[0].isspace()]
    words = denoised("\n".join(dict.fromkeys([*about, telling]))).split()
    return telling.strip("= "), checksum(" ".join(sorted(words)))


def _most_informative_line(lines: list[str]) -> str:
    text = "\n" + "\n".join(lines)
    for pattern in _TELLING:
        if found := re.search(pattern, text):
            return found[1]
    lower = text.lower()
    for pattern in _TELLING_WORDS:
        if found := re.search(pattern, lower):
            return lines[lower.count("\n", 0, found.start()) - 1]
    return lines[0] if lines else ""


def denoised(text: str) -> str:
    """Strips times, ids and paths that differ between two runs of the same failure. Durations in assertions stay."""
    if re.search("te?mp|/var/folders", text.lower()):
        text = re.sub(_TEMPORARY, "", text)
    text = re.sub(_INCIDENTAL, "", text)

    def unless_asserted(found: re.Match[str]) -> str:
        start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end())
        return found[0] if re.search(_ASSERTS, text[start:] if end < 0 else text[start:end]) else ""

    return re.sub("[=_-][=_-]+", "", re.sub(_DURATION, unless_asserted, text))
