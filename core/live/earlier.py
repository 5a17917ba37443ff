"""Reads a session that a /clear has ended, as `show` does."""

from collections.abc import Callable

from tokwatch.core.live.run import Earlier
from tokwatch.core.live.tail import Tail
from tokwatch.core.live.watched import WatchedSession
from tokwatch.core.model.limits import Meter
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.tree.session import Session
from tokwatch.core.words import MINUTE

_AGENT_MAY_BE_SILENT_FOR = 30 * MINUTE


class EarlierReader:
    """It has sources of its own, because a source remembers and checks the files of every session that it has seen."""

    def __init__(self, latest: WatchedSession, store: Store, watch: Callable[[str, Source], WatchedSession]) -> None:
        self._sources, self._cache, self._watch = Sources(store.sources.homes), store.cache, watch
        transcript = latest.streams[0]
        self._source = self._sources.of(transcript)
        self._source.session_at(transcript.id)  # it may lie outside the config folder

    def read(self, session: str, now: int) -> Earlier:
        watched, tail = self._watch(session, self._source), Tail(Store(self._sources, self._cache))
        while watched.list_streams(tail.ledger):
            tail.read_all(watched.streams)
        tail.store.save()
        watched.find_predecessor(tail.ledger)
        view = watched.view(tail.ledger, frozenset(), (), frozenset(), now, Meter())
        last_context = view.controller.context if view.controller.turns.rows else None
        if Session(tail.ledger, session).controller.log.just_compacted:
            last_context = 0
        unfinished = [
            row
            for row in view.rows.values()
            if row.role != "controller" and row.state != "done" and now < row.since + _AGENT_MAY_BE_SILENT_FOR
        ]
        logs = tail.store.logs
        versions = {
            stream: logs[stream.id].version
            for row in unfinished
            for stream, _ in row.streams
            if stream.session == session and stream.id in logs
        }
        until = max((row.since for row in unfinished), default=0) + _AGENT_MAY_BE_SILENT_FOR
        return Earlier(session, watched.earlier.predecessor, view.totals, last_context, versions, until, view.plan)
