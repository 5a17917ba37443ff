"""Works out the change to Claude Code's settings that installs or removes a part, and writes it safely."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.errors import UserError
from tokwatch.core.places import state_folder
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.command import (
    calls_our_status_line,
    is_our_status_line,
    kept_by,
    runs_only,
    status_line_command,
)
from tokwatch.core.sources.claude.setup.entries import Launch
from tokwatch.core.sources.claude.setup.json_text import Path, appended, removed, replaced, respelled, spelling
from tokwatch.core.sources.claude.setup.kept import ENTRY, INTERVAL, NOTHING, Kept
from tokwatch.core.sources.claude.setup.settings_file import (
    JsonObject,
    parse_settings,
    read_text,
    table,
    write_atomically,
)

_NEW_FILE = "{}\n"
_STATUS_COMMAND = (entries.STATUS_LINE, entries.COMMAND)
_NULL_STATUS_LINE = "null status line"


class Change(NamedTuple):
    path: str
    before: str | None  # None for a file that is not there
    after: str | None
    kept: Kept | None = None  # the user's own status line


def installing_guard(path: str, launch: Launch) -> Change:
    before = read_text(path)
    text = _or_new(before)
    if guards_in(parse_settings(text, path)) != [launch]:
        text = _with_hook(_without_hooks(text, path), path, launch)
    return Change(path, before, text)


def installing_status_line(path: str, overridden: Sequence[str], record_only: bool) -> Change:
    """`overridden` are the settings files that this one takes precedence over, the strongest first."""
    before = read_text(path)
    text = _or_new(before)
    settings = parse_settings(text, path)
    kept = _their_status_line(text, path)
    inherited: JsonObject = {}
    if kept is None or kept.added == ENTRY:
        inherited, kept = _inherited_status_line(overridden)
    elif entries.REFRESH not in settings[entries.STATUS_LINE]:
        text = appended(text, [entries.STATUS_LINE], entries.REFRESH, entries.KEPT_REFRESH_SECONDS)
        kept = Kept(kept.literal, INTERVAL)
    command = status_line_command(kept, record_only)
    if entries.STATUS_LINE not in settings:
        text = appended(text, [], entries.STATUS_LINE, entries.status_line(command, inherited))
    elif settings[entries.STATUS_LINE] is None:
        text = replaced(text, [entries.STATUS_LINE], entries.status_line(command, inherited))
    elif _status_launch(settings).command != command:
        text = replaced(text, _STATUS_COMMAND, command)
    return Change(path, before, text, kept)


def uninstalling(parts: Sequence[str], path: str) -> Change:
    before = text = read_text(path)
    if not text or not text.strip():
        return Change(path, before, before)
    had = _had_before_install(path)
    if "statusline" in parts:
        text = _without_status_line(text, path, had)
    if "guard" in parts and _our_hooks(parse_settings(text, path)):
        text = _without_hooks(text, path)
        for container in (entries.HOOKS_PATH, entries.HOOKS_PATH[:1]):
            if not _lookup(parse_settings(text, path), container) and container[-1] not in had:
                text = removed(text, container)
    return Change(path, before, None if text != before and text == _NEW_FILE and "no file" in had else text)


def apply(change: Change) -> None:
    if read_text(change.path) != change.before:
        raise UserError(f"{change.path} has changed meanwhile; nothing was written, so run this again")
    target = os.path.realpath(change.path)  # a link stays a link
    try:
        _remember(change)
        if change.after is None:
            os.remove(target)
        else:
            write_atomically(target, change.after)
    except OSError as error:
        raise UserError(f"cannot write {change.path}: {error.strerror}") from error


def guards_in(settings: JsonObject) -> list[Launch]:
    return [entries.launch_of(hook) for _, hook in _our_hooks(settings)]


def _or_new(text: str | None) -> str:
    return text if text and text.strip() else _NEW_FILE


def _status_launch(settings: JsonObject) -> Launch:
    return entries.launch_of(settings.get(entries.STATUS_LINE))


def _their_status_line(text: str, path: str) -> Kept | None:
    """Whether it stands alone or is already inside ours."""
    settings = parse_settings(text, path)
    launch = _status_launch(settings)
    if settings.get(entries.STATUS_LINE) is None or is_our_status_line(launch):
        return kept_by(launch)
    if not launch.command or launch.arguments is not None:
        raise UserError(f"{path} already has a status line, of a kind that tokwatch cannot run; remove it first")
    if calls_our_status_line(launch):
        raise UserError(f"{path} already has a status line that calls tokwatch ({launch.command}); nothing was changed")
    return Kept(spelling(text, _STATUS_COMMAND), NOTHING)


def _inherited_status_line(paths: Sequence[str]) -> tuple[JsonObject, Kept | None]:
    for path in paths:
        text = read_text(path) or ""
        if entry := parse_settings(text, path).get(entries.STATUS_LINE):
            theirs = _their_status_line(text, path)
            return entry, Kept(theirs.literal, ENTRY) if theirs else None
    return {}, None


def _without_status_line(text: str, path: str, had: list[str]) -> str:
    settings = parse_settings(text, path)
    if not is_our_status_line(_status_launch(settings)):
        return text
    kept = kept_by(_status_launch(settings))
    if kept is None or kept.added == ENTRY:
        if _NULL_STATUS_LINE in had:
            return replaced(text, [entries.STATUS_LINE], None)
        return removed(text, [entries.STATUS_LINE])
    if kept.added == INTERVAL and settings[entries.STATUS_LINE].get(entries.REFRESH) == entries.KEPT_REFRESH_SECONDS:
        text = removed(text, [entries.STATUS_LINE, entries.REFRESH])
    return respelled(text, _STATUS_COMMAND, kept.literal)


def _lookup(settings: JsonObject, path: Sequence[str]) -> object:
    value: object = settings
    for key in path:
        value = table(value).get(key)
    return value


def _our_hooks(settings: JsonObject) -> list[tuple[Path, JsonObject]]:
    """Each with what to remove to be rid of it: its whole group, unless it shares that."""
    groups = _lookup(settings, entries.HOOKS_PATH)
    found: list[tuple[Path, JsonObject]] = []
    for number, group in enumerate(groups if isinstance(groups, list) else ()):
        for hook in entries.hooks_in(group):
            if runs_only(entries.launch_of(hook), "hook"):
                members = group[entries.GROUP_HOOKS]
                inner = [entries.GROUP_HOOKS, members.index(hook)] if len(members) > 1 else []
                found.append(([*entries.HOOKS_PATH, number, *inner], hook))
    return found


def _without_hooks(text: str, path: str) -> str:
    while found := _our_hooks(parse_settings(text, path)):
        text = removed(text, found[-1][0])
    return text


def _with_hook(text: str, path: str, launch: Launch) -> str:
    for depth, empty in ((1, {}), (2, [])):
        container = entries.HOOKS_PATH[:depth]
        parent = table(_lookup(parse_settings(text, path), container[:-1]))
        if container[-1] not in parent:
            text = appended(text, container[:-1], container[-1], empty)
        elif type(parent[container[-1]]) is not type(empty):
            raise UserError(
                f"{path}: {'.'.join(container)} is not {'an object' if depth == 1 else 'a list'}; mend that first"
            )
    return appended(text, entries.HOOKS_PATH, None, entries.hook_group(launch))


def _footprint_file(path: str) -> str:
    return os.path.join(state_folder(), "installs", f"{crc32(os.fsencode(os.path.realpath(path))):08x}")


def _had_before_install(path: str) -> list[str]:
    with suppress(OSError, ValueError), open(_footprint_file(path), encoding="utf-8") as file:
        return file.read().splitlines()
    return []


def _remember(change: Change) -> None:
    """Notes whether the file and its hook lists were there before tokwatch was, so that uninstall leaves them so."""
    settings = parse_settings(change.before or "", change.path)
    if _our_hooks(settings) or is_our_status_line(_status_launch(settings)):
        return
    had = [
        entries.HOOKS_PATH[depth - 1] for depth in (1, 2) if _lookup(settings, entries.HOOKS_PATH[:depth]) is not None
    ]
    if settings.get(entries.STATUS_LINE, "absent") is None:
        had.append(_NULL_STATUS_LINE)
    with suppress(OSError):
        write_atomically(_footprint_file(change.path), "\n".join([*had, "no file"] if change.before is None else had))
