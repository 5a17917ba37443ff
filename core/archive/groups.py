"""Groups the sessions that share calls, agents or plans, so that each group can be totalled on its own."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from zlib import adler32, crc32

from msgspec import Struct
from msgspec.structs import replace

from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.events import Reading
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


class SessionStreams(NamedTuple):
    """One session's transcripts, listed but not read. One whose name shows no session id is listed by itself."""

    name: str
    streams: tuple[Stream, ...] = ()  # none if only history has the session
    fingerprint: int = 0  # differs when any of them has changed
    size: int = 0
    first_change: int = 0  # the earliest of the streams' modification times
    last_change: int = 0

    @property
    def folder(self) -> str:
        return os.path.dirname(self.streams[0].id) if self.streams else ""


class GroupMember(Struct, array_like=True, gc=False):
    """A session in a group: just enough to filter it by project and tell if it is running, without reading it."""

    id: str
    folder: str
    worktree: str = ""  # the name of the folder that it ran in
    last_active: int = 0
    exited: bool = False


class ReadProblems(NamedTuple):
    """Counts of what could not be read, and may make the figures too low."""

    damaged_lines: int = 0
    too_long_lines: int = 0
    unreadable_replies: int = 0
    missing_transcripts: int = 0


class RelatedSessions(Struct, array_like=True):
    """A group of sessions that share calls, agents or plans: their metadata, without the calls themselves."""

    fingerprints: dict[str, int]  # of each of its `SessionStreams`, by name
    history_checksums: dict[str, int]  # by session, as they were once the group had been stored in history
    id_hashes: bytes  # see `id_hashes_of`
    token: bytes  # random, and stored before its cached calls and answers, so that a later reading never takes those
    members: list[GroupMember]
    live: set[str]  # the ids of the sessions that were running when it was read
    first_call: int  # zero where there is no call
    last_call: int
    flaws: ReadProblems  # without missing transcripts, which depend on the period
    missing: list[tuple[str, int]]  # for each agent without a transcript: its session, and when it began or zero
    unreadable: dict[str, str]
    readings: dict[str, list[Reading]]  # of each account's limits, by `home_key`

    @property
    def cache_key(self) -> str:
        return min(self.fingerprints)


def live_members(members: Iterable[GroupMember], clients: Mapping[str, Sequence[ClientProcess]], now: int) -> set[str]:
    """The ids of the sessions that are still running."""
    return {each.id for each in members if presence(clients.get(each.id, ()), each.last_active, each.exited, now).live}


def list_sessions(sources: Sources, in_history: Mapping[str, SessionInHistory]) -> dict[str, SessionStreams]:
    """Every session on disk or in history, by name. No stream is read."""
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
    sessions = {
        name: SessionStreams(name, first_change=last_call, last_change=last_call)
        for name, (_, last_call) in in_history.items()
    }
    return sessions | {
        name: _session_streams(name, versions, in_history.get(name)) for name, versions in grouped.items()
    }


def _session_streams(name: str, versions: dict[Stream, Version], in_history: SessionInHistory | None) -> SessionStreams:
    paths = crc32("\0".join([stream.id for stream in versions]).encode(errors="surrogatepass"))
    times = [version.modified for stream, version in versions.items() if stream.kind != "facts"] or [0]
    fingerprint = hash((paths, *[(version.stamp, version.size) for version in versions.values()]))
    newest = max(*times, in_history.last_call if in_history else 0)  # a restored backup is older than what history has
    return SessionStreams(
        name, tuple(versions), fingerprint, sum(version.size for version in versions.values()), min(times), newest
    )


def id_hashes_of(name: str, logs: Mapping[Stream, StreamLog]) -> bytes:
    """Packs 8-byte hashes of the ids that may link this session to others. A collision just makes a group larger."""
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
    return halves.tobytes()


def group_by_shared_ids(hashes: Sequence[bytes]) -> Iterator[list[int]]:
    """Takes each session's or group's packed id hashes, and yields lists of the indexes linked by a shared hash."""
    group_of = [[index] for index in range(len(hashes))]
    holders: dict[int, int] = {}  # by hash, the latest index that has it
    for index, packed in enumerate(hashes):
        own = dict.fromkeys(array("q", packed), index)
        for other in {holders[shared] for shared in holders.keys() & own.keys()}:
            smaller, larger = sorted((group_of[index], group_of[other]), key=len)
            if smaller is not larger:
                larger += smaller
                for member in smaller:
                    group_of[member] = larger
        holders |= own
    return (sorted(group) for index, group in enumerate(group_of) if group[0] == index)
