"""The figures of the sessions that came before a /clear."""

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
        self._next = ""  # the next session of the chain to read
        self.predecessor = ""
        self._chain: dict[str, EarlierSession] = {}  # newest first
        self._known: dict[str, EarlierSession] = {}  # read before, and perhaps part of the chain
        self._unfinished: list[EarlierSession] = []
        self.ids: tuple[str, ...] = ()  # oldest first. This and the next three are set once the chain is whole.
        self.totals = Totals()
        self.last_context = 0
        self.plan: PlanStatus | None = None  # the latest plan of any of them

    @property
    def has_backlog(self) -> bool:
        return bool(self._next)

    def set_predecessor(self, predecessor: str) -> None:
        if predecessor != self.predecessor:
            self.predecessor = predecessor
            self._restart_chain()

    def inherit(self, others: Iterable["EarlierSessions"]) -> None:
        """Reuses the sessions that others have read, so that after a /clear only the one just ended needs reading."""
        for other in others:
            self._known |= other._chain

    def reread_changed(self, version: Callable[[Stream], Version], now: int) -> None:
        self._unfinished = [earlier for earlier in self._unfinished if now < earlier.unfinished_until]
        changed = [
            earlier.id
            for earlier in self._unfinished
            if any(version(stream) != seen for stream, seen in earlier.unfinished.items())
        ]
        if changed:
            self._restart_chain()
            for session in changed:
                self._known.pop(session, None)

    def read_again(self, predecessor: str) -> None:
        self.predecessor = predecessor
        self._restart_chain()
        self._known = {}

    def read_backlog(self, read: Callable[[str], EarlierSession], at_once: bool) -> None:
        reads = 0
        while self._next and (at_once or reads < _SESSIONS_AT_A_TIME):
            earlier = self._known.get(self._next)
            if earlier is None:
                earlier = read(self._next)
                reads += 1
            self._chain[earlier.id] = earlier
            is_a_cycle = earlier.predecessor in self._chain or earlier.predecessor == self._session
            self._next = "" if is_a_cycle else earlier.predecessor
        if not self._next:
            self._known = {}
            self._sum_up()

    def _restart_chain(self) -> None:
        self._known |= self._chain
        self._chain, self._unfinished, self._next = {}, [], self.predecessor
        if not self._next:
            self._sum_up()

    def _sum_up(self) -> None:
        chain = self._chain.values()
        self.ids, self.totals = tuple(reversed(self._chain)), total(earlier.totals for earlier in chain)
        self.last_context = next((each.last_context for each in chain if each.last_context is not None), 0)
        self.plan = None
        for earlier in reversed(chain):
            self.plan = plan_across_clear(self.plan, earlier.plan) or self.plan
        self._unfinished = [earlier for earlier in chain if earlier.unfinished]
