"""Finds the files needed to total one session: its own, and those of sessions linked to it by a /clear or a fork."""

import os
from bisect import bisect_left
from collections.abc import Collection

from tokwatch.core.files import Changes, version_of
from tokwatch.core.model.streams import Stream, is_unique_agent_id
from tokwatch.core.sources.claude import layout
from tokwatch.core.sources.claude.layout import ProjectFolders
from tokwatch.core.sources.claude.preview import TranscriptHead, head_of, tail_of
from tokwatch.core.words import SECOND

_NEAREST_SIBLINGS = 100
_CLEAR_TAKES = 5 * SECOND
_TOO_CLOSE_TO_TELL = SECOND // 5


class SessionFiles:
    def __init__(self, session: str, projects: ProjectFolders, file: str = "") -> None:
        """Tracks one session's files. `file` is a transcript or log that the user named, which may be anywhere."""
        self.session, self.file = session, file
        self.homes: list[str] = []  # project folders
        self.transcripts: list[Stream] = []
        self.folders: list[str] = []
        self._projects = projects
        self._streams: list[Stream] = []
        self._own_changes, self._sibling_changes = Changes(), Changes()
        self._basis: object = None
        self._generation = -1
        self._siblings: dict[str, str] | None = None
        self._their_agents: dict[str, list[Stream]] | None = None

    def streams(self, copied_from: Collection[str]) -> list[Stream]:
        self.locate()
        head = self._head()
        basis = (self._generation, bool(head.opened), head.first_call, sorted(copied_from))
        if basis != self._basis or self._own_changes.any_changed():
            self._basis, self._own_changes = basis, Changes()
            self._streams = list(dict.fromkeys(self._list_streams(head, copied_from)))
        return self._streams

    def locate(self) -> None:
        """Finds the session's project folders and transcripts. A new or moved session may be in any project."""
        projects, session = self._projects, self.session
        is_at_home = self.transcripts and all(os.path.exists(stream.id) for stream in self.transcripts)
        projects.scan(self.homes if is_at_home else None)
        if self.file:
            projects.scan_one(os.path.dirname(self.file))
        if self._generation == projects.generation:
            return
        self._generation, self._siblings, self._their_agents = projects.generation, None, None
        self._sibling_changes = Changes()
        self.homes = projects.folders_with_session(session)
        self.transcripts = [found for home in self.homes if (found := projects.by_path[home].transcripts.get(session))]
        if self.file and self.file not in (stream.id for stream in self.transcripts) and os.path.exists(self.file):
            self.transcripts = [Stream(layout.HARNESS, projects.home, self.file, "controller", session)]
            self.homes = [os.path.dirname(self.file)]
        elif self.file and not self.homes:  # only its agents' files are left
            self.homes = [os.path.dirname(self.file)]

    def check_siblings(self) -> None:
        """Invalidates the cached data on the project's other sessions if their files changed. It stats each of them."""
        if self._sibling_changes.any_changed():
            self._generation, self._basis = -1, None

    def predecessor(self) -> str:
        """Returns the id of the session that /clear ended to start this one, found by matching their times.

        It returns "" if that is ambiguous: another session ended, or another /clear ran, at about the same time.
        """
        cleared = self._head().cleared
        if not cleared:
            return ""
        ends, other_clears = self._ends_and_clears_near(cleared)
        gaps = {other: _distance_to_nearest(moments, cleared) for other, moments in ends.items()}
        best = min(gaps, key=gaps.__getitem__, default="")
        if not best:
            return ""
        rivals = [gap for other, gap in gaps.items() if other != best]
        rivals += [_distance_to_nearest(ends[best], time) for other, time in other_clears.items() if other != best]
        return best if all(gap > gaps[best] + _TOO_CLOSE_TO_TELL for gap in rivals) else ""

    def _ends_and_clears_near(self, cleared: int) -> tuple[dict[str, tuple[int, int]], dict[str, int]]:
        """Maps nearby sessions to (logged exit time, file's mtime), and those begun by a /clear to their start."""
        ends, clears = {}, {}
        file_times_are_real = version_of(self.transcripts[0].id).modified >= cleared
        for other, path in (self._siblings_by_id() | self._siblings_nearest_to(cleared)).items():
            modified = version_of(path).modified
            if file_times_are_real and modified <= cleared - _CLEAR_TAKES:
                continue
            head = head_of(path)
            if 0 < abs(head.cleared - cleared) < _CLEAR_TAKES:  # a fork's copy of this /clear has the same time
                clears[other] = head.cleared
            if head.started <= cleared and head.cleared < cleared and not _is_teammate(head):
                tail = tail_of(path)
                if tail.exited and _distance_to_nearest((tail.closed, modified), cleared) < _CLEAR_TAKES:
                    ends[other] = (tail.closed, modified)
        return ends, clears

    def _head(self) -> TranscriptHead:
        return head_of(self.transcripts[0].id) if self.transcripts else TranscriptHead()

    def _list_streams(self, head: TranscriptHead, copied_from: Collection[str]) -> list[Stream]:
        teammates = self._teammates(head)
        listing = layout.AgentFileLister(self._projects)
        own_folders = [os.path.join(home, self.session) for home in self.homes]
        own_folders += [stream.id.removesuffix(".jsonl") for stream in teammates]
        self._own_changes.track_new([*own_folders, *map(layout.agents_folder, own_folders)])
        for folder in own_folders:
            listing.add_session_folder(folder)
        self._own_changes.track_new(listing.folders)
        self.folders = [*filter(os.path.isdir, own_folders), *listing.folders]
        streams = [*self.transcripts, *teammates, *listing.streams]
        streams += self._agents_continued_elsewhere(
            {stream.agent for stream in listing.streams if is_unique_agent_id(stream.agent)}
        )
        for project in self._projects.by_path.values() if copied_from else ():
            streams += filter(None, map(project.transcripts.get, copied_from))
        if not head.marks_forked_lines:
            streams += self._old_layout_agents() + self._possible_fork_origins(head)
        return streams

    def _old_layout_agents(self) -> list[Stream]:
        """Returns the session's subagent files in the old layout: in the project's folder, not the session's."""
        own = []
        for project in filter(None, map(self._projects.by_path.get, self.homes)):
            for stream in project.flat_agents:
                opened = head_of(stream.id).opened
                if opened is None:
                    self._own_changes.note(stream.id)
                elif opened.session == self.session:
                    own.append(stream)
        return own

    def _agents_continued_elsewhere(self, agents: set[str]) -> list[Stream]:
        """Returns these subagents' files in other sessions' folders, where they keep writing after a /clear."""
        if agents and self._their_agents is None:
            listing, self._their_agents = layout.AgentFileLister(self._projects), {}
            for transcript in self._siblings_by_id().values():
                folder = transcript.removesuffix(".jsonl")
                self._sibling_changes.note(layout.agents_folder(folder))
                listing.add_session_folder(folder)
            for stream in listing.streams:
                self._their_agents.setdefault(stream.agent, []).append(stream)
        theirs = self._their_agents or {}
        found = [stream for agent in sorted(agents) for stream in theirs.get(agent, ())]
        sessions = {stream.session for stream in found}
        return found + [stream for stream in theirs.get("", ()) if stream.session in sessions]  # logs of compactions

    def _possible_fork_origins(self, head: TranscriptHead) -> list[Stream]:
        """Returns the sessions that this may be a fork of: those active at its first call. Old versions do not say."""
        if not head.first_call:
            return []
        call, named = head.first_call, head.first_session
        return [
            stream
            for stream in self._other_sessions_since(call, also=named)
            if stream.session == named or 0 < head_of(stream.id).started <= call <= self._last_active(stream, call)
        ]

    def _last_active(self, stream: Stream, default: int) -> int:
        self._sibling_changes.note(stream.id)
        return tail_of(stream.id).last_active or default

    def _teammates(self, head: TranscriptHead) -> list[Stream]:
        """Returns the project's agent-team sessions that began after this one. The caller picks those it launched."""
        if not head.first_call:
            return []
        heads = {stream: head_of(stream.id) for stream in self._other_sessions_since(head.first_call)}
        self._own_changes.track_new(stream.id for stream, seen in heads.items() if not seen.opened)
        return [stream for stream, seen in heads.items() if _is_teammate(seen) and seen.started >= head.started]

    def _other_sessions_since(self, time: int, also: str = "") -> list[Stream]:
        file_times_are_real = version_of(self.transcripts[0].id).modified >= time
        return [
            Stream(layout.HARNESS, self._projects.home, path, "controller", other)
            for other, path in self._siblings_by_id().items()
            if (other == also or not file_times_are_real or version_of(path).modified >= time) and os.path.exists(path)
        ]

    def _siblings_by_id(self) -> dict[str, str]:
        """The transcripts of the project's other sessions: those nearest in time, if there are many."""
        if self._siblings is None:
            own = self.transcripts[0].id if self.transcripts else next(iter(self.homes), "")
            self._siblings = self._siblings_nearest_to(version_of(own).modified)
        return self._siblings

    def _siblings_nearest_to(self, time: int) -> dict[str, str]:
        everyone = self._projects.sessions_by_time(tuple(self.homes))
        middle, reach = bisect_left(everyone, (time,)), _NEAREST_SIBLINGS + 1
        around = sorted(everyone[max(middle - reach, 0) : middle + reach], key=lambda each: abs(each[0] - time))
        others = [(session, path) for _, session, path in around if session != self.session and path != self.file]
        return dict(others[:_NEAREST_SIBLINGS])


def _distance_to_nearest(moments: tuple[int, int], time: int) -> int:
    return min(abs(moment - time) for moment in moments)


def _is_teammate(head: TranscriptHead) -> bool:
    return head.opened is not None and bool(head.opened.teammate)
