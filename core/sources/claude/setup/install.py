"""Works out the change to Claude Code's settings that installs or removes a part, and writes it safely."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from tokwatch.core.errors import UserError
from tokwatch.core.places import state_folder
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.command import runs_only
from tokwatch.core.sources.claude.setup.entries import Launch
from tokwatch.core.sources.claude.setup.json_text import Path, appended, removed, replaced
from tokwatch.core.sources.claude.setup.settings_file import (
    JsonObject,
    parse_settings,
    read_text,
    table,
    write_atomically,
)

_NEW_FILE = "{}\n"


class Change(NamedTuple):
    path: str
    before: str | None  # None for a file that is not there
    after: str | None


def installing(part: str, path: str, launch: Launch, overridden: Sequence[str] = ()) -> Change:
    """`overridden` are the settings files that this one takes precedence over."""
    before = read_text(path)
    text = before if before and before.strip() else _NEW_FILE
    settings = parse_settings(text, path)
    if part == "statusline":
        for other_path in (path, *overridden):
            theirs = parse_settings(read_text(other_path) or "", other_path).get(entries.STATUS_LINE)
            if theirs is not None and not _is_ours(theirs, "statusline"):
                raise UserError(
                    f"{other_path} already has a status line "
                    f"({entries.launch_of(theirs).command or 'of another kind'}); "
                    "remove it first, or call `tokwatch statusline` from it"
                )
        if settings.get(entries.STATUS_LINE) is None:
            text = removed(text, [entries.STATUS_LINE]) if entries.STATUS_LINE in settings else text
            text = appended(text, [], entries.STATUS_LINE, entries.status_line(launch.command))
        elif entries.launch_of(settings[entries.STATUS_LINE]).command != launch.command:
            text = replaced(text, [entries.STATUS_LINE, entries.COMMAND], launch.command)
    elif guards_in(settings) != [launch]:
        text = _with_hook(_without_hooks(text, path), path, launch)
    return Change(path, before, text)


def uninstalling(parts: Sequence[str], path: str) -> Change:
    before = text = read_text(path)
    if not text or not text.strip():
        return Change(path, before, before)
    had = _had_before_install(path)
    if "statusline" in parts and _is_ours(parse_settings(text, path).get(entries.STATUS_LINE), "statusline"):
        text = removed(text, [entries.STATUS_LINE])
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


def _is_ours(entry: object, subcommand: str) -> bool:
    return runs_only(entries.launch_of(entry), subcommand)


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
            if _is_ours(hook, "hook"):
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
    if _our_hooks(settings) or _is_ours(settings.get(entries.STATUS_LINE), "statusline"):
        return
    had = [
        entries.HOOKS_PATH[depth - 1] for depth in (1, 2) if _lookup(settings, entries.HOOKS_PATH[:depth]) is not None
    ]
    with suppress(OSError):
        write_atomically(_footprint_file(change.path), "\n".join([*had, "no file"] if change.before is None else had))
