"""Model calls as compact rows of integers, so that sums and slices run at C speed."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import groupby

from tokwatch.core.events import Label, Usage

TIME, INPUT, WRITE, WRITE_1H, READ, OUTPUT, CONTEXT, SEARCHES, OFFSET, AFTER_COMPACTION, LABEL = range(11)
WIDTH = 11
USAGE = range(INPUT, SEARCHES + 1)


class Calls:
    __slots__ = ("labels", "rows")

    def __init__(self, rows: "array[int] | None" = None, labels: list[Label] | None = None) -> None:
        self.rows = array("q") if rows is None else rows
        self.labels = [] if labels is None else labels

    def __len__(self) -> int:
        return len(self.rows) // WIDTH

    def __reduce__(self) -> tuple[object, ...]:
        return Calls, (self.rows, self.labels)

    def add(self, time: int, usage: Usage, offset: int, after_compaction: bool, label: Label) -> None:
        labels = self.labels
        if label not in labels:
            labels.append(label)
        self.rows.fromlist([time, *usage, offset, after_compaction, labels.index(label)])

    def raise_to(self, index: int, usage: Iterable[int]) -> None:
        """Keep the largest value seen for each field: early lines of a call carry placeholders."""
        start = index * WIDTH + INPUT
        known, seen = self.rows[start : start + len(USAGE)], array("q", usage)
        if known != seen:
            self.rows[start : start + len(USAGE)] = array("q", map(max, known, seen))

    def value(self, index: int, column: int) -> int:
        return self.rows[index * WIDTH + column]

    def usage(self, index: int) -> "array[int]":
        return self.rows[index * WIDTH + INPUT : index * WIDTH + INPUT + len(USAGE)]

    def label(self, index: int) -> Label:
        return self.labels[self.rows[index * WIDTH + LABEL]]

    def column(self, column: int) -> "array[int]":
        return self.rows[column::WIDTH]

    def span(self, start: int, stop: int) -> "Calls":
        return Calls(self.rows[start * WIDTH : stop * WIDTH], self.labels)

    def runs(self) -> Iterator[tuple[Label, "Calls"]]:
        """Stretches of consecutive calls with one label."""
        if len(self.labels) == 1 and self.rows:
            yield self.labels[0], self
            return
        for label, start, stop in stretches(self.column(LABEL)):
            yield self.labels[label], self.span(start, stop)

    def where(self, keep: Iterable[int]) -> "Calls":
        rows = array("q")
        for kept, start, stop in stretches(keep):
            if kept:
                rows += self.rows[start * WIDTH : stop * WIDTH]
        return self if len(rows) == len(self.rows) else Calls(rows, self.labels)

    def between(self, start: float, stop: float) -> "Calls":
        times = self.column(TIME)
        if not times or (start <= min(times) and max(times) < stop):
            return self
        return self.where([start <= time < stop for time in times])

    def first_from(self, time: int) -> int:
        """The index of the first call at or after this time, taking the calls to be in order."""
        return bisect_left(range(len(self)), time, key=lambda index: self.value(index, TIME))

    def first_context(self, backwards: bool = False) -> int:
        """A fork zeroes some of its copies, and those do not count."""
        order = reversed(range(len(self))) if backwards else range(len(self))
        return next(filter(None, (self.value(index, CONTEXT) for index in order)), 0)

    def made_in(self, session: str) -> "Calls":
        own = [label.session == session for label in self.labels]
        return self if all(own) else self.where(map(own.__getitem__, self.column(LABEL)))


def joined(pieces: list[Calls]) -> Calls:
    pieces = [piece for piece in pieces if piece.rows]
    if len(pieces) == 1:
        return pieces[0]
    whole = Calls()
    for piece in pieces:
        rows = piece.rows[:]
        rows[LABEL::WIDTH] = array("q", [label + len(whole.labels) for label in piece.column(LABEL)])
        whole.rows += rows
        whole.labels += piece.labels
    return whole


def tokens_of(calls: Calls) -> int:
    return sum(sum(calls.column(column)) for column in (INPUT, WRITE, READ, OUTPUT))


def stretches(values: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    """Each run of equal values, with its start and stop."""
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, start, stop
        start = stop
