"""Builds `report --by window`: how full each usage-limit window got, the time locked out, and which agents used it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.selection import AgentCalls, Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.limits.shares import ConsumerCalls, estimate_shares
from tokwatch.core.limits.windows import Window, windows_of
from tokwatch.core.model.calls import TIME, equal_runs
from tokwatch.core.model.limits import LimitConsumer, Shares, is_account_wide, window_length
from tokwatch.core.model.streams import AgentKey, agent_key
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.subtotals import Subtotal
from tokwatch.core.sources.known import Home
from tokwatch.core.store.history.file import home_key
from tokwatch.core.words import clean, local_time

_HEAVIEST = 5

_Period = tuple[int, int]  # its start and its end


class HeavyAgent(NamedTuple):
    """One of the agents that used the largest share of a usage-limit window."""

    consumer: LimitConsumer
    totals: Totals
    points: float | None  # None where no rise was measured


class PastWindow(NamedTuple):
    """A usage-limit window in the report. Totals cover the selected calls; peak, lockout and shares cover all calls."""

    subtotal: Subtotal
    account: Home
    start: int
    end: int  # its reset, unless another window took its place before then
    peak: float
    locked_out: int
    shares: Shares | None  # None where no rise was measured
    heaviest: list[HeavyAgent]
    name: str  # such as "five_hour"
    titles: Mapping[str, str]  # by session id, so that a stand-in for an id finds none


class WindowReport(NamedTuple):
    windows: list[PastWindow]  # the oldest first
    outside: Subtotal  # the calls in no known window
    locked_outside: int  # by a longer limit
    has_readings: bool

    @property
    def has_outside_use(self) -> bool:
        return bool(self.outside.totals.calls or self.locked_outside)

    @property
    def totals(self) -> Totals:
        return total([*(window.subtotal.totals for window in self.windows), self.outside.totals])

    @property
    def has_several_accounts(self) -> bool:
        return len({window.account for window in self.windows}) > 1


class _WindowSpan:
    """The time span in which calls counted against one usage-limit window. An account's spans never overlap."""

    def __init__(self, window: Window) -> None:
        self.window, self.end = window, window.resets
        self.start = min(window.resets - window_length(window.name), window.readings[0].time)
        self.all_calls: list[ConsumerCalls] = []
        self.titles: dict[str, str] = {}
        self.consumers: dict[AgentKey, LimitConsumer] = {}
        self.totals: dict[AgentKey, list[Totals]] = defaultdict(list)

    @property
    def usage_rose(self) -> bool:
        return len(self.window.readings) > 1


def by_window(archive: Archive, selection: Selection, prices: Prices, now: int) -> WindowReport:
    """Builds `report --by window` from each account's readings and calls."""
    readings = archive.readings(selection.since)
    slots: dict[str, list[_WindowSpan]] = {}
    reached: dict[Home, list[_WindowSpan]] = {}
    for home, own in readings.items():
        windows = windows_of(own)
        names = sorted({window.name for window in windows if is_account_wide(window.name)}, key=window_length)
        by_length = [_spans_of_limit(windows, name) for name in names]
        slots[home_key(*home)] = _overlapping(selection, _spans_to_report(by_length))
        reached[home] = [slot for own in by_length for slot in _overlapping(selection, own) if slot.window.reached_at]
    calls = _attach_all_calls(archive, slots, [slot for own in reached.values() for slot in own], prices)
    lockouts = {home: _lockouts(own, sorted(calls[home_key(*home)]), now) for home, own in reached.items()}
    outside = _add_selected_totals(archive, selection, slots, prices)
    found, locked_outside = [], 0
    for home in readings:
        locked_outside += _time_within(lockouts[home], selection.since, selection.until)
        for slot in slots[home_key(*home)]:
            locked_outside -= _time_within(
                lockouts[home], max(slot.start, selection.since), min(slot.end, selection.until)
            )
            if slot.totals or not selection.project:
                found.append(_past_window(slot, home, lockouts[home], now))
    found.sort(key=attrgetter("start", "account"))
    report = WindowReport(found, Subtotal("none", "no known window", outside), locked_outside, any(readings.values()))
    return report._replace(windows=list(map(named_with_account, found))) if report.has_several_accounts else report


def _spans_of_limit(windows: list[Window], name: str) -> list[_WindowSpan]:
    """The time span of each window of the named limit. One cut short by a reset or account change ends at the next."""
    slots = [_WindowSpan(window) for window in windows if window.name == name]
    for earlier, later in pairwise(slots):
        if later.start <= earlier.window.readings[-1].time:
            later.start = later.window.readings[0].time
        earlier.end = min(earlier.end, later.start)
    return slots


def _spans_to_report(by_length: list[list[_WindowSpan]]) -> list[_WindowSpan]:
    """Picks the limit windows to report, oldest first. A longer limit's are used only where no shorter one is known."""
    chosen: list[_WindowSpan] = []
    for slot in (slot for own in by_length for slot in own):
        covered_until = max((each.end for each in chosen if each.start < slot.end and each.end > slot.start), default=0)
        if not covered_until:
            chosen.append(slot)
        elif alone := [r for r in slot.window.readings if covered_until <= r.time < slot.end and not r.refused]:
            rest = _WindowSpan(Window(slot.window.name, alone, slot.window.read_at))
            rest.start, rest.end = covered_until, slot.end
            chosen.append(rest)
    return sorted(chosen, key=attrgetter("start"))


