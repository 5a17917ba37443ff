"""Works out and safely writes the edit to Claude Code's settings that adds or removes our hooks or status line."""

import difflib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.errors import UserError
from tokwatch.core.places import state_folder
from tokwatch.core.settings import flag_values, guard_flags
from tokwatch.core.sources.claude.hooks import BEFORE_A_TOOL
from tokwatch.core.sources.claude.settings import JsonObject, dict_or_empty
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.entries import HOOKS, STATUS_LINE, EntryCommand, is_our_status_line
from tokwatch.core.sources.claude.setup.settings_file import (
    Path,
    json_append,
    json_raw_at,
    json_remove,
    json_replace,
    json_replace_raw,
    parse_settings,
    read_text,
    write_atomically,
)
from tokwatch.core.sources.claude.setup.user_status_line import ENTRY, INTERVAL, NOTHING, RECORD_ONLY, UserStatusLine
from tokwatch.core.words import clean

NO_FILE, EMPTY_FILE, NULL_STATUS_LINE = "no file", "empty file", "null status line"
# A key is one of those names, "hooks" or an event. If that part was empty, the value is its exact text.
OriginalParts = dict[str, str | None]
_NEW_FILE = "{}\n"
_STATUS_COMMAND = (STATUS_LINE, entries.COMMAND)
_HOOK_CONTAINERS = [*((HOOKS, event) for event in entries.GUARD_EVENTS), (HOOKS,)]  # inner first


def _load_original_state(path: str) -> OriginalParts:
    """Returns what a settings file held before tokwatch was in it, so that uninstall can restore that."""
    with suppress(OSError, ValueError), open(_original_state_path(path), encoding="utf-8") as file:
        lines = (line.partition("=") for line in file.read().splitlines())
        return {name: str(json.loads(spelled)) if spelled else None for name, _, spelled in lines}
    return {}


def _original_state_path(path: str) -> str:
    return os.path.join(state_folder(), "installs", f"{crc32(os.fsencode(os.path.realpath(path))):08x}")


class SettingsChange(NamedTuple):
    path: str
    before: str | None  # None for a file that is not there
    after: str | None
    user_line: UserStatusLine | None = None  # the user's own status line


def no_change(path: str) -> SettingsChange:
    """Returns a change that leaves the file as it is, for other changes to build on."""
    text = read_text(path)
    return SettingsChange(path, text, text)


def with_our_hooks(change: SettingsChange, flags: Sequence[str], adds_brake: bool) -> SettingsChange:
    """Returns `change` with tokwatch's hooks added. Flags of hooks already installed are kept unless given again."""
    path, text = change.path, _or_empty_object(change.after)
    kept = guard_flags_in(text, path)
    if flags:
        known, values = guard_flags(), flag_values([*kept, *flags])
        kept = [word for flag, value in values.items() if flag in known and value for word in (flag, value)]
    launch = entries.hook_command(
        [*kept, "--brake", "on"] if adds_brake and "--brake" not in flag_values(kept) else kept
    )
    for event in entries.GUARD_EVENTS:
        if our_hooks(parse_settings(text, path), event) != [launch]:
            text = _with_hook(_without_hooks(text, path, event), path, event, launch)
    return change._replace(after=text)


def guard_flags_in(text: str | None, path: str) -> list[str]:
    """Returns the flags of the hook that is installed in this text of a settings file."""
    installed = our_hooks(parse_settings(text or "", path))
    return list(entries.hook_flags(installed[0])) if installed else []


def with_status_line(change: SettingsChange, overridden: Sequence[str], record_only: bool) -> SettingsChange:
    """Adds our status line to a settings change. `overridden` lists lower-priority settings files, highest first."""
    path, text = change.path, _or_empty_object(change.after)
    settings = parse_settings(text, path)
    user_line = _users_status_line(text, path)
    inherited: JsonObject = {}
    if user_line is None or user_line.added == ENTRY:
        inherited, user_line = _inherited_status_line(overridden)
    elif entries.REFRESH not in settings[STATUS_LINE]:
        text = json_append(text, [STATUS_LINE], entries.REFRESH, entries.WRAPPED_REFRESH_SECONDS)
        user_line = UserStatusLine(user_line.literal, INTERVAL)
    command = entries.status_line_command(user_line, record_only)
    if STATUS_LINE not in settings:
        text = json_append(text, [], STATUS_LINE, entries.status_line_entry(command, inherited))
    elif settings[STATUS_LINE] is None:
        text = json_replace(text, [STATUS_LINE], entries.status_line_entry(command, inherited))
    elif _status_line_command(settings).command != command:
        text = json_replace(text, _STATUS_COMMAND, command)
    return change._replace(after=text, user_line=user_line)


