"""The runaways of a single agent: `stuck`, `loop`, `polling`, `rebuilding` and `compacting`."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, groupby
from operator import sub
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices
from tokwatch.core.costs.turns import EXPIRED
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, TIME, Calls, joined
from tokwatch.core.model.events import Sender
from tokwatch.core.model.figures import CacheRebuild
from tokwatch.core.model.runaways import Runaway
from tokwatch.core.model.snapshot import Row
from tokwatch.core.settings import Thresholds
from tokwatch.core.sources.commands import call_label, describe

_LITTLE_GROWTH = 1000  # tokens
_MOVED_ON_AFTER = 5  # turns
_FEWEST_WAKE_UPS = 3


class ProgressTimes(NamedTuple):
    """The sorted times at which a session made progress: a user's prompt or answer, or a change such as an edit."""

    requests: Sequence[int]  # a person's prompts and answers
    times: Sequence[int]  # those, and every change by any agent


def runaways_of_agent(row: Row, progress: ProgressTimes, thresholds: Thresholds, prices: Prices) -> list[Runaway]:
    """Returns every runaway that the agent has had, whatever it cost. They may overlap."""
    if row.role == "helper" or not row.turns.rows:
        return []
    found = list(_streaks(row, thresholds, prices))
    if 0 < thresholds.polling <= len(row.turns):
        found += _polling(row, progress, thresholds.polling, prices)
    if 0 < thresholds.rebuilding <= len(row.rebuilds):
        found += _rebuilding(row, progress, thresholds.rebuilding, prices)
    if 0 < thresholds.compacting <= sum(row.turns.column(AFTER_COMPACTION)):
        found += _compacting(row, progress, thresholds.compacting, prices)
    return found


def _streaks(row: Row, thresholds: Thresholds, prices: Prices) -> Iterator[Runaway]:
    """Yields a `stuck` or `loop` runaway for each long run of identical failures or calls, with the turns it spans."""
    for streak in row.streaks:
        threshold = thresholds.stuck if streak.rule == "stuck" else thresholds.loop
        if not 0 < threshold <= streak.count:
            continue
        times, calls = row.turns.column(TIME), [each.start for each in (*streak.others, streak.call)]
        turns = row.turns.span(_turn_at(times, streak.times[0]), _turn_at(times, streak.times[-1]) + 1)
        about = " and ".join(dict.fromkeys(map(call_label, calls))) if streak.rule == "stuck" else describe(calls[0])
        is_open = streak in (row.failing, row.repeat)
        runaway = _runaway(streak.rule, row, turns, streak.times[threshold - 1], streak.count, is_open, prices)
        yield runaway._replace(about=about, last=streak.times[-1], takes_turns=bool(streak.others))


