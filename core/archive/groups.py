"""Sessions that share calls, agents or plans form a family. No figure of one family depends on another's streams."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple
from zlib import adler32, crc32

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.clients import Client
from tokwatch.core.model.plan_keys import name_key
from tokwatch.core.model.streams import Stream, Version, is_unique_agent_id
from tokwatch.core.projects import checkout_of, project_name
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.codec import storable
from tokwatch.core.store.history.file import SessionInHistory
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.tree.ledger import session_of
from tokwatch.core.tree.plans import workflow_skill
from tokwatch.core.tree.presence import presence

_TIES_AT_A_TIME = 20_000
_MOST_RANGES = 32


class SessionStreams(NamedTuple):
    """The streams of one session. A stream whose name does not tell its session is a bundle by itself."""

    name: str
    streams: tuple[Stream, ...] = ()  # none if only history has the session
    mark: int = 0  # differs when any of them has changed
    size: int = 0
    oldest: int = 0  # when its streams last changed, as is the next
    newest: int = 0


class GroupMember(Struct, array_like=True, gc=False):
    """What it takes to select a session and to tell whether it is live, without reading it."""

    id: str
    folder: str
    worktree: str = ""  # the name of the folder that it ran in
    last_active: int = 0
    exited: bool = False


class Flaws(NamedTuple):
    damaged_lines: int = 0
    too_long_lines: int = 0
    unreadable_replies: int = 0
    missing_transcripts: int = 0


class RelatedSessions(Struct, array_like=True):
    marks: dict[str, int]  # by bundle
    kept: dict[str, int]  # by session: history's mark of it when the family had been stored there
    ties: bytes  # in ascending order
    forming: bytes  # random, so that what is kept beside a family is never taken for that of a later one
    members: list[GroupMember]
    live: set[str]
    first_call: int  # zero where there is no call
    last_call: int
    flaws: Flaws  # but for missing transcripts, which depend on the period
    missing: list[tuple[str, int]]  # for each agent without a transcript: its session, and when it began or zero
    unreadable: dict[str, str]
    readings: bytes  # see `packed_readings`; only a report by window unpacks them again
    answers: dict[str, bytes] = {}  # by question, about all of its calls

    @property
    def name(self) -> str:
        return min(self.marks)


def live_members(members: Iterable[GroupMember], clients: Mapping[str, Sequence[Client]], now: int) -> set[str]:
    return {each.id for each in members if presence(clients.get(each.id, ()), each.last_active, each.exited, now).live}


def bundles_of(sources: Sources, kept: Mapping[str, SessionInHistory]) -> dict[str, SessionStreams]:
    grouped: dict[str, dict[Stream, Version]] = {}
    for source in sources:
        for stream in source.all_streams():
            try:
                version = source.version(stream)
            except OSError:
                version = Version()
            if not stream.id.isascii():
                stream = replace(stream, session=storable(stream.session), agent=storable(stream.agent))
            grouped.setdefault(stream.session or storable(stream.id), {})[stream] = version
    bundles = {name: SessionStreams(name, oldest=last_call, newest=last_call) for name, (_, last_call) in kept.items()}
    return bundles | {name: _bundle(name, versions, kept.get(name)) for name, versions in grouped.items()}


def _bundle(name: str, versions: dict[Stream, Version], kept: SessionInHistory | None) -> SessionStreams:
    paths = crc32("\0".join([stream.id for stream in versions]).encode(errors="surrogatepass"))
    times = [version.modified for stream, version in versions.items() if stream.kind != "facts"] or [0]
    mark = hash((paths, *[(version.stamp, version.size) for version in versions.values()]))
    newest = max(*times, kept.last_call if kept else 0)  # a restored backup is older than what history has
    return SessionStreams(
        name, tuple(versions), mark, sum(version.size for version in versions.values()), min(times), newest
    )


def ties_of(name: str, logs: Mapping[Stream, StreamLog]) -> list[int]:
    """Sorted checksums of every id that another bundle could share. A collision only joins two families in vain."""
    names = [name]
    for stream, log in logs.items():
        names += [session_of(stream, log), log.opened.teammate if log.opened else "", *log.aliases]
        names += filter(is_unique_agent_id, (stream.agent, *log.agents))
        for agent in log.agents.values():
            names += agent.ids
            names += [label.session for label in agent.calls.labels]
            names += [launch.agent_id for launch in agent.launches.values() if not launch.has_own_stream]
            for invoked in (each for each in agent.invocations if workflow_skill(each.name)):
                names += [
                    invoked.record_id,
                    f"{project_name(checkout_of(log.cwd))} {name_key(invoked.plan_key)}" if invoked.plan_key else "",
                ]
    encoded = "\n".join(filter(None, names)).encode(errors="replace").split(b"\n")
    halves = array("I", bytes(8 * len(encoded)))
    halves[::2], halves[1::2] = array("I", map(adler32, encoded)), array("I", map(crc32, encoded))
    return sorted(array("q", halves.tobytes()))


def tied_together(ties: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Groups of indexes, such that no two groups share a tie. The ties of each are in ascending order."""
    group_of = [[index] for index in range(len(ties))]
    for index, other in _sharing(ties):
        smaller, larger = sorted((group_of[index], group_of[other]), key=len)
        if smaller is not larger:
            larger += smaller
            for member in smaller:
                group_of[member] = larger
    return (sorted(group) for index, group in enumerate(group_of) if group[0] == index)


def _sharing(ties: Sequence[Sequence[int]]) -> Iterator[tuple[int, int]]:
    """Pairs of indexes. Each call is a tie, so they are compared one range of values at a time, to bound memory."""
    ranges = min(sum(map(len, ties)) // _TIES_AT_A_TIME + 1, _MOST_RANGES)
    width = 2**64 // ranges + 1
    for least in range(-(2**63), 2**63, width) if len(ties) > 1 else ():
        holder: dict[int, int] = {}
        for index, own in enumerate(ties):
            some = own[bisect_left(own, least) : bisect_left(own, least + width)]
            if not holder.keys().isdisjoint(some):
                yield from ((index, other) for other in {holder[tie] for tie in holder.keys() & some})
            holder.update(zip(some, repeat(index)))
