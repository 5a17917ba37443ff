"""The timeline's data: a time axis, the rate of spending, and a log of each agent's events and past alerts."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, compress, pairwise
from operator import sub
from typing import Literal, NamedTuple

from tokwatch.core.assess.alerts import FEWEST_PEERS, rebuild_words, runaway_alert
from tokwatch.core.assess.episodes import PastAlert, past_wait_alert
from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.calls import AFTER_COMPACTION, CONTEXT, INPUT, OUTPUT, READ, TIME, WRITE, Calls, joined
from tokwatch.core.model.snapshot import AT_WORK, URGENCY, Alert, Row, SessionView, describe_limit
from tokwatch.core.model.streams import agent_key
from tokwatch.core.model.totals import median
from tokwatch.core.runaways.finder import RunawayFinder
from tokwatch.core.settings import Thresholds
from tokwatch.core.words import MINUTE, SECOND, amount, estimate, plural

Kind = Literal["alert", "waiting", "limit", "compaction", "rebuild", "guard", "done", "failed", "stopped"]

_SHORTEST_BREAK = 10 * MINUTE
_CELLS_WORTH_A_BREAK = 4
_LONGEST_PAUSE_AT_WORK = MINUTE


class Moment(NamedTuple):
    """One line of the timeline's log: something that happened to an agent."""

    time: int
    kind: Kind
    row: Row
    text: str  # it follows the agent's name
    urgency: int = 0
    is_routine: bool = False
    names_agent: bool = True  # otherwise the text is a whole sentence
    rule: str = ""  # of an alert
    until: int = 0  # when that alert cleared; zero if it has not
    needs_the_user: bool = False  # the alert still holds, and waits for the user


class AxisCell(NamedTuple):
    start: int
    stop: int
    is_break: bool = False  # a long time in which nothing happened


