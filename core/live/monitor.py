"""Keeps an up-to-date snapshot of the monitored sessions. It has no thread or timer: its owner calls `step`."""

import time
from collections.abc import Callable, Set
from functools import lru_cache, partial

from tokwatch.core.assess.assessor import Assessor, ViewInputs
from tokwatch.core.assess.elsewhere import find_off_screen_alerts, last_question
from tokwatch.core.assess.limit_rule import pressing_limit, with_limit_alerts
from tokwatch.core.costs.prices import Prices
from tokwatch.core.files import Changes
from tokwatch.core.guard.arming import is_armed
from tokwatch.core.guard.marks import marks_folder, remove_old_marks
from tokwatch.core.guard.requests import with_requests
from tokwatch.core.live.account import LimitTracker
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import SessionFollower, Target
from tokwatch.core.live.reading import HistoryWriter, LedgerReader
from tokwatch.core.live.watched import EarlierReader, WatchedSession
from tokwatch.core.model.limits import Meter
from tokwatch.core.model.runaways import Runaway
from tokwatch.core.model.snapshot import CLOCK_STEP, SessionView, Snapshot
from tokwatch.core.model.streams import by_file, file_of
from tokwatch.core.runaways.respawning import StartReader, could_respawn
from tokwatch.core.settings import Settings
from tokwatch.core.sources.known import Home
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Progress, Store
from tokwatch.core.tree.presence import presence
from tokwatch.core.words import MINUTE, SECOND, wall_clock

_UNREADABLE_RETRIED = 20
_RESPAWN_IS_NEWS_FOR = 10 * MINUTE
_OTHERS_REST = 4 * SECOND  # between two looks at the files of the sessions that are not on show
_SURVEY_REST = 2000  # the rest after a survey of all sessions, as a multiple of the CPU time that it took
_LONGEST_SURVEY_REST = 2 * MINUTE


