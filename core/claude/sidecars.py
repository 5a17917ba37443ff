"""The small JSON files beside the transcripts: an agent's meta file, and the registry of running clients."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

import orjson

from tokwatch.core.claude.fields import Record, count, table, text
from tokwatch.core.claude.salvage import salvage
from tokwatch.core.words import clean

_REGISTRY_ENTRY = re.compile(r"\d+\.json")  # the same folder holds secret keys, which are never opened
_LARGEST_SIDECAR = 4 << 20


class Meta(NamedTuple):
    description: str = ""
    agent_type: str = ""
    use_id: str = ""
    parent: str = ""
    model: str = ""
    inherits_model: bool = False
    is_teammate: bool = False
    is_fork: bool = False
    finished: bool = False
    stopped_by_user: bool = False
    written: int = 0


class Client(NamedTuple):
    pid: int
    session: str
    cwd: str
    started: int
    process_start: str
    pid_domain: str
    name: str
    status: str  # idle, busy, waiting, or empty
    waiting_for: str
    status_since: int


def read_meta(path: str, written: int) -> Meta | None:
    """None while the file holds no whole record. Raises OSError."""
    fields = _read(path)
    if fields is None:
        return None
    get = fields.get
    return Meta(
        description=clean(text(get("description") or get("name"))),
        agent_type=clean(text(get("spawnedAgentType") or get("agentType"))),
        use_id=text(get("toolUseId")),
        parent=clean(text(get("parentAgentId"))),
        model=clean(text(get("model"))),
        inherits_model=get("modelNotNamed") is True or get("model") == "inherit",
        is_teammate=get("taskKind") == "in_process_teammate" or bool(get("teamName")),
        is_fork=get("isFork") is True,
        finished=bool(get("finished")),
        stopped_by_user=bool(get("stoppedByUser")),
        written=written,
    )


def registry_folder(claude_dir: str) -> str:
    return os.path.join(claude_dir, "sessions")


def read_registry(claude_dir: str) -> dict[str, Client | None]:
    """By path. An entry is None while the client is overwriting it."""
    folder = registry_folder(claude_dir)
    try:
        paths = [os.path.join(folder, name) for name in os.listdir(folder) if _REGISTRY_ENTRY.fullmatch(name)]
    except OSError:
        return {}
    entries: dict[str, Client | None] = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            entries[path] = _client(_read(path))
    return entries


def is_safe_id(identifier: str) -> bool:
    """Whether an id from another program can be part of a file name."""
    return re.fullmatch(r"\w[\w.@-]{0,199}", identifier) is not None


def _client(fields: Record | None) -> Client | None:
    if not fields or not is_safe_id(text(fields.get("sessionId"))):
        return None
    get = fields.get
    return Client(
        pid=count(get("pid")),
        session=fields["sessionId"],
        cwd=text(get("cwd")),
        started=count(get("startedAt")),
        process_start=str(get("procStart") or ""),
        pid_domain=text(get("pidDomain")),
        name=clean(text(get("name"))),
        status=text(get("status")),
        waiting_for=clean(text(get("waitingFor"))),
        status_since=count(get("statusUpdatedAt")),
    )


def _read(path: str) -> Record | None:
    with open(path, "rb", buffering=0) as file:
        content = file.read(min(os.fstat(file.fileno()).st_size, _LARGEST_SIDECAR))
    try:
        return table(orjson.loads(content))
    except orjson.JSONDecodeError:
        return next(iter(salvage(content)[0]), None)
