"""How near do "full at" and the shares come to the truth on real readings of a limit?

Usage: limits_replay.py FOLDER..., each a Codex folder. Nothing is written.

Few windows ever fill, so a forecast is judged by its rate: the real rise over the time that follows, divided by the
rise that it foretold. One is right, and a half is twice too early. Times are parts of a window's length: work went on
if no thirtieth of it lacked a call, which is ten minutes of five hours.
Shares are judged on stretches of five points or more: the rise that their price foretells at the rate of the rest of
their window, against the real rise.
"""

import sys
from bisect import bisect_left, bisect_right
from itertools import pairwise
from statistics import median, quantiles

from tokwatch.core.assess.limit_rule import pressing_limit
from tokwatch.core.costs.prices import Prices
from tokwatch.core.limits.shares import ConsumerCalls
from tokwatch.core.limits.windows import Window, fill_rate, limit_of, windows_of
from tokwatch.core.live.reading import LedgerReader
from tokwatch.core.model.limits import LimitConsumer, window_length
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Sources, homes_for
from tokwatch.core.store.store import Store
from tokwatch.core.words import HOUR, MINUTE

AHEAD, BREAK = (20, 10), 30  # parts of a window's length
STRETCH = 5  # points


def windows_with_calls(folder):
    """Each window, with the time and the price of every call that was made while it was read."""
    sources, prices = Sources(homes_for({"codex": [folder]}, only="codex")), Prices(Settings().prices)
    source, reader = sources.first, LedgerReader(Store(sources, None, detailed=False))
    reader.read_all(stream for info in source.sessions() for stream in source.streams(info.id))
    logs = reader.ledger.logs.values()
    for window in windows_of(reading for log in logs for reading in log.readings):
        made = (agent.calls for log in logs for agent in log.agents.values())
        spenders = (ConsumerCalls.of(LimitConsumer("", "", "", "", 0), calls, prices, window.name) for calls in made)
        calls = {call for spender in spenders for call in zip(spender.times, spender.prices, strict=True)}
        yield window, sorted(call for call in calls if window.readings[0].time <= call[0] < window.resets)


def forecasts(window, times):
    """At each rise: the window as it was known then, and for each time ahead (real / foretold, work went on)."""
    read, length = [reading.time for reading in window.readings], window_length(window.name)
    for count, now in enumerate(read, 1):
        known = Window(window.name, window.readings[:count], now)
        rate, ratios = fill_rate(known, now), {}
        for ahead in AHEAD if rate and not known.reached_at else ():
            end = min(now + length // ahead, now + round((100 - known.used) / rate))
            if now < end < window.resets:
                moments = [now, *times[bisect_right(times, now) : bisect_left(times, end) + 1]]
                went_on = moments[-1] >= end and all(
                    late - early <= length / BREAK for early, late in pairwise(moments)
                )
                real = window.readings[bisect_right(read, end) - 1].used - known.used
                ratios[ahead] = real / (rate * (end - now)), went_on
        if ratios:
            yield known, ratios


def share_errors(window, calls):
    marks = [window.readings[0]]
    for reading in window.readings:
        if reading.used - marks[-1].used >= STRETCH:
            marks.append(reading)
    stretches = [
        (late.used - early.used, sum(price for time, price in calls if early.time < time <= late.time))
        for early, late in pairwise(marks)
        # After a break, a reading includes what sessions that are not in the folder have used.
        if all(
            b - a <= HOUR
            for a, b in pairwise([early.time, *(t for t, _ in calls if early.time < t < late.time), late.time])
        )
    ]
    all_rise, all_price = sum(rise for rise, _ in stretches), sum(price for _, price in stretches)
    for rise, price in stretches:
        if price and all_price > price:
            yield abs(price * (all_rise - rise) / (all_price - price) - rise) / rise


def summary(ratios):
    if len(ratios) < 2:
        return f"{len(ratios)} cases"
    low, _, high = quantiles(ratios)
    return f"median {median(ratios):.2f}, middle half {low:.2f} to {high:.2f}, {len(ratios)} cases"


def main(folders):
    found, errors, windows = [], [], 0
    for window, calls in (pair for folder in folders for pair in windows_with_calls(folder)):
        own = list(forecasts(window, [time for time, _ in calls]))
        found, windows = found + own, windows + bool(own)
        errors += share_errors(window, calls)
    print(f"{windows} windows had a rate")
    short = [(known, ratios) for known, ratios in found if window_length(known.name) == 5 * HOUR]
    longer = [(known, ratios) for known, ratios in found if window_length(known.name) > 5 * HOUR]
    for title, cases in (("all windows", found), ("five-hour windows", short), ("longer windows", longer)):
        for ahead in AHEAD:
            judged = [ratios[ahead] for _, ratios in cases if ahead in ratios]
            print(f"{title}, 1/{ahead} of their length ahead")
            print("  work went on:", summary([ratio for ratio, went_on in judged if went_on]))
            print("  work stopped:", summary([ratio for ratio, went_on in judged if not went_on]))
    alarms = [known for known, _ in found if pressing_limit([limit_of(known, known.read_at, 0)], 101, known.read_at)]
    hasty = [
        known
        for known in alarms
        if known.read_at - known.readings[0].time < 5 * MINUTE and known.used - known.readings[0].used < 10
    ]
    print(f"{len(alarms)} alarms by forecast, {len(hasty)} on under five minutes and under ten points")
    print("error of a share:", summary(errors))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
