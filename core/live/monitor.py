"""Keeps a snapshot of the followed sessions. It has no thread and no clock of its own: `step` is told what happened."""

import os
import time
from collections.abc import Callable, Set
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.claude.sidecars import registry_folder
from tokwatch.core.judge.assessor import Assessor
from tokwatch.core.judge.snapshot import SessionView
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import Target
from tokwatch.core.live.files import SessionFiles
from tokwatch.core.live.follower import Follower, Newcomer
from tokwatch.core.live.stamps import Stamps
from tokwatch.core.live.tail import Tail
from tokwatch.core.read.digest import Digest
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.settings import Settings
from tokwatch.core.tree.ledger import agent_key
from tokwatch.core.tree.liveness import Presence, is_running, presence
from tokwatch.core.tree.prices import Prices
from tokwatch.core.words import MINUTE, SECOND, wall_clock

CLOCK_STEP = 10 * SECOND  # how often a snapshot is taken while nothing happens
_SURVEY_REST = 2000  # times as long as the last survey of all sessions took, which keeps an idle monitor idle
_LONGEST_SURVEY_REST = 2 * MINUTE
_UNREADABLE_RETRIED = 20


class Snapshot(NamedTuple):
    now: int
    sessions: tuple[SessionView, ...]
    looked_in: str
    every_live: bool = False
    reason: str = ""  # why this session was chosen
    unread_files: int = 0
    unread_controllers: frozenset[str] = frozenset()
    damaged_lines: int = 0
    too_long_lines: int = 0
    unreadable: tuple[tuple[str, str], ...] = ()
    newcomer: Newcomer | None = None


class _Watch:
    def __init__(self, files: SessionFiles, assessor: Assessor) -> None:
        self.files, self.assessor = files, assessor
        self.presence = Presence(False)
        self.active: tuple[str, ...] = ()


