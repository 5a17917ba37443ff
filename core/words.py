"""Cleans text for display, and formats tokens, dollars, percentages and times in one consistent way."""

from datetime import UTC, datetime
from time import time_ns

SECOND = 1000  # every time and duration in tokwatch is in whole milliseconds
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_TITLE_LENGTH = 60
_UNIT_LETTERS = {DAY: "d", HOUR: "h", MINUTE: "m", SECOND: "s"}
JOINERS = "\u200c\u200d"  # invisible, but part of Persian and Indic spelling and of many emoji


def clean(text: str, limit: int = 200) -> str:
    """Returns the text as one short line, without colour codes, control characters or direction overrides."""
    text = text[:limit].replace("\n", " ")
    if "  " not in text and text.isprintable():  # the usual case, and far quicker than the next
        return text.strip()
    text = " ".join(text.split())
    if text.isprintable():
        return text
    if "\x1b[" in text:  # pasted from a terminal
        import re

        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    text = "".join(character if character.isprintable() or character in JOINERS else " " for character in text)
    return " ".join(word for word in text.split() if word.strip(JOINERS))


def printable(text: str) -> str:
    """Strips escape sequences, control characters and direction overrides from text, but keeps lines and tabs."""
    if text.replace("\n", " ").isprintable():
        return text
    if "\x1b" in text:
        import re

        text = re.sub(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\a\x1b\n]*(?:\a|\x1b\\))", "", text)
    odd = (each for each in set(text) if not each.isprintable() and each not in "\n\t" + JOINERS)
    changes = {ord(each): " " if each.isspace() else "" for each in odd}
    return text.replace("\r\n", "\n").translate(changes) if changes else text


def amount(tokens: float) -> str:
    """Formats a count of tokens with three significant digits at most: 987k, 33.1M, 3.3B."""
    if tokens < 999.5:
        return f"{tokens:.0f}"
    for suffix, whole_from in (("k", 9.95), ("M", 99.95), ("B", 99.95), ("T", 99.95)):
        tokens /= 1000
        if tokens < whole_from:
            return f"{tokens:.1f}".removesuffix(".0") + suffix
        if tokens < 999.5:
            break
    return f"{tokens:.0f}{suffix}"


def dollars(cost: float) -> str:
    if 0 < cost < 0.005:
        return "<$0.01"
    return f"${cost:.2f}" if cost < 99.995 else f"${cost:,.0f}"


def estimate(cost: float | None) -> str:
    if cost is None:
        return "unpriced"
    figure = dollars(cost)
    return figure if figure.startswith("<") else f"≈{figure}"


def percent(part: float, whole: float, digits: int = 0) -> str:
    share, step = 100 * part / whole if whole else 0, 10**-digits
    if 0 < share < step:
        return f"<{step:.{digits}f}%"
    if 100 - step < share < 100:
        return f">{100 - step:.{digits}f}%"
    return f"{share:.{digits}f}%"


def age(elapsed: int) -> str:
    """Formats a length of time for a narrow column, such as "5m", rounded down."""
    unit = _largest_unit(elapsed)
    return f"{max(elapsed, 0) // unit}{_UNIT_LETTERS[unit]}"


def duration(elapsed: int) -> str:
    """Formats a length of time for a sentence, such as "5 minutes", rounded down."""
    import humanize  # slow to import, and the status line seldom needs it

    return humanize.naturaldelta((elapsed - elapsed % _largest_unit(elapsed)) / SECOND)


def _largest_unit(elapsed: int) -> int:
    return next((unit for unit in _UNIT_LETTERS if elapsed >= unit), SECOND)


def plural(count: float, noun: str) -> str:
    return f"{count:,g} {noun}" if count == 1 else f"{count:,.10g} {noun}s"


def iso_time(time: int) -> str | None:
    """Formats a time as ISO 8601 in UTC. An unknown time, which is 0, gives None."""
    moment = datetime.fromtimestamp(time / SECOND, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if time else None


def local_time(time: int) -> str:
    return f"{datetime.fromtimestamp(time / SECOND):%Y-%m-%d %H:%M}"


def wall_clock() -> int:
    return time_ns() // 1_000_000


def clock_time(time: int, now: int) -> str:
    """Formats the time of day, with the weekday or the date where it would be unclear."""
    moment = datetime.fromtimestamp(time / SECOND)
    if abs(time - now) < 18 * HOUR:
        return f"{moment:%H:%M}"
    return f"{moment:%a %H:%M}" if abs(time - now) < 6 * DAY else f"{moment.day} {moment:%b %H:%M}"


def title_of_prompt(opening: str) -> str:
    return opening[:_TITLE_LENGTH].rstrip()


def title_of_command(name: str, arguments: str) -> str:
    return title_of_prompt(f"/{name} {arguments}")


def is_safe_id(identifier: str) -> bool:
    """Whether an id from another program can be part of a file name."""
    rest = identifier.replace("-", "").replace("_", "").replace(".", "").replace("@", "")
    return 0 < len(identifier) <= 200 and identifier[0] not in ".@-" and rest.isalnum()
