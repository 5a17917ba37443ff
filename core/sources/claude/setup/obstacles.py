"""Finds why tokwatch's hook or status line cannot work in Claude Code, and the settings change that would fix it."""

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.hooks import BEFORE_A_TOOL, TURN_ENDS
from tokwatch.core.sources.claude.settings import (
    JsonObject,
    local_settings_in_force,
    managed_settings,
    read_settings,
    settings_in_force,
    user_settings,
)
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.entries import calls_our_status_line, is_our_status_line, missing_program
from tokwatch.core.sources.claude.setup.install import apply, changed_lines, no_change, our_hooks, with_our_hooks
from tokwatch.core.sources.protocol import HookSetup

_Files = dict[str, JsonObject]  # by path; each overrides those before it


def hook_obstacle(claude_dir: str, cwd: str, needs_all: bool = False) -> str | None:
    """Returns why tokwatch's hook cannot work for a session that started in this folder, or None if it can."""
    managed, own = _managed_and_own_settings(claude_dir, cwd)
    is_managed = any(map(our_hooks, managed.values()))  # only an administrator can switch off an administrator's hook
    if switch := _where_set("disableAllHooks", managed) if is_managed else why_hooks_off(claude_dir, cwd):
        return switch
    for event in [each for each in entries.GUARD_EVENTS if each != TURN_ENDS] if needs_all else [BEFORE_A_TOOL]:
        guards = [guard for settings in (own | managed).values() for guard in our_hooks(settings, event)]
        if not guards and event == BEFORE_A_TOOL:
            return "it is not installed. To install it, run: tokwatch install guard"
        if not guards:
            return f"it is an older install, with no {event} hook. To upgrade it, run: tokwatch install guard"
        missing = [missing_program(guard) for guard in guards]
        if all(missing):
            return f"it needs {missing[0]}, which has moved or cannot be run. To mend that, run: tokwatch install guard"
    return None


def why_hooks_off(claude_dir: str, cwd: str) -> str | None:
    """Says which setting turns off the user's own hooks, or returns None if none does."""
    return why_hooks_and_line_off(claude_dir, cwd) or _where_set(
        "strictPluginOnlyCustomization", read_settings(managed_settings())
    )


def why_hooks_and_line_off(claude_dir: str, cwd: str) -> str | None:
    """Says which setting turns off both the user's own hooks and status line, or returns None if none does."""
    managed, own = _managed_and_own_settings(claude_dir, cwd)
    return _where_set("allowManagedHooksOnly", managed) or _where_set("disableAllHooks", own | managed)


def status_line_override(claude_dir: str, cwd: str) -> str | None:
    """Returns a message that names the settings file whose status line overrides tokwatch's here, or None."""
    managed, own = _managed_and_own_settings(claude_dir, cwd)
    for path, settings in reversed((own | managed).items()):
        if entry := settings.get(entries.STATUS_LINE):
            launch = entries.command_of(entry)
            if is_our_status_line(launch) or calls_our_status_line(launch):
                return None
            advice = "" if path in managed else " To show both, run: tokwatch install statusline --project"
            return f"the one in {path} overrides it.{advice}"
    return None


def _managed_and_own_settings(claude_dir: str, cwd: str) -> tuple[_Files, _Files]:
    return read_settings(managed_settings()), read_settings(settings_in_force(claude_dir, cwd))


def _where_set(name: str, files: _Files) -> str | None:
    for path, settings in reversed(files.items()):
        if name in settings:
            value = settings[name]
            is_set = value is True or (isinstance(value, list) and entries.HOOKS in value)  # a list names kinds
            return f"{name} is set in {path}" if is_set else None
    return None


def hook_setup(claude_dir: str, cwd: str, adds_brake: bool) -> HookSetup | None:
    if not (adds_brake or hook_obstacle(claude_dir, cwd, needs_all=True)) or why_hooks_off(claude_dir, cwd):
        return None
    users = user_settings(claude_dir)
    own_files = [*(local_settings_in_force(cwd) if cwd else ()), users]
    installed = [path for path, settings in read_settings(own_files).items() if our_hooks(settings)]
    try:
        change = with_our_hooks(no_change(installed[0] if installed else users), [], adds_brake)
    except UserError:
        return None
    if change.after == change.before:
        return None
    return HookSetup(bool(installed), change.path, tuple(changed_lines(change)), lambda: apply(change))
