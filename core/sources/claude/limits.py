"""A subscription's limits, as a refusal or a headless log tells them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tokwatch.core.model.events import Reading
from tokwatch.core.sources.claude.records import RateLimit
from tokwatch.core.words import SECOND

_REACHED = (
    r"(?i)^(?:API Error: )?(?:you.ve (?:hit|reached) your [\w -]*limit|[\w -]*limit reached|you.re out of extra usage)"
)
_RESET = (
    r"(?i)resets?(?: at| on)? (?:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?(?: at)? )?"
    r"(?:([a-z]{3})[a-z]* (\d\d?)(?:, \d{4})?,?(?: at)? )?(\d\d?)(?::(\d\d))? ?([ap]m)?(?: \(([\w/+-]+)\))?"
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAYS = "mon tue wed thu fri sat sun"


def readings_in(limit: RateLimit, time: int) -> list[Reading]:
    windows = {limit.rate_limit_type: limit, **limit.unified_windows}
    found = {
        name: Reading(time, name, round(100 * window.utilization, 4), window.resets_at * SECOND)
        for name, window in windows.items()
        if name and window.utilization is not None and 0 <= window.utilization < 10
    }
    if limit.status == "rejected":
        found[limit.rate_limit_type] = Reading(time, limit.rate_limit_type, 100, limit.resets_at * SECOND, refused=True)
    return list(found.values())


def refusal(limit: RateLimit | None, words: str, time: int) -> Reading | None:
    """None for an error that is not a reached limit. Older clients give only the words."""
    if limit and limit.status == "rejected":
        return next(reading for reading in readings_in(limit, time) if reading.refused)
    if not re.search(_REACHED, words) or re.search(r"(?i)rate limit|context|spend", words):
        return None
    window = "five_hour" if re.search(r"(?i)5-hour|session", words) else ""
    if re.search(r"(?i)week", words):
        model = re.search(r"opus|sonnet", words.lower())
        window = f"seven_day_{model[0]}" if model else "seven_day"
    return Reading(time, window, 100, _reset_in(words, time), refused=True)


def _reset_in(words: str, time: int) -> int:
    """The first moment after the refusal that fits the words. Zero where they name none."""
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
