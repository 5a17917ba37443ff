"""Reads a subscription's usage limits from Claude Code's "limit reached" errors and its headless logs."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import FABLE_WEEK, FIVE_HOUR, SEVEN_DAY
from tokwatch.core.sources.claude.records import RateLimit
from tokwatch.core.words import SECOND

_REACHED = (
    r"(?i)^(?:API Error: )?(?:you.ve (?:hit|reached) your [\w -]*limit|[\w -]*limit reached|you.re out of extra usage)"
)
_RESET = (
    r"(?i)resets?(?: at| on)? (?:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?(?: at)? )?"
    r"(?:([a-z]{3})[a-z]* (\d\d?)(?:, \d{4})?,?(?: at)? )?(\d\d?)(?::(\d\d))? ?([ap]m)?(?: \(([\w/+-]+)\))?"
)
_NO_MODELS = {"api", "claude", "ai", "usage", "session", "hour", "weekly", "daily", "monthly", "plan"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAYS = "mon tue wed thu fri sat sun"


def limit_readings(limit: RateLimit, time: int) -> list[Reading]:
    windows = {limit.rate_limit_type: limit, **limit.unified_windows}
    found = {
        name: Reading(time, name, round(100 * window.utilization, 4), window.resets_at * SECOND)
        for name, window in windows.items()
        if name and window.utilization is not None and 0 <= window.utilization < 10
    }
    if limit.status == "rejected":
        found[limit.rate_limit_type] = Reading(time, limit.rate_limit_type, 100, limit.resets_at * SECOND, refused=True)
    return list(found.values())


def reached_limit(limit: RateLimit | None, words: str, time: int) -> Reading | None:
    """Returns the usage limit that an API error says was hit, or None. For old versions it parses the error's text."""
    if limit and limit.status == "rejected":
        return next(reading for reading in limit_readings(limit, time) if reading.refused)
    if not re.search(_REACHED, words) or re.search(r"(?i)rate limit|context|spend", words):
        return None
    return Reading(time, _limit_named_in(words.lower()), 100, _reset_time_in(words, time), refused=True)


def _limit_named_in(words: str) -> str:
    """Returns the usage limit that an error names: five-hour, weekly or one model's weekly, or "" if it names none."""
    named = re.search(r"([\w -]*?)limit", words.split("your ", 1)[-1])
    models = [word for word in re.findall(r"[a-z]+", named[1] if named else "") if word not in _NO_MODELS]
    if models:
        return FABLE_WEEK if models[0] == "fable" else f"{SEVEN_DAY}_{models[0]}"
    if "week" in words:
        return SEVEN_DAY
    return FIVE_HOUR if re.search(r"5-hour|session", words) else ""


def _reset_time_in(words: str, time: int) -> int:
    """Returns the reset time that an error message names, as the first such moment after `time`, or else 0."""
    if stamp := re.search(r"\|(\d{10})\b", words):
        return int(stamp[1]) * SECOND
    found = re.search(_RESET, words)
    if not found or not time or not (found[5] or found[6]):
        return 0
    from zoneinfo import ZoneInfo

    weekday, month, day, hour, minute, half, zone = found.groups()
    with suppress(KeyError, ValueError, OSError):  # a zone that this system does not know, or no such date
        said = datetime.fromtimestamp(time / SECOND, (UTC if zone == "UTC" else ZoneInfo(zone)) if zone else None)
        hours = int(hour) % 12 + (12 if half.lower() == "pm" else 0) if half else int(hour)
        reset = said.replace(hour=hours, minute=int(minute or 0), second=0, microsecond=0)
        if month:
            reset = reset.replace(month=_MONTHS.split().index(month.lower()) + 1, day=int(day))
        elif weekday:
            reset += timedelta(days=(_WEEKDAYS.split().index(weekday.lower()) - reset.weekday()) % 7)
        if reset < said - timedelta(minutes=1):
            reset = reset.replace(year=reset.year + 1) if month else reset + timedelta(days=7 if weekday else 1)
        return round(reset.timestamp() * SECOND)
    return 0
