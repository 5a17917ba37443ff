"""Sums the tokens, cost and plan progress of the chain of sessions that led to this one through /clear."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tokwatch.core.assess.plan_progress import plan_across_clear
from tokwatch.core.model.snapshot import PlanStatus
from tokwatch.core.model.streams import Stream, Version
from tokwatch.core.model.totals import Totals, total

_SESSIONS_AT_A_TIME = 10


class EarlierSession(NamedTuple):
    id: str
    predecessor: str
    totals: Totals
    last_context: int | None  # None if it made no turn; zero if a compaction has left it unknown
    unfinished: Mapping[Stream, Version]  # of agents that may still add to its totals
    unfinished_until: int
    plan: PlanStatus | None


class EarlierSessions:
    def __init__(self, session: str) -> None:
        self._session = session
        self.predecessor = ""
        self.has_backlog = False  # the chain of sessions has to be followed again
        self._known: dict[str, EarlierSession] = {}  # by id, those that need no reading
        self._unfinished: list[EarlierSession] = []
        self.ids: tuple[str, ...] = ()  # oldest first. This and the next three are set once the chain is whole.
        self.totals = Totals()
        self.last_context = 0
        self.plan: PlanStatus | None = None  # the latest plan of any of them

    def set_predecessor(self, predecessor: str) -> None:
        if predecessor != self.predecessor:
            self.predecessor, self.has_backlog = predecessor, bool(predecessor)
            if not predecessor:
                self._sum_up({})

    def inherit(self, others: Iterable["EarlierSessions"]) -> None:
        """Copies the sessions that other instances have read, so after a /clear only the one just ended is read."""
        for other in others:
            self._known |= other._known

    def reread_changed(self, version: Callable[[Stream], Version], now: int) -> None:
        """Marks an earlier session to be read again if one of its unfinished agents has written more."""
        for earlier in (each for each in self._unfinished if now < each.unfinished_until):
            if any(version(stream) != seen for stream, seen in earlier.unfinished.items()):
                self._known.pop(earlier.id, None)
                self.has_backlog = True

    def read_again(self, predecessor: str) -> None:
        self.set_predecessor(predecessor)
        self._known, self.has_backlog = {}, bool(predecessor)

    def read_backlog(self, read: Callable[[str], EarlierSession], at_once: bool) -> None:
        """Reads the sessions before each /clear (a few a call, unless `at_once`), and sums them once all are read."""
        chain: dict[str, EarlierSession] = {}  # newest first
        session, reads, self._unfinished = self.predecessor, 0, []
        while session and session != self._session and session not in chain:
            if session not in self._known:
                if reads == _SESSIONS_AT_A_TIME and not at_once:
                    return
                self._known[session] = read(session)
                reads += 1
            chain[session] = self._known[session]
            session = chain[session].predecessor
        self._sum_up(chain)

    def _sum_up(self, by_id: dict[str, EarlierSession]) -> None:
        self._known, self.has_backlog, chain = by_id, False, by_id.values()
        self.ids, self.totals = tuple(reversed(by_id)), total(earlier.totals for earlier in chain)
        self.last_context = next((each.last_context for each in chain if each.last_context is not None), 0)
        self.plan = None
        for earlier in reversed(chain):
            self.plan = plan_across_clear(self.plan, earlier.plan) or self.plan
        self._unfinished = [earlier for earlier in chain if earlier.unfinished]
