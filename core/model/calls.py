"""Model calls as compact rows of integers, so that sums and slices run at C speed."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from msgspec import Struct
from msgspec.structs import astuple

TIME, INPUT, WRITE, WRITE_1H, READ, OUTPUT, CONTEXT, SEARCHES, CLIENT_COST, AFTER_COMPACTION, LABEL = range(11)
WIDTH = 11
TURN = "turn"


class Usage(Struct, frozen=True, array_like=True, gc=False):
    """The token counts of one model call. The fields are in the order of the `Calls` columns INPUT to CLIENT_COST."""

    input: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of the write that is kept for an hour
    cache_read: int = 0
    output: int = 0
    context: int = 0
    searches: int = 0
    client_cost: int = 0  # billionths of a dollar, where the client logs a price


class CallInfo(Struct, frozen=True, array_like=True, gc=False):
    """A model call's model, settings and session. It is stored once for the many calls that share it."""

    model: str
    effort: str = ""
    fast: bool = False  # Claude's fast mode, or the priority tier
    regional: bool = False
    session: str = ""  # the session that made the call, where the record tells
    kind: str = TURN  # anything else is spend beside the turns: "compaction", "advisor", "declined"
    cache_miss: str = ""  # the provider's own reason for not reading the cache
    flex: bool = False  # the slower, cheaper tier


class Calls:
    """A table of model calls, with a row of WIDTH integers for each."""

    __slots__ = ("ids", "labels", "rows")

    def __init__(
        self, rows: "array[int] | None" = None, labels: list[CallInfo] | None = None, ids: list[str] | None = None
    ) -> None:
        self.rows = array("q") if rows is None else rows
        self.labels = [] if labels is None else labels
        self.ids = [] if ids is None else ids  # one for each row in calls that come from the ledger; otherwise none

    def __len__(self) -> int:
        return len(self.rows) // WIDTH

    def add(self, time: int, usage: Usage, label: CallInfo, after_compaction: bool = False) -> None:
        try:
            label_number = self.labels.index(label)
        except ValueError:
            label_number = len(self.labels)
            self.labels.append(label)
        self.rows.fromlist([time, *astuple(usage), after_compaction, label_number])

    def replace(self, index: int, usage: Usage, label: CallInfo) -> None:
        """Overwrites the token counts and the label of the call at `index`, keeping its time."""
        self.add(self.value(index, TIME), usage, label, bool(self.value(index, AFTER_COMPACTION)))
        self.rows[index * WIDTH : (index + 1) * WIDTH] = self.rows[-WIDTH:]
        del self.rows[-WIDTH:]

    def value(self, index: int, column: int) -> int:
        return self.rows[index * WIDTH + column]

    def usage(self, index: int) -> Usage:
        return Usage(*self.rows[index * WIDTH + INPUT : index * WIDTH + CLIENT_COST + 1])

    def summed(self) -> Usage:
        return Usage(*[sum(self.rows[column::WIDTH]) for column in range(INPUT, CLIENT_COST + 1)])

    def label(self, index: int) -> CallInfo:
        return self.labels[self.rows[index * WIDTH + LABEL]]

    def column(self, column: int) -> "array[int]":
        return self.rows[column::WIDTH]

    def with_column(self, column: int, values: list[int]) -> "Calls":
        rows = self.rows[:]
        rows[column::WIDTH] = array("q", values)
        return Calls(rows, self.labels)

    def span(self, start: int, stop: int) -> "Calls":
        return Calls(self.rows[start * WIDTH : stop * WIDTH], self.labels, self.ids[start:stop])

    def runs(self) -> Iterator[tuple[CallInfo, "Calls"]]:
        """Yields (label, calls) for each run of consecutive calls with the same label: model, settings and session."""
        if len(self.labels) == 1 and self.rows:
            yield self.labels[0], self
            return
        for label, start, stop in equal_runs(self.column(LABEL)):
            yield self.labels[label], self.span(start, stop)

    def where(self, keep: Iterable[int]) -> "Calls":
        some = Calls(labels=self.labels)
        for kept, start, stop in equal_runs(keep):
            if kept:
                some.rows += self.rows[start * WIDTH : stop * WIDTH]
                some.ids += self.ids[start:stop]
        return self if len(some) == len(self) else some

    def where_label(self, wanted: Callable[[CallInfo], bool]) -> "Calls":
        keep = [wanted(label) for label in self.labels]
        if all(keep):
            return self
        return self.where(map(keep.__getitem__, self.column(LABEL))) if any(keep) else Calls()

    def made_in(self, session: str) -> "Calls":
        return self.where_label(lambda label: label.session == session)

    def turns(self) -> "Calls":
        return self.where_label(lambda label: label.kind == TURN)

    def between(self, start: float, stop: float) -> "Calls":
        times = self.column(TIME)
        if not times or (start <= min(times) and max(times) < stop):
            return self
        return self.where([start <= time < stop for time in times])

    def first_from(self, time: int) -> int:
        """Returns the index of the first call at or after this time. The calls must be in order."""
        return bisect_left(range(len(self)), time, key=lambda index: self.value(index, TIME))

    def last_context(self) -> int:
        return self.value(-1, CONTEXT) if self.rows else 0


def joined(pieces: Iterable[Calls]) -> Calls:
    pieces = [piece for piece in pieces if piece.rows]
    if len(pieces) == 1:
        return pieces[0]
    whole = Calls()
    for piece in pieces:
        rows = piece.rows[:]
        rows[LABEL::WIDTH] = array("q", [label + len(whole.labels) for label in piece.column(LABEL)])
        whole.rows += rows
        whole.labels += piece.labels
        whole.ids += piece.ids
    return whole


def tokens_of(calls: Calls) -> int:
    return sum(sum(calls.column(column)) for column in (INPUT, WRITE, READ, OUTPUT))


def equal_runs(values: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    """Yields the value, start index and stop index of each run of equal values."""
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield value, start, stop
        start = stop
