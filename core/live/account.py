"""Follows one account's limits, and the calls of every session on this machine that count against them."""

import os

from tokwatch.core.analysis.plans import OPEN
from tokwatch.core.analysis.prices import Prices
from tokwatch.core.analysis.shares import Spender, share_out
from tokwatch.core.analysis.windows import Window, limit_of, open_windows
from tokwatch.core.files import Changes
from tokwatch.core.live.tail import Tail
from tokwatch.core.model.calls import TIME, joined
from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import FIVE_HOUR, SEVEN_DAY, Meter, Shares, User, window_length
from tokwatch.core.model.streams import AgentKey, Stream
from tokwatch.core.projects import checkout_of, project_name
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Account, Ledger, session_of
from tokwatch.core.tree.session import Session
from tokwatch.core.words import DAY, MINUTE, SECOND

_LATE_CALLS_WITHIN = 2 * MINUTE
_LOOK_FOR_LATE_CALLS_EVERY = 10 * SECOND
_LOOK_FOR_READINGS_EVERY = 10 * SECOND
_NEWEST_SESSIONS_READ = 3  # however old, as the last may have made no call
_Spenders = dict[tuple[str, AgentKey], tuple[Account, Spender]]  # by session and agent, with what each was made from


class AccountWatch:
    def __init__(self, source: Source, readings: Readings, store: Store, prices: Prices) -> None:
        """It needs a store of its own, because the monitor's holds only the sessions on show."""
        self._source, self._readings, self._prices = source, readings, prices
        self._tail, self._changes = Tail(store), Changes()
        self._kept: list[Reading] = []
        self._windows: list[Window] = []
        self._basis: object = None
        self._others: list[str] = []  # sessions that are read for their readings
        self._looked_at_others: int | None = None
        self._shares: Shares | None = None
        self._shared_window: Window | None = None  # the one that the shares were worked out for
        self._shared_at = 0
        self._spenders: _Spenders = {}

    @property
    def has_news(self) -> bool:
        """Whether there is a new reading, or other sessions are still to be read."""
        lacks_shares = self._shares is None and any(window.name == FIVE_HOUR for window in self._windows)
        lacks_others = self._source.traits.logs_limits and self._looked_at_others is None
        return lacks_shares or lacks_others or self._changes.any_changed()

    @property
    def folder(self) -> str:
        """The folder to watch for new readings."""
        return os.path.dirname(self._readings.history.path)

    def read_others(self, now: int) -> None:
        """Where the readings are in the sessions' own logs, the newest may be in any of them."""
        looked = self._looked_at_others
        if not self._source.traits.logs_limits or (looked is not None and 0 <= now - looked < _LOOK_FOR_READINGS_EVERY):
            return
        this_week = [info for info in self._source.sessions() if now - info.modified < window_length(SEVEN_DAY)]
        this_week.sort(key=lambda info: info.modified, reverse=True)
        since = now - window_length(FIVE_HOUR)
        self._looked_at_others = now
        self._others = [
            info.id
            for rank, info in enumerate(this_week)
            if rank < _NEWEST_SESSIONS_READ
            or (info.modified >= since and self._source.last_change(info.id, since) >= since)
        ]
        self._read(self._others)

    def meter(self, on_show: Ledger, now: int, with_shares: bool) -> Meter:
        """`with_shares` is slower, since it reads the calls of every other session too."""
        if self._changes.changed(path := self._readings.history.path):
            self._changes.note(path)
            self._kept = self._readings.open_at(now)
        logs = {stream: log for stream, log in on_show.metered.items() if stream.home == self._source.home}
        others = self._tail.ledger.metered if self._others else {}
        counts = [(stream.id, len(log.readings)) for stream, log in (*logs.items(), *others.items())]
        outside = self._sessions_outside(on_show)
        basis = (self._kept, counts, outside)
        if basis != self._basis or any(window.resets <= now for window in self._windows):
            self._basis, self._windows = basis, open_windows(self._all_readings(logs, others, outside, now), now)
        window = next((window for window in self._windows if window.name == FIVE_HOUR), None)
        shared = self._shared_window
        if window is None or (shared and shared.readings[0] != window.readings[0]):
            self._shares, self._shared_window, self._spenders = None, None, {}
        reached_at = min((each.reached_at for each in self._windows if each.reached_at), default=0)
        if window and with_shares and self._needs_sharing(window, now, bool(reached_at)):
            # Once a limit is reached, the other sessions' calls also tell whether work goes on.
            spenders = self._read_spenders(window) if reached_at or len(window.readings) > 1 else []
            self._shares, self._shared_window, self._shared_at = share_out(window, spenders, now), window, now
        last_call = self._last_call([on_show] if outside else [on_show, self._tail.ledger]) if reached_at else 0
        return Meter(tuple(limit_of(window, now, last_call) for window in self._windows), self._shares)

    def save(self) -> None:
        self._tail.store.save()

    def _last_call(self, ledgers: list[Ledger]) -> int:
        logs = (log for ledger in ledgers for stream, log in ledger.logs.items() if stream.home == self._source.home)
        return max((each.calls.value(-1, TIME) for log in logs for each in log.agents.values() if each.ids), default=0)

    def _sessions_outside(self, on_show: Ledger) -> set[str]:
        """The sessions on show, if all of their files lie outside the config folder."""
        home = self._source.home
        if any(stream.home == home and _is_within(stream.id, home) for stream in on_show.logs):
            return set()
        return {session_of(stream, log) for stream, log in on_show.logs.items() if stream.home == home}

    def _all_readings(
        self, logs: dict[Stream, StreamLog], others: dict[Stream, StreamLog], outside: set[str], now: int
    ) -> list[Reading]:
        """A log from outside this config folder may be another account's, so its readings are not mixed with ours."""
        logged = {reading for log in logs.values() for reading in log.readings}
        if not logged and not others and not (outside and self._kept):
            return self._kept
        logging = {session_of(stream, log) for stream, log in logs.items()}
        own = self._own_sessions(logging | outside)
        if not logging <= own or (outside and not own):
            return list(logged)
        logged.update(reading for log in others.values() for reading in log.readings)
        telling = (each for window in open_windows([*self._kept, *logged], now) for each in window.worth_keeping)
        self._readings.keep([reading for reading in telling if reading not in self._kept], now)
        return [*self._kept, *logged]

    def _own_sessions(self, sessions: set[str]) -> set[str]:
        """Those that lie in the config folder. A source also lists the neighbours of a file that the user named."""
        home = self._source.home
        paths = {info.id: info.location for info in self._source.sessions() if info.id in sessions}
        return {
            session
            for session, path in paths.items()
            if _is_within(path, home) or _is_within(os.path.realpath(path), os.path.realpath(home))
        }

    def _needs_sharing(self, window: Window, now: int, any_is_reached: bool) -> bool:
        shared = self._shared_window
        if shared is None or shared.readings != window.readings or (any_is_reached and shared != window):
            return True
        may_lack_calls = self._shared_at < window.readings[-1].time + _LATE_CALLS_WITHIN
        return may_lack_calls and now - self._shared_at >= _LOOK_FOR_LATE_CALLS_EVERY

    def _read_spenders(self, window: Window) -> list[Spender]:
        source, since = self._source, window.readings[0].time
        # A controller writes nothing while it waits for its agents, so its own time tells little.
        likely = {info.id for info in source.sessions() if info.modified >= since - DAY} | source.clients().keys()
        sessions = [session for session in sorted(likely) if source.last_change(session, since) >= since]
        self._read([*sessions, *self._others])
        before, self._spenders = self._spenders, {}
        for session in sessions:
            self._add_spenders(session, since, before)
        return [spender for _, spender in self._spenders.values() if spender.times]

    def _read(self, sessions: list[str]) -> None:
        self._tail.read_all(stream for session in dict.fromkeys(sessions) for stream in self._source.streams(session))
        self._tail.refresh(self._tail.streams)

    def _add_spenders(self, session_id: str, since: int, before: _Spenders) -> None:
        session = Session(self._tail.ledger, session_id)
        project = project_name(checkout_of(session.cwd))
        for agent in session.agents:
            if agent.log.last_active < since:
                continue
            account = agent.account
            made_from, spender = before.get((session_id, agent.key), (None, None))
            if spender is None or made_from is not account:
                calls = joined(part.made_in(session_id).between(since, OPEN) for part in (account.side, account.turns))
                seen_working = 0 if agent.log.ended or agent.log.exited else agent.log.last_active
                user = User(session_id, agent.id, agent.name, project, 0, seen_working)
                spender = Spender.of(user, calls, self._prices)
            self._spenders[session_id, agent.key] = account, spender


def _is_within(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))
