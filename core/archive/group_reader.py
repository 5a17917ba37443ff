"""Reads sessions through the same ledger as the monitor, and puts related ones in groups."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tokwatch.core.archive.groups import (
    GroupMember,
    ReadProblems,
    RelatedSessions,
    SessionStreams,
    group_by_shared_ids,
    id_hashes_of,
    live_members,
)
from tokwatch.core.archive.questions import EventReader, GroupQuery
from tokwatch.core.archive.readings import useful_readings
from tokwatch.core.archive.selection import SelectedCalls, Selection, select
from tokwatch.core.archive.spend import GroupSpend, spend_of
from tokwatch.core.model.calls import TIME
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.streams import Stream
from tokwatch.core.projects import checkout_of, folder_name
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.codec import decode, encode, storable
from tokwatch.core.store.history.file import History, HistoryRecord, home_key
from tokwatch.core.store.logs import StreamLog
from tokwatch.core.store.store import Store
from tokwatch.core.tree.ledger import Ledger, session_of
from tokwatch.core.tree.session import Session
from tokwatch.core.tree.to_history import history_records, log_from_record, lost_facts, record_name, restore_lost_calls
from tokwatch.core.words import DAY

_MAY_STILL_GROW = 2 * DAY
_MOST_BYTES_OF_EVENTS = 96 << 20  # of streams whose events are in memory together


class ReadResult(NamedTuple):
    """A freshly read group of sessions, with the data to save in the cache and in history."""

    group: RelatedSessions
    spend: bytes
    records: list[HistoryRecord]
    history_problems: list[str]
    answer: bytes  # about all of its calls; empty if this reading could not give one


class GroupToLoad(NamedTuple):
    name: str
    sessions: list[SessionStreams]
    token: bytes


class GroupReader(NamedTuple):
    """Reads session groups and runs queries on them. It holds only plain values, so it can go to a worker process."""

    homes: list[Home]
    cache: Cache | None
    label: str  # in the name of each shelf of the cache
    history: History | None
    in_history: set[str]  # the ids of sessions
    clients: Mapping[str, Sequence[ClientProcess]]
    now: int

    def read(self, question: GroupQuery[Any] | None, sessions: list[SessionStreams]) -> list[ReadResult]:
        """Reads these sessions and splits them into groups of related ones. Links to other sessions are not seen."""
        sources, streams = Sources(self.homes), [stream for session in sessions for stream in session.streams]
        # Logs are worth caching only for what may grow, or may lose calls. The group itself serves for the rest.
        recent = self.now - _MAY_STILL_GROW
        may_grow = any(session.last_change > recent for session in sessions)
        may_lose = any(sources.of(stream).traits.deletes_calls for stream in streams)
        if question and question.needs_events and (may_lose or sum(s.size for s in sessions) > _MOST_BYTES_OF_EVENTS):
            question = None  # it is answered later, from a second reading
        reads_events = bool(question and question.needs_events)
        cache = self.cache if may_lose or (may_grow and not reads_events) else None
        store = Store(sources, cache, detailed=False)
        store.history = self.history
        events = EventReader(sources, streams, store.read_with_sizes(streams) if reads_events else {})
        store.refresh(streams)
        if may_lose or any(agent.last_active > recent for log in store.logs.values() for agent in log.agents.values()):
            store.save()  # but not for an old session whose files are only freshly copied
        logs = {each.name: {s: store.logs[s.id] for s in each.streams if s.id in store.logs} for each in sessions}
        records = self._restore_deleted(logs)
        hashes = [id_hashes_of(name, own) for name, own in logs.items()]
        results = []
        for related in group_by_shared_ids(hashes):
            own, ledger = [sessions[index] for index in related], Ledger()
            ledger.enter({stream: log for session in own for stream, log in logs[session.name].items()})
            for name in list(ledger.streams) if records else ():
                if facts := lost_facts(Session(ledger, name), records):
                    ledger.enter(facts)
            all_hashes = b"".join(hashes[index] for index in related)
            group, spend, new_records = self._build_group(own, ledger, all_hashes, store)
            answer = _encoded_answer(question, select(spend, Selection()), events) if question else b""
            problems = self.history.problems if self.history else []
            results.append(ReadResult(group, encode(spend), new_records, problems, answer))
        return results

    def spends(self, groups: list[GroupToLoad]) -> Iterator[tuple[str, GroupSpend]]:
        """Yields each group's name and calls. A group whose calls the cache has lost is read again."""
        cached = self.cached("spend", {group.name: group.token for group in groups})
        for name, sessions, _ in groups:
            packed = cached.pop(name, None)
            contents = [packed] if packed else [result.spend for result in self.read(None, sessions)]
            spend, *others = (decode(content, GroupSpend) for content in contents)
            for other in others:  # its streams have changed since, and no longer form one group
                spend.sessions |= other.sessions
                spend.agents += other.agents
            yield name, spend

    def answers(
        self, question: GroupQuery[Any], selection: Selection, groups: list[GroupToLoad]
    ) -> list[tuple[str, bytes]]:
        """The name and the encoded answer of each group that has a selected call."""
        streams = (stream for group in groups for session in group.sessions for stream in session.streams)
        events = EventReader(Sources(self.homes), streams, {})
        found = (
            (name, _encoded_answer(question, select(spend, selection), events)) for name, spend in self.spends(groups)
        )
        return [(name, answer) for name, answer in found if answer]

    def cached(self, shelf: str, stamps: dict[str, bytes]) -> dict[str, bytes]:
        """Loads the cache entries named in `stamps` that begin with their expected stamp, and strips that prefix."""
        found = self.cache.load(f"{shelf} {self.label}", list(stamps)) if self.cache else {}
        return {name: entry[len(stamps[name]) :] for name, entry in found.items() if entry.startswith(stamps[name])}

    def _restore_deleted(self, logs: dict[str, dict[Stream, StreamLog]]) -> dict[tuple[str, str], HistoryRecord]:
        """Fills in `logs` from history: calls deleted from a transcript, and whole transcripts that were deleted.

        Returns the history records of the transcripts that are still on disk, by session and record name.
        """
        if self.history is None or not self.in_history:
            return {}
        homes = {home_key(*home): home for home in self.homes}
        on_disk = {
            (session_of(stream, log), record_name(stream, log)): log
            for own in logs.values()
            for stream, log in own.items()
        }
        records = {}
        for record in self.history.streams(
            list(homes), self.in_history & {*logs, *(session for session, _ in on_disk)}
        ):
            if log := on_disk.get((record.session, record.name)):
                records[record.session, record.name] = record
                restore_lost_calls(log, record)
                if (
                    log.cwd != record.project
                    and log.version.modified == record.modified
                    and not os.path.exists(log.cwd)
                ):
                    log.cwd = record.project  # a worktree that has been removed no longer tells its checkout
            elif record.session in logs:
                stream, log = log_from_record(record, *homes[record.home])
                logs[record.session][stream] = log
        return records

    def _build_group(
        self, listed: list[SessionStreams], ledger: Ledger, id_hashes: bytes, store: Store
    ) -> tuple[RelatedSessions, GroupSpend, list[HistoryRecord]]:
        """Returns the description of the ledger's group of sessions, its calls, and the records to save in history."""
        stream_ids = (stream.id for session in listed for stream in session.streams)
        unreadable = {storable(name): store.unreadable[name] for name in stream_ids if name in store.unreadable}
        sessions = [Session(ledger, name) for name in sorted(ledger.streams)]
        members = [
            GroupMember(
                s.id, checkout_of(s.cwd), folder_name(s.cwd), ledger.last_active.get(s.id, 0), s.controller.log.exited
            )
            for s in sessions
        ]
        live = live_members(members, self.clients, self.now)
        spend = spend_of(sessions, live, store.sources)
        agents = [agent for log in ledger.logs.values() for agent in log.agents.values()]
        times = [agent.calls.column(TIME) for agent in agents if agent.ids]
        times += [each.unlogged.column(TIME) for each in spend.sessions.values() if each.unlogged and times]
        group = RelatedSessions(
            fingerprints={session.name: session.fingerprint for session in listed},
            history_checksums={},
            id_hashes=id_hashes,
            token=os.urandom(8),
            members=members,
            live=live,
            first_call=max(min(map(min, times)), 1) if times else 0,
            last_call=max(map(max, times), default=0),
            flaws=ReadProblems(
                damaged_lines=sum(log.damaged for log in ledger.logs.values()),
                too_long_lines=sum(log.too_long for log in ledger.logs.values()),
                unreadable_replies=sum(len(agent.unreadable) for agent in agents),
            ),
            missing=[(s.id, time) for s in sessions if s.id not in live and not unreadable for time, _ in s.gaps()],
            unreadable=unreadable,
            readings=useful_readings(ledger.metered),
        )
        return group, spend, [record for s in sessions for record in history_records(s)] if self.history else []


def _encoded_answer(question: GroupQuery[Any], selected: SelectedCalls, events: EventReader) -> bytes:
    """The question's answer as bytes, which are empty if no call is selected."""
    return encode(question.answer(selected, events)) if selected.by_agent else b""
