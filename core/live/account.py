"""Tracks one account's usage limits, and the calls of every session on this machine that count against them."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices
from tokwatch.core.files import Changes
from tokwatch.core.limits.shares import ConsumerCalls, estimate_shares
from tokwatch.core.limits.windows import LOGGED_WITHIN, Window, belongs, limit_of, open_windows, shortest, windows_for
from tokwatch.core.live.reading import LedgerReader
from tokwatch.core.model.calls import TIME, joined
from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import (
    FIVE_HOUR,
    Limit,
    LimitConsumer,
    Meter,
    Shares,
    counts_against,
    is_account_wide,
    model_of,
    window_length,
)
from tokwatch.core.model.streams import Stream
from tokwatch.core.projects import checkout_of, is_within, project_name
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.readings import Readings, last_status_readings
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Ledger, session_of
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.tree.session import Session
from tokwatch.core.words import DAY, MINUTE, SECOND

_LATE_CALLS_WITHIN = 2 * MINUTE
_LOOK_FOR_LATE_CALLS_EVERY = 10 * SECOND
_LOOK_FOR_READINGS_EVERY = 10 * SECOND
_NEWEST_SESSIONS_READ = 3  # however old, as the last may have made no call
_READINGS_LAST_FOR = 31 * DAY  # the longest window that a plan is known to have
_OVERTAKEN_AFTER = LOGGED_WITHIN + MINUTE // 2


class _LimitFacts(NamedTuple):
    """What is known of one session's use of the account's limits."""

    last_calls: dict[str, int]  # by model: the last call of the agents that now run on it
    own: list[Reading]  # its latest of each window
    status_line_at: int  # when its status line last ran
    has_no_plan: bool  # its replies come without readings, as with an API key

    def draws_on(self, window: Window, now: int) -> bool:
        """Whether the session counts against this limit window. One with an API key or another account does not."""
        same_name = (each for each in self.own if each.window == window.name and each.resets > now)
        return not self.has_no_plan and all(belongs(each, window) for each in same_name)

    def last_call(self, window: Window) -> int:
        """Returns the time of the session's last call that may count against the window, or 0."""
        is_unknown = not is_account_wide(window.name) and not model_of(window.name)
        counted = (time for model, time in self.last_calls.items() if is_unknown or counts_against(window.name, model))
        return max(counted, default=0)


class _CachedShares(NamedTuple):
    window: Window
    shares: Shares
    time: int


