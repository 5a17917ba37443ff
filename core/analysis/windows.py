"""Puts readings of a subscription in order: which window each belongs to, and when that will be full."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import FIVE_HOUR, Limit, window_length
from tokwatch.core.words import HOUR, MINUTE

_SAME_RESET = 10 * MINUTE  # a refusal's words give it to the minute, and some clients work it out afresh each time
_RECENT_PART = 20  # the present rate is that of the last twentieth of a window: 15 minutes of five hours
_LEAST_RISE = 2  # points. Readings are whole numbers, so a rise of one may be next to nothing.
_STOPPED_AFTER_WAITS, _STOPPED_AFTER_AT_LEAST = 3, 2 * MINUTE  # with no rise; a wait is the usual one for a rise
LOGGED_WITHIN = MINUTE  # a reading comes with the start of a reply, and the call is logged at its end


class Window(Struct):
    name: str
    readings: list[Reading]  # each higher than the last, and no earlier
    read_at: int  # when its use was last read, whether or not it had risen
    later_refusals: list[Reading] = []  # after the reading that filled it

    @property
    def worth_keeping(self) -> list[Reading]:
        return [*self.readings, *self.later_refusals]

    @property
    def resets(self) -> int:
        return self.readings[-1].resets

    @property
    def used(self) -> float:
        return self.readings[-1].used

    @property
    def reached_at(self) -> int:
        """Zero if the limit has not been reached."""
        return self.readings[-1].time if self.used >= 100 else 0

    def locks(self, calls: Sequence[int]) -> Iterator[tuple[int, int]]:
        """From when to when it stopped work, given the sorted times of the account's successful calls.

        A call that was under way when the limit was reached is logged a little later, and ends no lock.
        """
        if not self.reached_at:
            return
        for reading in (self.readings[-1], *self.later_refusals):
            following = bisect_right(calls, reading.time + LOGGED_WITHIN)
            if following == len(calls) or calls[following] >= self.resets:
                yield reading.time, self.resets
            elif reading.refused:  # otherwise work simply went on past 100%
                yield reading.time, calls[following]

    def recent(self, now: int) -> list[Reading]:
        """The readings that give the present rate. The one before them is included, unless it is too old."""
        span = window_length(self.name) // _RECENT_PART
        first = next((place for place, each in enumerate(self.readings) if each.time >= now - span), None)
        if first is None:
            return []
        follows_on = first > 0 and self.readings[first].time - self.readings[first - 1].time <= span
        return self.readings[first - 1 if follows_on else first :]


def windows_of(readings: Iterable[Reading]) -> list[Window]:
    """Oldest first. A window's use never falls, so a reading that is no higher than an earlier one is stale."""
    windows: list[Window] = []
    for reading in sorted(readings, key=lambda each: (each.time, each.used)):
        window = next((each for each in reversed(windows) if _belongs(reading, each)), None)
        if window and not reading.fell:
            _add(replace(reading, window=window.name, resets=reading.resets or window.resets), window)
        elif reading.window and reading.time < reading.resets:
            windows.append(Window(reading.window, [reading], reading.time))
    return windows


def _add(reading: Reading, window: Window) -> None:
    if reading.used >= window.used:
        window.read_at = reading.time
    if reading.used > window.used and not window.reached_at:
        window.readings.append(reading)
    elif reading.refused and reading not in (window.readings[-1], *window.later_refusals[-1:]):
        window.later_refusals.append(reading)


def open_windows(readings: Iterable[Reading], now: int) -> list[Window]:
    """The windows that have not reset, shortest first. Of two with one name (a change of account), the newer."""
    current = [window for window in windows_of(readings) if now < window.resets]
    newest = {window.name: window for window in sorted(current, key=lambda window: window.readings[-1].time)}
    return [newest[name] for name in sorted(newest)]


def limit_of(window: Window, now: int, last_call: int) -> Limit:
    """`last_call` is the time of the account's latest successful call."""
    reached = bool(window.reached_at)
    worked_past = reached and not any(end == window.resets for _, end in window.locks([last_call]))
    return Limit(window.name, window.used, window.resets, window.read_at, _full_at(window, now), reached, worked_past)


def _belongs(reading: Reading, window: Window) -> bool:
    """A refusal's words may leave out the window's name or its reset. Either is enough to tell which it is."""
    if not reading.resets:
        return reading.window == window.name and reading.time < window.resets
    return reading.window in (window.name, "") and abs(reading.resets - window.resets) <= _SAME_RESET


def _full_at(window: Window, now: int) -> int:
    recent = window.recent(now)
    if len(recent) < 2 or window.reached_at or recent[-1].used - recent[0].used < _LEAST_RISE:
        return 0
    span, rise = recent[-1].time - recent[0].time, recent[-1].used - recent[0].used
    # One jump within a moment is no rate, and a busy hour says little about a week.
    if not span or (len(recent) == 2 and span < MINUTE) or (window.name != FIVE_HOUR and span < HOUR):
        return 0
    usual_wait = span // (len(recent) - 1)
    if now - recent[-1].time > max(_STOPPED_AFTER_WAITS * usual_wait, _STOPPED_AFTER_AT_LEAST):
        return 0
    # A silence slows the rate once it is longer than the usual wait for a rise.
    slowed = max(span, now - recent[0].time - max(usual_wait, MINUTE // 4))
    full_at = max(recent[-1].time + round((100 - window.used) * slowed / rise), now)
    return full_at if full_at < window.resets else 0
