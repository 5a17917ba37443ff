"""The groups of related sessions, and the answers about them. Both are cached until a stream of the group changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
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
from tokwatch.core.archive.questions import Question
from tokwatch.core.archive.readings import readings_in, store_readings
from tokwatch.core.archive.selection import Selection
from tokwatch.core.archive.spend import Spend
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.cache import Cache, Entry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History, SessionInHistory, home_key
from tokwatch.core.store.pool import in_parallel, split_by_size
from tokwatch.core.store.store import BYTES_WORTH_A_POOL, Progress
from tokwatch.core.words import HOUR

AnyQuestion = Question[Any] | None

_JOB_BYTES = 8 << 20
_GROUPS_AT_A_TIME = 200
_BYTES_AT_A_TIME = 128 << 20  # of the streams whose cached figures are loaded together
_BYTES_WORTH_A_COMMIT = 1 << 20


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
        self._label = f"{sources.homes} {identity}"  # in the name of each shelf of the cache
        clients = {session: found for source in sources for session, found in source.clients().items()}
        self._reader = GroupReader(
            sources.homes, cache, f"spend {self._label}", self.history, set(self._in_history), clients, now
        )
        self.groups: dict[str, RelatedSessions] = {}
        self._unsaved: dict[str, RelatedSessions] = {}
        self._uncached_spends: dict[str, bytes] = {}  # of the groups that the cache must not hold
        # By question and selection (None for all of a group's calls), and then by the group's token.
        self._answers: dict[tuple[str, Selection | None], dict[bytes, bytes]] = defaultdict(dict)
        if cache:
            cache.forget_deleted((stream for each in self.sessions.values() for stream in each.streams), sources)
            packed = cache.load(f"groups {self._label}")
            cached = {name: decode(content, RelatedSessions) for name, content in packed.items()}
            self.groups = {name: group for name, group in cached.items() if self._is_up_to_date(group)}
            self._drop(cached.keys() - self.groups.keys())

    def sessions_in(self, group: RelatedSessions) -> list[SessionStreams]:
        return [self.sessions[name] for name in group.fingerprints]

    def unread(self) -> list[SessionStreams]:
        """The sessions that are in no group yet."""
        placed = {name for group in self.groups.values() for name in group.fingerprints}
        return [session for name, session in self.sessions.items() if name not in placed]

    def read(self, question: AnyQuestion, is_wanted: Callable[[SessionStreams], bool] = lambda _: True) -> None:
        """Reads the wanted sessions that are in no group yet. Answering the question now saves a second pass."""
        sessions = list(filter(is_wanted, self.unread()))
        if not sessions:
            return
        self._read_and_store(_split_into_jobs(sessions), question)
        # Each job knew nothing of the others. Groups that turn out to be related are read again as one.
        groups, jobs = list(self.groups.values()), []
        for related in group_by_shared_ids([memoryview(group.id_hashes).cast("q") for group in groups]):
            if len(related) > 1:
                jobs.append([session for index in related for session in self.sessions_in(groups[index])])
                self._drop([groups[index].name for index in related])
        self._read_and_store(jobs, question)
        self._in_history = self._sessions_in_history()
        for group in self._unsaved.values():
            group.history_checksums = self._history_checksums(group)

    def save(self) -> None:
        """Writes the groups that were read in this run to the cache."""
        self._save_in_cache("groups", ((group, encode(group)) for group in self._unsaved.values()))
        self._unsaved.clear()

    def spends(self, groups: list[RelatedSessions]) -> Iterator[tuple[str, Spend]]:
        """Yields each group's name and calls, in the order given."""
        for some in self._in_chunks(groups):
            yield from self._reader.spends([self._to_load(group) for group in some])

    def answers(
        self, question: Question[Any], selection: Selection, groups: list[RelatedSessions]
    ) -> Iterator[tuple[str, bytes]]:
        """Yields each group's name and encoded answer: from memory, from the cache, or else worked out and stored."""
        unanswered: dict[str, RelatedSessions] = {}
        for some in self._in_chunks(groups):
            for group, packed in zip(some, self._stored_answers(question, selection, some), strict=True):
                if packed:
                    yield group.name, packed
                else:
                    unanswered[group.name] = group
        sizes = {name: self._size_of(group) for name, group in unanswered.items()}
        jobs = [[self._to_load(unanswered[name]) for name in batch] for batch in split_by_size(sizes)]
        work, total, done = partial(self._reader.answers, question, selection), sum(sizes.values()), 0
        is_worth_a_pool = self._parallel and question.needs_events and total > 2 * _JOB_BYTES
        left_over = ((job, work(job)) for job in jobs if job[0].name in sizes)
        for job, found in chain(in_parallel(work, jobs) if is_worth_a_pool else (), left_over):
            done += sum(sizes.pop(each.name) for each in job)
            self._progress(done, total)
            self._store_answers(question, selection, found)
            yield from found

    def _stored_answers(
        self, question: Question[Any], selection: Selection, groups: list[RelatedSessions]
    ) -> list[bytes | None]:
        """The answer for each of these groups, or None where neither memory nor the cache has it."""
        is_whole = {group.name: selection.covers(group) for group in groups}
        found = {
            g.name: self._answers[question.name, None if is_whole[g.name] else selection].get(g.token) for g in groups
        }
        if self._cache:
            wanted = [name for name, packed in found.items() if is_whole[name] and not packed]
            for name, content in self._cache.load(f"{question.name} {self._label}", wanted).items():
                if content.startswith(token := self.groups[name].token):
                    found[name] = content[len(token) :]
        return list(found.values())

    def _store_answers(self, question: Question[Any], selection: Selection, answers: list[tuple[str, bytes]]) -> None:
        """Caches each answer about a whole group. Memory holds the rest, and small ones too, as a cache can fail."""
        to_cache = []
        for name, packed in answers:
            group = self.groups[name]
            is_whole = selection.covers(group)
            if is_cached := is_whole and name not in self._uncached_spends:
                to_cache.append((group, group.token + packed))
            if not (is_cached and question.needs_events):
                self._answers[question.name, None if is_whole else selection][group.token] = packed
        self._save_in_cache(question.name, to_cache)

    def _to_load(self, group: RelatedSessions) -> GroupToLoad:
        return GroupToLoad(group.name, self.sessions_in(group), self._uncached_spends.get(group.name))

    def _size_of(self, group: RelatedSessions) -> int:
        return sum(session.size for session in self.sessions_in(group))

    def _in_chunks(self, groups: list[RelatedSessions]) -> Iterator[list[RelatedSessions]]:
        """Yields the groups a few at a time, so that what is loaded together does not grow with the data."""
        some: list[RelatedSessions] = []
        size = 0
        for group in groups:
            some.append(group)
            size += self._size_of(group)
            if size >= _BYTES_AT_A_TIME or len(some) >= _GROUPS_AT_A_TIME:
                yield some
                some, size = [], 0
        yield some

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
        batch: list[ReadResult] = []
        size = 0
        for results in self._run_jobs(jobs, question):
            batch += results
            size += sum(len(each.spend) + len(each.answer) for each in results)
            if size > _BYTES_WORTH_A_COMMIT:
                self._store_results(batch, question)
                batch, size = [], 0
        self._store_results(batch, question)

    def _run_jobs(self, jobs: list[list[SessionStreams]], question: AnyQuestion) -> Iterator[list[ReadResult]]:
        """Yields the groups that each job reads, in worker processes where there is enough to read."""
        sizes = {job[0].name: sum(session.size for session in job) for job in jobs}
        total, done = sum(sizes.values()), 0
        # Where one job is most of the data, the store's workers share out its streams instead.
        if self._parallel and total > max(BYTES_WORTH_A_POOL, 1.5 * max(sizes.values(), default=0)):
            jobs.sort(key=lambda job: -sizes[job[0].name])
            for job, results in in_parallel(partial(self._reader.read, question), jobs):
                done += sizes.pop(job[0].name)
                self._progress(done, total)
                yield results
        for job in (job for job in jobs if job[0].name in sizes):
            yield self._reader.read(question, job, self._parallel, lambda read, _: self._progress(done + read, total))  # noqa: B023
            done += sizes[job[0].name]

    def _store_results(self, batch: list[ReadResult], question: AnyQuestion) -> None:
        """Puts freshly read groups in history, and their calls and answers in the cache."""
        records = [record for result in batch for record in result.records]
        readings = readings_in(result.group for result in batch)
        is_in_history = self.history is None or (self.history.keep(records) and store_readings(self.history, readings))
        for group, spend, _, problems, _ in batch:
            self.groups[group.name] = group
            if self._cache and is_in_history and not problems:  # or the next run would not try history again
                self._unsaved[group.name] = group
            else:
                self._uncached_spends[group.name] = spend
            if self.history:
                self.history.problems += [problem for problem in problems if problem not in self.history.problems]
        self._save_in_cache("spend", [(result.group, result.spend) for result in batch])
        if question:
            self._store_answers(
                question, Selection(), [(each.group.name, each.answer) for each in batch if each.answer]
            )

    def _drop(self, names: Iterable[str]) -> None:
        """Forgets these groups. Their cached answers no longer match a token, and are overwritten in time."""
        names = list(names)
        for name in names:
            for known in (self.groups, self._unsaved, self._uncached_spends):
                known.pop(name, None)
        if self._cache:
            self._cache.remove(f"groups {self._label}", names)
            self._cache.remove(f"spend {self._label}", names)

    def _save_in_cache(self, shelf: str, contents: Iterable[tuple[RelatedSessions, bytes]]) -> None:
        entries = (
            Entry(group.name, content, [stream for session in self.sessions_in(group) for stream in session.streams])
            for group, content in contents
        )
        if self._cache:
            self._cache.save(f"{shelf} {self._label}", entries)


def _split_into_jobs(sessions: list[SessionStreams]) -> list[list[SessionStreams]]:
    """Splits sessions into batches to read. Those of one folder and time stay together, as they may be related."""
    jobs: list[list[SessionStreams]] = [[]]
    size, largest = 0, max(sum(session.size for session in sessions) // 6, _JOB_BYTES)
    for _, neighbours in groupby(sorted(sessions, key=attrgetter("folder", "first_change")), attrgetter("folder")):
        busy_until = 0
        for session in neighbours:
            is_apart = session.first_change > busy_until + HOUR
            if size >= (_JOB_BYTES if is_apart else largest) or (is_apart and len(jobs[-1]) >= _GROUPS_AT_A_TIME):
                jobs.append([])
                size = 0
            jobs[-1].append(session)
            size, busy_until = size + session.size, max(busy_until, session.last_change)
    return jobs