def is_record_only(change: SettingsChange) -> bool:
    """Whether our installed status line has `--record-only`, so that it records usage limits but shows nothing."""
    launch = _status_line_command(parse_settings(change.after or "", change.path))
    return is_our_status_line(launch) and RECORD_ONLY in launch.command.split()


def uninstall_change(parts: Sequence[str], path: str) -> SettingsChange:
    before = text = read_text(path)
    if not text or not text.strip():
        return SettingsChange(path, before, before)
    original = _load_original_state(path)
    if "statusline" in parts:
        text = _without_status_line(text, path, original)
    if "guard" in parts:
        text = _without_guard(text, path, original)
    if text == before or parse_settings(text, path):
        return SettingsChange(path, before, text)
    return SettingsChange(path, before, None if NO_FILE in original else original.get(EMPTY_FILE, text))


def changed_lines(change: SettingsChange) -> list[str]:
    """Returns the lines that a change adds or removes, and none around them, as those may hold secrets."""
    before, after = (
        json.dumps(parse_settings(text or "", change.path), indent=2, ensure_ascii=False).splitlines()[1:-1]
        for text in (change.before, change.after)
    )
    old, new = ([line.rstrip(",") for line in side] for side in (before, after))
    lines = []
    for kind, start, stop, new_start, new_stop in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            for sign, texts in (("-", before[start:stop]), ("+", after[new_start:new_stop])):
                lines += [sign + text.removesuffix(text.lstrip()) + clean(text, 2000) for text in texts]
    return lines


def apply(change: SettingsChange) -> None:
    if read_text(change.path) != change.before:
        raise UserError(f"{change.path} has changed meanwhile; nothing was written, so run this again")
    target = os.path.realpath(change.path)  # a link stays a link
    try:
        _save_original_state(change)
        if change.after is None:
            os.remove(target)
        else:
            write_atomically(target, change.after)
    except OSError as error:
        raise UserError(f"cannot write {change.path}: {error.strerror}") from error


def our_hooks(settings: JsonObject, event: str = BEFORE_A_TOOL) -> list[EntryCommand]:
    return [launch for _, launch in _our_hooks(settings, event)]


def _or_empty_object(text: str | None) -> str:
    return text if text and text.strip() else _NEW_FILE


def _status_line_command(settings: JsonObject) -> EntryCommand:
    return entries.command_of(settings.get(STATUS_LINE))


def _users_status_line(text: str, path: str) -> UserStatusLine | None:
    """Returns the user's own status line in the settings text, whether it stands alone or tokwatch's wraps it."""
    settings = parse_settings(text, path)
    launch = _status_line_command(settings)
    if settings.get(STATUS_LINE) is None or is_our_status_line(launch):
        return entries.wrapped_status_line(launch)
    if not launch.command or launch.arguments is not None:
        raise UserError(f"{path} already has a status line, of a kind that tokwatch cannot run; remove it first")
    if entries.calls_our_status_line(launch):
        raise UserError(f"{path} already has a status line that calls tokwatch ({launch.command})")
    return UserStatusLine(json_raw_at(text, _STATUS_COMMAND), NOTHING)


def _inherited_status_line(paths: Sequence[str]) -> tuple[JsonObject, UserStatusLine | None]:
    for path in paths:
        text = read_text(path) or ""
        if entry := parse_settings(text, path).get(STATUS_LINE):
            theirs = _users_status_line(text, path)
            return entry, UserStatusLine(theirs.literal, ENTRY) if theirs else None
    return {}, None


