"""A quick look at the two ends of a transcript."""

import os
from contextlib import suppress
from typing import BinaryIO

from msgspec import Struct

from tokwatch.core.files import file_version, version_of
from tokwatch.core.model import events
from tokwatch.core.model.calls import TURN
from tokwatch.core.model.streams import Version
from tokwatch.core.sources.claude.cursor import Cursor
from tokwatch.core.sources.claude.reader import Reader
from tokwatch.core.sources.claude.records import RECORD
from tokwatch.core.sources.jsonl import Lines, Position
from tokwatch.core.sources.prompts import masked_title
from tokwatch.core.sources.records import time_of
from tokwatch.core.words import title_of_command

_STEP = 32 << 10
_MOST_BYTES = 16 << 20
_FIRST_VERSION_TO_LABEL_COPIES = (2, 1, 328)


class Head(Struct):
    """What a transcript says from its start up to its first model call."""

    opened: events.Opened | None = None
    started: int = 0
    first_call: int = 0
    first_session: str = ""  # the id on that call's line
    cleared: int = 0  # when /clear began the session, if it did
    opening: str = ""
    title: str = ""
    has_result: bool = False

    @property
    def labels_fork_copies(self) -> bool:
        version = self.opened.client_version.split(".") if self.opened else []
        return tuple(int(part) for part in version if part.isdecimal()) >= _FIRST_VERSION_TO_LABEL_COPIES


class Tail(Struct):
    """What a transcript says from its last model call to its end."""

    last_active: int = 0
    context: int = 0
    title: str = ""
    cwd: str = ""  # where the session has moved to
    exited: bool = False
    closed: int = 0  # when the client stopped counting, for a session that it ran in one piece


class Previews:
    """Reads the heads and tails of transcripts, and remembers each until its file changes."""

    def __init__(self) -> None:
        self._heads: dict[str, tuple[Version, Head]] = {}
        self._tails: dict[str, tuple[Version, Tail]] = {}

    def head(self, path: str) -> Head:
        version = version_of(path)
        seen, head = self._heads.get(path, (None, Head()))
        if seen != version and not (seen and head.first_call and version.size > seen.size):
            head = Head()
            with suppress(OSError), _open_regular_file(path) as file:
                head = _read_head(file)
            self._heads[path] = version, head
        return head

    def tail(self, path: str) -> Tail:
        version = version_of(path)
        seen, tail = self._tails.get(path, (None, Tail()))
        if seen != version:
            tail = Tail()
            with suppress(OSError), _open_regular_file(path) as file:
                tail = _read_tail(file)
            self._tails[path] = version, tail
        return tail


def _open_regular_file(path: str) -> BinaryIO:
    file_version(path)
    return open(path, "rb", buffering=0)


def _read_head(file: BinaryIO) -> Head:
    head, cursor, more = Head(), Cursor(), True
    while more and not cursor.has_replies and cursor.position.offset < _MOST_BYTES:
        lines = Lines(file, RECORD, cursor.position, most=_STEP)
        for event in Reader("agent", cursor, "figures").read(lines):
            match event:
                case events.Opened() if not (head.opened and head.opened.cwd):
                    head.opened = event
                case events.Resumed() if not head.started:
                    head.started = event.time
                case events.Renamed() if not head.first_call:
                    head.first_call, head.first_session = event.time or 1, event.session
                case events.Invoked(name="clear") if not head.first_call:
                    head.cleared = event.time
                case events.Invoked(starts_turn=True) if not head.opening:
                    head.opening = title_of_command(event.name, event.arguments)
                case events.Prompted() if not head.opening:
                    head.opening = masked_title(event.opening)
                case events.Titled():
                    head.title = event.title
                case events.Answered():
                    head.has_result = True
        more = lines.more
    return head


def _read_tail(file: BinaryIO) -> Tail:
    size, reach = os.fstat(file.fileno()).st_size, _STEP
    while True:
        start = max(size - reach, 0)
        records = list(Lines(file, RECORD, Position(start, inside_long_line=start > 0)))
        tail, by_user = Tail(), False
        for event in Reader("controller", Cursor(), "figures").read(records):
            match event:
                case events.Replied(agent=events.OWN) if event.label.kind == TURN:
                    tail.context, tail.exited = event.usage.context or tail.context, False
                case events.Prompted():
                    tail.exited = False
                case events.Titled() if event.by_user >= by_user:
                    tail.title, by_user = event.title, event.by_user
                case events.Moved():
                    tail.cwd = event.cwd
                case events.Exited():
                    tail.exited = True
        if tail.context or not start or reach >= _MOST_BYTES:
            break
        reach *= 8
    tail.last_active = max((time_of(record.timestamp) for _, record in records[-50:]), default=0)
    tail.closed = max((record.start_time + record.total_duration for _, record in records[-50:]), default=0)
    return tail
