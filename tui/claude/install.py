"""`tokwatch install` and `tokwatch uninstall`."""

import os
from argparse import Namespace
from contextlib import suppress

from tokwatch.core.archive.archive import Archive
from tokwatch.core.errors import UserError
from tokwatch.core.guard.arming import remove_notes
from tokwatch.core.guard.requests import guard_obstacle
from tokwatch.core.places import cache_folder, data_folder, settings_file, state_folder
from tokwatch.core.report.runaways import brake_evidence
from tokwatch.core.settings import guard_flags, load_for_hook
from tokwatch.core.sources.claude import settings
from tokwatch.core.sources.claude.layout import HARNESS
from tokwatch.core.sources.claude.setup import entries, install
from tokwatch.core.sources.claude.setup.install import SettingsChange
from tokwatch.core.sources.claude.setup.obstacles import status_line_override, why_hooks_and_line_off
from tokwatch.core.sources.claude.source import ClaudeSource
from tokwatch.core.sources.known import Home, Sources
from tokwatch.core.store.cache import Cache
from tokwatch.core.words import clean, wall_clock
from tokwatch.tui.commands.common import ask_user, open_sources, user_agrees
from tokwatch.tui.output import print_lines, progress_bar
from tokwatch.tui.text.kit.spans import Line


def run(arguments: Namespace) -> None:
    claude_dir, cwd = open_sources(arguments).first.home, os.getcwd()
    path = settings.local_settings(cwd) if arguments.project else settings.user_settings(claude_dir)
    if arguments.command == "uninstall":
        _uninstall(arguments, path, cwd)
    elif arguments.part == "statusline":
        _install_status_line(arguments, path, claude_dir, cwd)
    else:
        _install_guard(arguments, path, claude_dir, cwd)


def _install_guard(arguments: Namespace, path: str, claude_dir: str, cwd: str) -> None:
    """Installs the guard's hook. Unless the user asked for only `guard`, it installs the status line with it."""
    if arguments.part and arguments.record_only:
        raise UserError("--record-only is for the status line, not the guard")
    change = install.with_our_hooks(install.no_change(path), _guard_flags(arguments), adds_brake=True)
    about_the_brake = _brake_explanation(change, claude_dir)
    has_status_line = False
    if not arguments.part:
        record_only = arguments.record_only or install.is_record_only(change)
        overridden = _overridden_files(arguments, path, claude_dir, cwd)
        try:
            change = install.with_status_line(change, overridden, record_only)
            has_status_line = True
        except UserError as error:
            print(clean(f"The status line is left as it is: {error}", 2000))
        _say_that_the_users_line_stays(change)
    if change.after == change.before:
        print(about_the_brake or "The brake is on.")
    elif not _confirm_and_apply(change, arguments.yes, about_the_brake):
        raise UserError("nothing was changed")
    override = status_line_override(claude_dir, cwd) if has_status_line else None
    _say_outcome(change, "guard", guard_obstacle(ClaudeSource(claude_dir), cwd), override)
    if mistake := load_for_hook([])[1]:
        print(clean(f"Mend tokwatch's settings, or only the guard's own limits hold: {mistake}", 2000))
    if entries.hook_command([]).arguments is not None:
        print(f"With this path it needs Claude Code {entries.ARGUMENTS_SINCE} or later.")


def _brake_explanation(change: SettingsChange, claude_dir: str) -> str:
    """Says what the brake would have done in past sessions, or that it is off. Empty if already installed as is."""
    before, after = (
        load_for_hook(install.guard_flags_in(text, change.path))[0] for text in (change.before, change.after)
    )
    if not after.guard.brake:
        return "The brake is off, so the guard holds no runaway."
    if after.guard.brake == before.guard.brake:
        return ""
    with progress_bar() as progress:
        sources = Sources([Home(HARNESS, claude_dir)])
        archive = Archive(sources, Cache(cache_folder()), None, wall_clock(), progress, parallel=True)
        return f"{brake_evidence(archive, after, after.guard.brake)} To install without it, add --brake 0."


