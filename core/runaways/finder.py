"""Finds a session's runaways for the monitor, the hook and the report, and reports each incident only once."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import TIME, Calls, joined
from tokwatch.core.model.runaways import RULES, SESSION_RULES, Runaway, worth
from tokwatch.core.model.snapshot import Row
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.runaways.of_agent import ProgressTimes, gap_before_progress, runaways_of_agent
from tokwatch.core.settings import Thresholds


class _PeriodSpend(NamedTuple):
    """The tokens, cost and start times of some agents during a period with no prompt and no edit."""

    totals: Totals
    call_times: list[int]  # the first and the last, if there are any
    starts: list[tuple[int, str]]  # when each agent started, with its id


class RunawayFinder:
    """Finds the runaways of one session as it grows. Results for ended agents are cached between updates."""

    def __init__(self, session: str, thresholds: Thresholds, prices: Prices) -> None:
        self._session, self._thresholds, self._prices = session, thresholds, prices
        self._found: dict[str, tuple[object, list[Runaway]]] = {}  # by agent, with what they were found from
        self.set_ended(())

    def set_ended(self, rows: Collection[Row]) -> None:
        self._ended, self._ended_progress = sorted(rows, key=_last_call_time), _progress_of(rows)
        self._ended_runaways: list[Runaway] | None = None
        self._ended_spend: tuple[int, _PeriodSpend] | None = None  # since the time that is given with it

    def open_runaways(self, active: Sequence[Row], respawning: Runaway | None, unread_until: int = 0) -> list[Runaway]:
        """Returns the runaways still going on. `active` are the rows not given to `set_ended`, the controller's first.

        Unread transcripts may hold a prompt or an edit, so one is assumed at the time `unread_until`.
        """
        progress = self._progress(active, unread_until)
        if self._ended_runaways is None:
            self._ended_runaways = self._agent_runaways(self._ended, progress)
        found = self._agent_runaways(active, progress)
        start, stop = gap_before_progress(progress.times, len(progress.times))
        if self._ended_spend is None or self._ended_spend[0] != start:
            lately = self._ended[bisect_left(self._ended, start, key=_last_call_time) :]
            self._ended_spend = start, self._spend(lately, start, stop)
        found += self._session_runaways([self._ended_spend[1], self._spend(active, start, stop)], is_open=True)
        found += [*self._ended_runaways, *filter(None, [respawning])]
        return [each for each in _one_per_incident(found) if each.is_open]

    def all_runaways(self, rows: Sequence[Row], respawning: Runaway | None = None) -> list[Runaway]:
        """Returns every runaway that the session has had. `rows` are all of its rows, the controller's first."""
        progress = self._progress(rows)
        found = self._agent_runaways(rows, progress)
        calls = joined(part for row in rows for part in self._calls_of(row))
        costs = sorted(zip(calls.column(TIME), map(worth, self._prices.each(calls)), strict=True))
        so_far = [0, *accumulate(cost for _, cost in costs)]
        # Only a stretch with many new agents or a high cost needs a closer look.
        started = Counter(bisect_left(progress.times, row.first_turn_at) for row in rows)
        for number in range(len(progress.times) + 1):
            start, stop = gap_before_progress(progress.times, number)
            first, end = bisect_left(costs, (start,)), bisect_left(costs, (stop,))
            too_dear = so_far[first] + self._thresholds.unattended
            is_dear = 0 < self._thresholds.unattended * 0.9 <= so_far[end] - so_far[first]
            if is_dear or 0 < self._thresholds.swarm <= started[number]:
                passed = costs[min(max(bisect_left(so_far, too_dear), 1), end) - 1][0] if costs else 0
                for each in self._session_runaways([self._spend(rows, start, stop)], number == len(progress.times)):
                    found.append(each._replace(raised=passed) if each.rule == "unattended" else each)
        return _one_per_incident([*found, *filter(None, [respawning])])

    def _progress(self, active: Sequence[Row], unread_until: int = 0) -> ProgressTimes:
        own, ended = _progress_of(active), self._ended_progress
        # A person began the session, even if its first agents came over from before a /clear.
        times = sorted([*ended.times, *own.times, active[0].started - 1, unread_until])
        return ProgressTimes(sorted([*ended.requests, *own.requests]), times)

    def _agent_runaways(self, rows: Iterable[Row], progress: ProgressTimes) -> list[Runaway]:
        found = []
        for row in rows:
            # Of the progress after an agent's last step, it matters only whether there is any.
            last = max(row.since, _last_call_time(row))
            seen = [min(len(times), bisect_left(times, last + 1) + (not row.ended)) for times in progress]
            own = len(row.milestones.changes), len(row.milestones.new_calls)
            basis = row.turns, row.side, row.since, row.ended, row.streaks, row.failing, row.repeat, seen, own
            if row.id not in self._found or self._found[row.id][0] != basis:
                self._found[row.id] = basis, runaways_of_agent(row, progress, self._thresholds, self._prices)
            found += self._found[row.id][1]
        return found

    def _calls_of(self, row: Row) -> list[Calls]:
        return [calls.made_in(self._session) for calls in (row.turns, row.side) if calls.rows]

    def _spend(self, rows: Iterable[Row], start: int, stop: float) -> _PeriodSpend:
        totals, times, starts = [], list[int](), []
        for row in rows:
            if row.role in ("subagent", "teammate") and start <= row.first_turn_at < stop:
                starts.append((row.first_turn_at, row.id))
            for calls in self._calls_of(row) if _last_call_time(row) >= start else ():
                if (calls := calls.between(start, stop)).rows:
                    totals.append(self._prices.totals(calls))
                    times += [calls.value(0, TIME), calls.value(-1, TIME)]
        return _PeriodSpend(total(totals), [min(times), max(times)] if times else [], starts)

    def _session_runaways(self, parts: list[_PeriodSpend], is_open: bool) -> list[Runaway]:
        """Returns the session-wide runaways (`swarm`, `unattended`) in one period with no prompt and no edit."""
        times, spent = [time for part in parts for time in part.call_times], total(part.totals for part in parts)
        if not times:
            return []
        found, whole = [], Runaway("unattended", CONTROLLER, min(times), max(times), max(times), spent, 0, is_open)
        if 0 < self._thresholds.swarm <= sum(len(part.starts) for part in parts):
            began, agents = zip(*sorted(chain(*(part.starts for part in parts))), strict=True)
            found.append(
                whole._replace(rule="swarm", raised=began[self._thresholds.swarm - 1], size=len(agents), others=agents)
            )
        if 0 < self._thresholds.unattended <= whole.worth:
            found.append(whole._replace(size=spent.calls))
        return found


