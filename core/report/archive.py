"""All that is on disk or in history. A question is answered for each family, and kept until a stream of it changes."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from typing import Any

from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.model.clients import Traits
from tokwatch.core.model.events import Reading
from tokwatch.core.model.limits import SEVEN_DAY, window_length
from tokwatch.core.report.families import Bundle, Family, Flaws, bundles_of, live_members, tied_together
from tokwatch.core.report.forming import Answer, Formed, Former, Inquiry, Question
from tokwatch.core.report.inquiry import Case, Inquirer
from tokwatch.core.report.readings import keep_rises, readings_in
from tokwatch.core.report.selection import Selected, Selection, select, sessions_of_project
from tokwatch.core.report.spend import Spend
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache, Entry
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history import History, KeptSession, KeptStream, home_key
from tokwatch.core.store.parts import by_file
from tokwatch.core.store.pool import in_batches, in_parallel
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import BYTES_WORTH_A_POOL, Progress
from tokwatch.core.words import DAY, HOUR

_Asked = Question[Any] | Inquiry[Any] | None  # answered while a family is formed, which saves reading it again

_MOST_ANSWERS_KEPT = 12
_JOB_BYTES = 8 << 20
_FAMILIES_AT_A_TIME = 200
_BYTES_AT_A_TIME = 128 << 20  # of the streams whose cached figures are loaded together
_BYTES_WORTH_A_COMMIT = 1 << 20
_EARLIEST_REAL_FILE_TIME = 54 * 365 * DAY  # some archives set every file to 1970 or 1980


class NoCalls(UserError):
    pass


class Archive:
    def __init__(
        self,
        sources: Sources,
        cache: Cache | None,
        history: History | None,
        now: int,
        progress: Progress | None = None,
        parallel: bool = False,
    ) -> None:
        self._sources, self._cache, self._progress, self._parallel = sources, cache, progress, parallel
        self._problems_of = history
        self._deleting = [home_key(each.traits.harness, each.home) for each in sources if each.traits.deletes_calls]
        identity = history and (
            history.identity() or history.identity()
        )  # a damaged file is set aside at the first try
        self._history = history if identity else None
        self._kept = self._kept_sessions()
        self._bundles = bundles_of(sources, self._kept)
        clients = {session: found for source in sources for session, found in source.clients().items()}
        self._former = Former(sources.homes, cache, self._history, set(self._kept), clients, now)
        self._shelf = f"{sources.homes} {identity}"
        self._spends: dict[str, bytes] = {}  # of families that this run has formed and may ask again
        self._uncached_answers: dict[tuple[str, Selection], dict[str, bytes]] = {}  # to inquiries, by family
        self._unsaved: dict[str, Family] = {}
        self._families: dict[str, Family] = {}
        self._chosen: list[Family] = []
        self._wanted: set[str] | None = None  # sessions of the selected project
        if cache:
            cache.forget_deleted((stream for bundle in self._bundles.values() for stream in bundle.streams), sources)
            cached = {name: decode(content, Family) for name, content in cache.load(f"families {self._shelf}").items()}
            self._families = {name: family for name, family in cached.items() if self._still_stands(family)}
            self._drop(cached.keys() - self._families.keys())

    @property
    def now(self) -> int:
        return self._former.now

    @property
    def flaws(self) -> Flaws:
        return Flaws(*map(sum, zip(*(family.flaws for family in self._chosen), strict=True)))

    @property
    def unreadable(self) -> dict[str, str]:
        of_streams = {k: v for family in self._families.values() for k, v in family.unreadable.items()}
        return by_file(of_streams) | self._sources.unreadable

    @property
    def history_problems(self) -> list[str]:
        return self._problems_of.problems if self._problems_of else []

    @property
    def folders(self) -> set[str]:
        return {member.folder for family in self._families.values() for member in family.members}

    def clients_among(self, harnesses: Collection[str]) -> list[Traits]:
        return list(dict.fromkeys(source.traits for source in self._sources if source.traits.harness in harnesses))

    def keep(self, quiet_since: int) -> None:
        """Stores in history what has not changed since then."""
        self._add_families(None, lambda bundle: bundle.newest < quiet_since)
        self._save()

    def readings(self, since: int) -> dict[Home, list[Reading]]:
        """Each account's, from transcripts and history. None that bears on the time since then is missing."""
        self._add_families(None, partial(_may_reach, since - window_length(SEVEN_DAY)))
        self._save()
        found = readings_in(self._families.values())
        for home, source in zip(self._sources.homes, self._sources, strict=True):
            key = home_key(*home)
            if self._history:
                found[key] += self._history.readings(key)
            else:
                found[key] += Readings(source, keeps_history=False).open_at(self._former.now)
        return {home: found[home_key(*home)] for home in self._sources.homes}

    def ask(self, question: Question[Answer], selection: Selection) -> list[Answer]:
        """An answer for each family that has any of the selected calls."""
        chosen = self._choose(selection, question)
        answers = {
            name: decode(kept, question.shape)
            for name, whole in chosen.items()
            if (kept := whole and self._families[name].answers.get(question.name))
        }
        for name, selected in self._selected([name for name in chosen if name not in answers], selection):
            answers[name] = question.answer(selected)
            if chosen[name]:
                self._remember(self._families[name], question.name, encode(answers[name]))
        self._save()
        if not answers:
            raise self._refusal(f"no calls{selection}")
        return [answers[name] for name in sorted(answers)]

    def each(self, selection: Selection) -> Iterator[tuple[int, Selected]]:
        """The selected calls, a family at a time, each with a time before which no later one has a call."""
        chosen = self._choose(selection, None)
        self._save()
        found = self._selected(sorted(chosen, key=lambda name: self._families[name].first_call), selection)
        first = next(found, None)
        if first is None:
            raise self._refusal(f"no calls{selection}")
        return ((self._families[name].first_call, selected) for name, selected in chain([first], found))

    def inquire(self, inquiry: Inquiry[Answer], selection: Selection) -> Iterator[Answer]:
        """As `ask`, for answers that are large: they come one at a time, in no order."""
        # Reading in detail is slower, so it waits for the choice where that may leave out most families.
        takes_all_new = self._cache is not None and selection == Selection(since=selection.since)
        chosen, shelf = self._choose(selection, inquiry if takes_all_new else None), f"inquiries {self._shelf}"
        self._save()
        uncached = self._uncached_answers.setdefault((inquiry.name, selection), {})
        names, answered = sorted(chosen), set(uncached)
        yield from (decode(packed, inquiry.shape) for packed in uncached.values())
        for whole in self._few_at_a_time([name for name in names if chosen[name] and name not in answered]):
            for name, kept in self._cache.load(shelf, whole).items() if self._cache else ():
                if kept.startswith(stamp := _stamp(inquiry, self._families[name])):
                    answered.add(name)
                    yield decode(kept[len(stamp) :], inquiry.shape)
        inquirer = Inquirer(inquiry, selection, self._wanted, self._former, f"spend {self._shelf}")
        for found in self._inquired(inquirer, [name for name in names if name not in answered]):
            self._save_inquired(inquiry, [(name, packed) for name, packed in found if chosen[name]])
            for name, packed in found:
                answered.add(name)
                if not chosen[name] or name in self._spends:
                    uncached[name] = packed
                yield decode(packed, inquiry.shape)
        if not answered:
            raise self._refusal(f"no calls{selection}")

    def _save_inquired(self, inquiry: Inquiry[Any], answers: list[tuple[str, bytes]]) -> None:
        if self._cache:
            lasting = [(self._families[name], packed) for name, packed in answers if name not in self._spends]
            entries = [self._entry(family, _stamp(inquiry, family) + packed) for family, packed in lasting]
            self._cache.save(f"inquiries {self._shelf}", entries)

    def _inquired(self, inquirer: Inquirer[Any], names: list[str]) -> Iterator[list[tuple[str, bytes]]]:
        cases = {
            name: Case(name, [self._bundles[bundle] for bundle in self._families[name].marks], self._spends.get(name))
            for name in names
        }
        sizes = {name: sum(bundle.size for bundle in case.bundles) for name, case in cases.items()}
        jobs = [[cases[name] for name in batch] for batch in in_batches(sizes)]
        total = sum(sizes.values())
        in_workers = in_parallel(inquirer.answers, jobs) if self._parallel and total > 2 * _JOB_BYTES else ()
        left_over = ((job, inquirer.answers(job)) for job in jobs if job[0].family in sizes)
        for job, found in chain(in_workers, left_over):
            for case in job:
                del sizes[case.family]
            if self._progress:
                self._progress(total - sum(sizes.values()), total)
            yield found

    def _choose(self, selection: Selection, question: _Asked) -> dict[str, bool]:
        """The names of the families that may have selected calls, and whether all of their calls are."""
        is_in_reach = partial(_may_reach, selection.since)
        self._add_families(question, is_in_reach)
        self._add_older(question, self._families_with(is_in_reach), selection.project)
        families = self._families_with(is_in_reach)
        self._chosen = families
        if all(map(is_in_reach, self._bundles.values())) and not any(family.first_call for family in families):
            self._save()
            refuse_unreadable(self.unreadable)
            raise self._refusal(self._why_nothing())
        members = [member for family in self._families.values() for member in family.members]
        self._wanted = sessions_of_project(members, selection.project) if selection.project and members else None
        if selection.session:
            self._wanted = {selection.session}
        if self._wanted is not None:
            self._chosen = [f for f in families if not self._wanted.isdisjoint(member.id for member in f.members)]
        return {
            family.name: selection.covers(family)
            and (self._wanted is None or all(m.id in self._wanted for m in family.members))
            for family in self._chosen
            if 0 < family.first_call < selection.until and family.last_call >= selection.since
        }

    def _families_with(self, is_wanted: Callable[[Bundle], bool]) -> list[Family]:
        return [f for f in self._families.values() if any(is_wanted(self._bundles[name]) for name in f.marks)]

    def _add_older(self, question: _Asked, families: list[Family], project: str) -> None:
        """What lies before the period may hold a transcript that seems to be missing, or the project that is meant."""
        lacking = (family for family in families if family.flaws.missing_transcripts)
        if folders := {_folder_of(self._bundles[name]) for family in lacking for name in family.marks}:
            self._add_families(question, lambda bundle: _folder_of(bundle) in folders)
        try:
            if project:
                sessions_of_project([member for each in families for member in each.members], project, by_part=False)
        except UserError:
            self._add_families(None, lambda _: True)

    def _selected(self, names: list[str], selection: Selection) -> Iterator[tuple[str, Selected]]:
        for some in self._few_at_a_time(names):
            spends = self._cache.load(f"spend {self._shelf}", some) if self._cache else {}
            for name in some:
                packed = self._spends.get(name) or spends.pop(name, None)
                bundles = [self._bundles[bundle] for bundle in self._families[name].marks]
                for content in [packed] if packed else [formed.spend for formed in self._former.form(None, bundles)]:
                    if (selected := select(decode(content, Spend), selection, self._wanted)).stretches:
                        yield name, selected

    def _few_at_a_time(self, names: list[str]) -> Iterator[list[str]]:
        """Families in their order, so that what is loaded together does not grow with the data."""
        some: list[str] = []
        size = 0
        for name in names:
            some.append(name)
            size += sum(self._bundles[bundle].size for bundle in self._families[name].marks)
            if size >= _BYTES_AT_A_TIME or len(some) >= _FAMILIES_AT_A_TIME:
                yield some
                some, size = [], 0
        yield some

    def _kept_sessions(self) -> dict[str, KeptSession]:
        homes = [home_key(*home) for home in self._sources.homes]
        return self._history.sessions(homes, self._deleting) if self._history else {}

    def _still_stands(self, family: Family) -> bool:
        """A stream that could not be read may be readable now, with no change to its version."""
        bundles, former = self._bundles, self._former
        return (
            all(name in bundles and bundles[name].mark == mark for name, mark in family.marks.items())
            and family.kept == self._kept_marks(family)
            and not family.unreadable
            and family.live == live_members(family.members, former.clients, former.now)
        )

    def _kept_marks(self, family: Family) -> dict[str, int]:
        names = {*family.marks, *(member.id for member in family.members)}
        return {name: self._kept[name].mark for name in names if name in self._kept}

    def _add_families(self, question: _Asked, is_wanted: Callable[[Bundle], bool]) -> None:
        placed = {name for family in self._families.values() for name in family.marks}
        bundles = [bundle for name, bundle in self._bundles.items() if name not in placed and is_wanted(bundle)]
        if not bundles:
            return
        self._form(_jobs(bundles), question)
        # Each was formed in ignorance of the others. Any that turn out to be tied are formed again as one.
        families, jobs = list(self._families.values()), []
        for tied in tied_together([memoryview(family.ties).cast("q") for family in families]):
            if len(tied) > 1:
                jobs.append([self._bundles[name] for index in tied for name in families[index].marks])
                self._drop([families[index].name for index in tied])
        self._form(jobs, question)
        self._kept = self._kept_sessions()
        for family in self._unsaved.values():
            family.kept = self._kept_marks(family)

    def _form(self, jobs: list[list[Bundle]], question: _Asked) -> None:
        batch: list[Formed] = []
        size = 0
        for formed in self._formed(jobs, question):
            batch += formed
            size += sum(len(each.spend) + len(each.inquired) for each in formed)
            if size > _BYTES_WORTH_A_COMMIT:
                self._store(batch, question)
                batch, size = [], 0
        if batch:
            self._store(batch, question)

    def _formed(self, jobs: list[list[Bundle]], question: _Asked) -> Iterator[list[Formed]]:
        sizes = {job[0].name: sum(bundle.size for bundle in job) for job in jobs}
        total, done = sum(sizes.values()), 0
        progress = self._progress or (lambda done, total: None)
        # Where one job is most of the data, the store's workers share out its streams instead.
        if self._parallel and total > max(BYTES_WORTH_A_POOL, 1.5 * max(sizes.values(), default=0)):
            jobs.sort(key=lambda job: -sizes[job[0].name])
            for job, formed in in_parallel(partial(self._former.form, question), jobs):
                done += sizes.pop(job[0].name)
                progress(done, total)
                yield formed
        for job in (job for job in jobs if job[0].name in sizes):
            yield self._former.form(question, job, self._parallel, lambda read, _: progress(done + read, total))  # noqa: B023
            done += sizes[job[0].name]

    def _store(self, batch: list[Formed], question: _Asked) -> None:
        to_keep: list[KeptStream] = [kept for formed in batch for kept in formed.to_keep]
        readings = readings_in(formed.family for formed in batch)
        is_kept = self._history is None or (
            self._history.keep(to_keep, self._deleting) and keep_rises(self._history, readings)
        )
        for family, spend, _, problems, _ in batch:
            self._families[family.name] = family
            if is_kept and not problems:  # or the next run would not try again
                self._unsaved[family.name] = family
            if self._cache is None or family.name not in self._unsaved:
                self._spends[family.name] = spend
            self.history_problems.extend(problem for problem in problems if problem not in self.history_problems)
        if self._cache:
            self._cache.save(f"spend {self._shelf}", [self._entry(each.family, each.spend) for each in batch])
        if isinstance(question, Inquiry):
            self._save_inquired(question, [(each.family.name, each.inquired) for each in batch if each.inquired])

    def _remember(self, family: Family, question: str, answer: bytes) -> None:
        if len(family.answers) >= _MOST_ANSWERS_KEPT:
            del family.answers[next(iter(family.answers))]
        family.answers[question] = answer
        if family.name not in self._spends:
            self._unsaved[family.name] = family

    def _drop(self, names: Iterable[str]) -> None:
        names = list(names)
        for name in names:
            for known in (self._families, self._unsaved, self._spends):
                known.pop(name, None)
        if self._cache:
            self._cache.remove(f"families {self._shelf}", names)
            self._cache.remove(f"spend {self._shelf}", names)
            self._cache.remove(f"inquiries {self._shelf}", names)

    def _save(self) -> None:
        if self._cache:
            entries = (self._entry(each, encode(each)) for each in self._unsaved.values())
            self._cache.save(f"families {self._shelf}", entries)
        self._unsaved.clear()

    def _entry(self, family: Family, content: bytes) -> Entry:
        return Entry(family.name, content, [stream for name in family.marks for stream in self._bundles[name].streams])

    def _refusal(self, reason: str) -> NoCalls:
        """Trouble with history may be why there is nothing, and a damaged file is told of only once."""
        unread = [f"cannot read {path}: {why}" for path, why in self.unreadable.items()]
        return NoCalls("; ".join([*self.history_problems, *unread[:1], reason]))

    def _why_nothing(self) -> str:
        if self.flaws.unreadable_replies:
            return "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
        return f"no {self._sources.names} calls in {self._sources.folders}; try {self._sources.flags}"