class LimitTracker:
    def __init__(self, source: Source, readings: Readings, store: Store, prices: Prices) -> None:
        """`store` must be separate from the monitor's, as this also reads sessions that are not on screen."""
        self._source, self._readings, self._prices = source, readings, prices
        self._reader, self._changes = LedgerReader(store), Changes()
        self._kept: list[Reading] = []
        self._windows: list[Window] = []
        self._basis: object = None
        self._others: list[str] = []  # sessions that are read for their readings
        self._looked_at_others: int | None = None
        self._span = window_length(FIVE_HOUR)  # how far back other sessions are read for their readings
        self._sharings: dict[Reading, _CachedShares] = {}  # by their window's first reading
        self._lacks_shares = False
        self._shortest_length = 0  # of the account's windows at its latest reading, some of which may have reset since

    @property
    def has_news(self) -> bool:
        """Whether an update is due: there is a new usage-limit reading, or other sessions are still to be read."""
        lacks_others = self._source.traits.logs_limits and self._looked_at_others is None
        return self._lacks_shares or lacks_others or self._changes.any_changed()

    @property
    def folder(self) -> str:
        """The folder to watch for new usage-limit readings."""
        return os.path.dirname(self._readings.history.path)

    def read_others(self, now: int) -> None:
        """Reads recent sessions for their limit readings, if this client logs them in its transcripts."""
        looked = self._looked_at_others
        if not self._source.traits.logs_limits or (looked is not None and 0 <= now - looked < _LOOK_FOR_READINGS_EVERY):
            return
        lately = [info for info in self._source.sessions() if now - info.modified < _READINGS_LAST_FOR]
        lately.sort(key=lambda info: info.modified, reverse=True)
        since = now - self._span
        self._looked_at_others = now
        self._others = [
            info.id
            for rank, info in enumerate(lately)
            if rank < _NEWEST_SESSIONS_READ
            or (info.modified >= since and self._source.last_change(info.id, since) >= since)
        ]
        self._read(self._others)

    def meter(self, on_show: Ledger, session: str, now: int, with_shares: bool) -> Meter:
        """Returns a session's usage limits. `with_shares` adds who used them, slowly, by reading other sessions."""
        self._update_windows(on_show, now)
        use = self._limit_facts([on_show], {session}).get(session) if self._windows else None
        if use is None:
            self._lacks_shares = False
            return Meter()
        windows = windows_for(self._windows, use.own, max(use.last_calls.values(), default=0), now)
        if use.has_no_plan:
            windows = []
        window = shortest(windows)
        if window and window_length(window.name) > self._shortest_length:
            window = None
        if window and with_shares and self._source.traits.logs_limits and window_length(window.name) > self._span:
            self._span, self._looked_at_others = window_length(window.name), None
            self.read_others(now)
            return self.meter(on_show, session, now, with_shares)
        if window and with_shares:
            self._update_shares(window, windows, now)
        sharing = self._sharings.get(window.readings[0]) if window else None
        self._lacks_shares = window is not None and sharing is None
        shares = sharing.shares if sharing else None
        ledgers = [on_show] if self._sessions_outside(on_show) else [on_show, self._reader.ledger]
        uses = self._limit_facts(ledgers).values() if windows else ()
        return Meter(tuple(_limit(each, uses, shares, now) for each in windows), shares)

    def save(self) -> None:
        self._reader.store.save()

    def _update_windows(self, on_show: Ledger, now: int) -> None:
        if self._changes.changed(path := self._readings.history.path):
            self._changes.note(path)
            self._kept = self._readings.unexpired(now)
            if self._kept and not any(each.window == FIVE_HOUR for each in self._kept):  # it may have reset
                self._kept = self._readings.unexpired(min(max(each.time for each in self._kept), now))
        logs = {stream: log for stream, log in on_show.metered.items() if stream.home == self._source.home}
        others = self._reader.ledger.metered if self._others else {}
        counts = [(stream.id, len(log.readings)) for stream, log in (*logs.items(), *others.items())]
        outside = self._sessions_outside(on_show)
        basis = (self._kept, counts, outside)
        if basis != self._basis or any(window.resets <= now for window in self._windows):
            readings = self._all_readings(logs, others, outside, now)
            self._basis, self._windows = basis, open_windows(readings, now)
            whole = [each for each in readings if is_account_wide(each.window)]
            latest = max((each.time for each in whole if not each.refused), default=0)
            self._shortest_length = min(
                (window_length(each.window) for each in whole if each.resets > latest), default=0
            )
            firsts = {window.readings[0] for window in self._windows}
            self._sharings = {first: each for first, each in self._sharings.items() if first in firsts}

    def _limit_facts(self, ledgers: list[Ledger], only: Collection[str] = ()) -> Mapping[str, _LimitFacts]:
        """Returns each session's last calls and readings of limits, for all in these ledgers or `only` some."""
        calls: dict[str, dict[str, int]] = {session: {} for session in only}
        logged: dict[str, list[Reading]] = {}
        for stream, log in (pair for ledger in ledgers for pair in ledger.logs.items()):
            session = session_of(stream, log)
            if stream.home == self._source.home and (not only or session in only):
                logged.setdefault(session, []).extend(log.readings)
                last = calls.setdefault(session, {})
                for made in (agent.calls for agent in log.agents.values() if agent.ids):
                    model = made.label(len(made) - 1).model
                    last[model] = max(last.get(model, 0), made.value(-1, TIME))
        logs_limits = self._source.traits.logs_limits
        told = {} if logs_limits else last_status_readings(self._reader.store.cache, list(calls))
        uses = {}
        for session, last in calls.items():
            said, readings = told.get(session), sorted(logged.get(session, ()), key=lambda each: each.time)
            own = {each.window: each for each in (*readings, *(said.readings if said else ()))}
            has_no_plan = bool(last) and not own and (logs_limits or said is not None)
            uses[session] = _LimitFacts(last, list(own.values()), said.time if said else 0, has_no_plan)
        return uses

    def _sessions_outside(self, on_show: Ledger) -> set[str]:
        """Returns the displayed sessions if all their files lie outside the client's config folder, else none."""
        home = self._source.home
        if any(stream.home == home and is_within(stream.id, home) for stream in on_show.logs):
            return set()
        return {session_of(stream, log) for stream, log in on_show.logs.items() if stream.home == home}

    def _all_readings(
        self, logs: dict[Stream, StreamLog], others: dict[Stream, StreamLog], outside: set[str], now: int
    ) -> list[Reading]:
        """Merges the limit readings from transcripts with the stored ones, and stores the new ones.

        A transcript from outside this config folder may be another account's, so its readings are not mixed with ours.
        """
        logged = {reading for log in logs.values() for reading in log.readings}
        if not logged and not others and not (outside and self._kept):
            return self._kept
        logging = {session_of(stream, log) for stream, log in logs.items()}
        own = self._own_sessions(logging | outside)
        if not logging <= own or (outside and not own):
            return list(logged)
        logged.update(reading for log in others.values() for reading in log.readings)
        telling = (each for window in open_windows([*self._kept, *logged], now) for each in window.readings_to_store)
        self._readings.keep([reading for reading in telling if reading not in self._kept], now)
        return [*self._kept, *logged]

    def _own_sessions(self, sessions: set[str]) -> set[str]:
        """Returns those of the sessions that are stored in the client's config folder, and not at some other path."""
        home = self._source.home
        paths = {info.id: info.location for info in self._source.sessions() if info.id in sessions}
        return {
            session
            for session, path in paths.items()
            if is_within(path, home) or is_within(os.path.realpath(path), os.path.realpath(home))
        }

    def _update_shares(self, window: Window, windows: list[Window], now: int) -> None:
        """Recomputes each agent's share of this limit window from all sessions' calls, unless it is up to date."""
        is_reached = any(each.reached_at for each in windows)
        before = self._sharings.get(window.readings[0])
        if before and before.window.readings == window.readings and not (is_reached and before.window != window):
            may_lack_calls = before.time < window.readings[-1].time + _LATE_CALLS_WITHIN
            may_have_ended = any(limit_of(each, now, now).full_at for each in windows)  # the agents behind a forecast
            if not (may_lack_calls or may_have_ended) or now - before.time < _LOOK_FOR_LATE_CALLS_EVERY:
                return
        # Once a limit is reached, the other sessions' calls also tell whether work goes on.
        agent_calls = self._read_agent_calls(window, now) if is_reached or len(window.readings) > 1 else []
        self._sharings[window.readings[0]] = _CachedShares(window, estimate_shares(window, agent_calls, now), now)

    def _read_agent_calls(self, window: Window, now: int) -> list[ConsumerCalls]:
        source, since = self._source, window.readings[0].time
        # A controller writes nothing while it waits for its agents, so its own time tells little.
        likely = {info.id for info in source.sessions() if info.modified >= since - DAY} | source.clients().keys()
        sessions = [session for session in sorted(likely) if source.last_change(session, since) >= since]
        self._read([*sessions, *self._others])
        uses = self._limit_facts([self._reader.ledger], sessions)
        drawing = (session for session in sessions if uses[session].draws_on(window, now))
        return [calls for session in drawing for calls in self._agent_calls(session, window) if calls.times]

    def _read(self, sessions: list[str]) -> None:
        self._reader.read_all(stream for session in dict.fromkeys(sessions) for stream in self._source.streams(session))
        self._reader.refresh(self._reader.streams)

    def _agent_calls(self, session_id: str, window: Window) -> Iterator[ConsumerCalls]:
        """Yields each agent's calls in this session since the window's first reading."""
        session, since = Session(self._reader.ledger, session_id), window.readings[0].time
        project = project_name(checkout_of(session.cwd))
        for agent in session.agents:
            if agent.log.last_active < since:
                continue
            seen_working = 0 if agent.log.ended or agent.log.exited else agent.log.last_active
            consumer = LimitConsumer(session_id, agent.id, agent.name, project, 0, seen_working)
            parts = (part.made_in(session_id).between(since, OPEN) for part in (agent.calls.side, agent.calls.turns))
            yield ConsumerCalls.of(consumer, joined(parts), self._prices, window.name)


def _limit(window: Window, uses: Collection[_LimitFacts], shares: Shares | None, now: int) -> Limit:
    calls = [(each.last_call(window), each.status_line_at) for each in uses if each.draws_on(window, now)]
    limit = limit_of(window, now, max((last for last, _ in calls), default=0), shares.ended_at if shares else 0)
    # A status line that ran after a call would have told of a change.
    return limit._replace(overtaken=any(last > max(window.read_at, told) + _OVERTAKEN_AFTER for last, told in calls))