class Monitor:
    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        settings: Settings,
        store: Store,
        clock: Callable[[], int] = wall_clock,
        patience: int = 0,
        reads_other_sessions: bool = True,
    ) -> None:
        """`reads_other_sessions` adds totals across /clear, other sessions' alerts, and shares of limits not near."""
        self.catalog, self.settings, self.clock, self.cache = catalog, settings, clock, store.cache
        self.prices = Prices(settings.prices)
        self._patience, self._reads_others = patience, reads_other_sessions
        self._earlier_readers: dict[str, EarlierReader] = {}  # by watched session, while its run is being read
        self._accounts: dict[Source, LimitTracker] = {}
        self._follower, self._reader = SessionFollower(catalog, target), LedgerReader(store)
        # A look checks the sessions on show, and a survey all sessions. Both are due if the clock jumps.
        self._looked_at = self._next_survey_at = 0  # zero means at once
        self._look_every = CLOCK_STEP
        self._watched: dict[str, WatchedSession] = {}
        # The few paths at which news shows first, so that a quiet tick need stat only those.
        self._folder_changes, self._stream_changes = Changes(), Changes()
        self._active_parts: list[str] = []  # streams that are no file, so only their source can tell of a change
        self._history = HistoryWriter(self._reader, settings.history)
        self._finds_respawns = reads_other_sessions
        self._start_readers: dict[Source, StartReader] = {}
        self._looked_for_respawns: object = None  # in this listing of the sessions
        self._shown: Snapshot | None = None
        self._question_in = lru_cache(lambda reply: last_question(catalog.sources.text(reply)))
        self._clients = catalog.clients  # as last seen
        self._others = _OtherSessions(self, patience) if reads_other_sessions else None

    @property
    def has_backlog(self) -> bool:
        if self._others and (self._others.has_backlog or not self._others.has_read):
            return True
        return bool(self._reader.backlog) or any(watched.earlier.has_backlog for watched in self._watched.values())

    @property
    def folders(self) -> list[str]:
        """The folders to watch for changes. None of them needs watching recursively."""
        paths = [path for source in self.catalog.sources for path in source.watch_paths("")] + [marks_folder()]
        paths += [account.folder for account in self._accounts.values()]
        return sorted({*paths, *(path for each in self._watched.values() for path in each.source.watch_paths(each.id))})

    def follow(self, session: str) -> None:
        """Switches to a session that the user has picked, and stays with it even when it has ended.

        With "" it switches to the newest other live session, if there is one.
        """
        if not (session := session or next(iter(self._follower.others), "")):
            return
        self.save()
        self._follower = SessionFollower(self.catalog, Target(session=session))
        self.catalog.list_sessions()
        self._next_survey_at = 0
        if self._others:  # the session that was on show is now one of them
            self._others.has_read = False

    def save(self) -> None:
        self._history.keep(self.catalog.outside, self.clock())
        self._reader.store.save()
        if self._others:
            self._others.save()

    def tidy_cache(self) -> None:
        self.save()
        remove_old_marks()
        if self.cache:
            self.cache.forget_deleted(self._reader.streams.values(), self.catalog.sources)

    def read_all(self, progress: Progress | None = None, with_elsewhere: bool = False) -> Snapshot:
        """Reads everything at once and returns a complete snapshot, for a command that prints and leaves."""
        self.catalog.read_clients()
        if not self._follower.sessions or with_elsewhere:
            self._follower.survey(self.clock())
        elif self._reads_others and not self.catalog.listed:
            self.catalog.list_sessions()
        while self._list_streams():
            self._reader.read_backlog(at_once=True, progress=progress)
        self._find_predecessors()
        self._read_earlier_sessions(at_once=True)
        self._history.keep(self.catalog.outside, self.clock())
        snapshot = self._snapshot(is_whole=True)
        if with_elsewhere and self._others and self._follower.others:
            while not self._others.has_read:
                self._others.read(self._follower.others)
            self._others.save()
            # A limit's alert would move to the agent that is spending, but a script looks for it in this session.
            snapshot = snapshot._replace(elsewhere=self._snapshot(is_whole=True).elsewhere)
        for account in self._accounts.values():
            account.save()
        return snapshot

    def step(self, hints: Set[str] = frozenset(), tick: bool = True) -> Snapshot:
        """Reads what is new and returns the snapshot, which is the same object as before if nothing has changed.

        `hints` are paths that may have changed. A tick also looks for changes that sent no hint.
        """
        if self._history.is_due(self.clock()):
            self._history.keep(self.catalog.outside, self.clock())
        look_is_due = not 0 <= self.clock() - self._looked_at < self._look_every or not self._next_survey_at
        stale = self._stale_streams(hints, tick, look_is_due)
        has_readings = tick and any(account.has_news for account in self._accounts.values())
        if tick:
            for watched in self._watched.values():
                watched.earlier.reread_changed(self._reader.version, self.clock())
        # Other sessions send no hints, so that their calls cost the one on show at most one reading a tick.
        others_changed = (tick or self.has_backlog) and self._read_others()
        if self._shown and stale is None and not (self.has_backlog or has_readings or others_changed):
            return self._shown
        self._read(stale or set())
        is_whole = self._shown is not None and not self._reader.backlog
        self._find_predecessors()
        if is_whole:
            self._read_earlier_sessions(at_once=False)
        snapshot = self._snapshot(is_whole)
        active = self._active_streams()
        self._active_parts = [name for name in active if file_of(name) != name]
        self._stream_changes.track_new(set(active).difference(self._active_parts))
        if self._shown is None or look_is_due or snapshot._replace(now=self._shown.now) != self._shown:
            self._shown = snapshot
        return self._shown

    def _read_others(self) -> bool:
        """Updates the off-screen sessions, once the displayed ones are fully read. Returns whether any changed."""
        if not (self._others and self._shown and self._next_survey_at) or self._reader.backlog:
            return False
        return self._others.read(self._follower.others, bool(self._shown.elsewhere))

    def _read_clients(self) -> None:
        self.catalog.read_clients()

    def _stale_streams(self, hints: Set[str], tick: bool, look_is_due: bool) -> set[str] | None:
        """Returns the ids of the streams that may have changed, or None if nothing at all has happened."""
        stale = self._reader.streams.keys() & hints
        if not (tick or look_is_due or len(stale) < len(hints)):
            return stale or None
        self._read_clients()
        before, self._clients = self._clients, self.catalog.clients
        clients_changed, folders_changed = before != self._clients, self._folder_changes.any_changed()
        # A file of many streams does not tell which has changed, so all of them are asked.
        folders_changed = folders_changed or self._reader.any_outdated(self._active_parts)
        if not (look_is_due or clients_changed or folders_changed or self._stream_changes.any_changed()):
            return stale or None
        self._choose_sessions(has_new_sessions=before.keys() != self._clients.keys())
        self._list_streams()
        self._looked_at = self.clock()
        self._folder_changes, self._stream_changes = Changes(self.folders), Changes()
        # Without file events, a change to its folder is the only sign that an ended agent has been resumed.
        others = self._reader.streams if folders_changed and tick else self._reader.next_in_rotation()
        return {*stale, *self._active_streams(), *others}

    def _choose_sessions(self, has_new_sessions: bool) -> None:
        now = self.clock()
        for watched in self._watched.values():
            if watched.presence.client:
                self._follower.follow_client(watched.presence.client)
        can_wait = self._follower.sessions and not self._shown  # the first frame need not wait for a survey
        survey_is_due = not 0 < self._next_survey_at - now <= _LONGEST_SURVEY_REST
        if (has_new_sessions or not self._watched or survey_is_due) and not can_wait:
            began = time.thread_time()
            self._follower.survey(now)
            rest = round((time.thread_time() - began) * SECOND * _SURVEY_REST)
            self._next_survey_at = now + min(max(rest, CLOCK_STEP), _LONGEST_SURVEY_REST)

    def _read(self, stale: set[str]) -> None:
        self._reader.refresh(stale)
        if self._reader.backlog:
            self._reader.read_backlog(at_once=False)
            if not self._reader.backlog:  # what has been read may point to further streams
                self._list_streams()

    def _find_predecessors(self) -> None:
        if self._reads_others:
            for watched in self._watched.values():
                watched.find_predecessor(self._reader.ledger)
                watched.recheck_earlier_once(self._reader.ledger, self.clock())

    def _read_earlier_sessions(self, at_once: bool) -> None:
        readers, self._earlier_readers = self._earlier_readers, {}
        for watched in self._watched.values():
            if watched.earlier.has_backlog and not watched.streams:  # its transcript has gone
                watched.earlier.set_predecessor("")
            if watched.earlier.has_backlog:
                reader = readers.get(watched.id) or EarlierReader(watched, self._reader.store, self._new_watched)
                watched.earlier.read_backlog(partial(reader.read, now=self.clock()), at_once)
                if watched.earlier.has_backlog:
                    self._earlier_readers[watched.id] = reader

    def _list_streams(self) -> bool:
        """Lists the streams of the sessions on show, and returns whether the sessions or streams have changed."""
        changed = list(self._watched) != self._follower.sessions
        if changed:
            self.save()
            self._watched = {name: self._watched.get(name) or self._watch(name) for name in self._follower.sessions}
        for watched in self._watched.values():
            changed |= watched.list_streams(self._reader.ledger)
        if changed:
            streams = [stream for watched in self._watched.values() for stream in watched.streams]
            if self._reader.store.unkept.difference(stream.id for stream in streams):
                self.save()
            self._reader.set_streams(streams)
        return changed

    def _watch(self, session: str) -> WatchedSession:
        watched = self._new_watched(session, self.catalog.source_of(session))
        watched.earlier.inherit(other.earlier for other in self._watched.values())
        return watched

    def _new_watched(self, session: str, source: Source) -> WatchedSession:
        assessor = Assessor(session, source.traits, source.home, self.settings.alerts, self.prices, self._patience)
        return WatchedSession(session, source, assessor)

    def _active_streams(self) -> list[str]:
        retried = list(self._reader.store.unreadable)[:_UNREADABLE_RETRIED]
        return retried + [
            name for watched in self._watched.values() for name in watched.active_streams(self._reader.ledger)
        ]

    def _meter(self, watched: WatchedSession, now: int, is_whole: bool) -> Meter:
        source = watched.source
        if source not in self._accounts:
            store = Store(self.catalog.sources, self.cache, detailed=False)
            self._accounts[source] = LimitTracker(source, Readings(source, self.settings.history), store, self.prices)
        account, ledger = self._accounts[source], self._reader.ledger
        if is_whole:
            account.read_others(now)
        meter = account.meter(ledger, watched.id, now, with_shares=False)
        is_pressing = pressing_limit(meter.limits, self.settings.alerts.limit, now) is not None
        if is_whole and meter.limits and (self._reads_others or is_pressing):
            return account.meter(ledger, watched.id, now, with_shares=True)
        return meter

    def _respawning(self, watched: WatchedSession, now: int) -> Runaway | None:
        """Returns the costliest `respawning` runaway that includes this session or is going on in its project."""
        source, own = watched.source, self.catalog.listed.get(watched.id)
        modified = now if watched.presence.live or own is None else own.modified
        if not could_respawn(self.catalog.listed.values(), modified, self.settings.alerts.respawning):
            return None
        if source not in self._start_readers:
            home = Home(source.traits.harness, source.home)
            self._start_readers[source] = StartReader(home, self.cache, self.prices, self.settings.alerts.respawning)
        found = [
            series.runaway
            for series in self._start_readers[source].series_near(self.catalog.cwd_of(watched.id), modified)
            if watched.id in series.sessions or now - series.runaway.last < _RESPAWN_IS_NEWS_FOR
        ]
        return max(found, key=lambda runaway: runaway.worth, default=None)

    def _snapshot(self, is_whole: bool) -> Snapshot:
        """Builds the snapshot. Other sessions are read only if `is_whole`, meaning the displayed ones are all read."""
        reader, ledger, clients, now = self._reader, self._reader.ledger, self.catalog.clients, self.clock()
        touched, target, views = ledger.pop_changed_agents(), self._follower.target, []
        # Other sessions are read only in part, so their exits may not have been seen.
        claimed = clients.keys() & ledger.members.keys()
        live = frozenset(
            name for name in claimed if presence(clients[name], ledger.last_active.get(name, 0), False, now).live
        )
        for watched in self._watched.values():
            was_live = watched.presence.live
            if is_whole and self._finds_respawns and self._looked_for_respawns is not self.catalog.listed:
                watched.respawning = self._respawning(watched, now)
            outside = ViewInputs(0, self._meter(watched, now, is_whole), watched.respawning, not reader.backlog)
            view = watched.view(ledger, touched, clients.get(watched.id, ()), live, now, outside)
            view = view._replace(is_armed=view.live and is_armed(view.id))
            views.append(with_requests(view._replace(missing=()) if reader.backlog else view, watched.source.home))
            if was_live and not view.live:
                self._next_survey_at = 0
        if is_whole:
            self._looked_for_respawns = self.catalog.listed
        others = self._others.views(self._watched.keys()) if self._others else []
        marked = with_limit_alerts([*views, *others], self.settings.alerts.limit, now)
        views, others = marked[: len(views)], marked[len(views) :]
        unread = reader.backlog.values()
        unreadable = by_file(reader.store.unreadable) | self.catalog.sources.unreadable | self._history.problems
        return Snapshot(
            now=now,
            sessions=tuple(views),
            looked_in=target.folder or self.catalog.sources.folders,
            looked_for=self.catalog.sources.names,
            every_live=target.every_live,
            reason=self._follower.reason,
            unread_files=sum(stream.kind != "facts" for stream in unread),
            unread_controllers=frozenset(stream.session for stream in unread if stream.kind == "controller"),
            damaged_lines=sum(log.damaged for log in ledger.logs.values()),
            too_long_lines=sum(log.too_long for log in ledger.logs.values()),
            unreadable=tuple(sorted(unreadable.items())),
            elsewhere=find_off_screen_alerts(others, self._question_in, self.settings.alerts.waiting, now),
            has_read_elsewhere=bool(self._others and self._others.has_read),
        )


