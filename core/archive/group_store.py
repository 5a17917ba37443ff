"""The families on disk or in history. Each is formed once, and cached until a stream of it changes."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from typing import Any

from tokwatch.core.archive.group_reader import AnyQuestion, Case, GroupReader, Inquirer, Inquiry, ReadResult
from tokwatch.core.archive.groups import RelatedSessions, SessionStreams, bundles_of, live_members, tied_together
from tokwatch.core.archive.readings import keep_rises, readings_in
from tokwatch.core.archive.selection import Selection
from tokwatch.core.archive.spend import Spend
from tokwatch.core.sources.known import Sources
from tokwatch.core.store.cache import Cache, Entry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History, HistoryRecord, SessionInHistory, home_key
from tokwatch.core.store.parts import by_file
from tokwatch.core.store.pool import in_parallel, split_by_size
from tokwatch.core.store.store import BYTES_WORTH_A_POOL, Progress
from tokwatch.core.words import HOUR

_MOST_ANSWERS_KEPT = 12
_JOB_BYTES = 8 << 20
_FAMILIES_AT_A_TIME = 200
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
        self._sources, self._cache, self._progress, self._parallel = sources, cache, progress, parallel
        self._problems_of = history
        identity = history and history.identity()
        self.history = history if identity else None
        self._kept = self._kept_sessions()
        self.bundles = bundles_of(sources, self._kept)
        clients = {session: found for source in sources for session, found in source.clients().items()}
        self.former = GroupReader(sources.homes, cache, self.history, set(self._kept), clients, now)
        self._label = f"{sources.homes} {identity}"
        self._spends: dict[str, bytes] = {}  # of families that this run has formed and may ask again
        self._unsaved: dict[str, RelatedSessions] = {}
        self.families: dict[str, RelatedSessions] = {}
        if cache:
            cache.forget_deleted((stream for bundle in self.bundles.values() for stream in bundle.streams), sources)
            cached = {
                name: decode(content, RelatedSessions)
                for name, content in cache.load(f"families {self._label}").items()
            }
            self.families = {name: family for name, family in cached.items() if self._still_stands(family)}
            self._drop(cached.keys() - self.families.keys())

    @property
    def unreadable(self) -> dict[str, str]:
        of_streams = {k: v for family in self.families.values() for k, v in family.unreadable.items()}
        return by_file(of_streams) | self._sources.unreadable

    @property
    def history_problems(self) -> list[str]:
        return [*self._problems_of.problems, *self._problems_of.losses()] if self._problems_of else []

    def is_cached(self, name: str) -> bool:
        return name not in self._spends

    def spends(self, names: list[str]) -> Iterator[tuple[str, Spend]]:
        for some in self._few_at_a_time(names):
            cached = self._cache.load(f"spend {self._label}", some) if self._cache else {}
            for name in some:
                packed = self._spends.get(name) or cached.pop(name, None)
                yield from ((name, spend) for spend in self.former.spends(packed, self._bundles_in(name)))

    def inquired(self, inquiry: Inquiry[Any], names: list[str]) -> Iterator[tuple[str, bytes]]:
        """The answers that the cache has."""
        for some in self._few_at_a_time(names):
            for name, kept in self._cache.load(f"inquiries {self._label}", some).items() if self._cache else ():
                if kept.startswith(stamp := _stamp(inquiry, self.families[name])):
                    yield name, kept[len(stamp) :]

    def inquire(
        self, inquiry: Inquiry[Any], selection: Selection, wanted: set[str] | None, names: list[str]
    ) -> Iterator[list[tuple[str, bytes]]]:
        """Reads these families again, and gives a few answers at a time."""
        inquirer = Inquirer(inquiry, selection, wanted, self.former, f"spend {self._label}")
        cases = {name: Case(name, self._bundles_in(name), self._spends.get(name)) for name in names}
        sizes = {name: sum(bundle.size for bundle in case.bundles) for name, case in cases.items()}
        jobs = [[cases[name] for name in batch] for batch in split_by_size(sizes)]
        total = sum(sizes.values())
        in_workers = in_parallel(inquirer.answers, jobs) if self._parallel and total > 2 * _JOB_BYTES else ()
        left_over = ((job, inquirer.answers(job)) for job in jobs if job[0].family in sizes)
        for job, found in chain(in_workers, left_over):
            for case in job:
                del sizes[case.family]
            if self._progress:
                self._progress(total - sum(sizes.values()), total)
            yield found

    def _bundles_in(self, family: str) -> list[SessionStreams]:
        return [self.bundles[name] for name in self.families[family].marks]

    def _few_at_a_time(self, names: list[str]) -> Iterator[list[str]]:
        """Families in their order, so that what is loaded together does not grow with the data."""
        some: list[str] = []
        size = 0
        for name in names:
            some.append(name)
            size += sum(bundle.size for bundle in self._bundles_in(name))
            if size >= _BYTES_AT_A_TIME or len(some) >= _FAMILIES_AT_A_TIME:
                yield some
                some, size = [], 0
        yield some

    def _kept_sessions(self) -> dict[str, SessionInHistory]:
        homes = [home_key(*home) for home in self._sources.homes]
        return self.history.sessions(homes) if self.history else {}

    def _still_stands(self, family: RelatedSessions) -> bool:
        """A stream that could not be read may be readable now, with no change to its version."""
        bundles, former = self.bundles, self.former
        return (
            all(name in bundles and bundles[name].mark == mark for name, mark in family.marks.items())
            and family.kept == self._kept_marks(family)
            and not family.unreadable
            and family.live == live_members(family.members, former.clients, former.now)
        )

    def _kept_marks(self, family: RelatedSessions) -> dict[str, int]:
        names = {*family.marks, *(member.id for member in family.members)}
        return {name: self._kept[name].mark for name in names if name in self._kept}

    def unread(self) -> list[SessionStreams]:
        """The bundles that are in no family yet."""
        placed = {name for family in self.families.values() for name in family.marks}
        return [bundle for name, bundle in self.bundles.items() if name not in placed]

    def add(self, question: AnyQuestion, is_wanted: Callable[[SessionStreams], bool] = lambda _: True) -> None:
        """Forms the wanted bundles that are in no family yet."""
        bundles = list(filter(is_wanted, self.unread()))
        if not bundles:
            return
        self._form(_jobs(bundles), question)
        # Each was formed in ignorance of the others. Any that turn out to be tied are formed again as one.
        families, jobs = list(self.families.values()), []
        for tied in tied_together([memoryview(family.ties).cast("q") for family in families]):
            if len(tied) > 1:
                jobs.append([self.bundles[name] for index in tied for name in families[index].marks])
                self._drop([families[index].name for index in tied])
        self._form(jobs, question)
        self._kept = self._kept_sessions()
        for family in self._unsaved.values():
            family.kept = self._kept_marks(family)

    def _form(self, jobs: list[list[SessionStreams]], question: AnyQuestion) -> None:
        batch: list[ReadResult] = []
        size = 0
        for formed in self._formed(jobs, question):
            batch += formed
            size += sum(len(each.spend) + len(each.inquired) for each in formed)
            if size > _BYTES_WORTH_A_COMMIT:
                self._store(batch, question)
                batch, size = [], 0
        if batch:
            self._store(batch, question)

    def _formed(self, jobs: list[list[SessionStreams]], question: AnyQuestion) -> Iterator[list[ReadResult]]:
        sizes = {job[0].name: sum(bundle.size for bundle in job) for job in jobs}
        total, done = sum(sizes.values()), 0
        progress = self._progress or (lambda done, total: None)
        # Where one job is most of the data, the store's workers share out its streams instead.
        if self._parallel and total > max(BYTES_WORTH_A_POOL, 1.5 * max(sizes.values(), default=0)):
            jobs.sort(key=lambda job: -sizes[job[0].name])
            for job, formed in in_parallel(partial(self.former.form, question), jobs):
                done += sizes.pop(job[0].name)
                progress(done, total)
                yield formed
        for job in (job for job in jobs if job[0].name in sizes):
            yield self.former.form(question, job, self._parallel, lambda read, _: progress(done + read, total))  # noqa: B023
            done += sizes[job[0].name]

    def _store(self, batch: list[ReadResult], question: AnyQuestion) -> None:
        to_keep: list[HistoryRecord] = [kept for formed in batch for kept in formed.to_keep]
        readings = readings_in(formed.family for formed in batch)
        is_kept = self.history is None or (self.history.keep(to_keep) and keep_rises(self.history, readings))
        for family, spend, _, problems, _ in batch:
            self.families[family.name] = family
            if is_kept and not problems:  # or the next run would not try again
                self._unsaved[family.name] = family
            if self._cache is None or family.name not in self._unsaved:
                self._spends[family.name] = spend
            if self.history:
                self.history.problems += [problem for problem in problems if problem not in self.history.problems]
        if self._cache:
            self._cache.save(f"spend {self._label}", [self._entry(each.family, each.spend) for each in batch])
        if isinstance(question, Inquiry):
            self.save_inquired(question, [(each.family.name, each.inquired) for each in batch if each.inquired])

    def save_inquired(self, inquiry: Inquiry[Any], answers: list[tuple[str, bytes]]) -> None:
        if self._cache:
            lasting = [(self.families[name], packed) for name, packed in answers if self.is_cached(name)]
            entries = [self._entry(family, _stamp(inquiry, family) + packed) for family, packed in lasting]
            self._cache.save(f"inquiries {self._label}", entries)

    def remember(self, family: RelatedSessions, question: str, answer: bytes) -> None:
        if len(family.answers) >= _MOST_ANSWERS_KEPT:
            del family.answers[next(iter(family.answers))]
        family.answers[question] = answer
        if self.is_cached(family.name):
            self._unsaved[family.name] = family

    def _drop(self, names: Iterable[str]) -> None:
        names = list(names)
        for name in names:
            for known in (self.families, self._unsaved, self._spends):
                known.pop(name, None)
        if self._cache:
            self._cache.remove(f"families {self._label}", names)
            self._cache.remove(f"spend {self._label}", names)
            self._cache.remove(f"inquiries {self._label}", names)

    def save(self) -> None:
        if self._cache:
            entries = (self._entry(each, encode(each)) for each in self._unsaved.values())
            self._cache.save(f"families {self._label}", entries)
        self._unsaved.clear()

    def _entry(self, family: RelatedSessions, content: bytes) -> Entry:
        return Entry(family.name, content, [stream for name in family.marks for stream in self.bundles[name].streams])


def _stamp(inquiry: Inquiry[Any], family: RelatedSessions) -> bytes:
    return encode((inquiry.name, family.forming))


def folder_of(bundle: SessionStreams) -> str:
    return os.path.dirname(bundle.streams[0].id) if bundle.streams else ""


def _jobs(bundles: list[SessionStreams]) -> list[list[SessionStreams]]:
    """Sessions that are tied were nearly always in one folder at one time, so those are read together."""
    jobs: list[list[SessionStreams]] = [[]]
    size, largest = 0, max(sum(bundle.size for bundle in bundles) // 6, _JOB_BYTES)
    for _, neighbours in groupby(sorted(bundles, key=lambda bundle: (folder_of(bundle), bundle.oldest)), folder_of):
        busy_until = 0
        for bundle in neighbours:
            is_apart = bundle.oldest > busy_until + HOUR
            if size >= (_JOB_BYTES if is_apart else largest) or (is_apart and len(jobs[-1]) >= _FAMILIES_AT_A_TIME):
                jobs.append([])
                size = 0
            jobs[-1].append(bundle)
            size, busy_until = size + bundle.size, max(busy_until, bundle.newest)
    return jobs