def _stamp(inquiry: Inquiry[Any], family: Family) -> bytes:
    return encode((inquiry.name, family.forming))


def _may_reach(since: int, bundle: Bundle) -> bool:
    return not _EARLIEST_REAL_FILE_TIME < bundle.newest < since - DAY


def _folder_of(bundle: Bundle) -> str:
    return os.path.dirname(bundle.streams[0].id) if bundle.streams else ""


def _jobs(bundles: list[Bundle]) -> list[list[Bundle]]:
    """Sessions that are tied were nearly always in one folder at one time, so those are read together."""
    jobs: list[list[Bundle]] = [[]]
    size, largest = 0, max(sum(bundle.size for bundle in bundles) // 6, _JOB_BYTES)
    for _, neighbours in groupby(sorted(bundles, key=lambda bundle: (_folder_of(bundle), bundle.oldest)), _folder_of):
        busy_until = 0
        for bundle in neighbours:
            is_apart = bundle.oldest > busy_until + HOUR
            if size >= (_JOB_BYTES if is_apart else largest) or (is_apart and len(jobs[-1]) >= _FAMILIES_AT_A_TIME):
                jobs.append([])
                size = 0
            jobs[-1].append(bundle)
            size, busy_until = size + bundle.size, max(busy_until, bundle.newest)
    return jobs