def is_a_warning(runaway: Runaway, thresholds: Thresholds) -> bool:
    """Whether a runaway rates a warning, not just a hint: always for `stuck` and `loop`, else once it costs enough."""
    if runaway.gets_work_done and runaway.woken_by == "user":  # its steps just take longer than the cache lasts
        return False
    return runaway.rule in ("stuck", "loop") or runaway.worth >= thresholds.runaway


def _last_call_time(row: Row) -> int:
    return max((calls.value(-1, TIME) for calls in (row.turns, row.side) if calls.rows), default=row.started)


def _progress_of(rows: Collection[Row]) -> ProgressTimes:
    requests = sorted(chain(*(row.milestones.requests for row in rows)))
    return ProgressTimes(requests, sorted(chain(requests, *(row.milestones.changes for row in rows))))


def _one_per_incident(found: list[Runaway]) -> list[Runaway]:
    """Drops duplicate runaways: those that a more specific rule explains, and those of single agents within a swarm."""
    kept: list[Runaway] = []
    for runaway in sorted(_merge_message_loops(found), key=lambda each: (RULES.index(each.rule), -each.worth)):
        if any(_explains(exact, runaway) for exact in kept):
            continue
        if runaway.rule == "swarm":
            members = set(runaway.others)
            kept = [each for each in kept if each.rule in ("stuck", "loop") or not _is_within(each, runaway, members)]
        kept.append(runaway)
    return kept


def _explains(exact: Runaway, broad: Runaway) -> bool:
    """Whether `exact` overlaps `broad` with half its cost or more. An ended one cannot explain an agent's open one."""
    concerns_it = broad.rule in SESSION_RULES or (exact.agent == broad.agent and exact.is_open >= broad.is_open)
    return concerns_it and _overlap(exact, broad) and exact.worth * 2 >= broad.worth


def _is_within(own: Runaway, swarm: Runaway, members: set[str]) -> bool:
    """Whether an agent's runaway is part of the swarm. A swarm that is over covers none that is still open."""
    return own.agent in members and own.last <= swarm.last and swarm.is_open >= own.is_open


def _overlap(one: Runaway, other: Runaway) -> bool:
    return one.start <= other.last and other.start <= one.last


def _merge_message_loops(found: list[Runaway]) -> list[Runaway]:
    """Merges the runaways of agents that keep waking each other into the first one, so that its alert does not move."""
    joint: list[Runaway] = []
    talkers = [each for each in found if each.rule == "polling" and each.woken_by == "agent"]
    for talker in sorted(talkers, key=lambda each: (each.is_open, each.raised, each.agent)):
        if joint and (first := joint[-1]).is_open == talker.is_open and _overlap(first, talker):
            joint[-1] = first._replace(
                last=max(first.last, talker.last),
                spent=total((first.spent, talker.spent)),
                size=first.size + talker.size,
                others=(*first.others, talker.agent),
            )
        else:
            joint.append(talker)
    return [*joint, *(each for each in found if each not in talkers)]
