"""Adds up many tallies in memory that does not grow with their number.

Months of work name far more files and commands than a profile shows. A first pass finds the large ones, by adding
tokens into a fixed number of slots. A second sums those exactly, and folds the rest.
"""

from array import array
from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import chain
from zlib import crc32

from msgspec import Struct

from tokwatch.core.analysis.profile_tally import SMALL, Path, Sum, Tally
from tokwatch.core.model.profile import START_UP

_SLOTS = 1 << 17  # names that share one can only make each other look larger, so no large name is missed
_MOST_SLOTS_NAMED = 2000


class _Named(Struct, array_like=True, gc=False):
    slot: int
    name: bytes  # most are never shown, and so are not decoded
    sum: Sum


class PackedTally(Struct, array_like=True):
    always_shown: Tally
    others: dict[Path, list[_Named]]  # by the part that they are in


def packed(tally: Tally) -> PackedTally:
    found = PackedTally(Tally({}, tally.uses, tally.unpriced_calls), {})
    for path, own in tally.sums.items():
        if len(path) == 1 or path[0] == START_UP:
            found.always_shown.sums[path] = own
        else:
            name = path[-1].encode()
            found.others.setdefault(path[:-1], []).append(_Named(crc32(name) % _SLOTS, name, own))
    return found


def added_up(tallies: Callable[[], Iterable[PackedTally]]) -> Tally:
    """They are gone through twice."""
    weights = array("q", [0]) * _SLOTS
    for tally in tallies():
        for each in chain.from_iterable(tally.others.values()):
            weights[each.slot] += each.sum.tokens
    largest = nlargest(_MOST_SLOTS_NAMED, filter(None, weights))
    least = largest[-1] if len(largest) == _MOST_SLOTS_NAMED else 0
    whole, large = Tally(), Tally()
    for tally in tallies():
        whole.add(tally.always_shown)
        for parent, group in tally.others.items():
            small = whole.at((*parent, SMALL))
            for each in group:
                own = large.at((*parent, each.name.decode())) if weights[each.slot] >= least else small
                own.add(each.sum)
    for path, own in large.sums.items():  # some only shared a slot with a large name
        whole.at(path if own.tokens >= least else (*path[:-1], SMALL)).add(own)
    return whole
