"""Follows sessions as they change. It has no thread and no clock of its own: each `step` is told what happened."""

import os
import time
from collections.abc import Callable, Set
from typing import NamedTuple

from tokwatch.core.claude import layout
from tokwatch.core.claude.sidecars import Client, registry_folder
from tokwatch.core.judge.assessor import Assessor
from tokwatch.core.judge.snapshot import SessionView
from tokwatch.core.live.catalog import Catalog
from tokwatch.core.live.choice import NEWEST_ON_DISK, Choice, Target, choose, of_folder
from tokwatch.core.live.files import SessionFiles
from tokwatch.core.live.tail import Tail
from tokwatch.core.read.digest import Digest
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.settings import Settings
from tokwatch.core.tree.ledger import CONTROLLER, agent_key
from tokwatch.core.tree.liveness import Presence, presence
from tokwatch.core.tree.prices import Prices
from tokwatch.core.words import MINUTE, SECOND, wall_clock

Clock = Callable[[], int]

_SURVEY_EVERY = 5 * SECOND
_SURVEY_REST = 500  # times as long as the last survey of all sessions took, which keeps an idle monitor idle
_COARSE_CLOCK = 10 * SECOND


class Newcomer(NamedTuple):
    session: str
    project: str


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
        self.view: SessionView | None = None


