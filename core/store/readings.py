"""Where one account's readings are kept. They belong to its config folder, not to a session."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import Limit, window_length
from tokwatch.core.places import cache_folder
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.cache import Cache, Entry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history import History, home_key
from tokwatch.core.words import MINUTE

_SHELF = "last readings"
_LOCK_WAIT_SECONDS = 1.0
_CONFIRM_EVERY = 5 * MINUTE  # well before a reading shows its age, and seldom enough to cost nothing
_REAL_FALL = 10  # points. Replies to a session's agents can arrive out of order, and so fall by a little.


class Readings:
    def __init__(self, source: Source, keeps_history: bool) -> None:
        """Without history, only the windows that are still open are kept, in the cache folder."""
        self._source, self._keeps_history = source, keeps_history
        self._home = home_key(source.traits.harness, source.home)
        self.history = History(None if keeps_history else cache_folder(), _LOCK_WAIT_SECONDS)

    def open_at(self, now: int) -> list[Reading]:
        return self.history.readings(self._home, resetting_after=now)

    def keep(self, readings: Sequence[Reading], now: int) -> bool:
        if readings and not self._keeps_history:
            self.history.forget_readings(None, resetting_before=now)
            readings = [reading for reading in readings if reading.resets > now]
        return self.history.keep_readings(self._home, readings)

    def take_repeated(self, session: str, told: Sequence[Reading], now: int, cache: Cache) -> None:
        """For what a session tells every few seconds, with no time: its newest values, however old they are."""
        remembered = cache.load(_SHELF, [session]).get(session)
        before = {each.window: each for each in decode(remembered, list[Reading])} if remembered else {}
        changed = [each for each in told if each != before.get(each.window) and each.resets > now]
        if not changed:
            return
        known = sorted(self.open_at(now), key=lambda each: each.time)
        dated = [self._dated(each, session, before.get(each.window), known, now) for each in changed]
        if self.keep([each for each in dated if each], now):
            cache.save(_SHELF, [Entry(session, encode(list(told)), [])])

    def may_confirm(self, session: str, told: Sequence[Reading], now: int) -> bool:
        """Whether it is worth reading the session to find its last reply."""
        latest = {each.window: each for each in sorted(self.open_at(now), key=lambda each: each.time)}
        repeated = (kept for each in told if (kept := latest.get(each.window)) and kept.used == each.used)
        due = min((kept.time + _CONFIRM_EVERY for kept in repeated), default=now + 1)
        return due <= now and self._source.last_change(session, since=due) >= due

    def confirm(self, told: Sequence[Reading], limits: Sequence[Limit], replied: int, now: int) -> tuple[Limit, ...]:
        """A figure that a session repeats held when its last reply came. Returns the limits, so dated."""
        due = {limit.window: limit for limit in limits if limit.read_at + _CONFIRM_EVERY <= replied <= now}
        confirmed = {
            each.window: replace(each, time=replied)
            for each in told
            if (limit := due.get(each.window)) and (limit.used, limit.resets) == (each.used, each.resets)
        }
        self.keep(list(confirmed.values()), now)
        return tuple(limit._replace(read_at=replied) if limit.window in confirmed else limit for limit in limits)

    def _dated(
        self, reading: Reading, session: str, before: Reading | None, known: list[Reading], now: int
    ) -> Reading | None:
        """None for one that tells nothing new."""
        same_window = [each for each in known if (each.window, each.resets) == (reading.window, reading.resets)]
        if not same_window:
            # An idle session's values are as old as its last reply.
            began = reading.resets - window_length(reading.window)
            wrote = self._source.last_change(session, since=began)
            return replace(reading, time=wrote if began <= wrote < now - MINUTE else now)
        highest = same_window[-1].used
        if before and before.resets == reading.resets and reading.used <= min(before.used, highest) - _REAL_FALL:
            return replace(reading, time=now, fell=True)
        return replace(reading, time=max(now, same_window[-1].time)) if reading.used > highest else None