def _polling(row: Row, progress: ProgressTimes, threshold: int, prices: Prices) -> Iterator[Runaway]:
    """Yields a `polling` runaway for many turns in a row that barely grow the context. An edit or a prompt ends it."""
    times, runs = row.turns.column(TIME), low_growth_runs(row.turns, threshold)
    if not runs:
        return
    # A controller that waits for agents has their changes to show for it.
    breaks = progress.times if row.role == "controller" else sorted([*progress.requests, *row.milestones.changes])
    # A turn that tries something new is no poll, though the polls around it still add up.
    explored = sorted([*row.milestones.new_calls, *row.milestones.changes])
    polls: dict[int, list[int]] = {}  # by the number of breaks before them
    for run in runs:
        stop = bisect_left(explored, times[run.stop]) if run.stop < len(times) else None
        explores = {_turn_at(times, time) for time in explored[bisect_left(explored, times[run.start]) : stop]}
        for number, part in groupby(run, lambda turn: bisect_left(breaks, times[turn])):
            repeats = [turn for turn in part if turn not in explores]
            # Work that checks after each new step has many repeats too, but not this close together.
            if any(span < threshold * 4 // 3 for span in map(sub, repeats[threshold - 1 :], repeats)):
                polls.setdefault(number, []).extend(repeats)
    for turns in polls.values():
        first, last = times[turns[0]], times[turns[-1]]
        has_moved_on = len(times) - turns[-1] > max(_MOVED_ON_AFTER, len(turns) // 10)
        is_open = not has_moved_on and not _any_since(breaks, last, row)
        calls = [call_label(call.start) for call in row.recent if first <= call.start.time]
        runaway = _runaway(
            "polling", row, _select_turns(row.turns, turns), times[turns[threshold - 1]], len(turns), is_open, prices
        )
        about = Counter(calls).most_common(1)[0][0] if calls and is_open else ""
        yield runaway._replace(about=about, woken_by=_woken_by(row, first, last))


def low_growth_runs(turns: Calls, shortest: int) -> list[range]:
    """Returns the index range of each run of `shortest` or more turns that barely grow the context."""
    contexts = turns.column(CONTEXT)
    is_quiet = b"\0" + bytes(map(_LITTLE_GROWTH.__gt__, map(sub, contexts[1:], contexts)))  # this runs on each new call
    return [range(*run.span()) for run in re.finditer(b"\1{%d,}" % max(shortest, 1), is_quiet)]


def _rebuilding(row: Row, progress: ProgressTimes, threshold: int, prices: Prices) -> Iterator[Runaway]:
    """Yields a `rebuilding` runaway for each series of turns, or of wake-ups, that all rewrite the prompt cache."""
    times = row.turns.column(TIME)
    woke = sorted({bisect_left(times, time) + 1 for time, _ in row.milestones.wake_ups})  # turns, counted from 1
    next_wake_up = dict(zip(woke, [*woke[1:], len(times) + 1], strict=False))
    series: list[list[CacheRebuild]] = []
    for rebuild in row.rebuilds:
        before = series[-1][-1] if series else None
        follows = before and rebuild.turn in (before.turn + 1, next_wake_up.get(before.turn))
        if before and follows and not _any_between(progress.requests, before.time, rebuild.time):
            series[-1].append(rebuild)
        elif not _any_between(progress.requests, times[rebuild.turn - 2], rebuild.time):  # or a person came back
            series.append([rebuild])
    for rebuilds in (each for each in series if len(each) >= threshold):
        first, last = rebuilds[0], rebuilds[-1]
        is_latest = last.turn > len(times) - _MOVED_ON_AFTER or next_wake_up.get(last.turn, 0) > len(times)
        is_open = is_latest and rebuilds is series[-1] and not _any_since(progress.requests, last.time, row)
        turns = _select_turns(row.turns, [rebuild.turn - 1 for rebuild in rebuilds])
        cause = Counter(rebuild.cause for rebuild in rebuilds).most_common(1)[0][0]
        runaway = _runaway("rebuilding", row, turns, rebuilds[threshold - 1].time, len(rebuilds), is_open, prices)
        yield runaway._replace(
            about=cause,
            woken_by=_woken_by(row, times[first.turn - 2], last.time),
            gets_work_done=cause == EXPIRED and _any_between(progress.times, rebuilds[-threshold].time, row.since + 1),
        )


def _compacting(row: Row, progress: ProgressTimes, threshold: int, prices: Prices) -> Iterator[Runaway]:
    """Yields a `compacting` runaway for each period with repeated compactions but no prompt and no edit."""
    compacted = compress(row.turns.column(TIME), row.turns.column(AFTER_COMPACTION))
    for number, group in groupby(compacted, lambda time: bisect_left(progress.times, time)):
        if len(times := list(group)) >= threshold:
            start, stop = gap_before_progress(progress.times, number)
            calls = joined(each.between(start, stop) for each in (row.side, row.turns))
            is_open = stop > row.since or (not row.ended and number == len(progress.times))
            yield _runaway("compacting", row, calls, times[threshold - 1], len(times), is_open, prices)


def gap_before_progress(progress: Sequence[int], number: int) -> tuple[int, float]:
    """Returns the (start, stop) of the gap before the time `progress[number]`. After the last, the stop is infinite."""
    return progress[number - 1] + 1 if number else 0, progress[number] + 1 if number < len(progress) else float("inf")


def _runaway(rule: str, row: Row, calls: Calls, raised: int, size: int, is_open: bool, prices: Prices) -> Runaway:
    times = calls.column(TIME)
    return Runaway(
        rule, row.id, min(times), raised, max(times), prices.totals(calls), size, is_open, "", calls.last_context()
    )


def _woken_by(row: Row, start: int, last: int) -> Sender:
    """Returns what repeatedly woke the agent from `start` to `last`, such as a timer or a hook; else "user"."""
    senders = Counter(sender for time, sender in row.milestones.wake_ups if start <= time <= last)
    frequent = [sender for sender, count in senders.most_common() if count >= _FEWEST_WAKE_UPS]
    # Codex logs the start of a task before it tells who sent it, so "client" yields to any other sender.
    return min(frequent, key=lambda sender: sender == "client") if frequent else "user"


def _turn_at(times: Sequence[int], time: int) -> int:
    """Returns the index of the turn that was under way at this time."""
    return max(bisect_right(times, time) - 1, 0)


def _select_turns(turns: Calls, indexes: Sequence[int]) -> Calls:
    return turns.where(map(set(indexes).__contains__, range(len(turns))))


def _any_between(times: Sequence[int], start: int, stop: float) -> bool:
    return bisect_left(times, start) < bisect_left(times, stop)


def _any_since(times: Sequence[int], start: int, row: Row) -> bool:
    """Whether any of the times is at or after `start`, ignoring those after the agent has ended."""
    return _any_between(times, start, row.since + 1 if row.ended else float("inf"))
