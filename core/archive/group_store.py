"""The groups of related sessions, and the answers about them. Both are cached until a stream of the group changes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

from tokwatch.core.archive.group_reader import GroupReader, GroupToLoad, ReadResult
from tokwatch.core.archive.groups import (
    RelatedSessions,
    SessionStreams,
    group_by_shared_ids,
    list_sessions,
    live_members,
)
from tokwatch.core.archive.questions import GroupQuery
from tokwatch.core.archive.readings import readings_in, store_readings
from tokwatch.core.archive.selection import Selection
from tokwatch.core.archive.spend import GroupSpend
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.cache import Cache, CacheEntry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History, SessionInHistory, home_key
from tokwatch.core.store.pool import run_batches
from tokwatch.core.store.store import Progress
from tokwatch.core.words import HOUR

AnyQuestion = GroupQuery[Any] | None

_BYTES_WORTH_A_POOL = 48 << 20
_JOB_BYTES = 8 << 20
_ANSWER_JOB_BYTES = 16 << 20
_BYTES_WORTH_A_COMMIT = 1 << 20  # of results. Each commit to history waits for the disk.
_SESSIONS_IN_A_JOB = 200
_GROUPS_AT_A_TIME = 20


class GroupStore:
    def __init__(
        self,
        sources: Sources,
        cache: Cache | None,
        history: History | None,
        now: int,
        progress: Progress | None,
        parallel: bool,
    ) -> None:
        self._sources, self._cache, self._parallel = sources, cache, parallel
        self._progress = progress or (lambda done, total: None)
        identity = history and history.identity()
        self.history = history if identity else None  # only if it can be used
        self._in_history = self._sessions_in_history()
        self.sessions = list_sessions(sources, self._in_history)
        self._label = f"{sources.homes} {identity}"
        clients = {session: found for source in sources for session, found in source.clients().items()}
        self._reader = GroupReader(sources.homes, cache, self._label, self.history, set(self._in_history), clients, now)
        self.groups: dict[str, RelatedSessions] = {}
        self._unsaved: dict[str, RelatedSessions] = {}
        if cache:
            cache.forget_deleted((stream for each in self.sessions.values() for stream in each.streams), sources)
            packed = cache.load(f"groups {self._label}")
            cached = {name: decode(content, RelatedSessions) for name, content in packed.items()}
            self.groups = {name: group for name, group in cached.items() if self._is_up_to_date(group)}
            self._drop(cached.keys() - self.groups.keys())

    def sessions_in(self, group: RelatedSessions) -> list[SessionStreams]:
        return [self.sessions[name] for name in group.fingerprints]

    def unread(self) -> list[SessionStreams]:
        """The sessions that have not been read and put in a group yet."""
        placed = {name for group in self.groups.values() for name in group.fingerprints}
        return [session for name, session in self.sessions.items() if name not in placed]

    def read(self, question: AnyQuestion, is_wanted: Callable[[SessionStreams], bool] = lambda _: True) -> None:
        """Reads and groups the wanted sessions not yet read. Any `question` is answered too, to save a second pass."""
        sessions = list(filter(is_wanted, self.unread()))
        if not sessions:
            return
        self._read_and_store(_split_into_jobs(sessions), question)
        # Each job knew nothing of the others. Groups that turn out to be related are read again as one.
        groups, jobs = list(self.groups.values()), []
        for related in group_by_shared_ids([group.id_hashes for group in groups]):
            if len(related) > 1:
                jobs.append([session for index in related for session in self.sessions_in(groups[index])])
                self._drop([groups[index].cache_key for index in related])
        self._read_and_store(jobs, question)
        self._in_history = self._sessions_in_history()
        for group in self._unsaved.values():
            group.history_checksums = self._history_checksums(group)
        self._save_in_cache("groups", [(group.cache_key, group, encode(group)) for group in self._unsaved.values()])
        self._unsaved.clear()

    def spends(self, groups: list[RelatedSessions]) -> Iterator[tuple[str, GroupSpend]]:
        """Yields each group's name and calls, in the order given."""
        for some in _in_chunks(groups):
            yield from self._reader.spends([self._load_request(group) for group in some])

    def answers(
        self, question: GroupQuery[Any], selection: Selection, groups: list[RelatedSessions]
    ) -> Iterator[tuple[str, bytes]]:
        """Yields each group's name and encoded answer: from the cache, or else worked out and cached."""
        sizes: dict[str, int] = {}  # of the groups with no cached answer
        for some in _in_chunks(groups):
            keys = [_answer_key(group, selection) for group in some]
            cached = self._reader.cached(question.name, dict(keys))
            for group, (entry, _) in zip(some, keys, strict=True):
                if entry in cached:
                    yield group.cache_key, cached[entry]
                else:
                    sizes[group.cache_key] = sum(session.size for session in self.sessions_in(group))
        work, total, done = partial(self._reader.answers, question, selection), sum(sizes.values()), 0
        # Groups are dealt out like cards, the largest first, so that no long job is left to the end.
        waiting = [self._load_request(self.groups[name]) for name in sorted(sizes, key=sizes.__getitem__, reverse=True)]
        count = min(total // _ANSWER_JOB_BYTES + len(waiting) // _GROUPS_AT_A_TIME + 1, len(waiting))
        jobs = [waiting[first::count] for first in range(count)]
        is_worth_a_pool = self._parallel and question.needs_events and total > _ANSWER_JOB_BYTES
        for job, found in run_batches(work, jobs, is_worth_a_pool):
            done += sum(sizes[each.name] for each in job)
            self._progress(done, total)
            self._store_answers(question, selection, found)
            yield from found

    def _store_answers(self, question: GroupQuery[Any], selection: Selection, answers: list[tuple[str, bytes]]) -> None:
        entries = []
        for name, packed in answers:
            entry, stamp = _answer_key(self.groups[name], selection)
            entries.append((entry, self.groups[name], stamp + packed))
        self._save_in_cache(question.name, entries)

    def _load_request(self, group: RelatedSessions) -> GroupToLoad:
        return GroupToLoad(group.cache_key, self.sessions_in(group), group.token)

    def _sessions_in_history(self) -> dict[str, SessionInHistory]:
        return self.history.sessions([home_key(*home) for home in self._sources.homes]) if self.history else {}

    def _is_up_to_date(self, group: RelatedSessions) -> bool:
        """Whether a cached group still holds: its streams, its history and which sessions are live are unchanged."""
        sessions = self.sessions
        return (
            all(name in sessions and sessions[name].fingerprint == old for name, old in group.fingerprints.items())
            and group.history_checksums == self._history_checksums(group)
            and not group.unreadable  # a stream may have become readable with no change to its version
            and group.live == live_members(group.members, self._reader.clients, self._reader.now)
        )

    def _history_checksums(self, group: RelatedSessions) -> dict[str, int]:
        names = {*group.fingerprints, *(member.id for member in group.members)}
        return {name: self._in_history[name].checksum for name in names if name in self._in_history}

    def _read_and_store(self, jobs: list[list[SessionStreams]], question: AnyQuestion) -> None:
        """Reads each job's sessions, in worker processes where there is enough to read, and stores their groups."""
        sizes = {job[0].name: sum(session.size for session in job) for job in jobs}
        total, done = sum(sizes.values()), 0
        jobs.sort(key=lambda job: -sizes[job[0].name])
        is_worth_a_pool = self._parallel and total > _BYTES_WORTH_A_POOL
        unstored: list[ReadResult] = []
        for job, results in run_batches(partial(self._reader.read, question), jobs, is_worth_a_pool):
            done += sizes[job[0].name]
            self._progress(done, total)
            unstored += results
            if sum(len(each.spend) + len(each.answer) for each in unstored) > _BYTES_WORTH_A_COMMIT:
                self._store_results(unstored, question)
                unstored = []
        self._store_results(unstored, question)

    def _store_results(self, batch: list[ReadResult], question: AnyQuestion) -> None:
        """Puts freshly read groups in history, and their calls and answers in the cache."""
        records = [record for result in batch for record in result.records]
        readings = readings_in(result.group for result in batch)
        is_in_history = self.history is None or (self.history.keep(records) and store_readings(self.history, readings))
        for group, _, _, problems, _ in batch:
            self.groups[group.cache_key] = group
            if is_in_history and not problems:  # or the next run would not try history again
                self._unsaved[group.cache_key] = group
            if self.history:
                self.history.problems += [problem for problem in problems if problem not in self.history.problems]
        self._save_in_cache("spend", [(group.cache_key, group, group.token + spend) for group, spend, *_ in batch])
        if question:
            self._store_answers(
                question, Selection(), [(each.group.cache_key, each.answer) for each in batch if each.answer]
            )

    def _drop(self, names: Iterable[str]) -> None:
        """Removes these groups. Their cached calls and answers become invalid, and are overwritten later."""
        names = list(names)
        for name in names:
            for known in (self.groups, self._unsaved):
                known.pop(name, None)
        if self._cache:
            self._cache.remove(f"groups {self._label}", names)

    def _save_in_cache(self, shelf: str, contents: Iterable[tuple[str, RelatedSessions, bytes]]) -> None:
        """Caches each (name, group, content). An entry is deleted when any transcript of its group is."""
        entries = (
            CacheEntry(name, content, [stream for session in self.sessions_in(group) for stream in session.streams])
            for name, group, content in contents
        )
        if self._cache:
            self._cache.save(f"{shelf} {self._label}", entries)


def _answer_key(group: RelatedSessions, selection: Selection) -> tuple[str, bytes]:
    """Returns an answer's cache key and validity stamp. All partial selections of a group share one key."""
    if selection.covers(group):
        return group.cache_key, group.token
    return f"part of {group.cache_key}", group.token + ascii(selection).encode()


def _in_chunks(groups: list[RelatedSessions]) -> Iterator[list[RelatedSessions]]:
    """Yields the groups a few at a time, so that what is loaded together does not grow with the data."""
    return (groups[start : start + _GROUPS_AT_A_TIME] for start in range(0, len(groups), _GROUPS_AT_A_TIME))


def _split_into_jobs(sessions: list[SessionStreams]) -> list[list[SessionStreams]]:
    """Splits sessions into batches to read. Those of one folder and time stay together, as they may be related."""
    jobs: list[list[SessionStreams]] = [[]]
    size, largest = 0, max(sum(session.size for session in sessions) // 6, _JOB_BYTES)
    for _, neighbours in groupby(sorted(sessions, key=attrgetter("folder", "first_change")), attrgetter("folder")):
        busy_until = 0
        for session in neighbours:
            is_apart = session.first_change > busy_until + HOUR
            if size >= (_JOB_BYTES if is_apart else largest) or (is_apart and len(jobs[-1]) >= _SESSIONS_IN_A_JOB):
                jobs.append([])
                size = 0
            jobs[-1].append(session)
            size, busy_until = size + session.size, max(busy_until, session.last_change)
    return jobs