def _without_status_line(text: str, path: str, original: OriginalParts) -> str:
    settings = parse_settings(text, path)
    if not is_our_status_line(launch := _status_line_command(settings)):
        return text
    user_line = entries.wrapped_status_line(launch)
    if user_line is None or user_line.added == ENTRY:
        if NULL_STATUS_LINE in original:
            return json_replace(text, [STATUS_LINE], None)
        return json_remove(text, [STATUS_LINE])
    if user_line.added == INTERVAL and settings[STATUS_LINE].get(entries.REFRESH) == entries.WRAPPED_REFRESH_SECONDS:
        text = json_remove(text, [STATUS_LINE, entries.REFRESH])
    return json_replace_raw(text, _STATUS_COMMAND, user_line.literal)


def _lookup(settings: JsonObject, path: Sequence[str]) -> object:
    value: object = settings
    for key in path:
        value = dict_or_empty(value).get(key)
    return value


def _our_hooks(settings: JsonObject, event: str) -> list[tuple[Path, EntryCommand]]:
    """Returns tokwatch's hooks for an event, each with the JSON path to delete: the hook, or its group if alone."""
    groups = _lookup(settings, (HOOKS, event))
    found: list[tuple[Path, EntryCommand]] = []
    for number, group in enumerate(groups if isinstance(groups, list) else ()):
        members = dict_or_empty(group).get(HOOKS)
        launches = list(map(entries.command_of, members)) if isinstance(members, list) else []
        for place, launch in enumerate(launches):
            if entries.runs_only_tokwatch(launch, "hook"):
                inner: Path = (HOOKS, place) if len(launches) > 1 else ()
                found.append(([HOOKS, event, number, *inner], launch))
    return found


def _holds_our_hooks(settings: JsonObject, container: Sequence[str]) -> bool:
    return any(_our_hooks(settings, event) for event in container[1:] or entries.GUARD_EVENTS)


def _without_guard(text: str, path: str, original: OriginalParts) -> str:
    settings = parse_settings(text, path)
    for event in entries.GUARD_EVENTS:
        text = _without_hooks(text, path, event)
    for container in _HOOK_CONTAINERS:
        if _holds_our_hooks(settings, container) and not _lookup(parse_settings(text, path), container):
            if container[-1] not in original:
                text = json_remove(text, container)
            elif spelled := original[container[-1]]:
                text = json_replace_raw(text, container, spelled)
    return text


def _without_hooks(text: str, path: str, event: str) -> str:
    while found := _our_hooks(parse_settings(text, path), event):
        text = json_remove(text, found[-1][0])
    return text


def _with_hook(text: str, path: str, event: str, launch: EntryCommand) -> str:
    for container, empty, kind in (([HOOKS], {}, "an object"), ([HOOKS, event], [], "a list")):
        parent = dict_or_empty(_lookup(parse_settings(text, path), container[:-1]))
        if container[-1] not in parent:
            text = json_append(text, container[:-1], container[-1], empty)
        elif type(parent[container[-1]]) is not type(empty):
            raise UserError(f"{path}: {'.'.join(container)} is not {kind}; mend that first")
    return json_append(text, (HOOKS, event), None, entries.hook_entry(launch, event))


def _save_original_state(change: SettingsChange) -> None:
    """Records the parts of the file that tokwatch has not changed yet, so that uninstall can restore them."""
    text = change.before or ""
    settings = parse_settings(text, change.path)
    has_status_line = is_our_status_line(_status_line_command(settings))
    original = _load_original_state(change.path) if has_status_line or _holds_our_hooks(settings, [HOOKS]) else {}
    if change.before is None:
        original[NO_FILE] = None
    elif not settings:
        original[EMPTY_FILE] = text
    if settings.get(STATUS_LINE, "absent") is None:
        original[NULL_STATUS_LINE] = None
    for container in _HOOK_CONTAINERS:
        if not _holds_our_hooks(settings, container):
            original.pop(container[-1], None)
            if (value := _lookup(settings, container)) is not None:
                original[container[-1]] = None if value else json_raw_at(text, container)
    lines = (name if spelled is None else f"{name}={json.dumps(spelled)}" for name, spelled in original.items())
    with suppress(OSError):
        write_atomically(_original_state_path(change.path), "\n".join(lines))
