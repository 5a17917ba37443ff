"""Queries a session's messages from OpenCode's 1.x tables, 2.x tables or both. Every query uses an index."""

import re
import sqlite3
from heapq import merge
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.sources.opencode.database import V1, V2, Database
from tokwatch.core.sources.opencode.records import MESSAGE, PART, STRING, Message

_ENORMOUS = 1 << 20  # bytes; a prompt's row can hold hundreds of megabytes of diffs or attachments
_HEAD = 1024
_TEXT = rb'"text": ?"((?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+)'
_PLACE_BITS = 11
_IS_WELL_FORMED = "typeof(time_created) = 'integer' AND time_created BETWEEN 0 AND 1e14 AND typeof(id) = 'text'"


class MessageRow(NamedTuple):
    time: int
    id: str
    table: str
    order: int  # within its table
    type: str = ""

    @property
    def at(self) -> int:
        """A number that locates this message later. Built from its time and id, it survives a VACUUM or an upgrade."""
        id_bits = crc32(self.id.encode()) % (1 << (_PLACE_BITS - 1))
        return (self.time << _PLACE_BITS) | (id_bits << 1)

    @property
    def result_at(self) -> int:
        """A number that locates this message's tool results, as `at` locates the message itself."""
        return self.at + 1


def rows_from(database: Database, session: str, starts: dict[str, int]) -> list[MessageRow]:
    """Returns a session's message rows from `starts` on, oldest first, skipping duplicates made by a 2.x upgrade."""
    old, new = [], []
    if V1 in database.orders:
        query = (
            f"SELECT time_created, id FROM message WHERE session_id = ? AND time_created >= ? AND {_IS_WELL_FORMED}"
            " ORDER BY time_created, id"
        )
        old = [MessageRow(time, name, V1, time) for time, name in database.rows(query, session, starts.get(V1, 0))]
    if V2 in database.orders:
        is_no_copy = "AND NOT EXISTS (SELECT 1 FROM message WHERE message.id = own.id)" if V1 in database.orders else ""
        query = (
            "SELECT time_created, id, seq, type FROM session_message AS own WHERE session_id = ? AND seq >= ?"
            f" AND typeof(seq) = 'integer' AND {_IS_WELL_FORMED} {is_no_copy} ORDER BY seq"
        )
        found = database.rows(query, session, starts.get(V2, 0))
        new = [MessageRow(time, name, V2, seq, str(kind)) for time, name, seq, kind in found]
    return list(merge(old, new, key=lambda row: row.time))


def last_rows(database: Database, session: str, count: int) -> list[MessageRow]:
    """Returns a session's last `count` message rows of each table, newest first."""
    starts = {}
    for table, order in database.orders.items():
        query = f"SELECT {order} FROM {table} WHERE session_id = ? ORDER BY {order} DESC LIMIT 1 OFFSET ?"
        starts[table] = next((start for (start,) in database.rows(query, session, count - 1)), 0)
    return rows_from(database, session, starts)[::-1]


def row_at(database: Database, session: str, at: int) -> MessageRow | None:
    rows = rows_from(database, session, {V1: at >> _PLACE_BITS})
    return next((row for row in rows if at in (row.at, row.result_at)), None)


def exists(database: Database, message: str) -> bool:
    return any(database.rows(f"SELECT 1 FROM {table} WHERE id = ?", message) for table in database.orders)


def load(database: Database, row: MessageRow) -> Message | None:
    """Returns the message with its parts, or None if it is damaged."""
    with database.snapshot() as connection:
        found = connection.execute(f"SELECT rowid FROM {row.table} WHERE id = ?", (row.id,)).fetchone()
        if found is None:  # undone a moment ago
            return Message()
        message = _read_message_blob(connection, row, *found)
        table, order = ("part", "id") if row.table == V1 else ("session_part", "ordinal")
        if message and table in database.columns:
            query = f"SELECT CAST(data AS BLOB) FROM {table} WHERE message_id = ? ORDER BY {order}"
            parts = (PART.one(data) for (data,) in connection.execute(query, (row.id,)))
            message.content = [part for part in parts if part] or message.content
    return message


def _read_message_blob(connection: sqlite3.Connection, row: MessageRow, rowid: int) -> Message | None:
    with connection.blobopen(row.table, "data", rowid, readonly=True) as blob:
        content = blob.read(_ENORMOUS)
        if len(blob) > _ENORMOUS:
            if row.type not in ("assistant", "compaction") and not re.search(rb'"role": ?"assistant"', content[:_HEAD]):
                found = re.search(_TEXT, content) if row.type else None  # as much of the text as has been read
                return Message(role=row.type or "user", text=(STRING.one(b'"%b"' % found[1]) or "") if found else "")
            content += blob.read()
    message = MESSAGE.one(content)
    if message and row.type:
        message.role = row.type
    return message
