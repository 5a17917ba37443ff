"""Reads some bundles through the same ledger as the monitor, and makes families of them. It may run in a worker."""

import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from tokwatch.core.archive.groups import (
    Flaws,
    GroupMember,
    RelatedSessions,
    SessionStreams,
    live_members,
    tied_together,
    ties_of,
)
from tokwatch.core.archive.readings import packed_readings
from tokwatch.core.archive.selection import Selected, Selection, select
from tokwatch.core.archive.spend import Spend, spend_of
from tokwatch.core.model.calls import TIME
from tokwatch.core.model.clients import Client
from tokwatch.core.model.events import Event
from tokwatch.core.model.streams import Stream
from tokwatch.core.projects import checkout_of, last_part
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.codec import decode, encode, storable
from tokwatch.core.store.history.file import History, HistoryRecord, home_key
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.store import Progress, Store, events_with_sizes
from tokwatch.core.tree.ledger import Ledger, session_of
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.to_history import history_records, log_from_record, lost_facts, record_name, restore_lost_calls
from tokwatch.core.words import DAY

Answer = TypeVar("Answer")

_MAY_STILL_GROW = 2 * DAY
_MOST_BYTES_IN_DETAIL = 96 << 20  # of streams whose events are in memory together


class Question(NamedTuple, Generic[Answer]):
    name: str  # all that the answer depends on besides the streams
    answer: Callable[[Selected], Answer]
    shape: type[Answer]


class Details:
    """The streams of some families, and their events in detail."""

    def __init__(self, sources: Sources, bundles: list[SessionStreams], read: Mapping[Stream, list[Event]]) -> None:
        self.streams = {storable(stream.id): stream for bundle in bundles for stream in bundle.streams}
        self._sources, self._read = sources, read

    def events_of(self, stream: Stream) -> list[Event]:
        if stream in self._read:
            return self._read[stream]
        with suppress(OSError):  # it has gone since its calls were read
            return events_with_sizes(self._sources.of(stream), stream)
        return []


class Inquiry(NamedTuple, Generic[Answer]):
    """A question whose answer is large, and needs more of the streams than their figures."""

    name: str  # all that the answer depends on besides the streams
    answer: Callable[[Selected, Details], Answer]
    shape: type[Answer]
    followed_by: Question[Any] | None = None  # is answered ahead, where a family has to be formed anyway


# It is answered while a family is formed, which saves reading the family again.
AnyQuestion = Question[Any] | Inquiry[Any] | None


class ReadResult(NamedTuple):
    family: RelatedSessions
    spend: bytes
    to_keep: list[HistoryRecord]
    history_problems: list[str]
    inquired: bytes  # the answer to an inquiry about all of its calls, if one reading could give that too


