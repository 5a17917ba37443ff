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


def new_readings(limits: RateLimits, time: int, latest: dict[str, Reading]) -> Iterator[Reading]:
    """The readings that differ from their window's in `latest`. It also puts them into `latest`."""
    if limits.limit_id not in (None, "codex") or not time:  # a single model's allowance is not the plan's
        return
    for logged in (limits.primary, limits.secondary):
        if logged is None or logged.window_minutes not in _WINDOWS or logged.used_percent is None:
            continue
        window, used = _WINDOWS[logged.window_minutes], float(logged.used_percent)
        resets = logged.resets_at * SECOND if logged.resets_at else time + (logged.resets_in_seconds or 0) * SECOND
        if not 0 <= used <= 1000 or not time < resets <= time + 2 * logged.window_minutes * MINUTE:
            continue
        before = latest.get(window)
        if before and abs(resets - before.resets) > _SAME_RESET:
            before = None
        if before is None or before.used != used:
            fell = before is not None and used <= before.used - _REAL_FALL
            latest[window] = Reading(time, window, used, resets, fell=fell)
            yield latest[window]


def refusal(time: int, latest: dict[str, Reading]) -> Reading:
    """The limit that refused a call. The error names no window, so it is the full one that resets last."""
    full = [reading for reading in latest.values() if reading.used >= 100 and reading.resets > time]
    last_to_reset = max(full, key=lambda reading: reading.resets, default=Reading(time, "", 100, 0))
    return replace(last_to_reset, time=time, refused=True, fell=False)
