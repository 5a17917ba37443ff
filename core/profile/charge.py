"""Attributes each context token to the file, tool or prompt that added it, once for every call that sent it."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import Struct

from tokwatch.core.costs.prices import Prices, Rates
from tokwatch.core.detail.feed import CHARACTERS_PER_TOKEN, FeedReader
from tokwatch.core.model.calls import CONTEXT, INPUT, READ, TIME, TURN, WRITE, WRITE_1H, Calls
from tokwatch.core.model.profile import OTHER, OWN_PARTS, START_UP, ToolCallOrigin
from tokwatch.core.model.snapshot import SessionView
from tokwatch.core.profile.arrivals import REMINDERS, SUMMARY, ContextArrivals, ProfileTurn
from tokwatch.core.profile.tree import ENOUGH, LARGE, LargeResults, Path, Profile, ProfileSum, ProfileTally
from tokwatch.core.store.undone import UNDONE

Shares = Sequence[tuple[Path, int]]

DELETED = (OTHER, "sessions whose transcripts are gone")
NOT_ITEMISED = (START_UP, "not itemised by the client")
_INHERITED = (OTHER, "inherited by forks")
_UNEXPLAINED = (OTHER, "growth with no record")
_UNDONE = (OTHER, "undone turns")
_SMALL_DROP = 20  # one of less than this fraction of the context


class ContextPiece(Struct, gc=False):
    """A run of consecutive context tokens that came from one source, such as a tool result."""

    path: Path
    tokens: int
    sum: ProfileSum
    # What this piece and all below it still owe for each of their tokens. It is handed down when the piece goes.
    calls: int = 0
    rate: float = 0


class ContextStack:
    """An agent's context as a stack of token runs, built so that billing a call to all of them takes one step."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[ContextPiece] = []
        self._ends: list[int] = []

    def push(self, piece: ContextPiece) -> None:
        self.size += piece.tokens
        self._pieces.append(piece)
        self._ends.append(self.size)

    def charge(self, first: int, calls: int, rate: float) -> None:
        """Bills each of the first `first` tokens of the context: it was sent `calls` times, for `rate` dollars."""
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
        """Truncates the context to `size`, adds the cut tokens' costs to their sums, and returns them oldest first."""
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
                self.push(ContextPiece(piece.path, size - self.size, piece.sum))
            piece.sum.tokens += tokens * calls
            piece.sum.cost += tokens * rate
            cut.append((piece.path, tokens))
        if pieces:
            pieces[-1].calls += calls
            pieces[-1].rate += rate
        return cut[::-1]


class _PricedCall(Struct, gc=False):
    id: str
    time: int
    kind: str
    tokens: int  # of its context: plain input, cache writes and cache reads
    write: int
    read: int
    rates: Rates | None
    write_rate: float = 0  # the mean over both lifetimes
    context_cost: float = 0  # in dollars, of `tokens`


def session_profile(
    session: SessionView, agents: Sequence[str], reader: FeedReader, prices: Prices, single_calls: bool = False
) -> Profile:
    """Builds the context profile of these agents. Calls made in other sessions count only for a single agent."""
    tally, is_whole = ProfileTally(), session.rows.keys() <= set(agents)
    origins: dict[Path, tuple[str, ToolCallOrigin]] = {}
    for row in (session.rows[agent] for agent in agents):
        arrivals = ContextArrivals(row.id if single_calls else "", row.copied_turns)
        for stream, found in groupby(reader.events_of(row), lambda pair: pair[0]):
            arrivals.take(stream, (event for _, event in found))
        calls = [each.made_in(session.id) if is_whole or len(agents) > 1 else each for each in (row.turns, row.side)]
        charge_agent(tally, arrivals.turns, calls, row.is_fork, prices)
        origins |= arrivals.origins
    if is_whole and (beside := session.unattributed).tokens:
        cost = beside.input_cost + beside.write_cost + beside.read_cost
        tally.at((OTHER, "calls known only from a total")).add(ProfileSum(beside.tokens - beside.output, cost))
        tally.unpriced_calls += beside.unpriced_calls
    return tally.profile(origins)


