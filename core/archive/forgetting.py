"""Removes from history what the user no longer wants kept."""

import os
from typing import NamedTuple

from tokwatch.core.archive.groups import GroupMember
from tokwatch.core.archive.selection import sessions_of_project
from tokwatch.core.projects import folder_name
from tokwatch.core.store.history.file import History, HistoryRecord
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.tree.to_history import call_ids_before, without_calls_before


class HistoryDeletion(NamedTuple):
    homes: list[str] | None  # None for all
    until: int
    sessions: set[str]
    calls: int


def what_to_forget(history: History, homes: list[str] | None, until: int, project: str) -> HistoryDeletion:
    """Finds the sessions and counts the calls that `forget` would remove. It changes nothing."""
    records = history.all_records(homes) if os.path.exists(history.path) else []
    if project and records:
        members = [GroupMember(record.session, record.project, folder_name(record.project)) for record in records]
        wanted = sessions_of_project(members, project, by_part=False)  # `shop` must never remove `shop-api`
        records = [record for record in records if record.session in wanted]
    sessions: set[str] = set()
    calls: set[str] = set()  # a fork's copies count once
    for record in records:
        found = call_ids_before(record, until)
        if found or record.last_call < until:
            sessions.add(record.session)
            calls.update(found)
    return HistoryDeletion(homes, until, sessions, len(calls))


def forget(history: History, to_forget: HistoryDeletion) -> None:
    def what_stays(record: HistoryRecord) -> HistoryRecord | None:
        if record.session not in to_forget.sessions:
            return record
        return None if to_forget.until == OPEN else without_calls_before(record, to_forget.until)

    history.rewrite(to_forget.homes, what_stays)