def _overlapping(selection: Selection, slots: list[_WindowSpan]) -> list[_WindowSpan]:
    return [slot for slot in slots if slot.start < selection.until and slot.end > selection.since]


def _lockouts(slots: list[_WindowSpan], calls: list[int], now: int) -> list[_Period]:
    """The periods in which the account was locked out. Time in which two limits were reached counts once."""
    lockouts: list[_Period] = []
    locks = ((slot, lock) for slot in slots for lock in slot.window.locks(calls[: bisect_left(calls, slot.end)]))
    for start, end in sorted((start, min(end, slot.end, now)) for slot, (start, end) in locks):
        if (start := max(start, lockouts[-1][1]) if lockouts else start) < end:
            lockouts.append((start, end))
    return lockouts


def _time_within(periods: Iterable[_Period], start: int, end: int) -> int:
    """How much of these periods lies between two times."""
    return sum(max(min(stop, end) - max(begin, start), 0) for begin, stop in periods)


def _attach_all_calls(
    archive: Archive, slots: dict[str, list[_WindowSpan]], reached: list[_WindowSpan], prices: Prices
) -> dict[str, list[int]]:
    """Attaches calls to each window in which use of the limit rose, and returns each account's call times.

    Calls outside the selection count too: they caused part of the rise, and can show that a lockout had ended.
    """
    times: dict[str, list[int]] = defaultdict(list)
    spans = [(slot.start, slot.end) for own in slots.values() for slot in own if slot.usage_rose]
    if spans := spans + [(slot.window.reached_at, slot.end) for slot in reached]:
        reach = Selection(min(start for start, _ in spans), max(end for _, end in spans))
        with suppress(NoCalls):
            for slot, consumer, spent in _calls_by_window(archive, reach, slots):
                times[spent.account] += spent.calls.column(TIME)
                if slot and slot.usage_rose:
                    slot.all_calls.append(ConsumerCalls.of(consumer, spent.calls, prices, slot.window.name))
    return times


def _add_selected_totals(
    archive: Archive, selection: Selection, slots: dict[str, list[_WindowSpan]], prices: Prices
) -> Totals:
    """Adds the selected calls' totals to the limit windows they fall in, and returns the totals of those in none."""
    outside = []
    try:
        for slot, consumer, spent in _calls_by_window(archive, selection, slots):
            if slot:
                key = agent_key(consumer.session, consumer.agent)
                slot.consumers[key] = consumer
                slot.titles[consumer.session] = spent.session.title or spent.session.short_id
                slot.totals[key].append(prices.totals(spent.calls))
            else:
                outside.append(prices.totals(spent.calls))
    except NoCalls:
        if selection.project or not any(slots.values()):
            raise
    return total(outside)


def _calls_by_window(
    archive: Archive, selection: Selection, slots: dict[str, list[_WindowSpan]]
) -> Iterator[tuple[_WindowSpan | None, LimitConsumer, AgentCalls]]:
    """Yields (limit window or None, agent, calls), splitting each agent's calls at its account's window boundaries."""
    edges = {account: [edge for slot in own for edge in (slot.start, slot.end)] for account, own in slots.items()}
    for _, selected in archive.calls_by_group(selection):
        for spent in selected.by_agent:
            session, agent, account = spent.session, spent.agent, spent.account
            consumer = LimitConsumer(session.id, agent.id, agent.name, project_name(session.folder), 0)
            passed = [bisect_right(edges[account], time) for time in spent.calls.column(TIME)]
            for count, start, stop in equal_runs(passed):
                slot = slots[account][count // 2] if count % 2 else None  # after an odd number of edges, it is inside
                yield slot, consumer, spent._replace(calls=spent.calls.span(start, stop))


def _past_window(slot: _WindowSpan, home: Home, lockouts: list[_Period], now: int) -> PastWindow:
    shares = estimate_shares(slot.window, slot.all_calls, now) if slot.usage_rose else None
    agents = [
        HeavyAgent(consumer, total(slot.totals[key]), shares.by_agent.get(key, 0) if shares else None)
        for key, consumer in slot.consumers.items()
    ]
    agents.sort(key=lambda agent: (-(agent.points or 0), -agent.totals.tokens, agent.consumer))
    name = local_time(slot.start)
    return PastWindow(
        subtotal=Subtotal(name, name, total(agent.totals for agent in agents)),
        account=home,
        start=slot.start,
        end=slot.end,
        peak=slot.window.used,
        locked_out=_time_within(lockouts, slot.start, slot.end),
        shares=shares,
        heaviest=agents[:_HEAVIEST],
        name=slot.window.name,
        titles=slot.titles,
    )


def named_with_account(window: PastWindow) -> PastWindow:
    """The window with its account's folder added to its name."""
    name = f"{local_time(window.start)} {clean(window.account.folder, 1000)}"
    return window._replace(subtotal=window.subtotal._replace(key=name, label=name))
