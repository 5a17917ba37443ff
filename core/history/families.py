"""Sessions that share calls, agents or plans form a family. No figure of one family depends on another's files."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.claude.layout import Source, is_unique_agent_id
from tokwatch.core.read.digest import Digest


class Member(NamedTuple):
    """What it takes to select a session and to tell whether it is live, without reading it."""

    id: str
    cwd: str
    modified: int
    exited: bool


class Flaws(NamedTuple):
    damaged_lines: int = 0
    too_long_lines: int = 0
    unreadable_replies: int = 0


class Family(NamedTuple):
    fingerprints: dict[str, int]  # by bundle
    ties: "array[int]"
    members: list[Member]
    live: set[str]
    first_call: int  # zero where there is no call
    last_call: int
    flaws: Flaws
    unreadable: dict[str, str]
    answers: dict[str, bytes]  # by question, about all of its calls


def ties_of(bundle: Sequence[Source], digests: dict[str, Digest]) -> set[int]:
    """Checksums of every id that another bundle could share. One that collides only joins two families in vain."""
    names = [source.session for source in bundle] + [s.agent for s in bundle if is_unique_agent_id(s.agent)]
    for digest in filter(None, (digests.get(source.path) for source in bundle)):
        names += [*digest.tracks, digest.opening.session if digest.opening else ""]
        for track in digest.tracks.values():
            names += track.ids
            names += [mark.record_id for mark in track.marks] + [label.session for label in track.calls.labels]
    return set(map(crc32, filter(None, "\n".join(names).encode(errors="replace").split(b"\n"))))


def tied_together(ties: Sequence[Collection[int]]) -> Iterator[list[int]]:
    """Groups of indexes, such that no two groups share a tie."""
    holder: dict[int, int] = {}
    group_of = [[index] for index in range(len(ties))]
    for index, own in enumerate(ties):
        for other in {holder[tie] for tie in holder.keys() & own}:
            smaller, larger = sorted((group_of[index], group_of[other]), key=len)
            if smaller is not larger:
                larger += smaller
                for member in smaller:
                    group_of[member] = larger
        holder.update(zip(own, repeat(index)))
    return (sorted(group) for index, group in enumerate(group_of) if group[0] == index)