class Monitor:
    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        settings: Settings,
        store: Store,
        clock: Callable[[], int] = wall_clock,
        patience: int = 0,
    ) -> None:
        self.catalog, self.settings, self.clock, self.cache = catalog, settings, clock, store.cache
        self.prices = Prices(settings.prices)
        self._patience = patience
        self._follower, self._tail = Follower(catalog, target), Tail(store)
        self._watches: dict[str, _Watch] = {}
        self._pulse = Stamps()  # the few paths at which news shows first, so that a quiet tick need stat only those
        self._shown: Snapshot | None = None
        self._looked = self._next_survey = 0

    @property
    def has_backlog(self) -> bool:
        return bool(self._tail.backlog)

    @property
    def folders(self) -> list[str]:
        """Where a change would matter. None of them needs watching recursively."""
        claude_dir = self.catalog.claude_dir
        own = [folder for watch in self._watches.values() for folder in (*watch.files.projects, *watch.files.folders)]
        return sorted({layout.projects_folder(claude_dir), registry_folder(claude_dir), *own})

    def follow(self, session: str) -> None:
        """The user's own pick, which is kept even when it has ended."""
        self._follower, self._next_survey = Follower(self.catalog, Target(session=session)), 0

    def save(self) -> None:
        self._tail.store.save()

    def tidy_cache(self) -> None:
        self.save()
        if self.cache:
            self.cache.forget_deleted(self._tail.sources)

    def read_all(self, progress: Progress | None = None) -> Snapshot:
        now = self.clock()
        self.catalog.read_registry()
        self._scan(everywhere=True)
        if not self._follower.sessions:
            self._follower.survey(now)
        self._list_files()
        while self._tail.backlog:
            self._tail.read_backlog(at_once=True, progress=progress)
            self._list_files()
        return self._snapshot(now)

    def step(self, hints: Set[str] = frozenset(), tick: bool = True) -> Snapshot:
        """`hints` are paths that may have changed. A tick also looks for changes that sent no hint.

        While there is no news it returns the very snapshot that it returned before.
        """
        tail, now, shown = self._tail, self.clock(), self._shown
        changed = tail.sources.keys() & hints
        overdue = not 0 <= now - self._looked < CLOCK_STEP or not self._next_survey
        if overdue or ((tick or len(changed) < len(hints)) and self._has_news()):
            relisted = self._look_around(now)
            # Without file events, a change to its folder is the only sign that an ended agent has been resumed.
            changed |= {*self._active_files(), *(tail.sources if relisted and tick else tail.some_resting())}
        elif shown and not changed and not tail.backlog:
            return shown
        tail.refresh(changed)
        if tail.backlog:
            tail.read_backlog(at_once=False)
            if not tail.backlog:
                self._list_files()
        snapshot = self._snapshot(self.clock())
        self._pulse.note_new(self._active_files())
        if shown is None or overdue or snapshot._replace(now=shown.now) != shown:
            self._shown = shown = snapshot
        return shown

    def _has_news(self) -> bool:
        clients = (watch.presence.client for watch in self._watches.values())
        return self._pulse.any_changed() or any(is_running(client) is False for client in clients if client)

    def _look_around(self, now: int) -> bool:
        """Returns whether the sessions' folders had to be listed again."""
        catalog, began = self.catalog, time.thread_time()
        registered, generation = set(catalog.clients), catalog.generation
        catalog.read_registry()
        due = not 0 < self._next_survey - now <= _LONGEST_SURVEY_REST or registered != catalog.clients.keys()
        # A session that was just registered may be in any project, and so may one whose transcript has moved away.
        transcripts = [watch.files.transcripts for watch in self._watches.values()]
        at_home = transcripts and all(paths and all(map(os.path.exists, paths)) for paths in transcripts)
        self._scan(everywhere=due or not at_home)
        for watch in self._watches.values():
            if watch.presence.client:
                self._follower.follow_client(watch.presence.client)
        if due or generation != catalog.generation:
            for watch in self._watches.values():
                watch.files.check_kin()
            if self._shown or not self._follower.sessions:  # other sessions can wait until the first frame is up
                self._follower.survey(now)
                rest = round((time.thread_time() - began) * SECOND * _SURVEY_REST)
                self._next_survey = now + min(max(rest, CLOCK_STEP), _LONGEST_SURVEY_REST)
        relisted = self._list_files()
        self._looked, self._pulse = now, Stamps()
        self._pulse.note_new([*self.folders, *catalog.registry_files])
        return relisted

    def _scan(self, everywhere: bool) -> None:
        homes = [project for watch in self._watches.values() for project in watch.files.projects]
        self.catalog.scan(None if everywhere else homes)
        if file := self._follower.target.file:
            self.catalog.scan_project(os.path.dirname(file))

    def _list_files(self) -> bool:
        relisted = list(self._watches) != self._follower.sessions
        if relisted:
            self.save()
            self._watches = {
                session: self._watches.get(session) or self._new_watch(session) for session in self._follower.sessions
            }
        for watch in self._watches.values():
            controller = self._controller(watch)
            if watch.files.is_stale(controller):
                watch.files.scan(controller)
                relisted = True
        if relisted:
            self._tail.set_sources({k: v for watch in self._watches.values() for k, v in watch.files.sources.items()})
        return relisted

    def _new_watch(self, session: str) -> _Watch:
        files = SessionFiles(session, self.catalog, self._follower.target.file)
        return _Watch(files, Assessor(session, self.settings.alerts, self.prices, self._patience))

    def _controller(self, watch: _Watch) -> Digest | None:
        digests = [digest for path in watch.files.transcripts if (digest := self._tail.ledger.digests.get(path))]
        return max(digests, key=lambda digest: digest.modified, default=None)

    def _active_files(self) -> list[str]:
        ledger, paths = self._tail.ledger, list(self._tail.store.unreadable)[:_UNREADABLE_RETRIED]
        for session, watch in self._watches.items():
            paths += [*watch.files.transcripts, *ledger.journals.get(session, ())]
            for key in (agent_key(session, agent) for agent in watch.active):
                paths += [*(part.path for part in ledger.parts.get(key, ())), *ledger.metas.get(key, ())]
        return paths

    def _is_live(self, session: str, now: int) -> bool:
        """Of a session that is read only in part, so that its exit may not have been seen."""
        return (
            session in self.catalog.clients
            and presence(self.catalog.clients[session], self._tail.modified.get(session, 0), False, now).live
        )

    def _snapshot(self, now: int) -> Snapshot:
        tail, ledger, target = self._tail, self._tail.ledger, self._follower.target
        touched, views = ledger.take_touched(), []
        live = frozenset(s for s in ledger.members if len(ledger.members) > 1 and self._is_live(s, now))
        unreadable = tail.store.unreadable | self.catalog.unreadable
        for session, watch in self._watches.items():
            controller, was_live = self._controller(watch), watch.presence.live
            exited = controller is not None and controller.main.activity.exited
            watch.presence = presence(self.catalog.clients.get(session, []), tail.modified.get(session, 0), exited, now)
            watch.presence = watch.presence._replace(live_kin=live - {session})
            if was_live and not watch.presence.live:
                self._next_survey = 0
            views.append(watch.assessor.assess(ledger, touched, watch.presence, now, watch.files.cleared_from))
            watch.active = views[-1].active
            unreadable |= watch.files.unreadable
        unread = [
            s for s, watch in self._watches.items() if not tail.backlog.keys().isdisjoint(watch.files.transcripts)
        ]
        return Snapshot(
            now=now,
            sessions=tuple(views),
            looked_in=target.folder or self.catalog.claude_dir,
            every_live=target.every_live,
            reason=self._follower.reason,
            unread_files=sum(source.kind != "meta" for source in tail.backlog.values()),
            unread_controllers=frozenset(unread),
            damaged_lines=sum(ledger.damaged.values()),
            too_long_lines=sum(ledger.too_long.values()),
            unreadable=tuple(sorted(unreadable.items())),
            newcomer=self._follower.newcomer,
        )
