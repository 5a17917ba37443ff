"""Sessions that share calls, agents or plans form a family. No figure of one family depends on another's files."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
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
    answers: dict[str, bytes]  # by question, about all of its calls


def bundles_of(sources: Iterable[Source]) -> dict[str, list[Source]]:
    """The files of each session. An old agent file, whose name does not tell its session, is a bundle by itself."""
    bundles = defaultdict(list)
    for source in sources:
        bundles[source.session or source.path].append(source)
    return bundles


def ties_of(bundle: list[Source], digests: dict[str, Digest]) -> set[int]:
    """Checksums of every id that another bundle could share. One that collides only joins two families in vain."""
    names = [source.session for source in bundle] + [s.agent for s in bundle if is_unique_agent_id(s.agent)]
    for digest in filter(None, (digests.get(source.path) for source in bundle)):
        names += [*digest.tracks, digest.opening.session if digest.opening else ""]
        for track in digest.tracks.values():
            names += track.ids
            names += [mark.record_id for mark in track.marks] + [label.session for label in track.calls.labels]
    return set(map(crc32, filter(None, "\n".join(names).encode(errors="replace").split(b"\n"))))


def tied_together(ties: dict[str, set[int]]) -> Iterator[list[str]]:
    """The bundles of each family."""
    holder: dict[int, str] = {}
    family_of = {bundle: [bundle] for bundle in ties}
    for bundle, own in ties.items():
        for other in {holder[tie] for tie in own & holder.keys()}:
            smaller, larger = sorted((family_of[bundle], family_of[other]), key=len)
            if smaller is not larger:
                larger += smaller
                family_of.update(dict.fromkeys(smaller, larger))
        holder.update(dict.fromkeys(own, bundle))
    return (family for bundle, family in family_of.items() if family[0] == bundle)
