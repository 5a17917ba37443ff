"""Sums of calls, in tokens and dollars."""

from collections.abc import Iterable
from typing import NamedTuple


class Totals(NamedTuple):
    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    unpriced_calls: int = 0
    input_cost: float = 0
    write_cost: float = 0
    read_cost: float = 0
    output_cost: float = 0
    search_cost: float = 0
    client_cost: float = 0  # as the client logged it, for models with no known price; it is not split by kind

    @property
    def tokens(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output

    @property
    def cost(self) -> float | None:
        """The cost in dollars, or None if there were calls and none of them could be priced."""
        priced = self.input_cost + self.write_cost + self.read_cost + self.output_cost + self.search_cost
        priced += self.client_cost
        return None if self.unpriced_calls and self.unpriced_calls >= self.calls and not priced else priced

    @property
    def partly_priced(self) -> bool:
        return self.unpriced_calls > 0 and self.cost is not None


def total(many: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*many, strict=True)))


def median(values: Iterable[float]) -> float:
    """Returns the median, or zero for no values. The statistics module is too slow to import for the status line."""
    ordered = sorted(values)
    if len(ordered) % 2:
        return ordered[len(ordered) // 2]
    return (ordered[len(ordered) // 2 - 1] + ordered[len(ordered) // 2]) / 2 if ordered else 0
