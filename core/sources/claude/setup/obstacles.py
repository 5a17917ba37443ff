"""What keeps the guard or the status line from working. Claude Code says nothing about most of it."""

from contextlib import suppress

from tokwatch.core.errors import UserError
from tokwatch.core.sources.claude.setup import entries
from tokwatch.core.sources.claude.setup.command import missing_program
from tokwatch.core.sources.claude.setup.install import guards_in
from tokwatch.core.sources.claude.setup.settings_file import JsonObject, parse_settings, read_text

_Files = dict[str, JsonObject]  # by path; each overrides those before it


def hook_obstacle(claude_dir: str, cwd: str) -> str | None:
    """Why the guard cannot work for a session that started in this folder."""
    managed, own = _read(entries.managed_settings()), _read(entries.settings_in_force(claude_dir, cwd))
    if any(map(guards_in, managed.values())):  # only an administrator can switch off an administrator's hook
        switched_off = _switch(entries.ALL_HOOKS_OFF, managed)
    else:
        switched_off = _switched_off(managed, own)
    if switched_off:
        return switched_off
    guards = [guard for settings in (own | managed).values() for guard in guards_in(settings)]
    if not guards:
        return "it is not installed. To install it, run: tokwatch install guard"
    missing = [missing_program(guard) for guard in guards]
    if all(missing):
        return f"it needs {missing[0]}, which has moved or cannot be run. To mend that, run: tokwatch install guard"
    return None


def status_line_obstacle(claude_dir: str, cwd: str) -> str | None:
    return _switched_off(_read(entries.managed_settings()), _read(entries.settings_in_force(claude_dir, cwd)))


def _switched_off(managed: _Files, own: _Files) -> str | None:
    return _switch(entries.ONLY_MANAGED_HOOKS, managed) or _switch(entries.ALL_HOOKS_OFF, own | managed)


def _switch(name: str, files: _Files) -> str | None:
    for path, settings in reversed(files.items()):
        if name in settings:
            return f"{name} is set in {path}" if settings[name] is True else None
    return None


def _read(paths: list[str]) -> _Files:
    files = {}
    for path in paths:
        with suppress(UserError):
            files[path] = parse_settings(read_text(path) or "", path)
    return files