class Monitor:
    def __init__(
        self,
        catalog: Catalog,
        target: Target,
        settings: Settings,
        store: Store,
        clock: Clock = wall_clock,
        patience: int = 0,
    ) -> None:
        self.catalog, self.settings, self.clock = catalog, settings, clock
        self.prices = Prices(settings.prices)
        self._target, self._patience = target, patience
        self.cache = store.cache
        self._tail = Tail(store)
        self._watches: dict[str, _Watch] = {}
        self._choice: Choice | None = None
        self._known_live: set[str] | None = None
        self._newcomer: Newcomer | None = None
        self._next_survey = 0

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
        self._target, self._choice, self._newcomer, self._next_survey = Target(session=session), None, None, 0

    def save(self) -> None:
        self._tail.store.save()

    def read_all(self, progress: Progress | None = None) -> Snapshot:
        now = self.clock()
        self._look_around(set(), True, now)
        while self._tail.backlog:
            self._tail.read_backlog(at_once=True, progress=progress)
            self._list_files()
        return self._snapshot(now)

    def step(self, hints: Set[str] = frozenset(), tick: bool = True) -> Snapshot:
        """`hints` are paths that may have changed. A tick also looks for changes that sent no hint."""
        tail, now = self._tail, self.clock()
        if tick or not hints <= tail.sources.keys():
            self._look_around(hints, tick, now)
        tail.refresh({*hints, *self._active_files(), *tail.some_resting()} if tick else hints)
        if tail.backlog:
            tail.read_backlog(at_once=False)
            if not tail.backlog:
                self._list_files()
        return self._snapshot(self.clock())

    def _look_around(self, hints: Set[str], tick: bool, now: int) -> None:
        catalog, started = self.catalog, time.thread_time()
        registered, generation = set(catalog.clients), catalog.generation
        catalog.read_registry()
        # A session that was just registered may be in any project, and so may one whose transcript has moved away.
        lost = any(
            not all(map(os.path.exists, w.files.transcripts)) or not w.files.transcripts for w in self._watches.values()
        )
        due = not 0 < self._next_survey - now <= 10 * MINUTE or registered != catalog.clients.keys()
        homes = [project for watch in self._watches.values() for project in watch.files.projects]
        catalog.scan(None if due or lost or not self._watches else homes)
        if self._target.file and (folder := os.path.dirname(self._target.file)) not in catalog.projects:
            catalog.add_project(folder)
        self._follow_clear()
        if due or generation != catalog.generation:
            for watch in self._watches.values():
                watch.files.check_kin()
            self._survey(now)
            self._next_survey = now + max(_SURVEY_EVERY, round((time.thread_time() - started) * SECOND * _SURVEY_REST))
        self._list_files()

    def _follow_clear(self) -> None:
        """/clear, /resume and /branch give the same client a new session."""
        if self._choice and (watch := self._watches.get(self._choice.session)) and (client := watch.presence.client):
            if any(_same_process(client, other) for other in self.catalog.clients.get(self._choice.session, ())):
                return
            for session, clients in self.catalog.clients.items():
                if any(_same_process(client, other) for other in clients):
                    self._choice = self._choice._replace(session=session)
                    if self._target.session:
                        self._target = Target(session=session)
                    if self._known_live is not None:
                        self._known_live.add(session)
                    self._watch([session])

    def _survey(self, now: int) -> None:
        """Looks at all sessions, to choose one or to notice a new one."""
        catalog, target = self.catalog, self._target
        if target.session and self._choice is None:
            self._choice = Choice(target.session, "")
            self._watch([target.session])
            self._known_live = None
            if not self._patience:  # asked once, by a command that has no use for other sessions
                return
        live = catalog.live_sessions(now)
        if target.every_live:
            self._watch([*(session for session in self._watches if session in live), *live])
            return
        new = [] if self._known_live is None else [session for session in live if session not in self._known_live]
        self._known_live = set(live)
        choice = self._choice
        if choice is None:
            choice = choose(target, catalog, live)
        elif choice.session not in live and not target.session:
            in_scope = of_folder(live, choice.in_folder, catalog) if choice.in_folder else live
            choice = choose(target, catalog, in_scope) if in_scope else choice
        elif choice.session in live and choice.reason == NEWEST_ON_DISK:
            choice = choose(target, catalog, [choice.session])
        self._choice = choice
        self._watch([choice.session] if choice else [])
        if self._newcomer and (self._newcomer.session not in live or self._newcomer.session in self._watches):
            self._newcomer = None
        for session in reversed([session for session in new if session not in self._watches]):
            self._newcomer = Newcomer(session, layout.project_name(catalog.cwd_of(session)))

    def _watch(self, sessions: list[str]) -> None:
        if list(self._watches) == list(dict.fromkeys(sessions)):
            return
        self.save()
        self._watches = {session: self._watches.get(session) or self._new_watch(session) for session in sessions}
        self._list_files(force=True)

    def _new_watch(self, session: str) -> _Watch:
        files = SessionFiles(session, self.catalog, self._target.file)
        return _Watch(files, Assessor(session, self.settings.alerts, self.prices, self._patience))

    def _list_files(self, force: bool = False) -> None:
        for watch in self._watches.values():
            controller = self._controller(watch)
            if watch.files.is_stale(controller):
                watch.files.scan(controller)
                force = True
        if force:
            self._tail.set_sources({k: v for watch in self._watches.values() for k, v in watch.files.sources.items()})

    def _controller(self, watch: _Watch) -> Digest | None:
        digests = [digest for path in watch.files.transcripts if (digest := self._tail.ledger.digests.get(path))]
        return max(digests, key=lambda digest: digest.modified, default=None)

    def _active_files(self) -> list[str]:
        ledger, paths = self._tail.ledger, list(self._tail.store.unreadable)[:50]
        for session, watch in self._watches.items():
            paths += watch.files.transcripts
            for agent in watch.view.active if watch.view else (CONTROLLER,):
                key = agent_key(session, agent)
                paths += [*(part.path for part in ledger.parts.get(key, ())), *ledger.metas.get(key, ())]
            paths += ledger.journals.get(session, ())
        return paths

    def _snapshot(self, now: int) -> Snapshot:
        tail, ledger = self._tail, self._tail.ledger
        touched, views = ledger.take_touched(), []
        newest = max(tail.modified.values(), default=0)
        now -= now % (SECOND if now - newest < MINUTE + _COARSE_CLOCK else _COARSE_CLOCK) if self._patience else 0
        for session, watch in self._watches.items():
            controller = self._controller(watch)
            exited = controller is not None and controller.main.activity.exited
            was_live, modified = watch.presence.live, tail.modified.get(session, 0)
            watch.presence = presence(self.catalog.clients.get(session, []), modified, exited, now)
            if was_live and not watch.presence.live:
                self._next_survey = 0
            watch.view = watch.assessor.assess(ledger, touched, watch.presence, now, watch.files.cleared_from)
            views.append(watch.view)
        unreadable = tail.store.unreadable | self.catalog.unreadable
        for watch in self._watches.values():
            unreadable |= watch.files.unreadable
        unread = [s for s, w in self._watches.items() if not tail.backlog.keys().isdisjoint(w.files.transcripts)]
        return Snapshot(
            now=now,
            sessions=tuple(views),
            looked_in=self._target.folder or self.catalog.claude_dir,
            every_live=self._target.every_live,
            reason=self._choice.reason if self._choice else "",
            unread_files=sum(source.kind != "meta" for source in tail.backlog.values()),
            unread_controllers=frozenset(unread),
            damaged_lines=sum(ledger.damaged.values()),
            too_long_lines=sum(ledger.too_long.values()),
            unreadable=tuple(sorted(unreadable.items())),
            newcomer=self._newcomer,
        )


def _same_process(one: Client, other: Client) -> bool:
    return (one.pid, one.pid_domain, one.process_start) == (other.pid, other.pid_domain, other.process_start)
