"""Removes from history what the user no longer wants kept."""

import os
from typing import NamedTuple

from tokwatch.core.archive.groups import GroupMember
from tokwatch.core.archive.selection import sessions_of_project
from tokwatch.core.projects import last_part
from tokwatch.core.store.history.file import History, HistoryRecord
from tokwatch.core.tree.plans import OPEN
from tokwatch.core.tree.to_history import call_ids_before, without_calls_before


class Forgetting(NamedTuple):
    homes: list[str] | None  # None for all
    until: int
    sessions: set[str]
    calls: int


def what_to_forget(history: History, homes: list[str] | None, until: int, project: str) -> Forgetting:
    streams = history.all_streams(homes) if os.path.exists(history.path) else []
    if project and streams:
        members = [GroupMember(kept.session, kept.project, last_part(kept.project)) for kept in streams]
        wanted = sessions_of_project(members, project, by_part=False)  # `shop` must never remove `shop-api`
        streams = [kept for kept in streams if kept.session in wanted]
    sessions: set[str] = set()
    calls: set[str] = set()  # a fork's copies count once
    for kept in streams:
        found = call_ids_before(kept, until)
        if found or kept.last_call < until:
            sessions.add(kept.session)
            calls.update(found)
    return Forgetting(homes, until, sessions, len(calls))


def forget(history: History, forgetting: Forgetting) -> None:
    def what_stays(kept: HistoryRecord) -> HistoryRecord | None:
        if kept.session not in forgetting.sessions:
            return kept
        return None if forgetting.until == OPEN else without_calls_before(kept, forgetting.until)

    history.rewrite(forgetting.homes, what_stays)
