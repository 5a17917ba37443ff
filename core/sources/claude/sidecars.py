"""The small JSON files beside the transcripts: an agent's meta file, and the registry of running clients."""

import os
import re
from contextlib import suppress
from typing import Any

from msgspec import Struct

from tokwatch.core.files import FolderLister
from tokwatch.core.model.clients import ClientProcess
from tokwatch.core.model.events import AgentFacts
from tokwatch.core.secrets import masked
from tokwatch.core.sources.processes import is_running
from tokwatch.core.sources.records import Count, Decoder, Shape
from tokwatch.core.words import clean, is_safe_id

_LARGEST_SIDECAR = 4 << 20
_HELPERS = {"acompact-": "compaction", "aside_question-": "side question", "aprompt_suggestion-": "prompt suggestion"}


class _AgentMetaFile(Struct, rename="camel"):
    description: str = ""
    name: str = ""
    agent_type: str = ""
    spawned_agent_type: str = ""
    tool_use_id: str = ""
    parent_agent_id: str = ""
    model: str = ""
    model_not_named: bool = False
    task_kind: str = ""
    team_name: str = ""
    is_fork: bool = False
    finished: Any = False
    stopped_by_user: Any = False


class _RunningClientFile(Struct, rename="camel"):
    pid: Count = 0
    session_id: str = ""
    cwd: str = ""
    started_at: Count = 0
    proc_start: str | int = ""
    pid_domain: str = ""
    status: str = ""
    waiting_for: str = ""
    status_updated_at: Count = 0
    version: str = ""


_META, _ENTRY = Decoder(_AgentMetaFile), Decoder(_RunningClientFile)


def read_agent_meta(path: str) -> AgentFacts | None:
    """Reads an agent's meta file. It returns None while the file holds no whole record. Raises OSError."""
    meta, written = _read(path, _META)
    if meta is None:
        return None
    return AgentFacts(
        description=meta.description or meta.name,
        agent_type=clean(meta.spawned_agent_type or meta.agent_type),
        use_id=meta.tool_use_id,
        parent=clean(meta.parent_agent_id),
        model=clean(meta.model.replace("inherit", "")),
        inherits_model=meta.model_not_named or meta.model == "inherit",
        is_teammate=meta.task_kind == "in_process_teammate" or bool(meta.team_name),
        is_fork=meta.is_fork,
        finished=bool(meta.finished),
        stopped_by_user=bool(meta.stopped_by_user),
        written=written,
    )


def internal_agent_name(agent: str) -> str:
    """Names the internal agent that this id belongs to, such as old versions' "compaction". It is "" for any other."""
    return _HELPERS.get(agent.partition("-")[0] + "-", "")


class RunningClients:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._entries: dict[str, _RunningClientFile] = {}

    def clients(self) -> dict[str, list[ClientProcess]]:
        before, self._entries = self._entries, {}
        for file in FolderLister().entries(self._folder):
            if re.fullmatch(r"\d+\.json", file.name):  # the same folder holds secret keys, which are never opened
                with suppress(OSError):
                    entry = _read(file.path, _ENTRY)[0] or before.get(file.path)  # the client overwrites it in place
                    if entry and is_safe_id(entry.session_id):
                        self._entries[file.path] = entry
        clients: dict[str, list[ClientProcess]] = {}
        for entry in self._entries.values():
            client = ClientProcess(
                process=f"{entry.pid} {entry.pid_domain} {entry.proc_start}",
                session=entry.session_id,
                running=is_running(entry.pid, entry.pid_domain, entry.started_at, str(entry.proc_start)),
                cwd=entry.cwd,
                started=entry.started_at,
                # A dialog such as /tasks is one that the user opened, and agents work on behind it.
                status="" if entry.waiting_for == "dialog open" else entry.status,
                waiting_for=masked(entry.waiting_for),
                status_since=entry.status_updated_at,
                asks_permission="permission" in entry.waiting_for,
                pid=entry.pid,
                version=entry.version[:20],
            )
            clients.setdefault(client.session, []).append(client)
        return clients


def _read(path: str, decoder: Decoder[Shape]) -> tuple[Shape | None, int]:
    """Returns a small JSON file's content and its modification time."""
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        return decoder.one(file.read(min(status.st_size, _LARGEST_SIDECAR))), status.st_mtime_ns // 1_000_000
