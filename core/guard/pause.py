"""`guard.pause_at`: holds new spend back once the five-hour window has passed that percentage."""

from typing import NamedTuple

from tokwatch.core.limits.windows import open_windows, windows_for
from tokwatch.core.model.limits import FIVE_HOUR, window_name
from tokwatch.core.places import cache_folder
from tokwatch.core.settings import Settings
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.readings import Readings, last_told
from tokwatch.core.words import clock_time


class Pause(NamedTuple):
    since: int
    reason: str


def find_pause(source: Source, settings: Settings, now: int, session: str) -> Pause | None:
    """The session's own readings tell its account. One with an API key is never paused."""
    pause_at = settings.guard.pause_at
    if not pause_at:
        return None
    windows = open_windows(Readings(source, settings.history).open_at(now), now)
    if not any(window.name == FIVE_HOUR and window.used >= pause_at for window in windows):
        return None
    told = last_told(Cache(cache_folder()), [session]).get(session)
    if told and not told.readings:
        return None
    for window in windows_for(windows, told.readings if told else (), now, now):
        if window.name == FIVE_HOUR and window.used >= pause_at:
            state = f"is at {window.used:.0f}% and resets {clock_time(window.resets, now)}"
            reason = f"The {window_name(FIVE_HOUR)} {state}; the user pauses at {pause_at}%."
            return Pause(next(each.time for each in window.readings if each.used >= pause_at), reason)
    return None
