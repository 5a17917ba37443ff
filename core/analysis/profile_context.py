"""An agent's context as a stack of pieces, oldest first. A charge touches two pieces, however many it covers."""

from bisect import bisect_right

from msgspec import Struct

from tokwatch.core.analysis.profile_tally import Path, Sum


class Piece(Struct, gc=False):
    path: Path
    tokens: int
    sum: Sum
    # What this piece and all below it still owe for each of their tokens. It is handed down when the piece goes.
    calls: int = 0
    rate: float = 0


class Context:
    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[Piece] = []
        self._ends: list[int] = []

    def push(self, piece: Piece) -> None:
        self.size += piece.tokens
        self._pieces.append(piece)
        self._ends.append(self.size)

    def charge(self, first: int, calls: int, rate: float) -> None:
        """Charges each of the first so many tokens."""
        whole = bisect_right(self._ends, first)
        if whole:
            piece = self._pieces[whole - 1]
            piece.calls += calls
            piece.rate += rate
            first -= self._ends[whole - 1]
        if first:
            partly = self._pieces[whole].sum
            partly.tokens += first * calls
            partly.cost += first * rate

    def cut_to(self, size: int) -> list[tuple[Path, int]]:
        """Settles and returns what lay beyond that size, oldest first."""
        pieces, cut = self._pieces, []
        calls, rate = 0, 0.0
        while self.size > size:
            piece = pieces.pop()
            self._ends.pop()
            calls += piece.calls
            rate += piece.rate
            self.size -= piece.tokens
            tokens = piece.tokens
            if self.size < size:  # its beginning stays
                tokens -= size - self.size
                self.push(Piece(piece.path, size - self.size, piece.sum))
            piece.sum.tokens += tokens * calls
            piece.sum.cost += tokens * rate
            cut.append((piece.path, tokens))
        if pieces:
            pieces[-1].calls += calls
            pieces[-1].rate += rate
        return cut[::-1]
