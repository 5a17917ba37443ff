"""Queries the sessions in one OpenCode database: their parents and children, and whether each has changed."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.model.streams import Version
from tokwatch.core.secrets import masked
from tokwatch.core.sources.opencode import messages
from tokwatch.core.sources.opencode.database import V1, Database

_BYTES_PER_MESSAGE = 8192  # a guess, which only shares out the work of reading
_UNTITLED = r"(?:New|Child) session - \d{4}-\d\d-\d\dT"
_ROWS_LOOKED_AT = 4


class SessionRow(NamedTuple):
    id: str
    parent: str
    directory: str
    title: str
    agent: str
    version: str
    created: int
    updated: int  # the client also moves this with no work done, as for a new title or an upgrade
    run_began: int  # when the present run of 2.x began; 0 if there is none
    is_v2: bool
    last_message: int  # when its newest message began; 0 if there is none

    @property
    def name(self) -> str:
        if re.match(_UNTITLED, self.title):
            return ""
        return masked(re.sub(r" \(@[^()]* subagent\)$", "", self.title))

    @property
    def written(self) -> int:
        """The time of the session's latest activity: its creation, its newest message or the start of its run."""
        return max(self.created, self.last_message, self.run_began)


class SessionDatabase(Database):
    """Queries OpenCode's sessions, caching the results until the database changes. Any method may raise OSError."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._rows: dict[str, SessionRow] = {}
        self._families: dict[str, list[SessionRow]] = {}
        self._versions: dict[str, Version] = {}

    def refresh(self) -> None:
        before = self.generation
        super().refresh()
        if self.generation != before:
            self._rows, self._families, self._versions = {}, {}, {}

    def get(self, session: str) -> SessionRow | None:
        if session not in self._rows:
            self._select("id = ?", session.encode(errors="replace").decode())
        return self._rows.get(session)

    def written_since(self, time: int) -> dict[SessionRow, list[SessionRow]]:
        """The sessions whose rows have changed since then, grouped under their top-level sessions."""
        found: dict[SessionRow, list[SessionRow]] = {}
        for row in self._select("max(time_updated, {run_began}) >= ?", time):
            found.setdefault(self.root_session_of(row), []).append(row)
        return found

    def root_session_of(self, row: SessionRow) -> SessionRow:
        """Returns the top-level session above a row. One whose parent has been deleted counts as top-level."""
        trail = [row]
        while row.parent and (parent := self.get(row.parent)):
            if parent in trail:  # a damaged database can hold a loop
                return min(trail[trail.index(parent) :])
            row = parent
            trail.append(row)
        return row

    def family(self, session: str) -> list[SessionRow]:
        """The session, then all its descendants."""
        if session not in self._families:
            top = self.get(session)
            family = [top] if top else []
            for member in family:
                family += [child for child in self._select("parent_id = ?", member.id) if child.id != session]
            self._families[session] = family
        return self._families[session]

    def version(self, session: str) -> Version:
        if session not in self._versions:
            row = self.get(session)
            if row is None:
                raise FileNotFoundError(session)
            self._versions[session] = self._version(row)
        return self._versions[session]

    def is_at_work(self, row: SessionRow) -> bool:
        """Whether the session is in the middle of a run. A killed client's session looks the same."""
        if row.is_v2:
            return bool(row.run_began)
        for last in messages.last_rows(self, row.id, _ROWS_LOOKED_AT):
            if last.time >= row.created and (message := messages.load(self, last)):
                return not (message.error or message.ends_turn)
        return False

    def _version(self, row: SessionRow) -> Version:
        """Computes a fingerprint that changes with the session, from its event counter and its newest rows' times."""
        times, count = [row.written], 0
        for table, order in self.orders.items():
            [(found,)] = self.rows(f"SELECT count(*) FROM {table} WHERE session_id = ?", row.id)
            count += found
            newest = f"SELECT id, time_updated FROM {table} WHERE session_id = ? ORDER BY {order} DESC LIMIT 2"
            for message, updated in self.rows(newest, row.id):
                times.append(updated)
                if table == V1:
                    parts = self.rows("SELECT time_updated FROM part WHERE message_id = ?", message)
                    times += [time for (time,) in parts]
        counter = []
        if "event_sequence" in self.columns:
            counter = self.rows("SELECT seq FROM event_sequence WHERE aggregate_id = ?", row.id)
        mark = crc32(repr((row, times, counter)).encode())
        return Version(max(time for time in times if type(time) is int), count * _BYTES_PER_MESSAGE, mark)

    def _select(self, condition: str, value: object) -> Iterable[SessionRow]:
        """Returns the sessions that meet an SQL condition. If one is in both the 1.x and 2.x tables, the newer wins."""
        found = dict[str, SessionRow]()
        for message_table, order in self.orders.items():
            table = "session" if message_table == V1 else "session_v2"
            newest = f"FROM {message_table} WHERE session_id = {table}.id ORDER BY {order} DESC LIMIT 1"
            columns = self.columns[table]
            run_began = _time_sql("time_suspended") if "time_suspended" in columns else "0"
            texts = ("id", "parent_id", "directory", "title", "agent" if "agent" in columns else "NULL", "version")
            query = (
                f"SELECT {', '.join(map(_text_sql, texts))}, {_time_sql('time_created')}, {_time_sql('time_updated')}"
                f", {run_began}, {table == 'session_v2'}, ifnull((SELECT {_time_sql('time_created')} {newest}), 0)"
                f" FROM {table} WHERE {condition.format(run_began=run_began)}"
            )
            for row in map(SessionRow._make, self.rows(query, value)):
                if row.written >= found.get(row.id, row).written:
                    found[row.id] = row
        self._rows |= found
        return found.values()


def last_written(family: list[SessionRow]) -> int:
    return max(row.written for row in family)


def _text_sql(column: str) -> str:
    return f"ifnull(CAST({column} AS TEXT), '')"


def _time_sql(column: str) -> str:
    return f"CASE WHEN {column} BETWEEN 0 AND 1e14 THEN CAST({column} AS INTEGER) ELSE 0 END"
