"""Finds and reads OpenCode's sessions, by implementing the `Source` protocol."""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import msgspec

from tokwatch.core.files import FolderLister
from tokwatch.core.model.clients import ClientProcess, ClientTraits
from tokwatch.core.model.events import Detail
from tokwatch.core.model.streams import Locator, Stream, Version
from tokwatch.core.sources.clients import CLIENTS
from tokwatch.core.sources.opencode import messages
from tokwatch.core.sources.opencode.fixes import OpenCodeFixes
from tokwatch.core.sources.opencode.liveness import LiveSessions
from tokwatch.core.sources.opencode.reader import Cursor, Reader, use_id_of
from tokwatch.core.sources.opencode.sessions import SessionDatabase, SessionRow, last_written
from tokwatch.core.sources.opencode.usage import usage_of
from tokwatch.core.sources.protocol import Batch, SessionInfo, SessionPreview, Source

Answer = TypeVar("Answer")

HARNESS = "opencode"
_DATABASE = r"opencode(?:-.+)?\.db"
_ROWS_IN_A_PREVIEW = 12  # searched for the latest context
_OLD_STORE = "OpenCode's old JSON store, which tokwatch does not read; OpenCode 1.2.27 imports it into a database"


class OpenCodeSource(Source):
    traits = ClientTraits(
        harness=HARNESS,
        name=CLIENTS[HARNESS].name,
        clear="/new",
        fixes=OpenCodeFixes,
        how_to_stop="To stop it in OpenCode: press Esc twice in its session, which stops the agents that it waits for. "
        "In 2.x, `opencode api post /api/session/ID/interrupt` stops only the agent with that id.",
        deletes_calls=True,
        id_length=13,  # an id begins with `ses_` and the time
    )

    def __init__(self, home: str) -> None:
        """`home` is OpenCode's data folder, the folder above that, or one database."""
        self.home, self.unreadable = home, {}
        self._databases: dict[str, SessionDatabase] = {}  # by path
        self._liveness: dict[str, LiveSessions] = {}  # by path
        # The last answers, which stand while a database is locked.
        self._streams: dict[tuple[str, str], list[Stream]] = {}
        self._versions: dict[str, Version] = {}

    def sessions(self) -> list[SessionInfo]:
        return [
            SessionInfo(top.id, last_written(family), path)
            for path, families in self._query_all(lambda sessions: sessions.written_since(0))
            for top, family in families.items()
        ]

    def _unmasked_preview(self, session: str) -> SessionPreview:
        answers = self._query_all(lambda sessions: _preview(sessions, session))
        return next((preview for _, preview in answers if preview), SessionPreview())

    def last_change(self, session: str, since: int) -> int:
        return max((time for _, time in self._query_all(lambda sessions: _last_change(sessions, session))), default=0)

    def clients(self) -> dict[str, list[ClientProcess]]:
        self._query_all(lambda sessions: None)  # finds new databases, and notes those that cannot be read
        return {name: [client] for liveness in self._liveness.values() for name, client in liveness.clients().items()}

    def session_at(self, path: str) -> str | None:
        """Returns the newest session of the OpenCode database at this path, or None if there is none."""
        if not os.path.isfile(path) or not (path == self.home or re.fullmatch(_DATABASE, os.path.basename(path))):
            return None
        sessions = self._open(path)
        sessions.close()  # another source may have looked at the file, and closing it dropped SQLite's locks
        sessions.refresh()
        families = sessions.written_since(0)
        newest = max(families, key=lambda top: last_written(families[top]), default=None)
        return newest.id if newest else None

    def streams(self, session: str, copied_from: Collection[str] = ()) -> list[Stream]:
        for path, family in self._query_all(lambda sessions: sessions.family(session)):
            self._streams[path, session] = [self._stream(path, session, row) for row in family]
        return [stream for path in self._databases for stream in self._streams.get((path, session), ())]

    def all_streams(self) -> Iterator[Stream]:
        for path, families in self._query_all(lambda sessions: sessions.written_since(0)):
            yield from (self._stream(path, top.id, row) for top, family in families.items() for row in family)

    def version(self, stream: Stream) -> Version:
        sessions, name = self._database_and_id(stream)
        try:
            sessions.refresh()
            self._versions[stream.id] = sessions.version(name)
        except FileNotFoundError:
            raise
        except OSError as error:
            if stream.id not in self._versions:
                raise
            self.unreadable |= sessions.note_failure(error)
        return self._versions[stream.id]

    def _unmasked_events(self, stream: Stream, cursor: bytes, detail: Detail) -> Batch:
        """Reads a session's new events, or all of them if an undo deleted messages. Deleted calls stay counted."""
        sessions, name = self._database_and_id(stream)
        sessions.refresh()
        row = sessions.get(name)
        if row is None:
            raise FileNotFoundError(errno.ENOENT, "the session has been deleted")
        place = msgspec.msgpack.decode(cursor, type=Cursor) if cursor else Cursor()
        is_undone = not all(messages.exists(sessions, message) for message in place.sent)
        if is_undone:
            place = Cursor()
        reader = Reader(stream, row, place, detailed=detail != "figures")
        reader.read(sessions)
        return Batch(reader.events, msgspec.msgpack.encode(place), from_the_start=is_undone, damaged=reader.damaged)

    def _unmasked_text(self, locator: Locator) -> str:
        sessions, name = self._database_and_id(locator.stream)
        sessions.refresh()
        row = messages.row_at(sessions, name, locator.at)
        if row and (message := messages.load(sessions, row)):
            if not locator.tool:
                return message.words
            for part in message.content:
                if part.type == "tool" and use_id_of(row, part) in (locator.tool, locator.tool.rpartition("#")[0]):
                    is_input = locator.at == row.at
                    return bytes(part.state.input).decode(errors="replace") if is_input else part.state.result
        return ""

    def watch_paths(self, session: str) -> list[str]:
        """Returns the database files to watch for changes to this session. New sessions are found by `clients`."""
        paths = [path for path in self._databases if self._streams.get((path, session))]
        return [each for path in paths for each in (os.path.dirname(path), path, f"{path}-wal")]

    def _stream(self, path: str, session: str, row: SessionRow) -> Stream:
        agent = "" if row.id == session else row.id
        return Stream(HARNESS, self.home, f"{path}#{row.id}", "agent" if agent else "controller", session, agent)

    def _database_and_id(self, stream: Stream) -> tuple[SessionDatabase, str]:
        path, _, name = stream.id.rpartition("#")
        return self._open(path), name

    def _open(self, path: str) -> SessionDatabase:
        if path not in self._databases:
            self._databases[path] = SessionDatabase(path)
            self._liveness[path] = LiveSessions(self._databases[path])
        return self._databases[path]

    def _query_all(self, question: Callable[[SessionDatabase], Answer]) -> list[tuple[str, Answer]]:
        """Runs `question` on each database, and returns (path, result) pairs. Unreadable databases are skipped."""
        self._find_databases()
        answers = []
        for path, sessions in self._databases.items():
            try:
                sessions.refresh()
                answers.append((path, question(sessions)))
            except OSError as error:
                self.unreadable |= sessions.note_failure(error)
        return answers

    def _find_databases(self) -> None:
        folders, lister = (self.home, os.path.join(self.home, "opencode")), FolderLister()
        self.unreadable = lister.unreadable
        entries = (entry for folder in folders for entry in lister.entries(folder))
        found = sorted(entry.path for entry in entries if re.fullmatch(_DATABASE, entry.name))
        for path in [self.home] if os.path.isfile(self.home) else found:
            self._open(os.path.realpath(path))
        for folder in folders:
            if not self._databases and os.path.isdir(os.path.join(folder, "storage", "session")):
                self.unreadable[os.path.join(folder, "storage")] = _OLD_STORE


def _preview(sessions: SessionDatabase, session: str) -> SessionPreview | None:
    if (row := sessions.get(session)) is None:
        return None
    loaded = (messages.load(sessions, last) for last in messages.last_rows(sessions, session, _ROWS_IN_A_PREVIEW))
    usages = (usage_of(message, row.version) for message in loaded if message and not message.is_compaction)
    context = next((usage.context for usage in usages if usage), 0)
    return SessionPreview(row.directory, row.name, context, _last_change(sessions, session))


def _last_change(sessions: SessionDatabase, session: str) -> int:
    newest = max(sessions.family(session), key=lambda row: row.written, default=None)
    return sessions.version(newest.id).modified if newest else 0
