"""`tokwatch install` and `tokwatch uninstall`."""

import difflib
import json
import os
from argparse import Namespace
from contextlib import suppress

from tokwatch.core.errors import UserError
from tokwatch.core.guard.requests import guard_obstacle
from tokwatch.core.settings import Guard
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.command import hook_launch, status_line_launch
from tokwatch.core.sources.claude.setup.install import Change, apply, installing, uninstalling
from tokwatch.core.sources.claude.setup.obstacles import status_line_obstacle
from tokwatch.core.sources.claude.setup.settings_file import parse_settings
from tokwatch.core.sources.claude.source import ClaudeSource
from tokwatch.core.words import clean
from tokwatch.tui.commands.common import agrees, open_sources
from tokwatch.tui.output import print_lines
from tokwatch.tui.text.spans import Line


def run(arguments: Namespace) -> None:
    claude_dir, cwd = open_sources(arguments).first.home, os.getcwd()
    path = entries.local_settings(cwd) if arguments.project else entries.user_settings(claude_dir)
    if arguments.command == "install":
        _install(arguments, path, claude_dir, cwd)
    else:
        _uninstall(arguments, path, cwd)


def _install(arguments: Namespace, path: str, claude_dir: str, cwd: str) -> None:
    launch = _launch(arguments)
    overridden = [entries.shared_settings(cwd), entries.user_settings(claude_dir)] if arguments.project else []
    change = installing(arguments.part, path, launch, overridden)
    is_new = change.after != change.before
    if is_new and not _offer(change, arguments.yes):
        raise UserError("nothing was changed")
    if arguments.part == "guard":
        name, obstacle = "guard", guard_obstacle(ClaudeSource(claude_dir), cwd)
    else:
        name, obstacle = "status line", status_line_obstacle(claude_dir, cwd)
    if obstacle:
        print(clean(f"The entry is in {path}, but the {name} cannot work: {obstacle}", 2000))
    elif is_new:
        print("Installed. It takes effect at once, also in sessions and agents that are running.")
    else:
        print(f"Already installed in {path}.")
    if launch.arguments is not None:
        print(f"With this path it needs Claude Code {entries.ARGUMENTS_SINCE} or later.")


def _uninstall(arguments: Namespace, path: str, cwd: str) -> None:
    parts = [arguments.part] if arguments.part else ["guard", "statusline"]
    changes = {os.path.realpath(path): uninstalling(parts, path)}
    for other in entries.local_settings_in_force(cwd):
        with suppress(UserError):  # a broken file that the user did not name must not stop the rest
            changes.setdefault(os.path.realpath(other), uninstalling(parts, other))
    offers = [change for change in changes.values() if change.after != change.before]
    if not offers:
        print(f"Nothing of tokwatch's to remove from {path}.")
        return
    removed = False
    for change in offers:
        if _offer(change, arguments.yes):
            print("Removed.")
            removed = True
    if not removed:
        raise UserError("nothing was changed")


def _launch(arguments: Namespace) -> entries.Launch:
    flags = []
    for name in Guard._fields:
        if (value := getattr(arguments, name)) is not None:
            flags += [f"--{name}", str(value)]
    if arguments.part == "guard":
        return hook_launch(flags)
    if flags:
        raise UserError(f"{flags[0]} is for the guard, not the status line")
    return status_line_launch()


def _offer(change: Change, agreed: bool) -> bool:
    """Shows the change, and makes it if the user agrees."""
    print_lines(_diff(change))
    if not agreed and not agrees("Make this change?"):
        return False
    apply(change)
    return True


def _diff(change: Change) -> list[Line]:
    """Only what is added or removed: the lines around it may hold secrets."""
    before, after = (
        json.dumps(parse_settings(text or "", change.path), indent=2, ensure_ascii=False).splitlines()[1:-1]
        for text in (change.before, change.after)
    )
    old, new = ([line.rstrip(",") for line in side] for side in (before, after))
    matcher = difflib.SequenceMatcher(None, old, new)
    lines: list[Line] = [[(clean(change.path, 1000), "bold")]]
    for kind, start, stop, new_start, new_stop in matcher.get_opcodes():
        for sign, style, texts in (("-", "failed", before[start:stop]), ("+", "good", after[new_start:new_stop])):
            for text in texts if kind != "equal" else ():
                lines.append([(sign + text.removesuffix(text.lstrip()) + clean(text, 2000), style)])
    return lines
