"""All that tokwatch keeps of one file. It can be stored, and resumed where it stopped."""

from collections.abc import Sequence
from typing import NamedTuple

from tokwatch.core import events
from tokwatch.core.claude import records
from tokwatch.core.claude.fields import Record
from tokwatch.core.claude.layout import Kind, Source
from tokwatch.core.events import Event, Reply, Usage
from tokwatch.core.read.track import Track
from tokwatch.core.words import clean

MAIN = ""


class Stamp(NamedTuple):
    inode: int
    size: int
    changed_ns: int
    modified_ns: int


class Answer(NamedTuple):
    """Where a headless log has a result."""

    offset: int
    failed: bool
    duration: int


class Digest:
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.stamp = Stamp(0, 0, 0, 0)
        self.offset = 0
        self.checksum = 0  # of the bytes at both ends of what was read
        self.inside_long_line = False
        self.damaged = 0
        self.too_long = 0
        self.main = Track()
        self.tracks = {MAIN: self.main}
        self.opening: records.Opening | None = None
        self.started = 0
        self.cwd = ""
        self.title = events.Titled("", by_user=False)
        self.sessions: set[str] = set()
        self.answers: list[Answer] = []
        self.reported: dict[str, dict[str, Usage]] = {}  # a headless log's own totals, by session and model
        self._threads: dict[str, str] = {}  # record id to track
        self._side_requests: dict[str, events.SideRequest] = {}

    @property
    def modified(self) -> int:
        return self.stamp.modified_ns // 1_000_000

    def session_of(self, source: Source) -> str:
        """An old agent file names its session only inside."""
        return source.session or (self.opening.session if self.opening else "")

    @property
    def latest(self) -> int:
        return max(track.activity.time for track in self.tracks.values())

    @property
    def signals(self) -> int:
        return sum(track.signals + 1 for track in self.tracks.values())

    @property
    def needs_every_line(self) -> bool:
        """Until the file's opening is known, where several agents share it, and while a dispatch awaits its result."""
        main = self.main
        opened = main.started and (main.ids or (main.prompt_offset >= 0 and self.started and self.cwd))
        return not opened or len(self.tracks) > 1 or self.kind == "side" or main.awaits_dispatch

    def begins_a_call(self, record: Record, found: Sequence[Event]) -> bool:
        """Whether this record begins a call, which makes the unmarked lines before it moot unless all are needed."""
        first = found[0] if found else None
        return (
            type(first) is Reply
            and first.id not in self.main.ids
            and (self.kind != "controller" or records.thread_of(record) is None)
        )

    def take(self, record: Record, found: Sequence[Event], offset: int) -> None:
        if not self.main.ids:
            self._note_opening(record)
        if self.kind == "side":
            self._take_side_call(record, found, offset)
            return
        track = self._track_of(record, found) if self.kind == "controller" else self.main
        if not found or track is None:
            return
        time = records.time_of(record)
        if not track.started:
            track.started = time
        for event in found:
            if type(event) is Reply:
                track.take_reply(event, time, offset)
                self.sessions.add(event.filed_under)
            elif type(event) is events.Titled:
                if event.title and event.by_user >= self.title.by_user:
                    self.title = event
            elif type(event) is events.Moved:
                self.cwd = event.cwd or self.cwd
            elif type(event) is events.RunResult:
                self.answers.append(Answer(offset, event.failed, event.duration))
                if event.usage_by_model:
                    self.reported[event.session] = event.usage_by_model
            elif type(event) is events.Launched:  # a headless log announces nested agents at its top level
                for other in self.tracks.values():
                    other.take(event, time, offset)
            else:
                track.take(event, time, offset)

    def _note_opening(self, record: Record) -> None:
        self.started = self.started or records.time_of(record)
        if not self.cwd and (opening := records.opening_of(record)):
            self.opening, self.cwd = opening, opening.cwd

    def _track_of(self, record: Record, found: Sequence[Event]) -> Track | None:
        thread = records.thread_of(record)
        if thread is None:
            return self.main
        if not self.needs_every_line and not (found and type(found[0]) is Reply):
            return None  # with no dispatch to account for it, only a call opens an inline agent's track
        name = thread.name
        if not name:
            own, previous = records.links_of(record)
            name = self._threads[own] = self._threads.get(previous) or own or "inline"
        return self._track(name) if found else None

    def _track(self, name: str) -> Track:
        name = clean(name)
        if name not in self.tracks:
            self.tracks[name] = Track()
        return self.tracks[name]

    def _take_side_call(self, record: Record, found: Sequence[Event], offset: int) -> None:
        """A reply belongs to the request that its parent links lead to, else to the latest."""
        own, previous = records.links_of(record)
        requests = self._side_requests
        event = found[0] if found else None
        request = event if type(event) is events.SideRequest else requests.get(previous) or requests.get(MAIN)
        if request is None:
            return
        requests[own] = request
        if event is request:
            requests[MAIN] = request
        elif type(event) is events.SideReply:
            label = request.label._replace(fast=event.fast, regional=event.regional)
            reply = Reply(event.id, label, event.usage, [], True, label.session)
            self._track(request.agent_id).take_reply(reply, records.time_of(record), offset)
