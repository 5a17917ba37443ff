"""Stores readings of an account's usage limits. They belong to its config folder, not to a session."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import Limit, window_length
from tokwatch.core.places import cache_folder
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache, CacheEntry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.words import MINUTE

_SHELF = "told readings"
_LOCK_WAIT_SECONDS = 1.0
_CONFIRM_EVERY = 5 * MINUTE  # well before a reading shows its age, and seldom enough to cost nothing
_NOTE_A_RUN_EVERY = MINUTE // 2
_REAL_FALL = 10  # points. Replies to a session's agents can arrive out of order, and so fall by a little.


class StatusLineReadings(Struct, array_like=True):
    """The limit readings that a session last passed to the status line."""

    time: int
    readings: list[Reading]  # none with an API key, and none before the first reply


def last_status_readings(cache: Cache | None, sessions: Sequence[str]) -> Mapping[str, StatusLineReadings]:
    """Returns each session's latest readings from the status line. A session that does not run it is left out."""
    found = cache.load(_SHELF, sessions) if cache else {}
    return {session: decode(content, StatusLineReadings) for session, content in found.items()}


class Readings:
    def __init__(self, source: Source, keeps_history: bool) -> None:
        """Opens an account's stored limit readings. With history off, only current windows are kept, in the cache."""
        self._source, self._keeps_history = source, keeps_history
        self._home = home_key(source.traits.harness, source.home)
        self.history = History(None if keeps_history else cache_folder(), _LOCK_WAIT_SECONDS)

    def unexpired(self, now: int) -> list[Reading]:
        return self.history.readings(self._home, resetting_after=now)

    def keep(self, readings: Sequence[Reading], now: int) -> bool:
        if readings and not self._keeps_history:
            self.history.forget_readings(None, resetting_before=now)
            readings = [reading for reading in readings if reading.resets > now]
        return self.history.keep_readings(self._home, readings)

    def save_if_new(self, session: str, told: Sequence[Reading], now: int, cache: Cache) -> None:
        """Saves the limit readings passed to the status line, skipping repeats. Their time has to be estimated."""
        last = last_status_readings(cache, [session]).get(session)
        before = {each.window: each for each in last.readings} if last else {}
        if changed := [each for each in told if each != before.get(each.window) and each.resets > now]:
            known = sorted(self.unexpired(now), key=lambda each: each.time)
            dated = [self._with_time(each, session, before.get(each.window), known, now) for each in changed]
            if not self.keep([each for each in dated if each], now):
                return
        if last is None or last.readings != list(told) or (told and now - last.time >= _NOTE_A_RUN_EVERY):
            cache.save(_SHELF, [CacheEntry(session, encode(StatusLineReadings(now, list(told))), [])])

    def may_confirm(self, session: str, told: Sequence[Reading], now: int) -> bool:
        """A cheap check before `confirm`: whether the session wrote recently enough to give a reading worth saving."""
        latest = {(each.window, each.resets): each for each in sorted(self.unexpired(now), key=lambda each: each.time)}
        pairs = ((each, kept) for each in told if (kept := latest.get((each.window, each.resets))))
        due = min(
            filter(None, (_earliest_time_to_store(each, kept.used, kept.time) for each, kept in pairs)), default=now + 1
        )
        return due <= now and self._source.last_change(session, since=due) >= due

    def confirm(self, told: Sequence[Reading], limits: Sequence[Limit], replied: int, now: int) -> bool:
        """Saves status-line limit readings, timed at the last reply, if they add anything. Returns whether any did."""
        known = {(limit.window, limit.resets): limit for limit in limits}
        news = [
            replace(each, time=replied, fell=each.used < limit.used)
            for each in told
            if (limit := known.get((each.window, each.resets)))
            if 0 < _earliest_time_to_store(each, limit.used, limit.read_at) <= replied <= now
        ]
        return bool(news) and self.keep(news, now)

    def _with_time(
        self, reading: Reading, session: str, before: Reading | None, known: list[Reading], now: int
    ) -> Reading | None:
        """Returns an undated reading with its likeliest time, or None if it tells nothing new."""
        same_window = [each for each in known if (each.window, each.resets) == (reading.window, reading.resets)]
        if not same_window:
            # An idle session's values are as old as its last reply.
            began = reading.resets - window_length(reading.window)
            wrote = self._source.last_change(session, since=began)
            return replace(reading, time=wrote if began <= wrote < now - MINUTE else now)
        highest = same_window[-1].used
        if before and before.resets == reading.resets and reading.used <= min(before.used, highest) - _REAL_FALL:
            return replace(reading, time=now, fell=True)
        if before is None and any(each.fell for each in same_window):
            return None  # it may date from before the fall, so it waits for a reply to confirm it
        has_switched = before is not None and before.resets != reading.resets  # back to this account
        if reading.used > highest or (has_switched and reading.used == highest):
            return replace(reading, time=max(now, same_window[-1].time))
        return None


def _earliest_time_to_store(told: Reading, used: float, read_at: int) -> int:
    """Returns the earliest time at which `told` is worth storing after the last stored reading, or 0 for never."""
    if told.used == used:
        return read_at + _CONFIRM_EVERY
    if used - _REAL_FALL < told.used < used:
        return 0
    return read_at + (MINUTE if used >= 100 else 1)  # a call that was under way at a refusal is logged after it