class Axis:
    """A time axis of equal cells, on which each of the longest idle times is squeezed into one cell."""

    def __init__(self, times: Sequence[int], most_cells: int) -> None:
        """Lays out cells that cover `times`, which must be in order and not empty."""
        busy = times[-1] - times[0]
        gaps = [AxisCell(start, stop, True) for start, stop in pairwise(times) if stop - start >= _SHORTEST_BREAK]
        breaks: list[AxisCell] = []
        for gap in sorted(gaps, key=lambda gap: gap.start - gap.stop)[: (most_cells - 1) // 3]:
            length = gap.stop - gap.start
            if length * most_cells < _CELLS_WORTH_A_BREAK * (busy - length):
                break
            breaks.append(gap)
            busy -= length
        breaks.sort()
        # Each break takes a cell, and leaves the one before it partly empty.
        self.step = max(busy // (most_cells - 2 * len(breaks)) + 1, SECOND // 10)
        self.cells: list[AxisCell] = []
        start = times[0]
        for gap in breaks:
            self._add_cells(start, gap.start + 1)
            self.cells.append(gap._replace(start=gap.start + 1))
            start = gap.stop
        self._add_cells(start, times[-1] + 1)
        self._starts = [cell.start for cell in self.cells]

    def _add_cells(self, start: int, stop: int) -> None:
        self.cells += [AxisCell(time, min(time + self.step, stop)) for time in range(start, stop, self.step)]

    def column(self, time: int) -> int:
        return max(bisect_right(self._starts, time) - 1, 0)

    def columns(self, start: int, stop: int) -> range:
        return range(self.column(start), self.column(stop) + 1)


class Spending:
    """The rate of spending over time, in tokens a minute."""

    def __init__(self, turns: Calls) -> None:
        timed = sorted(pair for pair in zip(turns.column(TIME), _tokens_of_each(turns), strict=True) if pair[0])
        self.times = [time for time, _ in timed]
        self._so_far = [0, *accumulate(tokens for _, tokens in timed)]
        a_minute_before = (self._so_far[bisect_right(self.times, time - MINUTE)] for time in self.times)
        self._rates = list(map(sub, self._so_far[1:], a_minute_before))
        self.peak = max(self._rates, default=0)
        self.peak_time = self.times[self._rates.index(self.peak)] if timed else 0

    def rate(self, cell: AxisCell) -> int:
        """Returns the peak tokens a minute within one cell of the time axis."""
        first, stop = bisect_left(self.times, cell.start), bisect_left(self.times, cell.stop)
        carried = self._so_far[first] - self._so_far[bisect_right(self.times, cell.start - MINUTE)]
        return 0 if cell.is_break else max([carried, *self._rates[first:stop]])


class Timeline:
    def __init__(
        self,
        sessions: Sequence[SessionView],
        now: int,
        limits: Thresholds,
        prices: Prices,
        past: Callable[[str, str], Sequence[PastAlert]] = lambda session, agent: (),
    ) -> None:
        """Builds the timeline of some sessions. `past` gives the earlier alerts of a session's agent."""
        self.sessions, self._now = sessions, now
        # An agent that worked on across a /clear has its whole life in its last session's row.
        last = {agent_key(each.id, agent): (each, each.rows[agent]) for each in sessions for agent in each.order}
        self.rows = [row for _, row in last.values()]
        self._session_of = {id(row): session for session, row in last.values()}
        logs = [_SessionLog(session, now, limits, prices) for session in sessions]
        self.spending = Spending(joined(log.turns for log in logs))
        moments = [each for log in logs for each in log.moments(past) if each.time and id(each.row) in self._session_of]
        self.log = sorted(moments, key=lambda moment: moment.time)[::-1]
        earlier = (time for row in self.rows if row.spans_sessions for time in row.turns.column(TIME))
        edges = (time for row in self.rows for time in self.lifespan(row))
        # Every time at which something happened.
        self.times = sorted(filter(None, [*self.spending.times, *earlier, *edges, *(each.time for each in moments)]))

    def session_of(self, row: Row) -> SessionView:
        return self._session_of[id(row)]

    def lifespan(self, row: Row) -> tuple[int, int]:
        return _lifespan(row, self._now if self.session_of(row).live else 0)

    def worked(self, row: Row, axis: Axis) -> set[int]:
        """Returns the axis columns in which the agent was working. A brief pause between turns counts as work."""
        began, ended = self.lifespan(row)
        times = sorted(filter(None, [began, *row.turns.column(TIME), ended if row.ended else row.since]))
        if times and row.state == "running" and ended - times[-1] <= _LONGEST_PAUSE_AT_WORK:
            times.append(ended)
        pauses = [(time, following) for time, following in pairwise(times) if following - time > _LONGEST_PAUSE_AT_WORK]
        starts, stops = [*times[:1], *(stop for _, stop in pauses)], [*(start for start, _ in pauses), *times[-1:]]
        return {column for start, stop in zip(starts, stops, strict=True) for column in axis.columns(start, stop)}

    def lanes(self, most: int) -> tuple[list[Row], list[Row]]:
        """Splits the agents into those with their own line in the chart, and the rest, which share the last line."""
        if len(self.rows) <= most:
            return self.rows, []
        by_size = sorted(self.rows, key=lambda row: -row.totals.tokens)
        biggest = {id(row) for row in by_size[: max(most // 3, 1)]}
        pressing = {id(row) for session in self.sessions for row in session.alarming}

        def priority(row: Row) -> tuple[bool, ...]:
            is_alarming = row.urgency > 0 or row.state == "failed"
            leads = row.role == "controller" and (self.session_of(row).live or row is self.sessions[-1].controller)
            return leads, id(row) in pressing, id(row) in biggest, is_alarming, row.state in AT_WORK

        kept = {id(row) for row in sorted(by_size, key=priority, reverse=True)[: most - 1]}
        return [row for row in self.rows if id(row) in kept], [row for row in self.rows if id(row) not in kept]


class _SessionLog:
    """Collects one session's entries for the timeline's log: alerts, compactions, guard actions and agents' ends."""

    def __init__(self, session: SessionView, now: int, limits: Thresholds, prices: Prices) -> None:
        self.session, self._now, self._limits, self._prices = session, now, limits, prices
        self.rows = [session.rows[agent] for agent in session.order]
        self.turns = joined(row.turns.made_in(session.id) for row in self.rows)
        self._peers = [row for row in self.rows if row.counts_as_typical]
        self._typical_tokens = median(row.totals.tokens for row in self._peers)

    def moments(self, past: Callable[[str, str], Sequence[PastAlert]]) -> Iterator[Moment]:
        for row in self.rows:
            if row.role != "helper":
                yield from self._moments(row, past(self.session.id, row.id))
        yield from self._runaways()

    def _moments(self, row: Row, past: Sequence[PastAlert]) -> Iterator[Moment]:
        if row.role != "controller":
            yield from self._thresholds_passed(row)
        for alert in row.alerts:
            if alert.rule == "limit" and alert.level == "critical" and any(each.limit for each in self.rows):
                continue  # the refusal has its own line, at its own time
            if alert.rule in ("waiting", "stalled", "outlier", "budget", "limit"):
                yield self._alert(row, alert)
        yield from self._past_alerts(row, past)
        yield from _compactions_and_rebuilds(row, self._limits.cache)
        yield from _guard_entries(row)
        if row.limit and not row.failure:
            yield Moment(row.limit.time, "limit", row, f"hit the {describe_limit(row.limit, self._now)}", 2)
        if row.was_stopped_by_the_guard:
            text = f"was stopped by tokwatch at turn {len(row.turns)}, unfinished"
            yield Moment(_end_time(row), "stopped", row, text, 1)
        elif row.failure or row.state == "failed":
            text = f"failed: {row.failure}" if row.failure else "failed"
            yield Moment(_end_time(row), "limit" if row.limit else "failed", row, text, 2 if row.limit else 1)
        elif row.ended and row.role != "controller":
            figures = f"{plural(len(row.turns), 'turn')}, {amount(row.totals.tokens)}, {estimate(row.totals.cost)}"
            if row.state == "done":
                yield Moment(_end_time(row), "done", row, f"finished: {figures}", is_routine=not row.urgency)
            else:
                yield Moment(_end_time(row), "stopped", row, f"was stopped: {figures}")

    def _runaways(self) -> Iterator[Moment]:
        session = self.session
        raised = [alert.runaway for row in self.rows for alert in row.alerts if alert.runaway and not alert.is_over]
        respawning = next((each for each in raised if each.rule == "respawning"), None)
        going_on = {(each.rule, each.agent, each.start) for each in raised if session.live}
        for each in RunawayFinder(session.id, self._limits, self._prices).all_runaways(self.rows, respawning):
            row = session.rows[each.agent]
            is_over = row.ended or (each.rule, each.agent, each.start) not in going_on
            alert = runaway_alert(each, row, self._limits, is_over)
            if alert.level != "hint":
                moment = Moment(each.raised, "alert", row, alert.finding, 1, rule=each.rule, needs_the_user=not is_over)
                yield moment._replace(names_agent=bool(alert.subject), until=each.last + 1 if is_over else 0)

    def _past_alerts(self, row: Row, silences: Sequence[PastAlert]) -> Iterator[Moment]:
        questions = (past_wait_alert(*times, "answer", self._limits) for times in row.milestones.questions)
        for alert in (*silences, *(each for each in questions if self._limits.waiting and each.time <= each.until)):
            if alert.until <= self._now:
                kind: Kind = "waiting" if alert.rule == "waiting" else "alert"
                yield Moment(alert.time, kind, row, alert.text, 1, rule=alert.rule, until=alert.until)

    def _thresholds_passed(self, row: Row) -> Iterator[Moment]:
        """Yields a log line for each turn or context threshold that the agent passed, even if its alert has gone."""
        limits, turns = self._limits, row.turns
        for turn, urgency in {limits.turns: 1, limits.critical_turns: 2}.items():
            if 0 < turn <= len(turns):
                yield Moment(turns.value(turn - 1, TIME), "alert", row, f"reached turn {turn}", urgency)
        if turns.rows and limits.context and row.peak_context >= (large := turns.value(0, CONTEXT) + limits.context):
            turn = _first_to_reach(turns.column(CONTEXT), large)
            text = f"grew to {amount(turns.value(turn, CONTEXT))} of context: a second controller"
            yield Moment(turns.value(turn, TIME), "alert", row, text, 1)

    def _alert(self, row: Row, alert: Alert) -> Moment:
        limits, time, text = self._limits, row.since, alert.finding
        if alert.rule == "waiting":
            time = row.asked_at + limits.waiting
        elif alert.rule == "stalled":
            time = row.since + limits.stalled
        elif alert.rule == "outlier" and row.turns.rows:
            time, text = self._became_outlier_at(row), f"became an outlier, and by now {text}"
        elif alert.rule == "budget" and alert.level == "critical" and self.turns.rows:
            time = self._budget_passed_at()
        is_open = alert.needs_the_user and self.session.live and not row.ended
        kind: Kind = "waiting" if alert.rule == "waiting" else "alert"
        moment = Moment(time, kind, row, text, URGENCY[alert.level], rule=alert.rule, needs_the_user=is_open)
        return moment._replace(names_agent=bool(alert.subject))

    def _became_outlier_at(self, row: Row) -> int:
        """Returns when the agent's tokens passed the current outlier threshold, but not before a median existed."""
        large = max(self._limits.outlier * self._typical_tokens, self._limits.outlier_tokens)
        passed = row.turns.value(_first_to_reach(accumulate(_tokens_of_each(row.turns)), large), TIME)
        return max([passed, *sorted(peer.since for peer in self._peers)[:FEWEST_PEERS]])

    def _budget_passed_at(self) -> int:
        limit, in_dollars = self._limits.budget or (0, False)
        each = ((totals.cost or 0) if in_dollars else totals.tokens for totals in self._prices.each(self.turns))
        timed = sorted(zip(self.turns.column(TIME), each, strict=True))
        return timed[_first_to_reach(accumulate(spent for _, spent in timed), limit)][0]


def _lifespan(row: Row, now: int) -> tuple[int, int]:
    """Returns when the agent began and ended, or zeros if neither is known. `now` is zero in an ended session."""
    known = [row.since, 0 if row.copied_turns else row.started]  # a fork's start is that of what it copied
    if row.turns.rows:
        known += [row.turns.value(0, TIME), row.turns.value(-1, TIME)]
    known = [time for time in known if time]
    if known and now and not row.ended:
        known.append(now)
    return min(known, default=0), max(known, default=0)


def _end_time(row: Row) -> int:
    return _lifespan(row, 0)[1] if row.ended else row.since


def _guard_entries(row: Row) -> Iterator[Moment]:
    """Yields a log line for each guard message to the agent: one for all denials, and none for a final stop."""
    denials = [act for act in row.guard if act.event.kind == "denial"]
    if denials:
        text = f"was denied {plural(len(denials), 'call')} from turn {denials[0].turn}"
        yield Moment(denials[0].event.time, "guard", row, text, 1)
    ignored, told = row.ignored_for, set()
    for act in row.guard:
        time, kind = act.event.time, act.event.kind
        if kind == "note" and ignored and time >= row.run_began:
            text = f"was asked to wrap up at turn {act.turn}: ignored for {plural(ignored, 'turn')}"
            yield Moment(time, "guard", row, text, 1, needs_the_user=not row.ended)
            ignored = 0  # it counts from the first note
        elif kind == "note":
            yield Moment(time, "guard", row, f"was asked to wrap up at turn {act.turn}")
        elif kind == "hold" and act.event.words not in told:
            told.add(act.event.words)
            yield Moment(time, "guard", row, f"was held: {act.event.words}", 1)
        elif kind == "news":
            yield Moment(time, "guard", row, f"was told: {act.event.words}")
        elif kind == "stop" and (act.turn < len(row.turns) or not row.was_stopped_by_the_guard):
            yield Moment(time, "guard", row, f"was stopped at turn {act.turn}, and later resumed", 1)


def _compactions_and_rebuilds(row: Row, large_cache: int) -> Iterator[Moment]:
    turns = row.turns
    for turn in compress(range(len(turns)), turns.column(AFTER_COMPACTION)):
        before = f" from {amount(turns.value(turn - 1, CONTEXT))}" if turn else ""
        text = f"was compacted{before} to {amount(turns.value(turn, CONTEXT))}"
        yield Moment(turns.value(turn, TIME), "compaction", row, text)
    for rebuild in row.rebuilds:
        what, _ = rebuild_words(row, rebuild)
        text = f"{what}: {rebuild.cause}"
        yield Moment(rebuild.time, "rebuild", row, text, is_routine=not 0 < large_cache <= rebuild.tokens)


def _tokens_of_each(turns: Calls) -> Iterator[int]:
    return map(sum, zip(*(turns.column(column) for column in (INPUT, WRITE, READ, OUTPUT)), strict=True))


def _first_to_reach(values: Iterable[float], level: float) -> int:
    """Returns the index of the first value that reaches the level, or -1 if none does."""
    return next((index for index, value in enumerate(values) if value >= level), -1)
