"""Each account's shortest windows: how full they got, the time locked out, and who used them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from tokwatch.core.archive.archive import Archive, NoCalls
from tokwatch.core.archive.selection import Selection
from tokwatch.core.costs.prices import Prices
from tokwatch.core.limits.shares import ConsumerCalls, share_out
from tokwatch.core.limits.windows import Window, windows_of
from tokwatch.core.model.calls import TIME, Calls, equal_runs
from tokwatch.core.model.limits import LimitConsumer, Shares, is_account_wide, window_length
from tokwatch.core.model.streams import AgentKey, agent_key
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import project_name
from tokwatch.core.report.subtotals import Subtotal
from tokwatch.core.sources.known import Home
from tokwatch.core.store.history.file import home_key
from tokwatch.core.words import clean, local_time

_HEAVIEST = 5


class HeavyAgent(NamedTuple):
    user: LimitConsumer
    totals: Totals
    points: float | None  # None where no rise was measured


class PastWindow(NamedTuple):
    """Its totals are of the selected calls. Its peak, time locked out and points are of the whole window."""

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
    def has_outside(self) -> bool:
        return bool(self.outside.totals.calls or self.locked_outside)

    @property
    def totals(self) -> Totals:
        return total([*(window.subtotal.totals for window in self.windows), self.outside.totals])

    @property
    def has_several_accounts(self) -> bool:
        return len({window.account for window in self.windows}) > 1


class _Period(NamedTuple):
    start: int
    end: int


class _Slot:
    """The time in which calls counted against a window. An account's slots never overlap."""

    def __init__(self, window: Window) -> None:
        self.window, self.end = window, window.resets
        self.start = min(window.resets - window_length(window.name), window.readings[0].time)
        self.spenders: list[ConsumerCalls] = []
        self.titles: dict[str, str] = {}
        self.users: dict[AgentKey, LimitConsumer] = {}
        self.totals: dict[AgentKey, list[Totals]] = defaultdict(list)

    @property
    def has_rise(self) -> bool:
        return len(self.window.readings) > 1


def by_window(archive: Archive, selection: Selection, prices: Prices, now: int) -> WindowReport:
    readings = archive.readings(selection.since)
    slots: dict[str, list[_Slot]] = {}
    reached: dict[Home, list[_Slot]] = {}
    for home, own in readings.items():
        windows = windows_of(own)
        names = sorted({window.name for window in windows if is_account_wide(window.name)}, key=window_length)
        by_length = [_slots(windows, name) for name in names]
        slots[home_key(*home)] = _within(selection, _shortest_slots(by_length))
        reached[home] = [slot for own in by_length for slot in _within(selection, own) if slot.window.reached_at]
    calls = _call_times(archive, [slot for own in reached.values() for slot in own])
    locks = {home: _locks(own, calls[home_key(*home)], now) for home, own in reached.items()}
    _add_spenders(archive, slots, prices)
    outside = _add_totals(archive, selection, slots, prices)
    found, locked_outside = [], 0
    for home in readings:
        locked_outside += _time_within(locks[home], selection.since, selection.until)
        for slot in slots[home_key(*home)]:
            locked_outside -= _time_within(
                locks[home], max(slot.start, selection.since), min(slot.end, selection.until)
            )
            if slot.totals or not selection.project:
                found.append(_past_window(slot, home, locks[home], now))
    found.sort(key=attrgetter("start", "account"))
    report = WindowReport(found, Subtotal("none", "no known window", outside), locked_outside, any(readings.values()))
    return report._replace(windows=list(map(with_account, found))) if report.has_several_accounts else report


def _slots(windows: list[Window], name: str) -> list[_Slot]:
    """An early reset or a change of account ends a window where the next begins."""
    slots = [_Slot(window) for window in windows if window.name == name]
    for earlier, later in pairwise(slots):
        if later.start <= earlier.window.readings[-1].time:
            later.start = later.window.readings[0].time
        earlier.end = min(earlier.end, later.start)
    return slots


def _shortest_slots(by_length: list[list[_Slot]]) -> list[_Slot]:
    """In order of time. A longer window has a slot only from when it was read with no shorter one beside it."""
    chosen: list[_Slot] = []
    for slot in (slot for own in by_length for slot in own):
        covered_until = max((each.end for each in chosen if each.start < slot.end and each.end > slot.start), default=0)
        if not covered_until:
            chosen.append(slot)
        elif alone := [
            each for each in slot.window.readings if covered_until <= each.time < slot.end and not each.refused
        ]:
            rest = _Slot(Window(slot.window.name, alone, slot.window.read_at))
            rest.start, rest.end = covered_until, slot.end
            chosen.append(rest)
    return sorted(chosen, key=attrgetter("start"))