def charge_agent(
    tally: ProfileTally,
    turns: list[ProfileTurn],
    calls: Sequence[Calls],
    is_fork: bool,
    prices: Prices,
    has_gaps: bool = False,
) -> None:
    """Attributes one agent's `calls` to what filled its context, in `tally`. `turns` must be all its logged turns.

    `has_gaps` means that one of the agent's transcripts has been deleted.
    """
    turns = _merge_empty_turns(turns)
    every = [call for some in calls for call in _priced_calls(some, prices)]
    tally.unpriced_calls += sum(call.rates is None for call in every)
    own_calls = {call.id: call for call in every if call.kind in (TURN, UNDONE)}
    beside = deque(sorted((call for call in every if call.kind not in (TURN, UNDONE)), key=lambda call: call.time))
    replay = _ContextReplay(tally, _INHERITED if is_fork else NOT_ITEMISED)
    for index, turn in enumerate(turns):
        while index and beside and beside[0].time < turn.time:
            replay.charge(beside.popleft())
        replay.replay_turn(turn, turns[index - 1] if index else None, own_calls.pop(turn.call_id, None))
    while turns and beside:
        replay.charge(beside.popleft())
    replay.finish()
    for call in (*own_calls.values(), *beside):  # what is left has no place in a transcript
        path = _UNDONE if call.kind in (TURN, UNDONE) else _side_call_path(call)
        tally.at(DELETED if has_gaps else path).add(ProfileSum(call.tokens, call.context_cost))


def _side_call_path(call: _PricedCall) -> Path:
    return OTHER, f"{call.kind} calls"


def _merge_empty_turns(turns: list[ProfileTurn]) -> list[ProfileTurn]:
    """Drops the turns that logged no context size, and moves what arrived before each to the following turn."""
    for before, turn in pairwise(turns):
        if not before.context:
            turn.arrivals, turn.uses = before.arrivals + turn.arrivals, before.uses + turn.uses
            turn.after_compaction |= before.after_compaction
    return [turn for turn in turns if turn.context]


def _priced_calls(calls: Calls, prices: Prices) -> Iterator[_PricedCall]:
    for label, run in calls.runs():
        columns = map(run.column, (TIME, CONTEXT, INPUT, WRITE, WRITE_1H, READ))
        for call_id, time, context, plain, write, write_1h, read in zip(run.ids, *columns, strict=True):
            rates = prices.rates(label, time, context)
            call = _PricedCall(call_id, time, label.kind, plain + write + read, write, read, rates)
            if rates and write:
                for_an_hour = write_1h / write
                call.write_rate = rates.cache_write * (1 - for_an_hour) + rates.cache_write_1h * for_an_hour
            if rates:
                call.context_cost = plain * rates.input + write * call.write_rate + read * rates.cache_read
            yield call


