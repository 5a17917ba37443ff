"""Sums over an agent's turns, at a cost for each new turn that does not grow with the length of the run."""

from typing import NamedTuple

from tokwatch.core.judge.costs import Rebuild, find_rebuilds, startup_reads
from tokwatch.core.read.calls import CONTEXT, WIDTH, Calls
from tokwatch.core.tree.prices import Prices
from tokwatch.core.tree.totals import Totals, total

_BLOCK = 256


class Tally(NamedTuple):
    totals: Totals = Totals()
    peak_context: int = 0
    startup_reads: int = 0
    rebuilds: tuple[Rebuild, ...] = ()


class _Head(NamedTuple):
    basis: object
    rows: bytes
    tally: Tally


class Tallies:
    """Keeps the tally of each run's whole blocks of turns, for as long as those stay the same."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._heads: dict[object, _Head] = {}

    def of(self, run: object, turns: Calls, first_context: int) -> Tally:
        cut = max(len(turns) - 1, 0) // _BLOCK * _BLOCK
        if not cut:
            return self._from(0, turns, first_context, Tally())
        basis, head = (cut, turns.labels, first_context), self._heads.get(run)
        if head is None or head.basis != basis or not head.rows.startswith(memoryview(turns.rows)[: cut * WIDTH]):
            calls = turns.span(0, cut)
            head = self._heads[run] = _Head(basis, calls.rows.tobytes(), self._from(0, calls, first_context, Tally()))
        return self._from(cut, turns, first_context, head.tally)

    def _from(self, start: int, turns: Calls, first_context: int, before: Tally) -> Tally:
        rest = turns.span(start, len(turns))
        totals = self._prices.totals(rest)
        return Tally(
            total((before.totals, totals)) if start else totals,
            max(before.peak_context, max(rest.column(CONTEXT), default=0)),
            before.startup_reads + startup_reads(rest, first_context),
            before.rebuilds + find_rebuilds(turns, self._prices, start),
        )
