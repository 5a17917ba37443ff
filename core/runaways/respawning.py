"""The `respawning` rule: sessions of one project that start again and again with one prompt, and change nothing."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.costs.prices import Prices
from tokwatch.core.model.runaways import Runaway
from tokwatch.core.model.streams import CONTROLLER
from tokwatch.core.model.totals import Totals, total
from tokwatch.core.projects import checkout_of
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.sources.protocol import SessionInfo
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import read_ledger
from tokwatch.core.tree.session import Session
from tokwatch.core.words import HOUR

WITHIN = HOUR
_LARGEST_RESPAWN = 4 << 20  # bytes of its first transcript; a longer session is not worth reading for this
_MOST_READ = 500  # sessions


Job = tuple[str, int]  # a project's folder, and the key of a whole first prompt


class RespawnCandidate(NamedTuple):
    """One session as the `respawning` rule sees it: its start, project, first prompt, spend and if it made progress."""

    time: int
    session: str
    job: Job
    spent: Totals
    made_progress: bool  # beyond its first prompt


class Series(NamedTuple):
    runaway: Runaway
    job: Job
    sessions: list[str]


class StartReader:
    """Reads sessions' first prompts and spend, to detect respawning. It rereads one only if its file has changed."""

    def __init__(self, home: Home, cache: Cache | None, prices: Prices, threshold: int) -> None:
        self._sources = Sources([home])  # its own, because a source goes on checking every session that it has seen
        self._source, self._cache, self._prices, self._threshold = self._sources.first, cache, prices, threshold
        self._starts: dict[tuple[str, SessionInfo], RespawnCandidate | None] = {}

    def series_near(self, cwd: str, modified: int) -> list[Series]:
        """Returns the project's ongoing series of respawned sessions, among those written around `modified`."""
        project, sessions = checkout_of(cwd), self._source.sessions()
        if not could_respawn(sessions, modified, self._threshold):
            return []
        starts, earliest, latest = [], modified, modified
        for info in sorted(sessions, key=lambda each: abs(each.modified - modified))[:_MOST_READ]:
            if not earliest - WITHIN <= info.modified <= latest + WITHIN:
                continue
            if (project, info) not in self._starts:
                is_ours = checkout_of(self._source.preview(info.id).cwd) == project
                self._starts[project, info] = self._read_start(info.id) if is_ours else None
            if start := self._starts[project, info]:
                starts.append(start)
                if not start.made_progress:
                    earliest, latest = min(earliest, info.modified), max(latest, info.modified)
        return [series for series in respawn_series(starts, self._threshold) if series.runaway.is_open]

    def _read_start(self, session_id: str) -> RespawnCandidate | None:
        streams = [each for each in self._source.streams(session_id) if each.session == session_id]
        with suppress(OSError):
            if any(self._source.version(each).size > _LARGEST_RESPAWN for each in streams if each.kind == "controller"):
                return None
        store = Store(self._sources, self._cache)
        start = start_of(Session(read_ledger(store, streams), session_id), self._prices)
        store.save()
        return start


def start_of(session: Session, prices: Prices) -> RespawnCandidate | None:
    """Sums up a session for the `respawning` rule. None if it has no call or prompt, or is too long to be a respawn."""
    spent = total(prices.totals(calls) for agent in session.agents for calls in (agent.calls.turns, agent.calls.side))
    log = session.stream_log
    if not (spent.calls and session.prompt_key and log) or log.version.size > _LARGEST_RESPAWN:
        return None
    milestones = [agent.milestones() for agent in session.agents]
    made_progress = len(milestones[0].requests) > 1 or any(each.changes for each in milestones)
    job = checkout_of(session.cwd), session.prompt_key
    return RespawnCandidate(session.controller.started, session.id, job, spent, made_progress)


def could_respawn(sessions: Iterable[SessionInfo], modified: int, threshold: int) -> bool:
    """A quick check, opening no file: whether enough sessions were written around `modified` to be respawning."""
    return 0 < threshold <= sum(abs(each.modified - modified) <= 2 * WITHIN for each in sessions)


def respawn_series(starts: Iterable[RespawnCandidate], threshold: int) -> list[Series]:
    """Groups sessions with the same project and prompt into series. An hour's gap or any progress ends a series."""
    runs: dict[Job, list[list[RespawnCandidate]]] = {}
    for start in sorted(starts):
        own = runs.setdefault(start.job, [[]])
        if start.made_progress or (own[-1] and start.time - own[-1][-1].time > WITHIN):
            own.append([])
        if not start.made_progress:
            own[-1].append(start)
    found = []
    for job, own in runs.items() if threshold else ():
        for run in own:
            pairs = zip(run, run[threshold - 1 :], strict=False)
            if raised := next((later.time for first, later in pairs if later.time - first.time <= WITHIN), 0):
                about = run[0].time, raised, run[-1].time, total(start.spent for start in run), len(run), run is own[-1]
                found.append(Series(Runaway("respawning", CONTROLLER, *about), job, [start.session for start in run]))
    return found
