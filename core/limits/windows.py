"""Groups readings of a subscription's usage limits into windows (5-hour, weekly), and forecasts when each fills."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import Limit, is_account_wide, window_length
from tokwatch.core.words import MINUTE, SECOND

_SAME_RESET = 10 * MINUTE  # a refusal's words give it to the minute, and some clients work it out afresh each time
_RECENT_PART = 20  # the latest rises are those of the last twentieth of a window: 15 minutes of five hours
_USUAL_PART = 5  # and the usual rate is that of the last fifth
_SHORTEST_PART = 60  # no rate rests on less of a window, or on under five minutes, unless the rise is steep
_SHORTEST_SPAN = 5 * MINUTE
_LEAST_RISE, _STEEP_RISE = 3, 10  # points. Readings are whole numbers, so a rise of one may be next to nothing.
_FRESH_FOR = 10 * MINUTE  # after a session's last call
_READ_WITHIN = 10 * SECOND  # of the call that a reading came with
_STOPPED_AFTER_WAITS, _STOPPED_AFTER_AT_LEAST = 3, 2 * MINUTE  # with no rise; a wait is the usual one for a rise
LOGGED_WITHIN = MINUTE  # a reading comes with the start of a reply, and the call is logged at its end


class Window(Struct):
    name: str
    readings: list[Reading]  # each higher than the last, and no earlier
    read_at: int  # when its use was last read, whether or not it had risen
    later_refusals: list[Reading] = []  # after the reading that filled it

    @property
    def readings_to_store(self) -> list[Reading]:
        return [*self.readings, *self.later_refusals]

    @property
    def resets(self) -> int:
        return self.readings[-1].resets

    @property
    def used(self) -> float:
        return self.readings[-1].used

    @property
    def reached_at(self) -> int:
        """When the limit was reached, or 0 if it has not been."""
        return self.readings[-1].time if self.used >= 100 else 0

    def locks(self, calls: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yields the (start, end) periods in which this limit blocked work. `calls` are sorted times of successes.

        A call that was under way when the limit was reached is logged a little later, and does not end the block.
        """
        for reading in (self.readings[-1], *self.later_refusals):
            following = bisect_right(calls, reading.time + LOGGED_WITHIN)
            if following == len(calls) or calls[following] >= self.resets:
                yield reading.time, self.resets
            elif reading.refused:  # otherwise work simply went on past 100%
                yield reading.time, calls[following]

    def recent(self, now: int, part: int = _RECENT_PART) -> list[Reading]:
        """Returns the readings in the last 1/`part` of the window's length, plus the one before if it is close."""
        span = window_length(self.name) // part
        first = next((place for place, each in enumerate(self.readings) if each.time >= now - span), None)
        if first is None:
            return []
        follows_on = first > 0 and self.readings[first].time - self.readings[first - 1].time <= span
        return self.readings[first - 1 if follows_on else first :]


def windows_of(readings: Iterable[Reading]) -> list[Window]:
    """Groups usage readings into limit windows, oldest first. One below an earlier reading is dropped as stale."""
    windows: list[Window] = []
    for reading in sorted(readings, key=lambda each: (each.time, each.used)):
        window = next((each for each in reversed(windows) if belongs(reading, each)), None)
        if window and not reading.fell:
            _add_reading(replace(reading, window=window.name, resets=reading.resets or window.resets), window)
        elif reading.window and reading.time < reading.resets:
            windows.append(Window(reading.window, [reading], reading.time))
    return windows


def _add_reading(reading: Reading, window: Window) -> None:
    if reading.used >= window.used:
        window.read_at = reading.time
    if reading.used > window.used and not window.reached_at:
        window.readings.append(reading)
    elif reading.refused and reading not in (window.readings[-1], *window.later_refusals[-1:]):
        window.later_refusals.append(reading)


def open_windows(readings: Iterable[Reading], now: int) -> list[Window]:
    """Returns the limit windows that have not reset yet, oldest first. Those of two accounts may share a name."""
    return [window for window in windows_of(readings) if now < window.resets]