class GroupReader(NamedTuple):
    homes: list[Home]
    cache: Cache | None
    history: History | None
    kept: set[str]  # the sessions that history has
    clients: Mapping[str, Sequence[Client]]
    now: int

    def form(
        self,
        question: AnyQuestion,
        bundles: list[SessionStreams],
        parallel: bool = False,
        progress: Progress | None = None,
    ) -> list[ReadResult]:
        """As if there were no other bundles."""
        sources, streams = Sources(self.homes), [stream for bundle in bundles for stream in bundle.streams]
        # Logs are worth caching only for what may grow, or may lose calls. The family itself serves for the rest.
        may_grow = any(bundle.newest > self.now - _MAY_STILL_GROW for bundle in bundles)
        may_lose = any(sources.of(stream).traits.deletes_calls for stream in streams)
        in_detail = isinstance(question, Inquiry) and not may_lose and _fit_in_memory(bundles)
        cache = self.cache if may_lose or (may_grow and not in_detail) else None
        store = Store(sources, cache, detailed=False, parallel=parallel)
        store.history = self.history
        details = Details(sources, bundles, store.read_with_sizes(streams)) if in_detail else None
        store.refresh(streams, progress)
        store.save()
        logs = {bundle.name: {s: store.logs[s.id] for s in bundle.streams if s.id in store.logs} for bundle in bundles}
        stored = self._restore_deleted(logs)
        ties = [ties_of(name, own) for name, own in logs.items()]
        formed = []
        for tied in tied_together(ties):
            own = [bundles[index] for index in tied]
            ledger, all_ties = Ledger(), sorted(chain.from_iterable(ties[index] for index in tied))
            ledger.enter({stream: log for bundle in own for stream, log in logs[bundle.name].items()})
            for name in list(ledger.streams) if stored else ():
                if facts := lost_facts(Session(ledger, name), stored):
                    ledger.enter(facts)
            unreadable = {
                storable(s.id): store.unreadable[s.id]
                for bundle in own
                for s in bundle.streams
                if s.id in store.unreadable
            }
            formed.append(self._family(own, ledger, all_ties, unreadable, question, details, sources))
        return formed

    def spends(self, packed: bytes | None, bundles: list[SessionStreams]) -> list[Spend]:
        """A family whose spend the cache has lost is read again."""
        contents = [packed] if packed else [formed.spend for formed in self.form(None, bundles)]
        return [decode(content, Spend) for content in contents]

    def _restore_deleted(self, logs: dict[str, dict[Stream, StreamLog]]) -> dict[tuple[str, str], HistoryRecord]:
        """Adds the calls that streams have lost, and a log for each stream that has gone.

        Returns what history has of the streams that exist, by session and name.
        """
        if self.history is None or not self.kept:
            return {}
        homes = {home_key(*home): home for home in self.homes}
        on_disk = {
            (session_of(stream, log), record_name(stream, log)): log
            for own in logs.values()
            for stream, log in own.items()
        }
        stored = {}
        for kept in self.history.streams(list(homes), self.kept & {*logs, *(session for session, _ in on_disk)}):
            if log := on_disk.get((kept.session, kept.name)):
                stored[kept.session, kept.name] = kept
                restore_lost_calls(log, kept)
                if log.cwd != kept.project and log.version.modified == kept.modified and not os.path.exists(log.cwd):
                    log.cwd = kept.project  # a worktree that has been removed no longer tells its checkout
            elif kept.session in logs:
                stream, log = log_from_record(kept, *homes[kept.home])
                logs[kept.session][stream] = log
        return stored

    def _family(
        self,
        bundles: list[SessionStreams],
        ledger: Ledger,
        ties: list[int],
        unreadable: dict[str, str],
        question: AnyQuestion,
        details: Details | None,
        sources: Sources,
    ) -> ReadResult:
        sessions = [Session(ledger, name) for name in sorted(ledger.streams)]
        members = [
            GroupMember(
                s.id, checkout_of(s.cwd), last_part(s.cwd), ledger.last_active.get(s.id, 0), s.controller.log.exited
            )
            for s in sessions
        ]
        live = live_members(members, self.clients, self.now)
        spend = spend_of(sessions, live, sources)
        agents = [agent for log in ledger.logs.values() for agent in log.agents.values()]
        times = [agent.calls.column(TIME) for agent in agents if agent.ids]
        times += [each.unlogged.column(TIME) for each in spend.sessions.values() if each.unlogged and times]
        family = RelatedSessions(
            marks={bundle.name: bundle.mark for bundle in bundles},
            kept={},
            ties=array("q", ties).tobytes(),
            forming=os.urandom(8),
            members=members,
            live=live,
            first_call=max(min(map(min, times)), 1) if times else 0,
            last_call=max(map(max, times), default=0),
            flaws=Flaws(
                damaged_lines=sum(log.damaged for log in ledger.flawed.values()),
                too_long_lines=sum(log.too_long for log in ledger.flawed.values()),
                unreadable_replies=sum(len(agent.unreadable) for agent in agents),
            ),
            missing=[(s.id, time) for s in sessions if s.id not in live and not unreadable for time, _ in s.gaps()],
            unreadable=unreadable,
            readings=packed_readings(ledger.metered),
        )
        inquired = b""
        if question and (selected := select(spend, Selection())).by_agent:
            if small := question if isinstance(question, Question) else question.followed_by:
                family.answers[small.name] = encode(small.answer(selected))
            if details and isinstance(question, Inquiry):
                inquired = encode(question.answer(selected, details))
        if self.history is None:
            return ReadResult(family, encode(spend), [], [], inquired)
        to_keep = [kept for s in sessions for kept in history_records(s)]
        return ReadResult(family, encode(spend), to_keep, self.history.problems, inquired)


def _fit_in_memory(bundles: list[SessionStreams]) -> bool:
    return sum(bundle.size for bundle in bundles) <= _MOST_BYTES_IN_DETAIL


class Case(NamedTuple):
    family: str
    bundles: list[SessionStreams]
    spend: bytes | None  # None where the cache should have it


class Inquirer(NamedTuple, Generic[Answer]):
    inquiry: Inquiry[Answer]
    selection: Selection
    wanted: set[str] | None
    former: GroupReader
    spend_shelf: str

    def answers(self, cases: list[Case]) -> list[tuple[str, bytes]]:
        """Packed, each with its family's name."""
        sources, cache, found = Sources(self.former.homes), self.former.cache, []
        spends = cache.load(self.spend_shelf, [case.family for case in cases]) if cache else {}
        for case in cases:
            details = Details(sources, case.bundles, {})
            for spend in self.former.spends(case.spend or spends.get(case.family), case.bundles):
                if (selected := select(spend, self.selection, self.wanted)).by_agent:
                    found.append((case.family, encode(self.inquiry.answer(selected, details))))
        return found
