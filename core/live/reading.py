"""Reads changing transcripts into the ledger of calls, and saves new calls from there to the history file."""

from collections import deque
from collections.abc import Iterable, Set

from tokwatch.core.model.events import OWN
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.store.history.file import History
from tokwatch.core.store.store import Progress, Store
from tokwatch.core.tree.ledger import Ledger
from tokwatch.core.tree.session import Session
from tokwatch.core.words import SECOND

_FIRST_CANDIDATES = 40
_FIRST_BATCH_BYTES = 8 << 20
_BATCH_BYTES = 32 << 20
_RESTING_STREAMS_AT_A_TIME = 30
_BETWEEN_WRITES = 3 * SECOND
_LOCK_WAIT_SECONDS = 1.0


class LedgerReader:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.ledger = Ledger()
        self.streams: dict[str, Stream] = {}  # by id
        self.backlog: dict[str, Stream] = {}  # those that are still to be read
        self._rotation: deque[str] = deque()
        self._has_read = False

    def set_streams(self, streams: Iterable[Stream]) -> None:
        before, self.streams = self.streams, {stream.id: stream for stream in streams}
        self.backlog = {
            name: stream for name, stream in self.streams.items() if name in self.backlog or name not in before
        }
        if gone := before.keys() - self.streams.keys():
            for name in gone:
                self.store.forget(name)
            self._rebuild_ledger()

    def read_all(self, streams: Iterable[Stream]) -> None:
        self.set_streams(streams)
        self.read_backlog(at_once=True)

    def refresh(self, stream_ids: Iterable[str]) -> None:
        streams = [self.streams[name] for name in stream_ids if name in self.streams and name not in self.backlog]
        self._add_to_ledger(self.store.refresh(streams))

    def any_outdated(self, stream_ids: Iterable[str]) -> bool:
        logs = self.store.logs
        streams = (self.streams[name] for name in stream_ids if name in self.streams)
        return any(stream.id not in logs or logs[stream.id].version != self.version(stream) for stream in streams)

    def next_in_rotation(self) -> list[str]:
        """Returns the next few streams to check, so that a change is seen in the end even without file events."""
        if not self._rotation:
            self._rotation.extend(self.streams)
        return [self._rotation.popleft() for _ in range(min(len(self._rotation), _RESTING_STREAMS_AT_A_TIME))]

    def read_backlog(self, at_once: bool, progress: Progress | None = None) -> None:
        """Reads all unread streams, or one batch: running agents first, then controllers, then the rest."""
        batch = list(self.backlog.values()) if at_once else self._next_batch()
        for stream in batch:
            del self.backlog[stream.id]
        self.store.refresh(batch, progress)
        self._add_to_ledger(batch)

    def _next_batch(self) -> list[Stream]:
        described = [stream for stream in self.backlog.values() if stream.kind == "facts"]
        versions = {stream: self.version(stream) for stream in self.backlog.values() if stream.kind != "facts"}
        candidates, room = sorted(versions, key=lambda stream: versions[stream].modified, reverse=True), _BATCH_BYTES
        if not self._has_read:  # the first frame waits for this one, so it looks only at those that changed last
            self._has_read, room = True, _FIRST_BATCH_BYTES
            candidates[_FIRST_CANDIDATES:] = [stream for stream in candidates[_FIRST_CANDIDATES:] if not stream.agent]
        finished = self._finished_agents({stream.agent for stream in candidates}, described)
        batch: list[Stream] = []
        for stream in sorted(candidates, key=lambda stream: (stream.agent in finished, not stream.agent)):
            room -= versions[stream].size
            if room < 0 and batch:
                break
            batch.append(stream)
        # A description waits for its transcript, or the agent would show with no turns.
        waiting = {stream.agent for stream in versions.keys() - batch}
        return batch + [stream for stream in described if stream.agent not in waiting]

    def version(self, stream: Stream) -> Version:
        try:
            return self.store.sources.of(stream).version(stream)
        except OSError:
            return Version()

    def _finished_agents(self, agents: set[str], described: list[Stream]) -> set[str]:
        """Returns those of the agents whose metadata file says that they have finished."""
        logs = self.store.logs
        self.store.refresh(stream for stream in described if stream.agent in agents and stream.id not in logs)
        facts = {stream.agent: logs[stream.id].facts.get(OWN) for stream in described if stream.id in logs}
        return {agent for agent, known in facts.items() if known and known.finished}

    def _add_to_ledger(self, streams: list[Stream]) -> None:
        entered, logs = self.ledger.logs, self.store.logs
        if any(stream in entered and entered[stream] is not logs.get(stream.id) for stream in streams):
            self._rebuild_ledger()
        else:
            self.ledger.enter({stream: logs[stream.id] for stream in streams if stream.id in logs})

    def _rebuild_ledger(self) -> None:
        """Rebuilds the ledger from the logs in memory, after a stream was replaced or has gone."""
        self.ledger = Ledger()
        self._add_to_ledger([stream for name, stream in self.streams.items() if name not in self.backlog])


class HistoryWriter:
    """Saves model calls to the history file soon after they are seen, for clients that can delete them, as by undo."""

    def __init__(self, reader: LedgerReader, keeps_history: bool) -> None:
        self._reader, self._store = reader, reader.store
        if keeps_history and self._store.cache:  # a run with no cache, such as the demo, keeps no history either
            self._store.history = History(patience=_LOCK_WAIT_SECONDS)
        self._identity = ""
        self._kept_at = 0

    @property
    def problems(self) -> dict[str, str]:
        history = self._store.history
        return {history.path: history.problems[0]} if history and history.problems else {}

    def is_due(self, now: int) -> bool:
        return bool(self._store.unkept) and not self._reader.backlog and abs(now - self._kept_at) >= _BETWEEN_WRITES

    def keep(self, outside: Set[str], now: int) -> None:
        """Stores the new calls in the history, apart from those of sessions `outside` the client's folder."""
        store, history = self._store, self._store.history
        if not store.unkept:
            return
        self._kept_at = now
        if history:
            from tokwatch.core.tree.to_history import history_records  # most runs never need it

            self._reread_after_forget(history)
            streams = [self._reader.streams[name] for name in store.unkept if name in self._reader.streams]
            sessions = [Session(self._reader.ledger, name) for name in {s.session for s in streams} - outside]
            kept = [each for session in sessions for each in history_records(session, store.unkept)]
            if history.keep(kept):
                store.unkept.clear()
        else:
            store.unkept.clear()
        store.save()

    def _reread_after_forget(self, history: History) -> None:
        """After `tokwatch forget`, rereads the streams of clients that delete calls, so none is stored again."""
        if self._identity:
            history.problems.clear()  # they have been shown, and may have been only a passing lock
        before, self._identity = self._identity, history.identity() or self._identity
        if before and before != self._identity and not history.problems:
            streams = self._reader.streams.values()
            deleting = [each.id for each in streams if self._store.sources.of(each).traits.deletes_calls]
            self._store.start_afresh(deleting)
            self._reader.refresh(deleting)
