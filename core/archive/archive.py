"""Answers questions about all that is on disk or in history, a family of sessions at a time."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain

from tokwatch.core.archive.group_reader import Answer, AnyQuestion, Inquiry, Question
from tokwatch.core.archive.group_store import GroupStore, folder_of
from tokwatch.core.archive.groups import Flaws, RelatedSessions, SessionStreams
from tokwatch.core.archive.readings import readings_in
from tokwatch.core.archive.selection import Selected, Selection, select, sessions_of_project
from tokwatch.core.archive.spend import SessionName
from tokwatch.core.archive.sweep_start import sweep_homes
from tokwatch.core.errors import UserError, refuse_unreadable
from tokwatch.core.model.clients import Traits
from tokwatch.core.model.events import Reading
from tokwatch.core.model.fixes import Fixes
from tokwatch.core.model.limits import SEVEN_DAY, window_length
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.codec import decode, encode
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Progress
from tokwatch.core.words import DAY

_EARLIEST_REAL_FILE_TIME = 54 * 365 * DAY  # some archives set every file to 1970 or 1980
_BYTES_WORTH_A_SWEEP = 16 << 20  # less is read faster than a process starts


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
        self._sources, self._has_cache = sources, cache is not None
        self._store = GroupStore(sources, cache, history, now, progress, parallel)
        self._uncached_answers: dict[tuple[str, Selection], dict[str, bytes]] = {}  # to inquiries, by family
        self.flaws = Flaws()  # of the latest selection
        self._wanted: set[str] | None = None  # sessions of the selected project

    @property
    def now(self) -> int:
        return self._store.former.now

    @property
    def homes(self) -> list[Home]:
        return self._sources.homes

    @property
    def unreadable(self) -> dict[str, str]:
        return self._store.unreadable

    @property
    def history_problems(self) -> list[str]:
        return self._store.history_problems

    @property
    def folders(self) -> set[str]:
        return {member.folder for family in self._store.families.values() for member in family.members}

    def fixes_for(self, sessions: Collection[SessionName]) -> dict[Traits, Fixes]:
        """The clients that ran these sessions, each with what can be changed in its first folder."""
        found: dict[Traits, Fixes] = {}
        for source in self._sources:
            if projects := {session.folder for session in sessions if session.harness == source.traits.harness}:
                found.setdefault(source.traits, source.traits.fixes(source.home, projects))
        return found

    def keep(self) -> None:
        """Stores in history all that it lacks."""
        self._store.add(None)
        self._store.save()

    def readings(self, since: int) -> dict[Home, list[Reading]]:
        """Each account's, from transcripts and history. None that bears on the time since then is missing."""
        self._store.add(None, partial(self._may_reach, since - window_length(SEVEN_DAY)))
        self._store.save()
        found = readings_in(self._store.families.values())
        for home, source in zip(self._sources.homes, self._sources, strict=True):
            key = home_key(*home)
            if self._store.history:
                found[key] += self._store.history.readings(key)
            else:
                found[key] += Readings(source, keeps_history=False).open_at(self._store.former.now)
        return {home: found[home_key(*home)] for home in self._sources.homes}

    def ask(self, question: Question[Answer], selection: Selection) -> list[Answer]:
        """An answer for each family that has any of the selected calls."""
        chosen = self._choose(selection, question)
        answers = {
            name: decode(kept, question.shape)
            for name, whole in chosen.items()
            if (kept := whole and self._store.families[name].answers.get(question.name))
        }
        for name, selected in self._selected([name for name in chosen if name not in answers], selection):
            answers[name] = question.answer(selected)
            if chosen[name]:
                self._store.remember(self._store.families[name], question.name, encode(answers[name]))
        self._store.save()
        if not answers:
            raise self._refusal(f"no calls{selection}")
        return [answers[name] for name in sorted(answers)]

    def each(self, selection: Selection) -> Iterator[tuple[int, Selected]]:
        """The selected calls, a family at a time, each with a time before which no later one has a call."""
        chosen = self._choose(selection, None)
        self._store.save()
        found = self._selected(sorted(chosen, key=lambda name: self._store.families[name].first_call), selection)
        first = next(found, None)
        if first is None:
            raise self._refusal(f"no calls{selection}")
        return ((self._store.families[name].first_call, selected) for name, selected in chain([first], found))

    def inquire(self, inquiry: Inquiry[Answer], selection: Selection) -> Iterator[Answer]:
        """As `ask`, for answers that are large: they come one at a time, in no order."""
        # Reading in detail is slower, so it waits for the choice where that may leave out most families.
        takes_all_new = self._has_cache and selection == Selection(since=selection.since)
        store, chosen = self._store, self._choose(selection, inquiry if takes_all_new else None)
        store.save()
        uncached = self._uncached_answers.setdefault((inquiry.name, selection), {})
        answered = set(uncached)
        whole = [name for name in sorted(chosen) if chosen[name] and name not in answered]
        for name, packed in chain(uncached.items(), store.inquired(inquiry, whole)):
            answered.add(name)
            yield decode(packed, inquiry.shape)
        for found in store.inquire(inquiry, selection, self._wanted, sorted(chosen.keys() - answered)):
            store.save_inquired(inquiry, [(name, packed) for name, packed in found if chosen[name]])
            for name, packed in found:
                answered.add(name)
                if not (chosen[name] and store.is_cached(name)):
                    uncached[name] = packed
                yield decode(packed, inquiry.shape)
        if not answered:
            raise self._refusal(f"no calls{selection}")

    def _choose(self, selection: Selection, question: AnyQuestion) -> dict[str, bool]:
        """The names of the families that may have selected calls, and whether all of their calls are."""
        self._store.add(question, partial(self._may_reach, selection.since))
        self._add_older(question, selection)
        families = list(self._store.families.values())
        if not any(family.first_call for family in families) and not self._store.unread():
            self._store.save()
            refuse_unreadable(self.unreadable)
            raise self._refusal(self._why_nothing())
        members = [member for family in families for member in family.members]
        self._wanted = sessions_of_project(members, selection.project) if selection.project and members else None
        if selection.session:
            self._wanted = {selection.session}
        if self._wanted is not None:
            families = [f for f in families if not self._wanted.isdisjoint(member.id for member in f.members)]
        self.flaws = self._flaws_in(families, selection)
        return {
            family.name: selection.covers(family)
            and (self._wanted is None or all(m.id in self._wanted for m in family.members))
            for family in families
            if 0 < family.first_call < selection.until and family.last_call >= selection.since
        }

    def _may_reach(self, since: int, bundle: SessionStreams) -> bool:
        """Whether the bundle may have a call from that time on."""
        is_old = _EARLIEST_REAL_FILE_TIME < bundle.newest < since - DAY
        return not is_old or any(self._sources.of(stream).traits.keeps_files_open for stream in bundle.streams)

    def _add_older(self, question: AnyQuestion, selection: Selection) -> None:
        """What lies before the period may hold a transcript that seems to be missing, or the project that is meant.

        History needs all of it, so the rest is read too: now if it is little, and otherwise by a sweep.
        """
        store = self._store
        if not store.unread():
            return
        families = [family for family in store.families.values() if family.last_call >= selection.since]
        lacking = (family for family in families if family.missing)
        if folders := {folder_of(store.bundles[name]) for family in lacking for name in family.marks}:
            store.add(question, lambda bundle: folder_of(bundle) in folders)
        try:
            if selection.project:
                members = [member for family in families for member in family.members]
                sessions_of_project(members, selection.project, by_part=False)
        except UserError:
            store.add(None)
        if store.history and sum(bundle.size for bundle in store.unread()) > _BYTES_WORTH_A_SWEEP:
            sweep_homes(self.homes, is_leaving=True)
        elif store.history:
            store.add(None, lambda bundle: bool(bundle.streams))

    def _flaws_in(self, families: list[RelatedSessions], selection: Selection) -> Flaws:
        """A damaged line has no time, so it counts in any period that its family reaches."""
        reached, missing = [], 0
        for family in (family for family in families if family.missing or any(family.flaws)):
            last = family.last_call or max(self._store.bundles[name].newest for name in family.marks)
            if (family.first_call or last) < selection.until and last >= selection.since:
                reached.append(family.flaws)
            times = [
                time or last for session, time in family.missing if self._wanted is None or session in self._wanted
            ]
            missing += sum(selection.since <= time < selection.until for time in times)
        return Flaws(*map(sum, zip(*reached, strict=True)))._replace(missing_transcripts=missing)

    def _selected(self, names: list[str], selection: Selection) -> Iterator[tuple[str, Selected]]:
        for name, spend in self._store.spends(names):
            if (selected := select(spend, selection, self._wanted)).by_agent:
                yield name, selected

    def _refusal(self, reason: str) -> NoCalls:
        """Trouble with history may be why there is nothing."""
        unread = [f"cannot read {path}: {why}" for path, why in self.unreadable.items()]
        return NoCalls("; ".join([*self.history_problems, *unread[:1], reason]))

    def _why_nothing(self) -> str:
        if any(family.flaws.unreadable_replies for family in self._store.families.values()):
            return "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
        return f"no {self._sources.names} calls in {self._sources.folders}; try {self._sources.flags}"
