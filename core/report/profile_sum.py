"""Adds up many tallies in memory that does not grow with their number.

Months of work name far more files and commands than a profile shows. A first pass finds the large ones, by adding
tokens into a fixed number of slots. A second sums those exactly, and folds the rest.
"""

from array import array
from collections.abc import Callable, Iterable
from heapq import nlargest
from zlib import crc32

from msgspec import Struct

from tokwatch.core.analysis.profile_tally import SMALL, Tally
from tokwatch.core.model.profile import START_UP
from tokwatch.core.store.codec import decode, encode

_SLOTS = 1 << 18  # names that share one can only make each other look larger, so no large name is missed
_MOST_SLOTS_NAMED = 2000
_MOST_BYTES_HELD = 4 << 20


class PackedTally(Struct, array_like=True):
    slots: list[int]  # for each of its sums, as is the next
    tokens: list[int]
    content: bytes


def packed(tally: Tally) -> PackedTally:
    slots = [crc32("\0".join(path).encode(errors="replace")) % _SLOTS for path in tally.sums]
    return PackedTally(slots, [own.tokens for own in tally.sums.values()], encode(tally))


def added_up(tallies: Callable[[], Iterable[PackedTally]]) -> Tally:
    """They are asked for a second time if they are too large to hold."""
    weights, held, size = array("q", [0]) * _SLOTS, [], 0
    for each in tallies():
        for slot, tokens in zip(each.slots, each.tokens, strict=True):
            weights[slot] += tokens
        size += len(each.content)
        if size <= _MOST_BYTES_HELD:
            held.append(each)
        else:
            held.clear()
    largest = nlargest(_MOST_SLOTS_NAMED, filter(None, weights))
    least = largest[-1] if len(largest) == _MOST_SLOTS_NAMED else 0
    whole = Tally()
    for each in held or tallies():
        tally = decode(each.content, Tally)
        for slot, (path, own) in zip(each.slots, tally.sums.items(), strict=True):
            is_named = weights[slot] >= least or len(path) == 1 or path[0] == START_UP
            whole.at(path if is_named else (*path[:-1], SMALL)).add(own)
        for use, count in tally.uses.items():
            whole.uses[use] = whole.uses.get(use, 0) + count
        whole.unpriced_calls += tally.unpriced_calls
    return whole
