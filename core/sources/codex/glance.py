"""A thread's title, first prompt and latest state, without reading its whole rollout."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from tokwatch.core.files import file_version, version_of
from tokwatch.core.model.streams import Version
from tokwatch.core.sources import jsonl
from tokwatch.core.sources.codex import names
from tokwatch.core.sources.codex.records import words_of
from tokwatch.core.sources.codex.rollout import lines_within, seekable
from tokwatch.core.sources.prompts import opening_of
from tokwatch.core.sources.records import Decoder, time_of
from tokwatch.core.words import title_of_prompt

_START_BYTES = 512 << 10
_END_BYTES = (16 << 10, 1 << 20)  # the second only if the first holds no call


class End(NamedTuple):
    context: int = 0
    last_active: int = 0
    is_at_rest: bool = False  # its last task has ended


class _Name(Struct, gc=False):
    id: str = ""
    thread_name: str = ""


def title_of(home: str, thread: str) -> str:
    path = os.path.join(home, "session_index.jsonl")
    return _names_in(path, version_of(path)).get(thread, "").strip()


@lru_cache(maxsize=4)
def _names_in(path: str, version: Version) -> dict[str, str]:
    with suppress(OSError):
        file_version(path)  # opening a pipe would block
        with open(path, "rb") as file:
            return {name.id: name.thread_name for _, name in jsonl.Lines(file, Decoder(_Name), jsonl.Position())}
    return {}


@lru_cache(maxsize=4096)  # `version` makes it miss once the file has changed
def end_of(path: str, version: Version) -> End:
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
    return End(context, last_active, is_at_rest)


def first_prompt(path: str) -> str:
    with suppress(OSError), seekable(path) as file:
        for payload in (line.payload for line in lines_within(file, _START_BYTES, at_the_end=False) if line.payload):
            if helper := names.helper_of(payload):
                return helper
            if payload.type == "user_message" or (payload.item and payload.item.type == "UserMessage"):
                return title_of_prompt(opening_of(names.gist_of(words_of(payload))))
    return ""
