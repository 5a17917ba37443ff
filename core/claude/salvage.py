"""Recovers records from a line that orjson refuses."""

import json
import re

from tokwatch.core.claude.fields import Record
from tokwatch.core.claude.records import is_whole_record

_OBJECT_START = r'\{\s*"'
_SURROGATE = "[\ud800-\udfff]"
_MOST_FAILED_ATTEMPTS = 200  # each can scan the rest of the line


def salvage(line: bytes) -> tuple[list[Record], bool]:
    """The whole records in the line, and whether it was damaged.

    A byte order mark, a lone surrogate or a NaN is no damage. Padding, a cut record or two records on a line is.
    """
    content = line.decode("utf-8-sig", errors="replace").strip()
    if not content or content.startswith("//"):
        return [], False
    decoder = json.JSONDecoder(strict=False, object_hook=_without_surrogates)
    object_start = re.compile(_OBJECT_START)
    records: list[Record] = []
    position = failures = 0
    while failures < _MOST_FAILED_ATTEMPTS and (found := object_start.search(content, position)):
        try:
            value, position = decoder.raw_decode(content, found.start())
        except (ValueError, RecursionError):
            position, failures = found.end(), failures + 1
            continue
        if (found.start(), position) == (0, len(content)):
            return [value], False
        if is_whole_record(value):
            records.append(value)
    return records, True


def _without_surrogates(members: Record) -> Record:
    return {key: re.sub(_SURROGATE, "\ufffd", value) if type(value) is str else value for key, value in members.items()}
