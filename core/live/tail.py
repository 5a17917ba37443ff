"""Keeps a ledger up to date with a changing set of files, reading the most urgent first."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from tokwatch.core.claude.layout import Source
from tokwatch.core.read.reader import stamp_of
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.tree.ledger import Ledger

_FIRST_HELPING = 12 << 20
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
        self.store.refresh(source for source in metas if source.path not in self.store.metas)
        finished = {source.agent for source in metas if (meta := self.store.metas.get(source.path)) and meta.finished}
        queue = []
        for source in self.backlog.values():
            if source.kind != "meta":
                rank, size = (2 if source.agent in finished else 0 if source.agent else 1), 0
                with suppress(OSError):
                    stamp = stamp_of(source.path)
                    queue.append((rank, -stamp.modified_ns, stamp.size, source))
                    continue
                queue.append((rank, 0, size, source))
        queue.sort()
        room, count = _HELPING if self._served else _FIRST_HELPING, 0
        self._served = True
        for _, _, size, _ in queue:
            room -= size
            if room < 0 and count:
                break
            count += 1
        unread = {source.agent for *_, source in islice(queue, count, None)}
        # A meta file waits for its transcript, or the agent would show with no turns.
        return [source for *_, source in queue[:count]] + [source for source in metas if source.agent not in unread]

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
