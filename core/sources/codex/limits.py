"""The readings of a plan's limits that Codex logs after every call."""

from collections.abc import Iterator

from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import FIVE_HOUR, SEVEN_DAY
from tokwatch.core.sources.codex.records import RateLimits
from tokwatch.core.words import MINUTE, SECOND

_WINDOWS = {299: FIVE_HOUR, 300: FIVE_HOUR, 10079: SEVEN_DAY, 10080: SEVEN_DAY}  # early versions were a minute short
_SAME_RESET = 10 * MINUTE
_REAL_FALL = 10  # points


def news_in(limits: RateLimits, time: int, latest: dict[str, Reading]) -> Iterator[Reading]:
    """Those that differ from the latest, by window, which it brings up to date."""
    if limits.limit_id not in (None, "codex") or not time:  # a single model's allowance is not the plan's
        return
    for told in (limits.primary, limits.secondary):
        window = _WINDOWS.get(told.window_minutes or 0) if told else None
        if not told or not window or told.used_percent is None or not 0 <= told.used_percent <= 1000:
            continue
        resets = (told.resets_at or 0) * SECOND or time + (told.resets_in_seconds or 0) * SECOND
        if not time < resets <= time + 2 * (told.window_minutes or 0) * MINUTE:
            continue
        before = latest.get(window)
        if before and abs(resets - before.resets) > _SAME_RESET:
            before = None
        if before is None or before.used != told.used_percent:
            fell = before is not None and told.used_percent <= before.used - _REAL_FALL
            latest[window] = Reading(time, window, float(told.used_percent), resets, fell=fell)
            yield latest[window]


def refusal(time: int, latest: dict[str, Reading]) -> Reading:
    """The error names no window, but a full one tells."""
    full = [reading for reading in latest.values() if reading.used >= 100 and reading.resets > time]
    last_to_reset = max(full, key=lambda reading: reading.resets, default=Reading(time, "", 100, 0))
    return replace(last_to_reset, time=time, refused=True, fell=False)
