"""Everything on disk, read through the same ledger as the monitor.

A question is answered for each family of sessions, and the answer is kept until a file of that family changes.
"""

import os
import pickle
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar
from zlib import crc32

from tokwatch.core.claude.layout import Listing, Source
from tokwatch.core.claude.sidecars import Client, read_registry
from tokwatch.core.errors import UserError
from tokwatch.core.history.families import Family, Flaws, Member, bundles_of, tied_together, ties_of
from tokwatch.core.history.selection import Selected, Selection, sessions_of_project, stretches_of
from tokwatch.core.live.tail import Tail
from tokwatch.core.read.calls import TIME
from tokwatch.core.read.store import Progress, Store
from tokwatch.core.tree.liveness import presence
from tokwatch.core.tree.session import Session

Answer = TypeVar("Answer")

_MOST_ANSWERS_KEPT = 12


class Archive:
    def __init__(self, claude_dirs: list[str], store: Store, now: int, progress: Progress | None = None) -> None:
        self._claude_dirs, self._now, self._progress = claude_dirs, now, progress
        self._tail, self._listing = Tail(store), Listing()
        self._clients: dict[str, list[Client]] = defaultdict(list)
        for claude_dir in claude_dirs:
            for project in self._listing.projects(claude_dir):
                self._listing.add_project(project)
            for client in filter(None, read_registry(claude_dir).values()):
                self._clients[client.session].append(client)
        self._bundles = bundles_of(self._listing.sources)
        self._sessions: dict[str, Session] = {}
        self._has_news = False
        self._families = self._find_families()

    @property
    def flaws(self) -> Flaws:
        return Flaws(*map(sum, zip(*(family.flaws for family in self._families), strict=True)))

    @property
    def unreadable(self) -> dict[str, str]:
        return self._listing.unreadable | self._tail.store.unreadable

    def ask(self, question: str | None, selection: Selection, answer: Callable[[Selected], Answer]) -> list[Answer]:
        """`question` names all that the answer depends on besides the files. With None, no answer is kept."""
        families = [family for family in self._families if family.first_call]
        if not families:
            raise UserError(self._why_nothing())
        members = [member for family in families for member in family.members]
        wanted = sessions_of_project(members, selection.project) if selection.project else {m.id for m in members}
        chosen: list[tuple[Family, str | None]] = []
        for family in families:
            inside = [member.id in wanted for member in family.members]
            if any(inside) and family.first_call < selection.until and family.last_call >= selection.since:
                whole = all(inside) and selection.since <= family.first_call and family.last_call < selection.until
                chosen.append((family, question if whole else None))
        self._read(
            bundle for family, kept_as in chosen if kept_as not in family.answers for bundle in family.fingerprints
        )
        answers: list[Answer] = []
        for family, kept_as in chosen:
            if kept_as is not None and kept_as in family.answers:
                answers.append(pickle.loads(family.answers[kept_as]))
            elif (selected := self._select(family, selection, wanted)).stretches:
                answers.append(answer(selected))
                if kept_as is not None:
                    self._keep(family, kept_as, answers[-1])
        self._save()
        if not answers:
            raise UserError(f"no calls{selection}")
        return answers

    def _find_families(self) -> list[Family]:
        cache = self._tail.store.cache
        fingerprints = {name: _fingerprint(bundle) for name, bundle in self._bundles.items()}
        known: list[Family] = (cache.load_note(repr(self._claude_dirs)) if cache else None) or []
        standing = [
            family
            for family in known
            if family.fingerprints.items() <= fingerprints.items() and family.live == self._live(family.members)
        ]
        changed = fingerprints.keys() - {bundle for family in standing for bundle in family.fingerprints}
        self._has_news = bool(changed) or len(standing) < len(known)
        if changed:
            ties = self._ties(changed)
            new_ties = set[int]().union(*ties.values())
            untouched = [family for family in standing if new_ties.isdisjoint(family.ties)]
            settled = {bundle for family in untouched for bundle in family.fingerprints}
            ties |= self._ties(fingerprints.keys() - settled - changed)
            standing = untouched + [
                self._family(sorted(bundles), fingerprints, ties) for bundles in tied_together(ties)
            ]
        return sorted(standing, key=lambda family: min(family.fingerprints))

    def _ties(self, bundles: Iterable[str]) -> dict[str, set[int]]:
        names = sorted(bundles)
        self._read(names)
        return {name: ties_of(self._bundles[name], self._tail.store.digests) for name in names}

    def _family(self, bundles: list[str], fingerprints: dict[str, int], ties: dict[str, set[int]]) -> Family:
        tail = self._tail
        sources = [source for bundle in bundles for source in self._bundles[bundle]]
        digests = [(source, digest) for source in sources if (digest := tail.store.digests.get(source.path))]
        ids = {s.session for s in sources} | {digest.session_of(source) for source, digest in digests}
        sessions = [self._session(session) for session in sorted(ids - {""})]
        members = [
            Member(s.id, s.cwd, tail.modified.get(s.id, 0), s.controller.track.activity.exited) for s in sessions
        ]
        tracks = [track for _, digest in digests for track in digest.tracks.values()]
        times = [track.calls.column(TIME) for track in tracks if track.ids]
        flaws = Flaws(
            sum(digest.damaged for _, digest in digests),
            sum(digest.too_long for _, digest in digests),
            sum(track.unreadable_replies for track in tracks),
        )
        return Family(
            fingerprints={bundle: fingerprints[bundle] for bundle in bundles},
            ties=array("I", set[int]().union(*(ties[bundle] for bundle in bundles))),
            members=members,
            live=self._live(members),
            first_call=max(min(map(min, times)), 1) if times else 0,
            last_call=max(map(max, times), default=0),
            flaws=flaws,
            answers={},
        )

    def _live(self, members: list[Member]) -> set[str]:
        return {m.id for m in members if presence(self._clients.get(m.id, []), m.modified, m.exited, self._now).live}

    def _read(self, bundles: Iterable[str]) -> None:
        if unread := [s for bundle in bundles for s in self._bundles[bundle] if s.path not in self._tail.sources]:
            self._tail.read_all([*self._tail.sources.values(), *unread], self._progress)

    def _session(self, session: str) -> Session:
        if session not in self._sessions:
            self._sessions[session] = Session(self._tail.ledger, session)
        return self._sessions[session]

    def _select(self, family: Family, selection: Selection, wanted: set[str]) -> Selected:
        sessions = {member.id: self._session(member.id) for member in family.members}
        stretches = [stretch for stretch in stretches_of(sessions) if stretch.session.id in wanted]
        if selection.since > family.first_call or selection.until <= family.last_call:
            cut = (
                stretch._replace(calls=stretch.calls.between(selection.since, selection.until)) for stretch in stretches
            )
            stretches = [stretch for stretch in cut if stretch.calls.rows]
        return Selected(list(sessions.values()), family.live, stretches)

    def _keep(self, family: Family, question: str, answer: object) -> None:
        if len(family.answers) >= _MOST_ANSWERS_KEPT:
            del family.answers[next(iter(family.answers))]
        family.answers[question] = pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
        self._has_news = True

    def _save(self) -> None:
        store = self._tail.store
        store.save()
        if store.cache and self._has_news:
            # A file that could not be read may be readable next time, with no change to its stamp.
            failed = {
                source.session or source.path for path, source in self._tail.sources.items() if path in store.unreadable
            }
            complete = [family for family in self._families if failed.isdisjoint(family.fingerprints)]
            store.cache.save_note(repr(self._claude_dirs), complete)
            store.cache.forget_deleted({source.path for source in self._listing.sources})
        self._has_news = False

    def _why_nothing(self) -> str:
        for path, reason in self.unreadable.items():
            return f"cannot read {path}: {reason}"
        if self.flaws.unreadable_replies:
            return "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
        return f"no Claude Code calls in {', '.join(self._claude_dirs)}; try --claude-dir"


def _fingerprint(bundle: list[Source]) -> int:
    facts = [crc32(os.fsencode("\0".join([source.path for source in bundle])))]
    for source in bundle:
        try:
            status = os.stat(source.path)
            facts += (status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
        except OSError:
            facts.append(0)
    return hash(tuple(facts))  # the same in every run, as it holds only integers