def _within(selection: Selection, slots: list[_Slot]) -> list[_Slot]:
    return [slot for slot in slots if slot.start < selection.until and slot.end > selection.since]


def _call_times(archive: Archive, reached: list[_Slot]) -> dict[str, list[int]]:
    """By account and in order, the calls that may have ended a lock, whichever are selected."""
    times: dict[str, list[int]] = defaultdict(list)
    if reached:
        reach = Selection(min(slot.window.reached_at for slot in reached), max(slot.end for slot in reached))
        with suppress(NoCalls):
            for _, selected in archive.calls_by_group(reach):
                for spent in selected.by_agent:
                    times[spent.account] += spent.calls.column(TIME)
    for own in times.values():
        own.sort()
    return times


def _locks(slots: list[_Slot], calls: list[int], now: int) -> list[_Period]:
    """Time in which two limits were reached counts once."""
    locks: list[_Period] = []
    periods = ((start, min(end, slot.end, now)) for slot in slots for start, end in slot.window.locks(calls))
    for start, end in sorted(periods):
        lock = _Period(max(start, locks[-1].end) if locks else start, end)
        if lock.start < lock.end:
            locks.append(lock)
    return locks


def _time_within(periods: Iterable[_Period], start: int, end: int) -> int:
    return sum(max(min(period.end, end) - max(period.start, start), 0) for period in periods)


def _add_spenders(archive: Archive, slots: dict[str, list[_Slot]], prices: Prices) -> None:
    """A rise is shared among all of a window's calls, whichever are selected."""
    risen = [slot for own in slots.values() for slot in own if slot.has_rise]
    if not risen:
        return
    reach = Selection(min(slot.start for slot in risen), max(slot.end for slot in risen))
    with suppress(NoCalls):
        for slot, user, _, calls in _pieces(archive, reach, slots):
            if slot and slot.has_rise:
                slot.spenders.append(ConsumerCalls.of(user, calls, prices, slot.window.name))


def _add_totals(archive: Archive, selection: Selection, slots: dict[str, list[_Slot]], prices: Prices) -> Totals:
    """Returns those of the calls in no window."""
    outside = []
    try:
        for slot, user, title, calls in _pieces(archive, selection, slots):
            if slot:
                key = agent_key(user.session, user.agent)
                slot.users[key], slot.titles[user.session] = user, title
                slot.totals[key].append(prices.totals(calls))
            else:
                outside.append(prices.totals(calls))
    except NoCalls:
        if selection.project or not any(slots.values()):
            raise
    return total(outside)


def _pieces(
    archive: Archive, selection: Selection, slots: dict[str, list[_Slot]]
) -> Iterator[tuple[_Slot | None, LimitConsumer, str, Calls]]:
    """Each agent's calls with its session's title, cut where a window of its account begins or ends."""
    edges = {account: [edge for slot in own for edge in (slot.start, slot.end)] for account, own in slots.items()}
    for _, selected in archive.calls_by_group(selection):
        for spent in selected.by_agent:
            session, agent, account = spent.session, spent.agent, spent.account
            user = LimitConsumer(session.id, agent.id, agent.name, project_name(session.folder), 0)
            title = session.title or session.short_id
            passed = [bisect_right(edges[account], time) for time in spent.calls.column(TIME)]
            for count, start, stop in equal_runs(passed):
                is_inside = count % 2 == 1
                yield slots[account][count // 2] if is_inside else None, user, title, spent.calls.span(start, stop)


def _past_window(slot: _Slot, home: Home, locks: list[_Period], now: int) -> PastWindow:
    shares = share_out(slot.window, slot.spenders, now) if slot.has_rise else None
    agents = [
        HeavyAgent(user, total(slot.totals[key]), shares.by_agent.get(key, 0) if shares else None)
        for key, user in slot.users.items()
    ]
    agents.sort(key=lambda agent: (-(agent.points or 0), -agent.totals.tokens, agent.user))
    name = local_time(slot.start)
    return PastWindow(
        subtotal=Subtotal(name, name, total(agent.totals for agent in agents)),
        account=home,
        start=slot.start,
        end=slot.end,
        peak=slot.window.used,
        locked_out=_time_within(locks, slot.start, slot.end),
        shares=shares,
        heaviest=agents[:_HEAVIEST],
        name=slot.window.name,
        titles=slot.titles,
    )


def with_account(window: PastWindow) -> PastWindow:
    name = f"{local_time(window.start)} {clean(window.account.folder, 1000)}"
    return window._replace(subtotal=window.subtotal._replace(key=name, label=name))
