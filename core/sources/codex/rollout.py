"""One rollout file, plain or compressed, and whose it is."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import BinaryIO, NamedTuple, cast

from tokwatch.core.files import file_version
from tokwatch.core.model.streams import Version
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.codex.records import LINE, Line, Payload
from tokwatch.core.sources.records import time_of
from tokwatch.core.words import clean

PLAIN, COMPRESSED = ".jsonl", ".jsonl.zst"

_HEAD_BYTES = 2048
_END_BYTES = (16 << 10, 1 << 20)  # the second only if the first holds no call

_LONGEST_HEAD = 4 << 20
_UNPACKED_IN_MEMORY = 64 << 20


class Head(NamedTuple):
    """What a rollout's first line says."""

    thread: str
    parent: str  # only a subagent has one
    root: str  # the session, or the parent if the line names no session
    forked_from: str
    cwd: str
    started: int
    is_numbered: bool  # the clients that number their lines also lock their threads, and copy no usage into a fork


def spawn_of(meta: Payload) -> dict[str, str]:
    """Returns the `thread_spawn` fields of a rollout's first line. Some versions describe a subagent only there."""
    found = meta.source
    for key in ("subagent", "thread_spawn"):
        found = found.get(key) if isinstance(found, dict) else None
    return {key: value for key, value in found.items() if isinstance(value, str)} if isinstance(found, dict) else {}


def subagent_kind(meta: Payload) -> str:
    """Returns the kind of Codex's own subagent, such as "review" or "guardian", or "" for any other thread."""
    kind = meta.source.get("subagent") if isinstance(meta.source, dict) else None
    if isinstance(kind, dict):
        kind = kind.get("other")
    return kind if isinstance(kind, str) else ""


def head_in(line: Line | None) -> Head | None:
    if line is None or line.type != "session_meta" or not line.payload or not line.payload.id:
        return None
    meta, thread = line.payload, clean(line.payload.id)
    parent = clean(meta.parent_thread_id or spawn_of(meta).get("parent_thread_id", ""))
    named = clean(meta.session_id or "")
    root = named if parent and named not in ("", thread) else parent or thread
    started = time_of(meta.timestamp) or time_of(line.timestamp)
    return Head(thread, parent, root, clean(meta.forked_from_id or ""), meta.cwd, started, line.ordinal is not None)


def head_of(path: str) -> Head | None:
    """Reads a rollout's first line. It returns None for a file that is no rollout, or not yet one. Raises OSError."""
    file_version(path)  # opening a pipe would block
    with _opened(path) as file:
        start = file.read(_HEAD_BYTES)
        # The client's prompt makes up nearly all of the line, and comes after what is wanted here.
        before, prompt, _ = start.partition(b',"base_instructions":')
        if prompt and b'"source":' in before and (head := head_in(LINE.one(before + b"}}"))):
            return head
        if b"\n" not in start:
            start += file.readline(_LONGEST_HEAD)
    first, is_whole, _ = start.partition(b"\n")
    line = LINE.one(first)
    if is_whole and line is None:  # otherwise its calls would be left out silently
        raise OSError(0, "its first line, which says whose it is, is damaged")
    return head_in(line)


@contextmanager
def seekable(path: str) -> Iterator[BinaryIO]:
    """Opens a rollout so that it can be read from any place, unpacking it if need be. Raises OSError."""
    with _opened(path) as file:
        if not path.endswith(COMPRESSED):
            yield file
            return
        import shutil
        from tempfile import SpooledTemporaryFile

        with SpooledTemporaryFile(_UNPACKED_IN_MEMORY) as unpacked:
            shutil.copyfileobj(file, unpacked)
            yield cast(BinaryIO, unpacked)


def lines_within(file: BinaryIO, size: int, at_the_end: bool) -> Iterator[Line]:
    """The whole lines in so many bytes at one end of the file."""
    start = max(file.seek(0, os.SEEK_END) - size, 0) if at_the_end else 0
    position = jsonl.Position(start, inside_long_line=start > 0)
    return (line for _, line in jsonl.Lines(file, LINE, position, size))


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    if not path.endswith(COMPRESSED):
        with open(path, "rb", buffering=2 * _HEAD_BYTES) as file:
            yield file
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(path) as unpacking:
            yield cast(BinaryIO, unpacking)
    except (zstd.ZstdError, EOFError) as error:
        raise OSError(0, "damaged compressed file") from error


class Tail(NamedTuple):
    context: int = 0
    last_active: int = 0
    is_at_rest: bool = False  # its last task has ended


@lru_cache(maxsize=4096)  # `version` makes it miss once the file has changed
def tail_of(path: str, version: Version) -> Tail:
    context, last_active, is_at_rest = 0, 0, False
    with suppress(OSError), seekable(path) as file:
        for size in _END_BYTES:
            for line in lines_within(file, size, at_the_end=True):
                last_active = time_of(line.timestamp) or last_active
                if payload := line.payload:
                    tokens = payload.usage or (payload.info.last_token_usage if payload.info else None)
                    if tokens and tokens.input_tokens:
                        context = tokens.input_tokens
                    if payload.type in ("task_started", "task_complete", "turn_aborted"):
                        is_at_rest = payload.type != "task_started"
            if context:
                break
    return Tail(context, last_active, is_at_rest)
