"""Keeps a ledger up to date with a changing set of files, reading the most urgent first."""

from collections import deque
from collections.abc import Iterable

from tokwatch.core.claude.layout import Source
from tokwatch.core.live.stamps import time_and_size
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.tree.ledger import Ledger

_FIRST_CANDIDATES = 40
_FIRST_HELPING = 8 << 20
_HELPING = 48 << 20
_RESTING_FILES_AT_A_TIME = 30


class Tail:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.ledger = Ledger()
        self.sources: dict[str, Source] = {}
        self.backlog: dict[str, Source] = {}
        self.modified: dict[str, int] = {}  # by session
        self._round: deque[str] = deque()
        self._served = False

    def set_sources(self, sources: dict[str, Source]) -> None:
        gone = self.sources.keys() - sources.keys()
        self.backlog = {
            path: source for path, source in sources.items() if path in self.backlog or path not in self.sources
        }
        self.sources = sources
        if gone:
            for path in gone:
                self.store.forget(path)
            self._start_over()

    def read_all(self, sources: Iterable[Source], progress: Progress | None = None) -> None:
        self.set_sources({source.path: source for source in sources})
        self.read_backlog(at_once=True, progress=progress)

    def refresh(self, paths: Iterable[str], progress: Progress | None = None) -> None:
        sources = [self.sources[path] for path in paths if path in self.sources and path not in self.backlog]
        self._enter(self.store.refresh(sources, progress))

    def some_resting(self) -> list[str]:
        """A few files in turn, so that even without events a change to any is seen in the end."""
        if not self._round:
            self._round.extend(self.sources)
        return [self._round.popleft() for _ in range(min(len(self._round), _RESTING_FILES_AT_A_TIME))]

    def read_backlog(self, at_once: bool, progress: Progress | None = None) -> None:
        """One helping: first the agents that may still be running, then controllers, then the rest, newest first."""
        helping = list(self.backlog.values()) if at_once else self._helping()
        for source in helping:
            del self.backlog[source.path]
        self.store.refresh(helping, progress)
        self._enter(helping)

    def _helping(self) -> list[Source]:
        metas = [source for source in self.backlog.values() if source.kind == "meta"]
        stamps = {source: time_and_size(source.path) for source in self.backlog.values() if source.kind != "meta"}
        candidates, room = sorted(stamps, key=stamps.__getitem__, reverse=True), _HELPING
        if not self._served:  # the first frame waits for this one, so it looks only at the files that changed last
            self._served, room = True, _FIRST_HELPING
            candidates[_FIRST_CANDIDATES:] = [source for source in candidates[_FIRST_CANDIDATES:] if not source.agent]
        finished = self._finished({source.agent for source in candidates}, metas)
        helping: list[Source] = []
        for source in sorted(candidates, key=lambda source: (source.agent in finished, not source.agent)):
            room -= stamps[source][1]
            if room < 0 and helping:
                break
            helping.append(source)
        # A meta file waits for its transcript, or the agent would show with no turns.
        waiting = {source.agent for source in stamps.keys() - helping}
        return helping + [meta for meta in metas if meta.agent not in waiting]

    def _finished(self, agents: set[str], metas: list[Source]) -> set[str]:
        """Those of the agents whose meta files say so."""
        known = self.store.metas
        self.store.refresh(source for source in metas if source.agent in agents and source.path not in known)
        return {source.agent for source in metas if source.path in known and known[source.path].finished}

    def _enter(self, sources: list[Source]) -> None:
        ledger, store = self.ledger, self.store
        if any(ledger.digests.get(source.path) not in (None, store.digests.get(source.path)) for source in sources):
            self._start_over()
            return
        for source in sources:
            if digest := store.digests.get(source.path):
                ledger.enter(source, digest)
                session = digest.session_of(source)
                self.modified[session] = max(self.modified.get(session, 0), digest.modified)
            elif meta := store.metas.get(source.path):
                ledger.enter_meta(source, meta)

    def _start_over(self) -> None:
        """A file was replaced or has gone. That is rare, and digests in memory make a new ledger cheap."""
        self.ledger, self.modified = Ledger(), {}
        self._enter([source for path, source in self.sources.items() if path not in self.backlog])