def windows_for(windows: Sequence[Window], own: Sequence[Reading], last_call: int, now: int) -> list[Window]:
    """Picks the limit windows of one session's account: one of each kind (5-hour, weekly), the shortest first.

    `own` are the session's latest readings, which identify its account. The newest windows are used instead if they
    began after the session fell idle, as after a login or an early reset.
    """
    replaced = {(each.name, each.resets): each for each in windows}  # a fall begins a window again
    newest = {each.name: each for each in sorted(replaced.values(), key=lambda each: each.read_at)}
    mine = {each.name: each for each in replaced.values() if any(belongs(reading, each) for reading in own)}
    is_on_another_account = any(
        window is not newest[name]
        and (now - last_call < _FRESH_FOR or max(last_call, window.read_at) >= newest[name].readings[0].time)
        for name, window in mine.items()
    )
    chosen = mine if is_on_another_account else newest
    return sorted(chosen.values(), key=lambda each: (window_length(each.name), each.name))


def shortest(windows: Iterable[Window]) -> Window | None:
    """Returns the shortest limit window that applies to the whole account, not to one model, or None."""
    whole = (window for window in windows if is_account_wide(window.name))
    return min(whole, key=lambda window: window_length(window.name), default=None)


def limit_of(window: Window, now: int, last_call: int, ended_at: int = 0) -> Limit:
    """Returns a limit window's present state, with a forecast of when it will be full.

    `last_call` is the time of its latest successful call, and `ended_at` when its top spenders ended, or 0.
    """
    reached = bool(window.reached_at)
    worked_past = reached and not any(end == window.resets for _, end in window.locks([last_call]))
    is_in_use = now - max(last_call, window.read_at) < _FRESH_FOR
    rate = fill_rate(window, now, ended_at) if is_in_use and not reached else 0
    full_at = max(window.readings[-1].time + round((100 - window.used) / rate), now) if rate else 0
    full_at = full_at if full_at < window.resets else 0
    return Limit(window.name, window.used, window.resets, window.read_at, full_at, reached, worked_past)


def belongs(reading: Reading, window: Window) -> bool:
    """Whether a usage reading is of this limit window, by name and reset time. A refusal may give only one of them."""
    if not reading.resets:
        return reading.window == window.name and reading.time < window.resets
    return reading.window in (window.name, "") and abs(reading.resets - window.resets) <= _SAME_RESET


def fill_rate(window: Window, now: int, ended_at: int = 0) -> float:
    """Returns how fast a usage limit fills, in percentage points a millisecond, or 0 if unknown or stopped.

    Work comes in bursts, so it averages over a longer time, unless use has just increased steeply.
    """
    recent = window.recent(now)
    if len(recent) < 2:
        return 0
    last = recent[-1]
    usual_wait = (last.time - recent[0].time) // (len(recent) - 1)
    if now - last.time > max(_STOPPED_AFTER_WAITS * usual_wait, _STOPPED_AFTER_AT_LEAST):
        return 0
    is_steep = last.used - recent[0].used >= _STEEP_RISE
    basis = recent if is_steep else window.recent(now, _USUAL_PART)
    span, rise = last.time - basis[0].time, last.used - basis[0].used
    if rise >= _STEEP_RISE:
        is_too_short = span < (MINUTE if len(basis) == 2 else 1)  # one jump within a moment is no rate
    else:
        is_too_short = span < max(window_length(window.name) // _SHORTEST_PART, _SHORTEST_SPAN)
    if is_too_short or rise < _LEAST_RISE:
        return 0
    # A silence slows the rate once it is longer than the usual wait for a rise.
    rate = rise / max(span, now - basis[0].time - max(usual_wait, MINUTE // 4))
    if ended_at:  # only what has risen since shows that the pace goes on without those agents
        since = [each for each in window.readings if each.time > ended_at + _READ_WITHIN]
        before = window.readings[max(len(window.readings) - len(since) - 1, 0)]
        return min(rate, (last.used - before.used) / (last.time - ended_at)) if since else 0
    return rate
