"""Builds the view of one session from its transcripts: a session on screen, or an earlier one that /clear ended."""

from collections.abc import Callable, Sequence, Set

from tokwatch.core.assess.assessor import Assessor, ViewInputs
from tokwatch.core.assess.plan_progress import plan_across_clear
from tokwatch.core.live.earlier import EarlierSession, EarlierSessions
from tokwatch.core.live.reading import LedgerReader
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.events import OWN
from tokwatch.core.model.limits import Meter, counts_against, is_account_wide
from tokwatch.core.model.runaways import Runaway
from tokwatch.core.model.snapshot import SessionChain, SessionView
from tokwatch.core.model.streams import CONTROLLER, AgentKey, Stream, agent_key
from tokwatch.core.model.totals import total
from tokwatch.core.sources.known import Sources
from tokwatch.core.sources.protocol import Source
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import AgentInStream, Ledger
from tokwatch.core.tree.presence import SessionLiveness, presence
from tokwatch.core.tree.session import Session
from tokwatch.core.words import MINUTE

_SECOND_LOOK_AFTER = 5 * MINUTE
_AGENT_MAY_BE_SILENT_FOR = 30 * MINUTE


class WatchedSession:
    def __init__(self, session: str, source: Source, assessor: Assessor) -> None:
        self.id, self.source = session, source
        self.streams: Sequence[Stream] = ()
        self.presence = SessionLiveness(False)
        self._assessor = assessor
        self._active: tuple[str, ...] = ()
        self.earlier = EarlierSessions(session)
        self.respawning: Runaway | None = None  # in its project
        self._knows_predecessor = False
        self._second_look_at: int | None = 0  # zero until it is planned, None once it is done

    def list_streams(self, ledger: Ledger) -> bool:
        """Lists the session's streams again, and returns whether the list has changed."""
        # A fork's own total may go on from its original's, which then has to be read too.
        copies = (ledger.last_copy(part) for part in self._controller_parts(ledger) if part.stream_log.totals)
        originals = {session for _, session in filter(None, copies)}
        before, self.streams = self.streams, self.source.streams(self.id, originals)
        return self.streams != before

    def find_predecessor(self, ledger: Ledger) -> None:
        """Finds the session whose /clear began this one. It retries until the first turn, as files may lag."""
        parts = self._controller_parts(ledger)
        if parts and not self._knows_predecessor:
            self._knows_predecessor = any(part.log.turn_count for part in parts)
            self.earlier.set_predecessor(self._predecessor(ledger))

    def recheck_earlier_once(self, ledger: Ledger, now: int) -> None:
        """Reads the earlier sessions again after five minutes, in case their files were still being copied in."""
        if self._second_look_at == 0:
            self._second_look_at = now + _SECOND_LOOK_AFTER
        elif self._second_look_at is not None and now >= self._second_look_at:
            self._second_look_at = None
            self.earlier.read_again(self._predecessor(ledger))

    def _predecessor(self, ledger: Ledger) -> str:
        """Returns the id of the session whose /clear began this one, or "". A fork has none: it only copied one."""
        is_a_fork = any(map(ledger.last_copy, self._controller_parts(ledger)))
        return "" if is_a_fork else self.source.predecessor(self.id)

    def _controller_parts(self, ledger: Ledger) -> Sequence[AgentInStream]:
        return ledger.parts.get(agent_key(self.id, CONTROLLER), ())

    def active_streams(self, ledger: Ledger) -> list[str]:
        """Returns the ids of the streams that are likely to change."""
        own = [stream for stream in ledger.streams.get(self.id, ()) if not stream.agent]
        for key in (agent_key(self.id, agent) for agent in self._active):
            own += [*(part.stream for part in ledger.parts.get(key, ())), *ledger.facts.get(key, ())]
        return [stream.id for stream in own]

    def view(
        self,
        ledger: Ledger,
        touched: Set[AgentKey],
        clients: Sequence[ClientProcess],
        live: frozenset[str],
        now: int,
        outside: ViewInputs,
    ) -> SessionView:
        logs = [part.stream_log for part in self._controller_parts(ledger) if part.stream.kind == "controller"]
        exited = bool(logs) and max(logs, key=lambda log: log.version.modified).agents[OWN].exited
        self.presence = presence(clients, ledger.last_active.get(self.id, 0), exited, now)
        self.presence = self.presence._replace(live_elsewhere=live - {self.id})
        view = self._assessor.assess(
            ledger, touched, self.presence, now, outside._replace(cleared_from=self.earlier.last_context)
        )
        self._active = view.active
        view = view._replace(meter=_relevant_limits(outside.meter, view), client=self.presence.client)
        if not self.earlier.ids:
            return view
        sessions, totals = (*self.earlier.ids, self.id), total((self.earlier.totals, view.totals))
        saved_so_far = self._assessor.saved_so_far
        run = SessionChain(sessions, totals, saved_so_far.tokens, saved_so_far.cost)
        return view._replace(run=run, plan=plan_across_clear(self.earlier.plan, view.plan))


def _relevant_limits(meter: Meter, session: SessionView) -> Meter:
    """Keeps only the usage limits that apply to the session's models, or that have blocked one of its agents."""
    rows = [session.rows[agent] for agent in session.active]
    models = {row.model for row in rows if row.model} or {""}
    refused_by = {row.limit.window for row in rows if row.limit}
    limits = tuple(
        limit
        for limit in meter.limits
        if limit.window in refused_by or any(counts_against(limit.window, model) for model in models)
    )
    return Meter(limits, meter.shares if any(is_account_wide(limit.window) for limit in limits) else None)


class EarlierReader:
    """Reads the totals of the earlier sessions that a /clear has ended.

    It opens its own sources, as the monitor's would go on checking the files of every session that they had seen.
    """

    def __init__(self, latest: WatchedSession, store: Store, watch: Callable[[str, Source], WatchedSession]) -> None:
        self._sources, self._cache, self._watch = Sources(store.sources.homes), store.cache, watch
        transcript = latest.streams[0]
        self._source = self._sources.of(transcript)
        self._source.session_at(transcript.id)  # it may lie outside the config folder

    def read(self, session: str, now: int) -> EarlierSession:
        watched, reader = self._watch(session, self._source), LedgerReader(Store(self._sources, self._cache))
        while watched.list_streams(reader.ledger):
            reader.read_all(watched.streams)
        reader.store.save()
        watched.find_predecessor(reader.ledger)
        view = watched.view(reader.ledger, frozenset(), (), frozenset(), now, ViewInputs())
        last_context = view.controller.context if view.controller.turns.rows else None
        if Session(reader.ledger, session).controller.log.just_compacted:
            last_context = 0
        unfinished = [
            row
            for row in view.rows.values()
            if row.role != "controller" and row.state != "done" and now < row.since + _AGENT_MAY_BE_SILENT_FOR
        ]
        logs = reader.store.logs
        versions = {
            stream: logs[stream.id].version
            for row in unfinished
            for stream, _ in row.streams
            if stream.session == session and stream.id in logs
        }
        until = max((row.since for row in unfinished), default=0) + _AGENT_MAY_BE_SILENT_FOR
        return EarlierSession(
            session, watched.earlier.predecessor, view.totals, last_context, versions, until, view.plan
        )
