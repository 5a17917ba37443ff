"""Reads, edits and writes a settings file of Claude Code, so that every other byte stays as its owner wrote it."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.settings import JsonObject

Path = Sequence[str | int]


def read_text(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}") from error


def parse_settings(text: str, path: str) -> JsonObject:
    try:
        settings = json.loads(text.removeprefix("\ufeff")) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}); mend that first") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} does not hold a JSON object; mend that first")
    return settings


def write_atomically(path: str, text: str) -> None:
    exists = os.path.exists(path)
    if exists:
        open(path, "a").close()  # renaming over a read-only file would succeed, against its owner's wish
    os.makedirs(os.path.dirname(path), exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".tokwatch-")
    try:
        with open(handle, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        if exists:
            shutil.copymode(path, draft)
            with suppress(OSError, AttributeError):
                os.chown(draft, os.stat(path).st_uid, os.stat(path).st_gid)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


_SPACE = re.compile(r"\s*")
_read_value = json.JSONDecoder().raw_decode


class _JsonMemberSpan(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def json_append(text: str, container: Path, key: str | None, value: object) -> str:
    """Returns the JSON text with a new last member in an object, or a new last item in an array if `key` is None."""
    opening = _value_offset(text, container)
    members, closing = _members(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
    indent = newline + step * (len(container) + 1)
    member = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step, ensure_ascii=False)
    member = indent + member.replace("\n", indent)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    return f"{text[: opening + 1]}{member}{newline}{step * len(container)}{text[closing:]}"


def json_remove(text: str, path: Path) -> str:
    opening = _value_offset(text, path[:-1])
    members, closing = _members(text, opening)
    index = _member_index(members, path[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[closing:]


def json_replace(text: str, path: Path, value: object) -> str:
    return json_replace_raw(text, path, json.dumps(value, ensure_ascii=False))


def json_raw_at(text: str, path: Path) -> str:
    """Returns the value at a path exactly as it is written in the JSON text."""
    start = _value_offset(text, path)
    return text[start : _read_value(text, start)[1]]


def json_replace_raw(text: str, path: Path, literal: str) -> str:
    start = _value_offset(text, path)
    return text[:start] + literal + text[_read_value(text, start)[1] :]


def _value_offset(text: str, path: Path) -> int:
    position = _skip_space(text, int(text.startswith("\ufeff")))
    for key in path:
        members = _members(text, position)[0]
        position = members[_member_index(members, key)].value_start
    return position


def _member_index(members: list[_JsonMemberSpan], key: str | int) -> int:
    """Returns the index of the member with this key. Of two, the last one counts, as it does for the client."""
    return max(index for index, member in enumerate(members) if member.key == key)


def _members(text: str, opening: int) -> tuple[list[_JsonMemberSpan], int]:
    """Returns the members of the valid JSON object or array at offset `opening`, and its closing bracket's offset."""
    members: list[_JsonMemberSpan] = []
    position = _skip_space(text, opening + 1)
    while text[position] not in "]}":
        start, key = position, len(members)
        if text[opening] == "{":
            key, position = _read_value(text, position)
            position = _skip_space(text, _skip_space(text, position) + 1)
        end = _read_value(text, position)[1]
        members.append(_JsonMemberSpan(key, start, position, end))
        position = _skip_space(text, end)
        position = _skip_space(text, position + 1) if text[position] == "," else position
    return members, position


def _skip_space(text: str, position: int) -> int:
    found = _SPACE.match(text, position)
    return found.end() if found else position
