"""Reads some bundles through the same ledger as the monitor, and makes families of them."""

import os
from array import array
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.claude.layout import Source
from tokwatch.core.claude.sidecars import Client
from tokwatch.core.history.families import Family, Flaws, Member, tied_together, ties_of
from tokwatch.core.history.selection import Selected, Selection, stretches_of
from tokwatch.core.live.tail import Tail
from tokwatch.core.read.calls import TIME
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.tree.liveness import presence
from tokwatch.core.tree.session import Session


class Bundle(NamedTuple):
    """The files of one session. An old agent file, whose name does not tell its session, is a bundle by itself."""

    name: str
    sources: tuple[Source, ...]
    fingerprint: int
    size: int


class Present(NamedTuple):
    now: int
    clients: dict[str, list[Client]]

    def live(self, members: list[Member]) -> set[str]:
        return {m.id for m in members if presence(self.clients.get(m.id, []), m.modified, m.exited, self.now).live}


def bundles_of(sources: Iterable[Source]) -> dict[str, Bundle]:
    grouped: dict[str, list[Source]] = {}
    for source in sources:
        grouped.setdefault(source.session or source.path, []).append(source)
    return {name: _bundle(name, own) for name, own in grouped.items()}


def _bundle(name: str, sources: list[Source]) -> Bundle:
    facts, size = [crc32(os.fsencode("\0".join([source.path for source in sources])))], 0
    for source in sources:
        try:
            status = os.stat(source.path)
        except OSError:
            continue
        facts += (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
        size += status.st_size
    return Bundle(name, tuple(sources), hash(tuple(facts)), size)  # a hash of integers is the same in every run


class Reading:
    def __init__(self, store: Store, present: Present, progress: Progress | None = None) -> None:
        self._tail, self._present, self._progress = Tail(store), present, progress
        self._sessions: dict[str, Session] = {}

    def read(self, bundles: Iterable[Bundle]) -> None:
        known = self._tail.sources
        if unread := [source for bundle in bundles for source in bundle.sources if source.path not in known]:
            self._tail.read_all([*known.values(), *unread], self._progress)
            self._sessions.clear()

    def families(self, bundles: list[Bundle]) -> list[Family]:
        """As if there were no other bundles."""
        self.read(bundles)
        ties = [ties_of(bundle.sources, self._tail.store.digests) for bundle in bundles]
        return [
            self._family([bundles[index] for index in tied], set[int]().union(*(ties[index] for index in tied)))
            for tied in tied_together(ties)
        ]

    def select(self, family: Family, selection: Selection, wanted: set[str] | None = None) -> Selected:
        """The family's bundles must have been read."""
        sessions = {member.id: self._session(member.id) for member in family.members}
        stretches = [stretch for stretch in stretches_of(sessions) if wanted is None or stretch.session.id in wanted]
        if not selection.covers(family):
            cut = (each._replace(calls=each.calls.between(selection.since, selection.until)) for each in stretches)
            stretches = [stretch for stretch in cut if stretch.calls.rows]
        return Selected(list(sessions.values()), family.live, stretches)

    def _family(self, bundles: list[Bundle], ties: set[int]) -> Family:
        tail, store = self._tail, self._tail.store
        sources = [source for bundle in bundles for source in bundle.sources]
        digests = [(source, digest) for source in sources if (digest := store.digests.get(source.path))]
        ids = {source.session for source in sources} | {digest.session_of(source) for source, digest in digests}
        sessions = [self._session(session) for session in sorted(ids - {""})]
        members = [
            Member(s.id, s.cwd, tail.modified.get(s.id, 0), s.controller.track.activity.exited) for s in sessions
        ]
        tracks = [track for _, digest in digests for track in digest.tracks.values()]
        times = [track.calls.column(TIME) for track in tracks if track.ids]
        return Family(
            fingerprints={bundle.name: bundle.fingerprint for bundle in bundles},
            ties=array("I", ties),
            members=members,
            live=self._present.live(members),
            first_call=max(min(map(min, times)), 1) if times else 0,
            last_call=max(map(max, times), default=0),
            flaws=Flaws(
                sum(digest.damaged for _, digest in digests),
                sum(digest.too_long for _, digest in digests),
                sum(track.unreadable_replies for track in tracks),
            ),
            unreadable={
                source.path: store.unreadable[source.path] for source in sources if source.path in store.unreadable
            },
            answers={},
        )

    def _session(self, session: str) -> Session:
        if session not in self._sessions:
            self._sessions[session] = Session(self._tail.ledger, session)
        return self._sessions[session]
