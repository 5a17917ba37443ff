"""Answers questions about all sessions on disk or in history, one group of related sessions at a time."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from operator import itemgetter

from tokwatch.core.archive.group_store import AnyQuestion, GroupStore
from tokwatch.core.archive.groups import ReadProblems, RelatedSessions, SessionStreams
from tokwatch.core.archive.questions import Answer, GroupQuery
from tokwatch.core.archive.readings import readings_in
from tokwatch.core.archive.selection import SelectedCalls, Selection, select, sessions_of_project
from tokwatch.core.archive.spend import SessionLabel
from tokwatch.core.archive.sweep_start import sweep_homes
from tokwatch.core.errors import UserError, raise_if_unreadable
from tokwatch.core.model.clients import ClientTraits
from tokwatch.core.model.events import Reading
from tokwatch.core.model.fixes import Fixes
from tokwatch.core.model.limits import SEVEN_DAY, window_length
from tokwatch.core.model.streams import by_file
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.store.codec import decode
from tokwatch.core.store.history.file import History, home_key
from tokwatch.core.store.readings import Readings
from tokwatch.core.store.store import Progress
from tokwatch.core.words import DAY

_EARLIEST_REAL_FILE_TIME = 54 * 365 * DAY  # some archives set every file to 1970 or 1980
_BYTES_READ_QUICKLY = 16 << 20  # less is read faster than a process starts


class NoCalls(UserError):
    """Raised when no model call matches the chosen period, project or session."""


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
        self.now, self.homes = now, sources.homes
        self._sources, self._history = sources, history
        self._store = GroupStore(sources, cache, history, now, progress, parallel)
        self.flaws = ReadProblems()  # of the latest selection

    @property
    def unreadable(self) -> dict[str, str]:
        """The files and folders that could not be read, each with the reason."""
        streams = {name: why for group in self._store.groups.values() for name, why in group.unreadable.items()}
        return by_file(streams) | self._sources.unreadable

    @property
    def history_problems(self) -> list[str]:
        return [*self._history.problems, *self._history.loss_warnings()] if self._history else []

    @property
    def project_folders(self) -> set[str]:
        return {member.folder for group in self._store.groups.values() for member in group.members}

    def fixes_for(self, sessions: Collection[SessionLabel]) -> dict[ClientTraits, Fixes]:
        """Maps each client that ran these sessions to the config changes it offers, read from its first home."""
        found: dict[ClientTraits, Fixes] = {}
        for source in self._sources:
            if projects := {session.folder for session in sessions if session.harness == source.traits.harness}:
                found.setdefault(source.traits, source.traits.fixes(source.home, projects))
        return found

    def keep(self) -> None:
        """Copies the figures of every session that is not yet in the history database into it."""
        self._store.read(None)

    def readings(self, since: int) -> dict[Home, list[Reading]]:
        """Each account's usage-limit readings, from transcripts and history. Some may be older than `since`."""
        self._store.read(None, partial(self._may_have_calls_since, since - window_length(SEVEN_DAY)))
        found = readings_in(self._store.groups.values())
        for home, source in zip(self.homes, self._sources, strict=True):
            key = home_key(*home)
            if self._store.history:
                found[key] += self._store.history.readings(key)
            else:
                found[key] += Readings(source, keeps_history=False).unexpired(self.now)
        return {home: found[home_key(*home)] for home in self.homes}

    def ask(self, question: GroupQuery[Answer], selection: Selection) -> list[Answer]:
        """Runs a query on each session group with selected calls; answers are sorted by group. Raises NoCalls."""
        return [answer for _, answer in sorted(self.answers(question, selection), key=itemgetter(0))]

    def answers(self, question: GroupQuery[Answer], selection: Selection) -> Iterator[tuple[str, Answer]]:
        """Yields each group's name and answer as soon as it is ready, so that only a few are in memory at once."""
        # Reading events is slow, so it waits for the choice of groups where that may leave out most of them.
        answers_while_reading = not question.needs_events or selection == Selection(since=selection.since)
        selection, groups = self._choose_groups(selection, question if answers_while_reading else None)
        is_empty = True
        for name, packed in self._store.answers(question, selection, groups):
            is_empty = False
            yield name, decode(packed, question.answer_type)
        if is_empty:
            raise self._no_calls_error(f"no calls{selection}")

    def calls_by_group(self, selection: Selection) -> Iterator[tuple[int, SelectedCalls]]:
        """The time of each group's first call and its selected calls, in order of that time. Raises NoCalls at once."""
        selection, groups = self._choose_groups(selection, None)
        spends = self._store.spends(sorted(groups, key=lambda group: group.first_call))
        selected = ((self._store.groups[name].first_call, select(spend, selection)) for name, spend in spends)
        found = (pair for pair in selected if pair[1].by_agent)
        if first := next(found, None):
            return chain([first], found)
        raise self._no_calls_error(f"no calls{selection}")

    def is_quick_to_read(self, since: int) -> bool:
        """Whether the transcripts with calls from that time on are small enough to read without a noticeable wait."""
        recent = filter(partial(self._may_have_calls_since, since), self._store.sessions.values())
        return sum(session.size for session in recent) <= _BYTES_READ_QUICKLY

    def _choose_groups(self, selection: Selection, question: AnyQuestion) -> tuple[Selection, list[RelatedSessions]]:
        """Returns the selection with its project's sessions filled in, and the groups that may hold its calls."""
        store = self._store
        if selection.stream_ids:
            store.read(question, lambda session: any(stream.id in selection.stream_ids for stream in session.streams))
        else:
            store.read(question, partial(self._may_have_calls_since, selection.since))
            self._read_older_sessions(question, selection)
        groups = list(store.groups.values())
        if not any(group.first_call for group in groups) and not store.unread():
            raise_if_unreadable(self.unreadable)
            raise self._no_calls_error(self._why_empty())
        if selection.project and (members := [member for group in groups for member in group.members]):
            selection = selection._replace(sessions=frozenset(sessions_of_project(members, selection.project)))
        groups = [group for group in groups if any(selection.has_session(member.id) for member in group.members)]
        self.flaws = self._flaws_in(groups, selection)
        return selection, [g for g in groups if 0 < g.first_call < selection.until and g.last_call >= selection.since]

    def _may_have_calls_since(self, since: int, session: SessionStreams) -> bool:
        is_old = _EARLIEST_REAL_FILE_TIME < session.last_change < since - DAY
        return not is_old or any(self._sources.of(stream).traits.keeps_files_open for stream in session.streams)

    def _read_older_sessions(self, question: AnyQuestion, selection: Selection) -> None:
        """Reads sessions from before the period if they may hold a missing transcript or the requested project.

        History needs all sessions, so the rest is read too: now if it is small, or else by a background process.
        """
        store = self._store
        if not store.unread():
            return
        groups = [group for group in store.groups.values() if group.last_call >= selection.since]
        if folders := {session.folder for group in groups if group.missing for session in store.sessions_in(group)}:
            store.read(question, lambda session: session.folder in folders)
        try:
            if selection.project:
                members = [member for group in groups for member in group.members]
                sessions_of_project(members, selection.project, by_part=False)
        except UserError:
            store.read(None)
        if store.history and sum(session.size for session in store.unread()) > _BYTES_READ_QUICKLY:
            sweep_homes(self.homes, is_leaving=True)
        elif store.history:
            store.read(None, lambda session: bool(session.streams))

    def _flaws_in(self, groups: list[RelatedSessions], selection: Selection) -> ReadProblems:
        """Counts the period's unreadable data. Damaged lines are undated: they count if their group overlaps it."""
        reached, missing = [], 0
        for group in (group for group in groups if group.missing or any(group.flaws)):
            last = group.last_call or max(session.last_change for session in self._store.sessions_in(group))
            if (group.first_call or last) < selection.until and last >= selection.since:
                reached.append(group.flaws)
            times = [time or last for session, time in group.missing if selection.has_session(session)]
            missing += sum(selection.since <= time < selection.until for time in times)
        return ReadProblems(*map(sum, zip(*reached, strict=True)))._replace(missing_transcripts=missing)

    def _no_calls_error(self, reason: str) -> NoCalls:
        """Builds a NoCalls error. History and file problems come before `reason`, as they may be the real cause."""
        unread = [f"cannot read {path}: {why}" for path, why in self.unreadable.items()]
        return NoCalls("; ".join([*self.history_problems, *unread[:1], reason]))

    def _why_empty(self) -> str:
        if any(group.flaws.unreadable_replies for group in self._store.groups.values()):
            return "no reply has usage that tokwatch can read; the format may have changed, so update tokwatch"
        return f"no {self._sources.names} calls in {self._sources.folders}; try {self._sources.flags}"