def _install_status_line(arguments: Namespace, path: str, claude_dir: str, cwd: str) -> None:
    if flags := _guard_flags(arguments):
        raise UserError(f"{flags[0]} is for the guard, not the status line")
    overridden, start = _overridden_files(arguments, path, claude_dir, cwd), install.no_change(path)
    change = install.with_status_line(start, overridden, arguments.record_only)
    _say_that_the_users_line_stays(change)
    if change.after != change.before:
        if change.user_line and not arguments.yes and not arguments.record_only:
            print_lines(_diff(change))
            if _ask_if_record_only():
                change = install.with_status_line(start, overridden, record_only=True)
            install.apply(change)
        elif not _confirm_and_apply(change, arguments.yes):
            raise UserError("nothing was changed")
    _say_outcome(change, "status line", why_hooks_and_line_off(claude_dir, cwd), status_line_override(claude_dir, cwd))


def _overridden_files(arguments: Namespace, path: str, claude_dir: str, cwd: str) -> list[str]:
    in_force = settings.settings_in_force(claude_dir, cwd) if arguments.project else []
    return [other for other in reversed(in_force) if other != path]


def _say_that_the_users_line_stays(change: SettingsChange) -> None:
    if change.user_line and change.after != change.before:
        print(clean(f"Your own status line stays, and shows first: {change.user_line.command}", 2000))


def _ask_if_record_only() -> bool:
    reply = ask_user("Add tokwatch's line below yours (a), only record the limits (r), or change nothing? [a/r/N] ")
    if reply not in ("a", "add", "y", "yes", "r", "record"):
        raise UserError("nothing was changed")
    return reply.startswith("r")


def _say_outcome(change: SettingsChange, name: str, obstacle: str | None, override: str | None) -> None:
    if obstacle:
        print(clean(f"The entry is in {change.path}, but the {name} cannot work: {obstacle}", 2000))
    elif override:
        print(clean(f"Installed in {change.path}, but the status line does not show here: {override}", 2000))
    elif change.after != change.before:
        print("Installed. It takes effect at once, also in sessions and agents that are running.")
    else:
        print(f"Already installed in {change.path}.")


def _uninstall(arguments: Namespace, path: str, cwd: str) -> None:
    parts = [arguments.part] if arguments.part else ["guard", "statusline"]
    changes = {os.path.realpath(path): install.uninstall_change(parts, path)}
    for other in settings.local_settings_in_force(cwd):
        with suppress(UserError):  # a broken file that the user did not name must not stop the rest
            changes.setdefault(os.path.realpath(other), install.uninstall_change(parts, other))
    offers = [change for change in changes.values() if change.after != change.before]
    if not offers:
        print(f"Nothing of tokwatch's to remove from {path}.")
    removed = False
    for change in offers:
        if _confirm_and_apply(change, arguments.yes):
            print("Removed.")
            removed = True
    if offers and not removed:
        raise UserError("nothing was changed")
    if removed and "guard" in parts:
        remove_notes()
    if not arguments.part:
        _list_our_remaining_files()


def _list_our_remaining_files() -> None:
    kept = {
        state_folder(): "the hook's marks",
        data_folder(): "history, which outlives the transcripts and cannot be rebuilt",
        cache_folder(): "the cache",
        settings_file(): "your settings",
    }
    if lines := [f"  {clean(path, 1000)}: {what}" for path, what in kept.items() if os.path.exists(path)]:
        print("tokwatch's own files stay. To be rid of them, delete:", *lines, sep="\n")
    print("In any other project where you ran `install --project`, run `uninstall` too.")
    print("Then remove the program as you installed it, such as with `uv tool uninstall tokwatch`.")


def _guard_flags(arguments: Namespace) -> list[str]:
    flags = []
    for flag in guard_flags():
        if (value := getattr(arguments, flag.removeprefix("--").replace("-", "_"))) is not None:
            flags += [flag, str(value).removesuffix(".0")]
    return flags


def _confirm_and_apply(change: SettingsChange, agreed: bool, last_words: str = "") -> bool:
    """Shows the change, and makes it if the user agrees."""
    print_lines(_diff(change))
    if last_words:  # next to the question, as the change itself may fill the screen
        print(last_words)
    if not agreed and not user_agrees("Make this change?"):
        return False
    install.apply(change)
    return True


def _diff(change: SettingsChange) -> list[Line]:
    lines: list[Line] = [
        [(line, "good" if line.startswith("+") else "failed")] for line in install.changed_lines(change)
    ]
    return [[(clean(change.path, 1000), "bold")], *lines]
