"""Opens a Codex transcript (a rollout), plain or compressed, and reads its first line and its last few."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import BinaryIO, NamedTuple, cast

from tokwatch.core.files import open_regular_file
from tokwatch.core.model.streams import Version
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.codex.records import LINE, Payload, RolloutLine
from tokwatch.core.sources.records import time_of
from tokwatch.core.words import clean

PLAIN, COMPRESSED = ".jsonl", ".jsonl.zst"

_END_BYTES = (16 << 10, 1 << 20)  # the second only if the first holds no call
_LONGEST_HEAD = 4 << 20


class RolloutHead(NamedTuple):
    """The metadata in a Codex transcript's first line: its thread, parent, session, folder and start time."""

    thread: str
    parent: str  # only a subagent has one
    root: str  # the session, or the parent if the line names no session
    forked_from: str
    cwd: str
    started: int
    is_numbered: bool  # the clients that number their lines also lock their threads, and copy no usage into a fork


def subagent_field(meta: Payload, field: str) -> str:
    """Returns a subagent's metadata field from the top level or, as some versions nest it, from `thread_spawn`."""
    return getattr(meta, field) or _text_at(meta.source, "subagent", "thread_spawn", field)


def subagent_kind(meta: Payload) -> str:
    """Returns the kind of Codex's own subagent, such as "review" or "guardian", or "" for any other thread."""
    return _text_at(meta.source, "subagent") or _text_at(meta.source, "subagent", "other")


def _text_at(value: object, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def parse_head(line: RolloutLine | None) -> RolloutHead | None:
    if line is None or line.type != "session_meta" or not line.payload or not line.payload.id:
        return None
    meta, thread = line.payload, clean(line.payload.id)
    parent = clean(subagent_field(meta, "parent_thread_id"))
    named = clean(meta.session_id or "")
    root = named if parent and named not in ("", thread) else parent or thread
    started = time_of(meta.timestamp) or time_of(line.timestamp)
    return RolloutHead(
        thread, parent, root, clean(meta.forked_from_id or ""), meta.cwd, started, line.ordinal is not None
    )


def head_of(path: str) -> RolloutHead | None:
    """Parses a file's first line. Returns None if the file is not a Codex transcript, or not yet. Raises OSError."""
    with open_rollout(path) as file:
        first, is_whole, _ = file.readline(_LONGEST_HEAD).partition(b"\n")
    line = LINE.one(first)
    if is_whole and line is None:  # otherwise its calls would be left out silently
        raise OSError(0, "its first line, which says whose it is, is damaged")
    return parse_head(line)


@contextmanager
def open_rollout(path: str, buffer_size: int = 32 << 10) -> Iterator[BinaryIO]:
    """Opens a rollout, which is unpacked as it is read if it is compressed. Raises OSError."""
    with open_regular_file(path, buffer_size) as file:
        if not path.endswith(COMPRESSED):
            yield file
            return
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        try:
            with zstd.open(file) as unpacking:
                yield cast(BinaryIO, unpacking)
        except (zstd.ZstdError, EOFError) as error:
            raise OSError(0, "damaged compressed file") from error


class RolloutTail(NamedTuple):
    context: int = 0
    last_active: int = 0
    is_at_rest: bool = False  # its last task has ended


@lru_cache(maxsize=4096)  # `version` makes it miss once the file has changed
def tail_of(path: str, version: Version) -> RolloutTail:
    context, last_active, is_at_rest = 0, 0, False
    with suppress(OSError), open_rollout(path) as file:
        for size in _END_BYTES:
            for _, line in jsonl.last_records(file, size, LINE):
                last_active = time_of(line.timestamp) or last_active
                if payload := line.payload:
                    tokens = payload.usage or (payload.info.last_token_usage if payload.info else None)
                    if tokens and tokens.input_tokens:
                        context = tokens.input_tokens
                    if payload.type in ("task_started", "task_complete", "turn_aborted"):
                        is_at_rest = payload.type != "task_started"
            if context:
                break
    return RolloutTail(context, last_active, is_at_rest)