class _OtherSessions(Monitor):
    """A second monitor for the live sessions that are off screen. The main monitor keeps their catalog up to date.

    It counts their calls separately, so that reading them changes no figure on screen.
    """

    def __init__(self, main: Monitor, patience: int) -> None:
        store = Store(main.catalog.sources, main.cache)
        super().__init__(main.catalog, Target(), main.settings, store, main.clock, patience, reads_other_sessions=False)
        self._finds_respawns, self.has_read = True, False
        self._read_at = 0
        self._whole: tuple[SessionView, ...] = ()  # as they were when last read in full

    def read(self, sessions: list[str], needs_the_user: bool = False) -> bool:
        """Reads what is new in these sessions, and returns whether their views have changed."""
        self._look_every = CLOCK_STEP if needs_the_user else MINUTE  # time alone only ages what is there already
        if sorted(sessions) != self._follower.sessions:
            self._follower.sessions, self._next_survey_at = sorted(sessions), 0
        elif 0 < self.clock() - self._read_at < _OTHERS_REST and self._is_settled():
            return False
        before, self._read_at = (self._whole, self.has_read), self.clock()
        if (sessions or self._watched) and not self.step().unread_files and self._shown:
            self._whole = self._shown.sessions
        self.has_read = self.has_read or not self.has_backlog
        return before != (self._whole, self.has_read)

    def _is_settled(self) -> bool:
        """Whether nothing is left to read, and no client process has changed its status since the last read."""
        return not self.has_backlog and self._clients == self.catalog.clients

    def views(self, on_show: Set[str]) -> list[SessionView]:
        return [view for view in self._whole if view.id not in on_show]

    def _read_clients(self) -> None:
        pass

    def _choose_sessions(self, has_new_sessions: bool) -> None:
        self._next_survey_at = self.clock()

    def _meter(self, watched: WatchedSession, now: int, is_whole: bool) -> Meter:
        return Meter()
