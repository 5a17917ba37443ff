"""Reads only the start and the end of a transcript, to get a session's title, times and context size cheaply."""

from contextlib import suppress
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from tokwatch.core.files import open_regular_file, version_of
from tokwatch.core.model import events
from tokwatch.core.model.calls import TURN
from tokwatch.core.model.streams import Version
from tokwatch.core.sources.claude.cursor import Cursor
from tokwatch.core.sources.claude.reader import Reader
from tokwatch.core.sources.claude.records import RECORD, Record
from tokwatch.core.sources.jsonl import Lines, last_records
from tokwatch.core.sources.records import time_of, version_numbers
from tokwatch.core.words import title_of_command

_MOST_BYTES = 16 << 20
_TAIL_BYTES = (32 << 10, 256 << 10, 2 << 20, _MOST_BYTES)  # each only if the one before holds no call
_REMEMBERED = 4096  # files
_KEPT_OF_A_PROMPT = 500  # characters: more than is read to mask a title
_FIRST_VERSION_TO_LABEL_COPIES = (2, 1, 328)


class TranscriptHead(Struct):
    """What a transcript says from its start up to its first model call."""

    opened: events.Opened | None = None
    started: int = 0
    first_call: int = 0
    first_session: str = ""  # the id on that call's line
    cleared: int = 0  # when /clear began the session, if it did
    command: str = ""  # the title of the command that it began with
    prompt: str = ""  # or the start of its first prompt, not yet masked
    title: str = ""
    has_result: bool = False

    @property
    def marks_forked_lines(self) -> bool:
        return self.opened is not None and version_numbers(self.opened.client_version) >= _FIRST_VERSION_TO_LABEL_COPIES


class TranscriptTail(Struct):
    """What a transcript says from its last model call to its end."""

    last_active: int = 0
    context: int = 0
    title: str = ""
    cwd: str = ""  # where the session has moved to
    exited: bool = False
    closed: int = 0  # when the client stopped counting, for a session that it ran in one piece


def head_of(path: str) -> TranscriptHead:
    return _read_head(path, version_of(path))


def tail_of(path: str) -> TranscriptTail:
    return _read_tail(path, version_of(path))


@lru_cache(maxsize=_REMEMBERED)  # `version` makes it miss once the file has changed
def _read_head(path: str, version: Version) -> TranscriptHead:
    head, cursor, found = TranscriptHead(), Cursor(), []

    def is_wanted(line: tuple[int, Record]) -> bool:
        return not cursor.has_replies or line[0] < _TAIL_BYTES[0]  # a title may follow the first call

    with suppress(OSError), open_regular_file(path) as file:
        lines = Lines(file, RECORD, cursor.position, most=_MOST_BYTES)
        found = Reader("agent", cursor, "figures").read(takewhile(is_wanted, lines))
    for event in found:
        match event:
            case events.Opened() if not (head.opened and head.opened.cwd):
                head.opened = event
            case events.Resumed() if not head.started:
                head.started = event.time
            case events.SessionIdAdded() if not head.first_call:
                head.first_call, head.first_session = event.time or 1, event.session
            case events.SkillInvoked(name="clear") if not head.first_call:
                head.cleared = event.time
            case events.SkillInvoked(starts_turn=True) if not (head.command or head.prompt):
                head.command = title_of_command(event.name, event.arguments)
            case events.Prompted() if not (head.command or head.prompt):
                head.prompt = event.opening[:_KEPT_OF_A_PROMPT]
            case events.Titled():
                head.title = event.title
            case events.ResultLogged():
                head.has_result = True
    return head


@lru_cache(maxsize=_REMEMBERED)
def _read_tail(path: str, version: Version) -> TranscriptTail:
    records = []
    for reach in _TAIL_BYTES:
        with suppress(OSError), open_regular_file(path) as file:
            records = last_records(file, reach, RECORD)
        tail, by_user = TranscriptTail(), False
        for event in Reader("controller", Cursor(), "figures").read(records):
            match event:
                case events.Replied(agent=events.OWN) if event.label.kind == TURN:
                    tail.context, tail.exited = event.usage.context or tail.context, False
                case events.Prompted():
                    tail.exited = False
                case events.Titled() if event.by_user >= by_user:
                    tail.title, by_user = event.title, event.by_user
                case events.CwdChanged():
                    tail.cwd = event.cwd
                case events.ClientExited():
                    tail.exited = True
        if tail.context or reach >= version.size:
            break
    tail.last_active = max((time_of(record.timestamp) for _, record in records[-50:]), default=0)
    tail.closed = max((record.start_time + record.total_duration for _, record in records[-50:]), default=0)
    return tail