class _ContextReplay:
    """Reconstructs what was in one agent's context, turn by turn, and bills each call to those contents."""

    def __init__(self, tally: ProfileTally, remainder: Path) -> None:
        self._tally, self._remainder, self._context = tally, remainder, ContextStack()
        self._start_up: dict[Path, int] = {}  # tokens of each part that the first turn had
        self._loaded: dict[Path, int] = {}  # and of those that came later too
        self._large: list[tuple[Path, int, ProfileSum]] = []  # each with its size
        self._is_charged = False

    def replay_turn(self, turn: ProfileTurn, before: ProfileTurn | None, call: _PricedCall | None) -> None:
        if before is None:
            new = self._split_first_context(turn)
        elif turn.after_compaction:
            new = self._split_after_compaction(turn)
        elif turn.context < self._context.size:
            new = self._split_after_drop(turn, before)
        else:
            new = _attribute_growth(turn, before, turn.context - self._context.size)
        for path, tokens in new:
            if not tokens:
                continue
            own = carried = self._tally.at(path)
            if tokens >= LARGE and path[0] not in OWN_PARTS:  # a large result is summed by itself first
                self._large.append((path, tokens, carried := ProfileSum()))
            self._context.push(ContextPiece(path, tokens, carried))
            if path[0] == START_UP:
                self._loaded[path] = max(self._loaded.get(path, 0), tokens)
            elif call:
                own.times += 1
                own.size += tokens
        if call:
            self.charge(call)
            self._tally.uses.update(turn.uses)

    def charge(self, call: _PricedCall) -> None:
        context, tokens, rates = self._context, call.tokens, call.rates
        self._is_charged = True
        if rates and tokens == context.size:
            # The cache holds how a request begins: what was read comes first, then what was written, then plain input.
            context.charge(tokens, 1, rates.input)
            context.charge(call.read + call.write, 0, call.write_rate - rates.input)
            context.charge(call.read, 0, rates.cache_read - call.write_rate)
        elif tokens:
            # One reply may have taken several requests, each with the context. A call beside the turns took one.
            rate, passes = call.context_cost / tokens, tokens // context.size if call.kind == TURN else 0
            rest = min(tokens - passes * context.size, context.size)
            context.charge(context.size, passes, passes * rate)
            context.charge(rest, 1, rate)
            if beyond := tokens - passes * context.size - rest:
                self._tally.at(_side_call_path(call)).add(ProfileSum(beyond, beyond * rate))

    def finish(self) -> None:
        self._context.cut_to(0)
        for path, size, carried in self._large:
            if carried.tokens:
                spare = 1 - ENOUGH / size
                saved = round(carried.tokens * spare), carried.cost * spare
                carried.large = LargeResults(1, size, size, carried.tokens, *saved)
                self._tally.at(path).add(carried)
        for path, tokens in self._loaded.items() if self._is_charged else ():
            self._tally.at(path).add(ProfileSum(times=1, size=tokens))

    def _split_first_context(self, turn: ProfileTurn) -> Shares:
        """Divides the first turn's context tokens among what was loaded before it, estimating from character counts."""
        sizes: dict[Path, int] = defaultdict(int)
        for path, size in turn.arrivals:
            sizes[path] += size
        shares, rest = _estimate_tokens(list(sizes.items()), turn.context)
        shares = sorted([(self._remainder, rest), *shares], key=lambda share: share[0][0] != START_UP)
        self._start_up = {path: tokens for path, tokens in shares if path[0] == START_UP}
        return shares

    def _split_after_compaction(self, turn: ProfileTurn) -> Shares:
        """Rebuilds the context after a compaction: start-up content stays, and unexplained tokens count as summary."""
        arrivals = [arrival for arrival in turn.arrivals if arrival[0] not in self._start_up]
        self._context.cut_to(0)
        self._push_surviving(_apportion(list(self._start_up.items()), min(sum(self._start_up.values()), turn.context)))
        shares, rest = _estimate_tokens(arrivals, turn.context - self._context.size)
        summary = rest + sum(tokens for path, tokens in shares if path == SUMMARY)
        return [(SUMMARY, summary), *(share for share in shares if share[0] != SUMMARY)]

    def _split_after_drop(self, turn: ProfileTurn, before: ProfileTurn) -> Shares:
        """Handles a context that shrank without a compaction, and returns the newly added tokens by source.
        A small drop is cut from the end; a large one shrinks all but the start-up content in proportion.
        """
        context = self._context
        arrived = sum(size for _, size in turn.arrivals) // CHARACTERS_PER_TOKEN
        if (context.size + arrived - turn.context) * _SMALL_DROP < context.size:
            context.cut_to(turn.context)
            return []
        old = context.cut_to(min(sum(self._start_up.values()), turn.context))
        new, room = _estimate_tokens(turn.arrivals, turn.context - context.size)
        *kept, output = _apportion([*old, (before.output_path, before.output)], room)
        self._push_surviving(kept)
        return [output, *new]

    def _push_surviving(self, shares: Shares) -> None:
        for path, tokens in shares:
            if tokens:
                self._context.push(ContextPiece(path, tokens, self._tally.at(path)))


def _attribute_growth(turn: ProfileTurn, before: ProfileTurn, growth: int) -> Shares:
    if before.written > 2 * CHARACTERS_PER_TOKEN * before.output:  # its true count was never logged
        return _apportion([(before.output_path, before.written), *turn.arrivals], growth)
    if before.output > growth:  # not all of it was sent back, as with some models' reasoning
        return _apportion([(before.output_path, before.output * CHARACTERS_PER_TOKEN), *turn.arrivals], growth)
    room = growth - before.output
    shares = _apportion(turn.arrivals, room)
    if len(shares) > 1 and (others := [arrival for arrival in turn.arrivals if arrival[0][:2] != REMINDERS]):
        # A result may bring more than its text, such as a tool's schema. A reminder is only its text.
        reminders = [
            (path, min(tokens, size // CHARACTERS_PER_TOKEN))
            for (path, size), (_, tokens) in zip(turn.arrivals, shares, strict=True)
            if path[:2] == REMINDERS
        ]
        shares = [*_apportion(others, room - sum(tokens for _, tokens in reminders)), *reminders]
    return [(before.output_path, before.output), *shares]


def _estimate_tokens(sizes: Shares, room: int) -> tuple[Shares, int]:
    """Converts sizes in characters to tokens that fit in `room`, and returns them with the room left."""
    tokens = min(sum(size for _, size in sizes) // CHARACTERS_PER_TOKEN, room)
    return _apportion(sizes, tokens) if tokens else [], room - tokens


def _apportion(weights: Shares, tokens: int) -> Shares:
    """Splits `tokens` in proportion to the weights, in whole numbers that add up exactly."""
    if len(weights) == 1:
        return [(weights[0][0], tokens)]
    whole = sum([weight for _, weight in weights])
    if not whole:
        return [(_UNEXPLAINED, tokens)]
    shares, so_far, given = [], 0, 0
    for path, weight in weights:
        so_far += weight
        share = tokens * so_far // whole - given
        shares.append((path, share))
        given += share
    return shares
