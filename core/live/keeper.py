"""Stores the calls of a client that can delete them, soon after they are seen."""

from collections.abc import Set

from tokwatch.core.live.tail import Tail
from tokwatch.core.store.history.file import History
from tokwatch.core.tree.session import Session
from tokwatch.core.words import SECOND

_PAUSE = 3 * SECOND
_LOCK_WAIT_SECONDS = 1.0


class Keeper:
    def __init__(self, tail: Tail, keeps_history: bool) -> None:
        """A run with no cache, such as the demo or a log on standard input, keeps no history either."""
        self._tail, self._store = tail, tail.store
        if keeps_history and self._store.cache:
            self._store.history = History(patience=_LOCK_WAIT_SECONDS)
        self._identity = ""
        self._kept_at = 0

    @property
    def problems(self) -> dict[str, str]:
        history = self._store.history
        return {history.path: history.problems[0]} if history and history.problems else {}

    def is_due(self, now: int) -> bool:
        return bool(self._store.unkept) and not self._tail.backlog and abs(now - self._kept_at) >= _PAUSE

    def keep(self, outside: Set[str], now: int) -> None:
        """Sessions `outside` the client's folder never enter its history."""
        store, history = self._store, self._store.history
        if not store.unkept:
            return
        self._kept_at = now
        if history:
            from tokwatch.core.tree.to_history import history_records  # most runs never need it

            self._heed_forgetting(history)
            streams = [self._tail.streams[name] for name in store.unkept if name in self._tail.streams]
            sessions = [Session(self._tail.ledger, name) for name in {s.session for s in streams} - outside]
            kept = [each for session in sessions for each in history_records(session, store.unkept)]
            if history.keep(kept):
                store.unkept.clear()
        else:
            store.unkept.clear()
        store.save()

    def _heed_forgetting(self, history: History) -> None:
        """After `tokwatch forget`, reads the streams afresh, so that forgotten calls are not stored again."""
        if self._identity:
            history.problems.clear()  # they have been shown, and may have been only a passing lock
        before, self._identity = self._identity, history.identity() or self._identity
        if before and before != self._identity and not history.problems:
            streams = self._tail.streams.values()
            deleting = [each.id for each in streams if self._store.sources.of(each).traits.deletes_calls]
            self._store.start_afresh(deleting)
            self._tail.refresh(deleting)
